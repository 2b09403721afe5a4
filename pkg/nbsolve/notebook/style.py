"""Spells new JSON the way that the rest of the file does."""

import codecs
import json
import re
from collections.abc import Mapping, Sequence
from functools import cached_property

from nbsolve.decoding import plain
from nbsolve.notebook.pieces import Layout, Saved, cut
from nbsolve.syntax import lines_of

_STRING = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"')
_ESCAPE = re.compile(rb"\\u(?<!\\\\u)(?!00[0-7])")  # of a letter beyond ASCII, and not itself escaped
_CELL, _MEMBER, _LINE = 2, 3, 4  # depths in the file


class Style:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        (_, first), (second, _), *_ = sorted(layout.top.values.values())  # it has at least cells and a format
        lead = layout.top.data[first:second]
        self._comma, self._colon = lead[: lead.index(b'"')].lstrip(), lead[lead.rindex(b'"') + 1 :]
        margin = re.search(rb"(\r\n|\r|\n)([ \t]*)\Z", self._comma)
        self._newline, self._indent = margin.groups() if margin else (b"", b"")

    def gaps(self, places: Sequence[int | None]) -> tuple[bytes, ...]:
        """For a list of cells that had these indexes. None is a new cell."""
        gaps = self._layout.gaps
        if len(places) == len(gaps) - 1:
            return gaps
        if not places:
            return (b"[]",)
        opening, usual, closing = self._punctuation(gaps, _CELL)
        return opening, *(gaps[place] if place else usual for place in places[1:]), closing

    def source(self, text: str, old: bytes = b"") -> bytes:
        """In the form of the value that it replaces, with the same spelling of each line that stays."""
        model, spellings = old if _has_text(old) else self._usual_source, _STRING.findall(old)
        lines = [json.loads(spelling.decode()) for spelling in spellings]
        if set(re.findall(r"\r?\n", "".join(lines))) == {"\r\n"}:  # as editors on Windows have saved cells
            text = plain(text).replace("\n", "\r\n")
        if model.startswith(b'"'):
            return self._string(text)
        if not text:
            return b"[]"
        known = dict(zip(lines, spellings, strict=True))
        opening, between, closing = self._punctuation(_STRING.split(model), _LINE)
        return (
            opening + between.join(known.get(line) or self._string(line) for line in lines_of(text)) + closing
        )

    def cell(self, kind: str, text: str, cell_id: str | None) -> Saved:
        values = {"cell_type": self._string(kind), "metadata": b"{}", "source": self.source(text)}
        if kind == "code":
            values |= {"execution_count": b"null", "outputs": b"[]"}
        if cell_id:
            values["id"] = self._string(cell_id)
        members = (self._string(name) + self._colon + values[name] for name in self._ordered(values))
        listed = self._margin(_MEMBER) + self._between(_MEMBER).join(members) + self._margin(_CELL)
        return cut(b"{" + listed + b"}").top

    def _ordered(self, values: Mapping[str, bytes]) -> list[str]:
        alike = (cell.values for cell in self._layout.cells if cell.values.keys() >= values.keys())
        return [name for name in next(alike, sorted(values)) if name in values]

    def _punctuation(self, gaps: Sequence[bytes], depth: int) -> tuple[bytes, bytes, bytes]:
        """What opens, divides and closes a list, given all that stands around the items of one like it."""
        if len(gaps) < 2:
            return b"[" + self._margin(depth), self._between(depth), self._margin(depth - 1) + b"]"
        if len(gaps) > 2:
            return gaps[0], gaps[1], gaps[-1]
        inline = b", " if self._newline else self._comma
        return gaps[0], b"," + gaps[0][1:] if gaps[0][1:] else inline, gaps[-1]

    def _margin(self, depth: int) -> bytes:
        return self._newline + self._indent * depth

    def _between(self, depth: int) -> bytes:
        return b"," + self._margin(depth) if self._newline else self._comma

    def _string(self, text: str) -> bytes:
        escaped = not text.isascii() and self._escapes
        return json.dumps(text, ensure_ascii=escaped).encode(errors="backslashreplace")

    @cached_property
    def _escapes(self) -> bool:
        """Whether the file spells `é` as `\\u00e9`."""
        content = self._layout.top.data
        return content.removeprefix(codecs.BOM_UTF8).isascii() and bool(_ESCAPE.search(content))

    @cached_property
    def _usual_source(self) -> bytes:
        sources = (cell.spelling("source") or b"" for cell in self._layout.cells)
        return next(filter(_has_text, sources), b"[]")


def _has_text(source: bytes) -> bool:
    return source != b'""' and b'"' in source
