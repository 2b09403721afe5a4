"""The index's files, parsed when they are first wanted."""

import ast
import warnings
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from nbsolve.analysis.python import read_python
from nbsolve.analysis.scopes import Unit
from nbsolve.analysis.script import read_script
from nbsolve.errors import UsageError
from nbsolve.index import Index, Unreadable, language, parts
from nbsolve.sandbox import Sandbox
from nbsolve.syntax import as_python, lines_of
from nbsolve.task import CELL

PYTHON, SCRIPT, NATIVE = ("python", "notebook"), ("javascript", "typescript", "tsx"), ("c", "cpp", "cuda")
UNPARSABLE = (SyntaxError, ValueError, RecursionError, MemoryError)


@dataclass(frozen=True)
class Place:
    """Lines count from 1. In a notebook they count from the top of the cell, and cells from 0."""

    path: str
    line: int
    cell: int | None = None

    def __str__(self) -> str:
        return f"{self.path}{'' if self.cell is None else f'[{self.cell}]'}:{self.line}"

    def __lt__(self, other: "Place") -> bool:
        return (self.path, self.cell or 0, self.line) < (other.path, other.cell or 0, other.line)


@dataclass(frozen=True)
class Hit:
    place: Place
    code: str
    symbol: str  # what is defined or called there, or else what it is inside
    certain: bool


class Answer(NamedTuple):
    hits: list[Hit]
    unknown: list[str]  # what the analysis could not follow


class File:
    """A notebook is read as one module of its cells in order, and its rows count through them all."""

    def __init__(self, path: str, text: str) -> None:
        self.path, self.language = path, "python" if path == CELL else language(path)
        try:
            self._parts = parts(path, as_python(text) if path == CELL else text)
        except Unreadable:
            self._parts = []
        self.rows: list[str] = []
        self._starts: list[int] = []
        for part in self._parts:
            self._starts.append(len(self.rows))
            self.rows += lines_of(part.text)

    @cached_property
    def unit(self) -> Unit | None:
        """None for what cannot be resolved through scopes. Of a notebook, only broken cells are lost."""
        try:
            if self.language in SCRIPT:
                return read_script(self.path, self.language, self._parts[0].text)
            if self.language in PYTHON:
                return read_python(self.path, self._tree())
        except UNPARSABLE:
            pass
        return None

    def place(self, row: int) -> Place:
        at = max(bisect_left(self._starts, row) - 1, 0)
        return Place(self.path, row - self._starts[at], self._parts[at].cell)

    def row(self, place: Place) -> int:
        ends = [*self._starts[1:], len(self.rows)]
        for part, start, end in zip(self._parts, self._starts, ends, strict=False):
            if part.cell == place.cell and 0 < place.line <= end - start:
                return start + place.line
        lacks_cell = place.cell is None and self.path.endswith(".ipynb")
        raise UsageError(f"There is no line {place}." + (" Name a cell too." if lacks_cell else ""))

    def hit(self, row: int, symbol: str, certain: bool) -> Hit:
        return Hit(self.place(row), "".join(self.rows[row - 1 : row]).strip(), symbol, certain)

    def _tree(self) -> ast.Module:
        body: list[ast.stmt] = []
        for part, start in zip(self._parts, self._starts, strict=True):
            try:
                with warnings.catch_warnings(action="ignore"):
                    if part.language or part.cell is None:
                        body += ast.parse("\n" * start + part.text).body
            except UNPARSABLE:
                if part.cell is None:
                    raise
        return ast.Module(body, [])


_file = lru_cache(maxsize=64)(File)


@dataclass
class Project:
    """What the analyses may see."""

    index: Index
    cell: str | None = None  # the text of the cell that a task is about
    # For libclang, which reads files by itself:
    sandbox: Sandbox | None = None
    readable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    tick: Callable[[], None] = lambda: None  # called during long work, which it may end by raising
    _files: dict[str, File] = field(default_factory=dict, init=False, repr=False)

    def file(self, path: str) -> File:
        if path not in self._files:
            self.tick()
            if path == CELL and self.cell is not None:
                self._files[path] = _file(path, self.cell)
            elif language(path) and path in self.index.lengths:
                self._files[path] = _file(path, self.index.text(path))
            else:
                raise UsageError(f"{path} is not a source file of this project.")
        return self._files[path]

    def python(self, path: str) -> Unit:
        file = self.file(path)
        if file.language not in PYTHON or not file.unit:
            raise UsageError(f"{path} cannot be parsed as Python.")
        return file.unit

    def mentioning(self, name: str, like: str | None = None) -> list[str]:
        """With `like`, only the files that can share names with that one."""
        paths = ([CELL] if self.cell and name in self.cell else []) + self.index.mentioning(name)
        return [path for path in paths if not like or _family(path) == _family(like)]


def _family(path: str) -> tuple[str, ...]:
    return next((family for family in (SCRIPT, NATIVE) if language(path) in family), PYTHON)
