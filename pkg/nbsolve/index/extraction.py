"""The facts of one text. They depend on nothing but the text and its language."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from nbsolve.decoding import decoded, plain
from nbsolve.errors import NbsolveError
from nbsolve.index.languages import language
from nbsolve.index.outline import CALLABLE, Outline
from nbsolve.index.records import Chunk, Facts, Reference, Symbol
from nbsolve.index.terms import exact_term, terms, terms_of, word_lines
from nbsolve.notebook import Notebook
from nbsolve.sandbox.passwords import without_passwords
from nbsolve.syntax import as_python, is_python

MAX_CHUNK_LINES = 60
_MAX_MEAN_LINE = 1000


class Unreadable(Exception):
    """The message is the reason for skipping the file."""


class Part(NamedTuple):
    """A whole file, or one cell of a notebook."""

    text: str
    language: str | None
    cell: int | None = None


class Document(NamedTuple):
    facts: Facts
    terms: str  # a line for each chunk

    @property
    def length(self) -> int:
        return self.terms.count(" ") + len(self.facts.chunks)

    @property
    def names(self) -> str:
        """The terms of what it defines, and a mark for each exact name."""
        names = [symbol.name for symbol in self.facts.symbols]
        return " ".join([*terms_of(" ".join(names)), *map(exact_term, dict.fromkeys(names))])


def decode(path: str, content: bytes) -> str:
    """A stray byte costs its own character, and not the file."""
    text, _ = decoded(content, path, "replace")
    if "\0" in text:
        raise Unreadable("binary")
    return plain(text)


def parts(path: str, text: str) -> list[Part]:
    """A code cell's magics are masked, and all else keeps its line and column. Raises Unreadable."""
    if language(path) != "notebook":
        return [Part(plain(text), language(path))]
    try:
        notebook = Notebook.parse(text.encode(errors="replace"))
    except NbsolveError as error:
        raise Unreadable(f"unparsable: {error}") from None
    return [
        Part(_masked(cell.source), "python", cell.index)
        if cell.type == "code" and notebook.language == "python" and is_python(cell.source)
        else Part(cell.source, None, cell.index)
        for cell in notebook.list()
    ]


def facts(path: str, text: str) -> Facts:
    return document(path, text).facts


def references(path: str, text: str) -> list[Reference]:
    try:
        outlines = [_outline(part) for part in parts(path, text)]
    except Unreadable:
        return []
    return [reference for outline in outlines if outline for reference in outline.references()]


def document(path: str, text: str) -> Document:
    found, rows = Facts([], [], []), []
    try:
        if _is_minified(path, text):
            raise Unreadable("generated: its lines are too long for source")
        for part in parts(path, text):
            outline = _outline(part)
            if outline:
                found.symbols.extend(outline.symbols)
                found.imports.extend(outline.imports)
                # In C, any macro may look like an error.
                if part.language == "python" and not outline.is_whole:
                    found = found._replace(problem="unparsable in part: searched, but symbols may be missing")
            lines = word_lines(without_passwords(part.text.encode(errors="replace")))
            for chunk in _chunks(outline.symbols if outline else [], len(lines), part.cell):
                if row := terms(b" ".join(lines[chunk.start - 1 : chunk.end])):
                    found.chunks.append(chunk)
                    rows.append(row)
    except Unreadable as reason:
        return unreadable(str(reason))
    return Document(found, "\n".join(rows))


def unreadable(reason: str) -> Document:
    return Document(Facts([], [], [], reason), "")


def _is_minified(path: str, text: str) -> bool:
    """Python is not minified: there a long line is a table, beside code that matters."""
    is_dense = len(text) > _MAX_MEAN_LINE * (5 + text.count("\n"))
    return is_dense and language(path) not in ("python", "notebook")


def _masked(source: str) -> str:
    with warnings.catch_warnings(action="ignore"), suppress(ValueError, RecursionError, MemoryError):
        return as_python(source)
    return source


def _outline(part: Part) -> Outline | None:
    return Outline(part.language, part.text.encode(errors="replace"), part.cell) if part.language else None


def _chunks(symbols: list[Symbol], length: int, cell: int | None) -> Iterator[Chunk]:
    """Each line is in one chunk, which is named for the outermost function, or else the class, around it."""
    owners, taken = [""] * (length + 1), 0
    cuts = {1, length + 1}
    for symbol in symbols:
        if symbol.kind in (*CALLABLE, "class") and not symbol.declaration and symbol.start > taken:
            owners[symbol.start : symbol.end + 1] = [symbol.qualified] * (symbol.end + 1 - symbol.start)
            cuts |= {symbol.start, symbol.end + 1}
            if symbol.kind in CALLABLE:
                taken = symbol.end
    for start, stop in pairwise(sorted(cuts)):
        for first in range(start, stop, MAX_CHUNK_LINES):
            yield Chunk(first, min(first + MAX_CHUNK_LINES, stop) - 1, owners[first], cell)
