"""A cell as a notebook has it, and a cell as it is to be."""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, get_args

from nbsolve.decoding import plain
from nbsolve.notebook.outputs import summarise
from nbsolve.notebook.pieces import Saved

CellType = Literal["code", "markdown", "raw"]
CELL_TYPES: tuple[str, ...] = get_args(CellType)

_CLOCKS = (
    ("execution", "iopub.execute_input", "shell.execute_reply"),  # JupyterLab, nbclient, Kaggle
    ("ExecuteTime", "start_time", "end_time"),  # the classic notebook's extension, PyCharm
    ("papermill", "start_time", "end_time"),
)


@dataclass(frozen=True)
class NotebookCell:
    index: int
    id: str | None  # files before format 4.5 have none
    type: str  # one of CELL_TYPES, unless the file is from a later Jupyter
    source: str  # every line end is `\n`
    saved: Saved = field(repr=False, compare=False)

    @classmethod
    def of(cls, saved: Saved, index: int) -> "NotebookCell":
        """Raises ValueError for what is no cell."""
        cell_id, kind, source = saved.get("id"), saved.get("cell_type"), saved.get("source") or ""
        if not isinstance(kind, str):
            raise ValueError(f"cell {index} has no `cell_type`")
        lines = source if isinstance(source, list) else [source]
        if not all(isinstance(line, str) for line in lines):
            raise ValueError(f"the source of cell {index} is not text")
        return cls(index, cell_id if isinstance(cell_id, str) else None, kind, plain("".join(lines)), saved)

    @property
    def hash(self) -> str:
        """Of the source: what `expect` takes."""
        return self.draft.hash

    @property
    def execution_count(self) -> int | None:
        return count if isinstance(count := self.saved.get("execution_count"), int) else None

    @property
    def metadata(self) -> Mapping[str, Any]:
        return metadata if isinstance(metadata := self.saved.get("metadata"), dict) else {}

    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(map(str, tags)) if isinstance(tags := self.metadata.get("tags"), list) else ()

    @property
    def magic(self) -> str | None:
        """The name of the cell magic, such as `bash` or `time`."""
        found = re.match(r"\s*%%(\w+)", self.source)
        return found[1] if found and self.type == "code" else None

    @property
    def outputs(self) -> list[dict[str, Any]]:
        """As the file has them. They are decoded at each use, and never on opening."""
        outputs = self.saved.get("outputs")
        return [each for each in outputs if isinstance(each, dict)] if isinstance(outputs, list) else []

    @property
    def summary(self) -> str:
        """The outputs as a short plain text."""
        return summarise(self.outputs)

    @property
    def seconds(self) -> float | None:
        """How long the last run took, if the editor recorded that."""
        metadata = self.metadata
        for key, start, end in _CLOCKS:
            with suppress(KeyError, TypeError, ValueError):
                started, ended = (datetime.fromisoformat(metadata[key][moment]) for moment in (start, end))
                return (ended - started).total_seconds()
        with suppress(KeyError, TypeError, ValueError):
            return float(metadata["executionInfo"]["elapsed"]) / 1000  # Colab
        return None

    @property
    def draft(self) -> "CellDraft":
        return CellDraft(self.source, self.type, self)


@dataclass(frozen=True)
class CellDraft:
    """With an original, it keeps that cell's id, metadata and outputs. With none, it is a new cell."""

    source: str
    type: str = "code"
    original: NotebookCell | None = None

    @property
    def hash(self) -> str:
        return hashlib.sha256(self.source.encode(errors="surrogatepass")).hexdigest()[:12]

    @property
    def headline(self) -> str:
        """The start of the source, in one line."""
        first, *rest = self.source.strip().split("\n")
        return first[:60] + ("..." if len(first) > 60 else "") + (f" ({len(rest) + 1} lines)" if rest else "")
