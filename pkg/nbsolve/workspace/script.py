"""A notebook as the text that is read, searched and edited: each cell's source under a marker, and no outputs."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from nbsolve.decoding import plain
from nbsolve.errors import ToolError, UsageError
from nbsolve.notebook import CELL_TYPES, CellDraft, Notebook

_LABEL = r" %% \[(\d{1,9}|new)\] "
_MARKER = re.compile(rf"^#{_LABEL}(.*)\n", re.MULTILINE)
# A line of source that looks like a marker is shown with one more `#`.
_TO_ESCAPE, _ESCAPED = (re.compile(rf"^{lead}(?=#+{_LABEL})", re.MULTILINE) for lead in ("", "#"))
# Colab pastes an image into the source itself. A tag stands in for its data.
_IMAGE, _TAG = re.compile(r";base64,[A-Za-z0-9+/]{200,}=*"), re.compile(r";base64,<data \w{12}>")
_BLANK = b"""{
 "cells": [],
 "metadata": {
  "kernelspec": {
   "display_name": "Python 3",
   "language": "python",
   "name": "python3"
  }
 },
 "nbformat": 4,
 "nbformat_minor": 5
}
"""


def is_notebook(name: str) -> bool:
    return name.lower().endswith(".ipynb")


def without_images(text: str) -> str:
    return _IMAGE.sub(_tag, text)


def _tag(image: re.Match[str]) -> str:
    return f";base64,<data {hashlib.sha256(image[0].encode()).hexdigest()[:12]}>"


@dataclass(frozen=True)
class NotebookFile:
    """What a TextFile is to text. A marker's number is the cell's index in the file, whatever the edits."""

    content: bytes | None = field(repr=False)  # None for a file that does not exist yet
    notebook: Notebook

    @classmethod
    def decode(cls, name: str, content: bytes | None) -> "NotebookFile":
        try:
            notebook = Notebook.parse(_BLANK if content is None else content, name)
        except UsageError as error:
            raise ToolError(str(error)) from None
        return cls(content, notebook)

    @cached_property
    def text(self) -> str:
        return self.script([cell.draft for cell in self.notebook.cells])

    def script(self, cells: Sequence[CellDraft]) -> str:
        text = "".join(
            f"# %% [{cell.original.index if cell.original else 'new'}] {cell.type}\n"
            f"{_TO_ESCAPE.sub('#', plain(cell.source))}\n"
            for cell in cells
        )
        return _IMAGE.sub(lambda image: tag if (tag := _tag(image)) in self._images else image[0], text)

    def cells(self, text: str) -> list[CellDraft]:
        text = _TAG.sub(lambda tag: self._images.get(tag[0], tag[0]), text)
        head, *rest = _MARKER.split(text if text.endswith("\n") else f"{text}\n")
        if head.strip():
            raise ToolError(
                f"The text of {self.notebook.name} is not JSON but its cells, each under a line such as "
                "`# %% [0] code`, or `# %% [new] markdown` for one that you add."
            )
        unused = {(str(cell.index), cell.type): cell for cell in self.notebook.cells}
        cells = []
        for label, kind, body in zip(rest[::3], map(str.strip, rest[1::3]), rest[2::3], strict=True):
            original = unused.pop((label, kind), None)
            if not original and kind not in CELL_TYPES:
                raise ToolError(f"A cell's marker ends with code, markdown or raw, not {kind!r}.")
            source = _ESCAPED.sub("", body.removesuffix("\n"))
            if source and original and "source" not in original.saved.values:
                raise ToolError(f"Cell {label} of {self.notebook.name} has no `source` to replace.")
            cells.append(CellDraft(source, kind, original))
        return cells

    def conformed(self, text: str) -> str:
        return self.script(self.cells(plain(text)))

    def encode(self, text: str, *, outputs: bool = True) -> bytes:
        return self.notebook.with_cells(self.cells(text), outputs=outputs).content

    @cached_property
    def _images(self) -> dict[str, str]:
        return {
            _tag(image): image[0] for cell in self.notebook.cells for image in _IMAGE.finditer(cell.source)
        }
