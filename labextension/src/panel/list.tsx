import { PathExt, Time } from '@jupyterlab/coreutils';
import React from 'react';

import { useValue } from '../observable';
import type { Row } from '../server/shapes';
import { useServices } from '../services';
import { Button, Notice } from './controls';
import { Windowed } from './windowed';

export function SessionList() {
  const { attempt, sessions } = useServices();
  const listing = useValue(sessions.listing);
  if (!listing) {
    return null;
  }
  const { rows, more, problem } = listing;
  return (
    <>
      <h3 className="nbs-header">
        Sessions{' '}
        <span className="nbs-faint">
          {rows.length ? rows.length.toLocaleString() + (more ? '+' : '') : ''}
        </span>
      </h3>
      {problem && <Notice tone="bad" role="alert" text={problem} />}
      {rows.length > 0 ? (
        <Windowed
          label="Sessions"
          className="nbs-sessions"
          items={rows}
          rowHeight={46}
          render={(row) => <SessionRow row={row} />}
          pick={(row) => void attempt(() => sessions.show(row.session))}
        />
      ) : (
        <p className="nbs-empty" hidden={!!problem}>
          No sessions yet. Press <b>Fix</b> under a cell that has failed, or give a task above. Nothing
          changes until you apply it.
        </p>
      )}
      {more && (
        <Button look="quiet" run={() => sessions.list(oldest(rows).session)}>
          Load older sessions
        </Button>
      )}
    </>
  );
}

function oldest(rows: Row[]): Row {
  return rows.reduce((found, row) => (row.started < found.started ? row : found));
}

function SessionRow({ row }: { row: Row }) {
  const where = PathExt.basename(row.notebook ?? row.workspace);
  return (
    <>
      <span className="nbs-dot" data-tone={toneOf(row)} />
      <span className="nbs-line" title={row.title}>
        {row.role ? `↳ ${row.role}: ${row.title}` : row.title}
      </span>
      <span className="nbs-faint">{Time.formatHuman(new Date(1000 * row.started), 'narrow')}</span>
      <span className="nbs-line nbs-faint">
        {[row.applied && 'Applied', row.headline, where].filter(Boolean).join(' · ')}
      </span>
    </>
  );
}

export function toneOf(row: Row) {
  return row.status === 'running' ? 'running' : row.tone;
}
