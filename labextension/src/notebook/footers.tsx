import { type Cell, CodeCell } from '@jupyterlab/cells';
import type { NotebookPanel } from '@jupyterlab/notebook';
import { ReactWidget } from '@jupyterlab/ui-components';
import type { PanelLayout } from '@lumino/widgets';
import React from 'react';

import { type Services, ServicesContext } from '../services';
import { CardButtons, FixButton } from './buttons';
import { cardIn, failure, isPython } from './cells';
import { noteDeletions } from './locate';

/** Keeps a row of buttons under each cell that has failed or that shows a card, in every notebook. */
export function addFooters(services: Services): void {
  const seen = new WeakSet<Cell>();
  const follow = (panel: NotebookPanel) => {
    const scan = () => {
      for (const cell of panel.content.widgets) {
        if (cell instanceof CodeCell && !seen.has(cell)) {
          seen.add(cell);
          // A windowed notebook builds a cell only when it is about to be seen.
          void cell.ready.then(() => cell.isDisposed || keepFooter(services, panel, cell));
        }
      }
    };
    panel.context.model.cells.changed.connect(scan, panel);
    scan();
    noteDeletions(panel.context.model);
  };
  const { tracker } = services.documents;
  tracker.forEach(follow);
  tracker.widgetAdded.connect((_, panel) => follow(panel));
}

/** The buttons are outside the output, so nothing in a notebook's HTML can stand in for them. */
function keepFooter(services: Services, panel: NotebookPanel, cell: CodeCell): void {
  let footer: ReactWidget | undefined;
  let drawn = '';
  const update = () => {
    const session = cardIn(cell.model);
    const failed = !!failure(cell.model) && isPython(panel) && services.settings.values.get().fixButtons;
    const wanted = session ?? (failed ? '(failed)' : '');
    if (wanted === drawn) {
      return;
    }
    drawn = wanted;
    footer?.dispose();
    if (wanted) {
      const props = { panel, cell: cell.model };
      footer = ReactWidget.create(
        <ServicesContext.Provider value={services}>
          {session ? <CardButtons {...props} session={session} /> : <FixButton {...props} />}
        </ServicesContext.Provider>,
      );
      footer.addClass('nbs-footer');
      footer.node.dataset.lmSuppressShortcuts = 'true'; // Enter must press the button, not edit the cell
      (cell.layout as PanelLayout).addWidget(footer);
    }
  };
  cell.model.outputs.changed.connect(update, cell);
  cell.disposed.connect(services.settings.values.subscribe(update));
  update();
}
