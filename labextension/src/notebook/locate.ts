import type { INotebookModel } from '@jupyterlab/notebook';

import type { Entry } from './revision';

/** A source without what editors and kernels change unasked: the kind of line end, and blanks at the end. */
export function essence(source: string): string {
  return source.replace(/\r\n?/g, '\n').trimEnd();
}

const deletion = (id: string) => `nbsolve:deleted:${id}`;

/**
 * A file without ids gets new ones whenever it is read, so there a missing id does not say that its cell is gone.
 * This notes the cells that really are, for as long as the browser's tab lives.
 */
export function noteDeletions(model: INotebookModel): void {
  const ids = () => new Set(model.sharedModel.cells.map((cell) => cell.id));
  let before = ids();
  model.sharedModel.changed.connect((_, { cellsChange }) => {
    if (!cellsChange) {
      return;
    }
    const now = ids();
    const gone = [...before].filter((id) => !now.has(id));
    if (model.nbformatMinor < 5 && gone.length < before.size) {
      gone.forEach((id) => sessionStorage.setItem(deletion(id), ''));
      [...now].filter((id) => !before.has(id)).forEach((id) => sessionStorage.removeItem(deletion(id)));
    }
    before = now;
  });
}

/** The id that each entry's cell has now, by key. A cell that cannot be told for certain is left out. */
export function locate(model: INotebookModel, entries: Entry[]): Map<string, string> {
  const { cells } = model.sharedModel;
  const ids = new Set(cells.map((cell) => cell.id));
  const savesIds = model.nbformatMinor >= 5;
  const present = bySource(cells);
  const found = new Map<string, string>();
  for (const [source, twins] of bySource(entries)) {
    // Without ids, cells of the same text are told apart by their order, as long as none came or went.
    const candidates = present.get(source)?.length === twins.length ? present.get(source) : [];
    twins.forEach(({ key, id }, rank) => {
      const known = id !== null && (savesIds || ids.has(id) || sessionStorage.getItem(deletion(id)) !== null);
      const match = known ? id : candidates?.[rank]?.id;
      if (match && ids.has(match)) {
        found.set(key, match);
      }
    });
  }
  return found;
}

function bySource<Cell extends { source: string }>(cells: readonly Cell[]): Map<string, Cell[]> {
  const groups = new Map<string, Cell[]>();
  for (const cell of cells) {
    const source = essence(cell.source);
    groups.set(source, [...(groups.get(source) ?? []), cell]);
  }
  return groups;
}
