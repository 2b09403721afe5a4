"""The user's project as a task sees it: what may be read, what may be changed, and snapshots to run."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from glob import escape
from itertools import chain
from pathlib import Path

from nbsolve import places
from nbsolve.changes import Change
from nbsolve.errors import ToolError, UsageError
from nbsolve.events import Json
from nbsolve.notebook import MAX_NOTEBOOK_BYTES, CellDraft, Notebook
from nbsolve.sandbox import is_secret
from nbsolve.task import CELL, Edits, Task, is_within
from nbsolve.workspace.judges import Judges
from nbsolve.workspace.mirror import Content, Copy, Entry, Link, Mirror, signature
from nbsolve.workspace.parts import assembled, cell_parts, file_part
from nbsolve.workspace.script import NotebookFile, is_notebook
from nbsolve.workspace.survey import MAX_COPIED_BYTES, LargeNotebook, survey
from nbsolve.workspace.text import TextFile

MAX_TEXT_BYTES = 10_000_000
_TRACES = ("__pycache__", ".ipynb_checkpoints")

File = TextFile | NotebookFile


def is_home(folder: Path) -> bool:
    """A home folder, or one above it, holds far more than a project."""
    return Path.home().resolve().is_relative_to(folder)


class Workspace:
    """Edits are plain values that are passed in. The user's files are only ever read here."""

    def __init__(self, task: Task, scratch: Path) -> None:
        self.root, self.scope = task.root, task.edit
        self.readable = (*task.read, *([] if is_home(task.root) else [task.root]))
        self._task = task
        tests = (*task.hidden, *task.held_back)
        # What pytest and Jupyter leave beside a hidden test would give it away too.
        traces = (
            file.parent.glob(f"{folder}/{escape(file.stem)}[.-]*") for file in tests for folder in _TRACES
        )
        # Sessions quote hidden tests and other projects, and NBSOLVE_HOME may lie anywhere.
        kept = (places.home() / "sessions", places.home() / "index", places.configuration() / "settings.toml")
        exposed = [path for path in map(Path.resolve, kept) if any(map(path.is_relative_to, self.readable))]
        self.hidden = (*tests, *chain.from_iterable(traces), *exposed)
        self._mirror = Mirror(scratch / "tree")
        self.copy = self._mirror.place(task.root)
        self._opened: dict[str, File] = {CELL: TextFile(CELL, None, task.cell.source)} if task.cell else {}
        self._stamps: dict[str, tuple[int, ...] | None] = {}  # of the opened files, as they were read
        self._edited: set[str] = set()
        self._base: Edits = {}

    def upon(self, edits: Edits, scope: Sequence[str]) -> "Workspace":
        """A view in which these edits are the code as it is, and only what is also in `scope` may change."""
        view = self._view()
        view._base, view.scope = self.joined(edits), tuple(scope)
        return view

    def as_saved(self) -> "Workspace":
        """A view of the user's own files, without the edits that this one is upon."""
        view = self._view()
        view._base, view.scope = {}, self._task.edit
        return view

    def elsewhere(self, scratch: Path) -> "Workspace":
        """A view whose snapshots have a folder of their own."""
        view = self._view()
        view._mirror = Mirror(scratch / "tree")
        view.copy = view._mirror.place(self.root)
        vars(view).pop("_layout", None)
        return view

    def joined(self, edits: Edits) -> Edits:
        """A view's edits, as edits of the user's files."""
        undone = [name for name in self._base if name in edits and self._is_as_saved(name, edits[name])]
        return {name: text for name, text in {**self._base, **edits}.items() if name not in undone}

    @cached_property
    def entries(self) -> dict[str, Entry]:
        if is_home(self.root):
            return {}
        return survey(self.root, (".",) if self._task.read_only else self._task.edit, self.hidden)

    def files(self, edits: Edits) -> list[str]:
        return sorted({name for name, entry in self.entries.items() if entry} | {*self._base, *edits})

    def sources(self, edits: Edits) -> list[str]:
        """The files without the data, the ignored folders and the links."""
        return [
            name
            for name in self.files(edits)
            if name in edits or name in self._base or isinstance(self.entries[name], Copy | LargeNotebook)
        ]

    @cached_property
    def editable(self) -> list[str]:
        if not self._task.edit:
            return [CELL] if self._task.cell and not self._task.read_only else []
        return [name for name in self.sources({}) if not self._refusal(name)]

    def name(self, path: str) -> str:
        """The workspace's own spelling of a path that a model gave."""
        if path in self._opened:
            return path
        given = self.root / path
        try:
            real = places.located(
                given.relative_to(self.copy) if given.is_relative_to(self.copy) else given, self.root
            )
        except UsageError:
            raise ToolError(f"{path!r} is not a valid path.") from None
        if not real.is_relative_to(self.root) or is_home(self.root):
            raise ToolError(f"{path} is outside the workspace.")
        inner = real.relative_to(self.root)
        if real in self.hidden or is_secret(inner) or self._is_nbsolves(real):
            raise ToolError(f"{path} is not readable.")
        return inner.as_posix()

    def read(self, name: str, edits: Edits) -> str:
        if name in (edits := {**self._base, **edits}):
            return edits[name]
        file = self._open(name)
        if file.content is None and name != CELL:
            raise ToolError(f"There is no file {name}.")
        return file.text

    def peek(self, name: str, edits: Edits) -> str:
        """A file's text, without keeping it: for searches of the whole project."""
        edits = {**self._base, **edits}
        return edits[name] if name in edits else (self._opened.get(name) or self._load(name)).text

    def refresh(self) -> list[str]:
        """Take in what the user has saved since a file was read, and name those whose text is now another.

        A file that was ever edited keeps its first text, or an attempt would undo the user's work. It takes in
        only a save that left its text alone, such as a notebook's new outputs.
        """
        changed = []
        for name, stamp in self._stamps.items():
            if (now := _stamp(self.root / name)) == stamp:
                continue
            self._stamps[name] = now
            with suppress(ToolError):  # it may be half written
                old, new = self._opened[name], self._load(name)
                same = (new.text, new.content is None) == (old.text, old.content is None)
                if same or name not in self._edited:
                    self._opened[name] = new
                    self._mirror.forget(self.root / name)
                    changed += [] if same else [name]
        return changed

    def has_read(self, text: str) -> bool:
        return any(text in file.text for file in self._opened.values())

    def edited(self, edits: Edits, name: str, text: str) -> Edits:
        """`edits` with one more. Every change comes through here, so none can reach a test or leave the scope."""
        if refusal := self._refusal(name):
            raise ToolError(refusal)
        file = self._open(name)
        text = file.conformed(text)
        if name != CELL and (objection := self.judges.objection(name, file.text, text)):
            raise ToolError(objection)
        if any(other.startswith(f"{name}/") or name.startswith(f"{other}/") for other in self.files(edits)):
            raise ToolError(f"{name} clashes with a file or a read-only folder.")
        self._edited.add(name)
        others = {other: content for other, content in edits.items() if other != name}
        same = text == self._base[name] if name in self._base else self._is_as_saved(name, text)
        return others if same else {**others, name: text}

    def notebook(self, name: str) -> Notebook:
        """A notebook as it first was."""
        return self._notebook(name).notebook

    def cells(self, name: str, edits: Edits) -> list[CellDraft]:
        return self._notebook(name).cells(self.read(name, edits))

    def with_cells(self, edits: Edits, name: str, cells: Sequence[CellDraft]) -> Edits:
        return self.edited(edits, name, self._notebook(name).script(cells))

    def snapshot(self, edits: Edits, extra: Mapping[str, bytes], without: Sequence[str] = ()) -> None:
        """Make `self.copy` hold the project with these edits and files, and nothing that a trial left.

        The `entries` that are named in `without` are left out.
        """
        wanted, edits = dict(self._layout), self.joined(edits)
        for name in without:
            del wanted[str(self.copy / name)]
        written = {name: self._for_trials(name, text) for name, text in edits.items() if name != CELL}
        for name, content in {**written, **extra}.items():
            original = self.root / name
            mode = original.stat().st_mode if original.exists() else 0o644
            self._want(wanted, original, Content(content, mode))
        self._mirror.sync(wanted)

    def real(self, path: str) -> Path:
        """The user's path for one that a trial used."""
        used = Path(os.path.normpath(self.copy / path))
        if used.is_relative_to(self._mirror.folder):
            return Path(self.root.anchor) / used.relative_to(self._mirror.folder)
        return used

    def digest(self, edits: Edits) -> str:
        return hashlib.sha256(json.dumps(sorted(edits.items())).encode()).hexdigest()[:12]

    def diff(self, edits: Edits) -> str:
        return "".join(part["diff"] for part in self.parts(edits))

    def parts(self, edits: Edits) -> list[Json]:
        """What may be accepted or rejected on its own: each file, and each change to a notebook's cell."""
        parts: list[Json] = []
        for name, text in sorted(edits.items()):
            file = self._open(name)
            exists = file.content is not None or name == CELL
            if exists and isinstance(file, NotebookFile):
                parts += cell_parts(name, file.notebook.cells, file.cells(text))
            else:
                before = self._base.get(name, file.text if exists else None)
                if isinstance(file, TextFile) and file.content:
                    before, text = file.for_diff(before or ""), file.for_diff(text)
                parts.append(file_part(name, before, text))
        return parts

    def edits_from(self, changes: Sequence[Change], parts: Sequence[Json]) -> Edits:
        """The edits behind some or all of a stored proposal's parts. Its files then read as they did for it."""
        edits = {part["path"]: part["after"] for part in parts if part["path"] == CELL}
        for change in changes:
            name = change.path.relative_to(self.root).as_posix()
            if not (kept := [part for part in parts if part["path"] == name]):
                continue
            file = self._opened[name] = _decoded(name, change.before)
            self._edited.add(name)
            after = change.after or b""
            if isinstance(file, TextFile):
                saved = TextFile.decode(name, after)
                edits[name] = saved.exact if change.before is None else saved.text
            elif change.before is None:
                edits[name] = file.script(
                    [CellDraft(cell.source, cell.type) for cell in Notebook.parse(after).cells]
                )
            elif (text := file.script(assembled(file.notebook.cells, kept))) != file.text:
                edits[name] = text
        return edits

    def changes(self, edits: Edits) -> list[Change]:
        files = {name: self._open(name) for name in edits if name != CELL}
        return [
            Change(self.root / name, file.content, file.encode(edits[name])) for name, file in files.items()
        ]

    @cached_property
    def judges(self) -> Judges:
        task = self._task
        staged = (
            [] if isinstance(task.stages, str) else [check for each in task.stages for check in each.check]
        )
        return Judges(
            replace(task, checks=(*task.checks, *staged)), self.sources({}), lambda name: self.peek(name, {})
        )

    def _view(self) -> "Workspace":
        """It shares what has been read, and what the checks are made of."""
        judges = self.judges
        view = copy(self)
        view.judges = judges
        vars(view).pop("editable", None)
        return view

    def _is_nbsolves(self, path: Path) -> bool:
        """Whether it is among the user's settings or sessions, where those lie inside the project."""
        own = (folder.resolve() for folder in (places.home(), places.lasting(), places.configuration()))
        return any(path.is_relative_to(folder) and self.root in folder.parents for folder in own)

    def _is_as_saved(self, name: str, text: str) -> bool:
        file = self._open(name)
        return (file.content is not None or name == CELL) and text == file.text

    def _refusal(self, name: str) -> str | None:
        scope = self._task.edit
        if self.scope != scope and not is_within(name, self.scope):
            return f"{name} is outside this stage's scope ({', '.join(self.scope) or 'nothing'})."
        if name in scope or (name == CELL and not scope and not self._task.read_only):
            return None
        if name == CELL or not is_within(name, scope):
            return f"{name} is outside the write scope ({', '.join(scope) or 'the cell'})."
        if name in self.judges:
            return f"{name} is part of the checks and cannot be changed. Fix the code that they test."
        return None

    def _open(self, name: str) -> File:
        """A file as it first was. Apply compares it with this."""
        if name not in self._opened:
            stamp = _stamp(self.root / name)
            self._opened[name], self._stamps[name] = self._load(name), stamp
        return self._opened[name]

    def _load(self, name: str) -> File:
        path = self.root / name
        kind, limit = ("notebook", MAX_NOTEBOOK_BYTES) if is_notebook(name) else ("text file", MAX_TEXT_BYTES)
        try:
            if path.exists() and (not path.is_file() or path.stat().st_size > limit):
                raise ToolError(f"{name} is not a {kind} of at most {limit // 10**6} MB.")
            return _decoded(name, path.read_bytes() if path.exists() else None)
        except (OSError, UnicodeError) as error:
            raise ToolError(f"{name} cannot be read as text: {error}") from None

    def _notebook(self, name: str) -> NotebookFile:
        if not isinstance(file := self._open(name), NotebookFile):
            raise ToolError(f"{name} is not a notebook.")
        return file

    def _for_trials(self, name: str, text: str) -> bytes:
        """A large notebook's outputs are written again for each trial only if a user's check might read them."""
        file = self._open(name)
        if isinstance(file, NotebookFile) and len(file.content or b"") > MAX_COPIED_BYTES:
            return file.encode(text, outputs=bool(self._task.checks or self._task.hidden))
        return file.encode(text)

    @cached_property
    def _layout(self) -> dict[str, Entry]:
        layout: dict[str, Entry] = {}
        self._want(layout, self.root, None)
        base = f"{self.copy}{os.sep}"
        layout |= {base + name.replace("/", os.sep): entry for name, entry in self.entries.items()}
        for path in sorted(self._task.read):
            # A folder above the project is already a folder here, so its entries are linked one by one.
            pending = [path]
            while pending:
                granted = pending.pop()
                place = str(self._mirror.place(granted))
                if place not in layout:
                    self._want(layout, granted, Link(str(granted)))
                elif self.root.is_relative_to(granted) and (granted != self.root or is_home(granted)):
                    pending += granted.iterdir()
        return layout

    def _want(self, wanted: dict[str, Entry], path: Path, entry: Entry) -> None:
        folders = [str(self._mirror.place(folder)) for folder in reversed(path.parents)]
        if not any(wanted.get(folder) for folder in folders):  # nothing is made through a link
            wanted |= dict.fromkeys(folders)
            wanted[str(self._mirror.place(path))] = entry


def _stamp(path: Path) -> tuple[int, ...] | None:
    with suppress(OSError):
        return signature(path.stat())
    return None


def _decoded(name: str, content: bytes | None) -> File:
    if is_notebook(name):
        return NotebookFile.decode(name, content)
    return TextFile(name, None) if content is None else TextFile.decode(name, content)
