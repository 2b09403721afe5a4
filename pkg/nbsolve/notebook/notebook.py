"""A notebook, in a file or in memory."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from nbsolve.changes import Change, apply_changes
from nbsolve.decoding import plain
from nbsolve.errors import Conflict, UsageError
from nbsolve.notebook.cell import CELL_TYPES, CellDraft, NotebookCell
from nbsolve.notebook.pieces import Layout, Saved
from nbsolve.notebook.reading import read_notebook
from nbsolve.notebook.style import Style
from nbsolve.places import located

MAX_NOTEBOOK_BYTES = 500_000_000

Cells = tuple[NotebookCell, ...]
Drafts = list[CellDraft]
Which = int | str | NotebookCell  # an index from 0, an id, or a cell that was read before


class Notebook:
    """An edit of an opened file is written at once. What others saved since is kept, or else it is a Conflict."""

    def __init__(self, name: str, content: bytes, layout: Layout, cells: Cells) -> None:
        self.name, self.content, self.cells = name, content, cells
        self.path: Path | None = None
        self._layout = layout

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Notebook":
        real = located(path)
        notebook = cls.parse(_content(real, os.fspath(path)), os.fspath(path))
        notebook.path = real
        return notebook

    @classmethod
    def parse(cls, content: bytes, name: str = "The notebook") -> "Notebook":
        """A notebook with no file: its edits change only `content`."""
        return cls(name, content, *read_notebook(content, name))

    @property
    def language(self) -> str:
        """In lower case. A notebook that names none is taken for Python."""
        match self._layout.top.get("metadata"):
            case {"kernelspec": {"language": str(name)}} if name:
                return name.lower()
            case {"language_info": {"name": str(name)}} if name:
                return name.lower()
            case {"kernelspec": {"name": "ir"}}:  # all that Colab says of R
                return "r"
        return "python"

    def list(self) -> Cells:
        return self.cells

    def read(self, cell: Which, *, expect: str | None = None) -> NotebookCell:
        """The cell, if its source has the hash `expect`."""
        found = self._find(cell)
        if expect is not None and expect != found.hash:
            elsewhere = [each.index for each in self.cells if each.hash == expect]
            hint = f"Cell {elsewhere[0]} has that hash" if elsewhere else "Read it again"
            raise Conflict(
                f"Cell {found.index} of {self.name} has changed: its hash is not {expect}. {hint}."
            )
        return found

    def replace(self, cell: Which, source: str, *, expect: str | None = None) -> NotebookCell:
        """Change a cell's source. Its outputs stay until it is run again, as they do in Jupyter."""
        known = self.read(cell, expect=expect)

        def edit(now: Notebook, drafts: Drafts) -> int:
            index = self._follow(known, now)
            drafts[index] = replace(drafts[index], source=source)
            return index

        index = self._commit(edit)
        return self.cells[index]

    def insert(
        self, cell: Which | None, source: str, *, type: str = "code", expect: str | None = None
    ) -> NotebookCell:
        """Put a new cell in the place of `cell`, which moves down. None, or the number of cells, appends."""
        appends = cell is None or cell == len(self.cells)
        if appends and expect is not None:
            raise UsageError("A hash is that of the cell to insert before, and at the end there is none.")
        following = None if cell is None or appends else self.read(cell, expect=expect)

        def edit(now: Notebook, drafts: Drafts) -> int:
            index = self._follow(following, now) if following else len(drafts)
            drafts.insert(index, CellDraft(source, type))
            return index

        index = self._commit(edit)
        return self.cells[index]

    def delete(self, cell: Which, *, expect: str | None = None) -> NotebookCell:
        """Returns the cell that is gone."""
        known = self.read(cell, expect=expect)

        def edit(now: Notebook, drafts: Drafts) -> int:
            del drafts[index := self._follow(known, now)]
            return index

        return replace(known, index=self._commit(edit))

    def move(self, cell: Which, to: Which, *, expect: str | None = None) -> NotebookCell:
        """Afterwards the cell has the index that `to` has now."""
        known, target = self.read(cell, expect=expect), self.read(to)

        def edit(now: Notebook, drafts: Drafts) -> int:
            drafts.insert(index := self._follow(target, now), drafts.pop(self._follow(known, now)))
            return index

        index = self._commit(edit)
        return self.cells[index]

    def with_cells(self, drafts: Sequence[CellDraft], *, outputs: bool = True) -> "Notebook":
        """A notebook in memory that has these cells, and otherwise the bytes of this one."""
        style, taken = Style(self._layout), {cell.id for cell in self.cells}
        has_ids = isinstance(minor := self._layout.top.get("nbformat_minor"), int) and minor >= 5
        cells: list[NotebookCell] = []
        for index, draft in enumerate(drafts):
            if (old := draft.original) and old.type == draft.type:
                saved = old.saved if draft.source == old.source else self._rewritten(old, draft.source, style)
                if not outputs and "outputs" in saved.values:
                    saved = saved.with_value("outputs", b"[]")
                cells.append(NotebookCell(index, old.id, old.type, plain(draft.source), saved))
            elif draft.type in CELL_TYPES:
                new_id = _new_id(draft.source, taken) if has_ids else None
                taken.add(new_id)
                cells.append(NotebookCell.of(style.cell(draft.type, draft.source, new_id), index))
            else:
                raise UsageError(f"A cell's type is code, markdown or raw, not {draft.type!r}.")
        gaps = style.gaps([draft.original.index if draft.original else None for draft in drafts])
        layout = Layout(self._layout.top, tuple(cell.saved for cell in cells), gaps)
        return Notebook(self.name, layout.content(), layout, tuple(cells))

    def _rewritten(self, cell: NotebookCell, source: str, style: Style) -> Saved:
        if (old := cell.saved.spelling("source")) is None:
            raise UsageError(f"Cell {cell.index} of {self.name} has no `source` to replace.")
        return cell.saved.with_value("source", style.source(source, old))

    def _commit(self, edit: Callable[["Notebook", Drafts], int]) -> int:
        """Make an edit, and make it again on the newer file for as long as another writer gets there first."""
        now = self
        while True:
            drafts = [cell.draft for cell in now.cells]
            index = edit(now, drafts)
            edited = now.with_cells(drafts)
            if not self.path:
                break
            try:
                apply_changes([Change(self.path, now.content, edited.content)])
                break
            except Conflict:
                if not self.path.is_file() or (content := _content(self.path, self.name)) == now.content:
                    raise
                now = Notebook.parse(content, self.name)
        self.content, self.cells, self._layout = edited.content, edited.cells, edited._layout
        return index

    def _find(self, cell: Which) -> NotebookCell:
        if isinstance(cell, NotebookCell):
            alike = _alike(cell, self.cells)
            if cell in alike:
                return self.cells[cell.index]
            if len(alike) != 1:
                raise Conflict(f"Cell {cell.index} of {self.name} has changed since it was read.")
            return alike[0]
        if not isinstance(cell, str):
            if not 0 <= cell < len(self.cells):
                raise UsageError(f"{self.name} has no cell {cell}: it has {len(self.cells)}, counted from 0.")
            return self.cells[cell]
        named = [each for each in self.cells if each.id == cell]
        if len(named) != 1:
            raise UsageError(
                f"{self.name} has {len(named) or 'no'} cells with the id {cell!r}: give an index."
            )
        return named[0]

    def _follow(self, cell: NotebookCell, now: "Notebook") -> int:
        """Where one of these cells is in a later version of the file."""
        before, after = _alike(cell, self.cells), _alike(cell, now.cells)
        if len(before) != len(after):
            raise Conflict(
                f"Cell {cell.index} of {self.name} has changed since it was read, so nothing was written."
            )
        return after[before.index(cell)].index

    def __repr__(self) -> str:
        return f"<Notebook {self.name!r} with {len(self.cells)} cells>"


def _alike(cell: NotebookCell, cells: Cells) -> list[NotebookCell]:
    return [each for each in cells if (each.id, each.type, each.source) == (cell.id, cell.type, cell.source)]


def _new_id(source: str, taken: set[str | None]) -> str:
    """The same edit always gives the same bytes. The letter keeps an id from reading as an index."""
    ids = (f"c{hashlib.sha256(ascii((source, salt)).encode()).hexdigest()[:7]}" for salt in count())
    return next(each for each in ids if each not in taken)


def _content(path: Path, name: str) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise UsageError(f"{name} is not a file.")
        if path.stat().st_size > MAX_NOTEBOOK_BYTES:
            raise UsageError(f"{name} is over {MAX_NOTEBOOK_BYTES // 10**6} MB: clear some of its outputs.")
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror}.") from None
