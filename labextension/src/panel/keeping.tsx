import { Dialog, InputDialog, showDialog } from '@jupyterlab/apputils';
import React from 'react';

import type { View } from '../server/shapes';
import { useServices } from '../services';
import { Button } from './controls';

/** Rename, Export, Fork and Delete. */
export function Keeping({ view }: { view: View }) {
  const { client, sessions, tasks } = useServices();
  const rename = async () => {
    const { value: name } = await InputDialog.getText({ title: 'Name this session', text: view.name });
    return name && client.act(view.session, 'rename', { name });
  };
  const download = async () => {
    const href = URL.createObjectURL(await client.export(view.session));
    Object.assign(document.createElement('a'), { href, download: `nbsolve-${view.session}.html` }).click();
    URL.revokeObjectURL(href);
  };
  const fork = async () => {
    const { value: line } = await InputDialog.getText({
      title: 'Go on from here, as a new session',
      label: 'With any change, such as --goal "…" or --model NAME',
      okLabel: 'Fork',
    });
    return line !== null && tasks.follow(view, { command: 'fork', line });
  };
  const remove = async () => {
    const { button } = await showDialog({
      title: 'Delete this session?',
      body: `Your files stay as they are${view.applied ? ', and its fix can no longer be undone' : ''}.`,
      buttons: [Dialog.cancelButton(), Dialog.warnButton({ label: 'Delete' })],
      defaultButton: 0,
    });
    if (button.accept) {
      await client.act(view.session, 'delete');
      sessions.show(null);
    }
  };
  const running = view.status === 'running';
  return (
    <div className="nbs-buttons">
      <Button disabled={!!view.role} run={rename}>
        Rename
      </Button>
      <Button title="Download it as one HTML page, with secrets hidden" run={download}>
        Export
      </Button>
      <Button disabled={running || view.applied || !!view.role} run={fork}>
        Fork
      </Button>
      <Button disabled={running} run={remove}>
        Delete
      </Button>
    </div>
  );
}
