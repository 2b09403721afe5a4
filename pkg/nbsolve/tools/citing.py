"""Between a model's spelling of places in the code and the analyses' own."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from nbsolve import places
from nbsolve.analysis import Answer, Place, Project
from nbsolve.errors import ToolError, UsageError
from nbsolve.index import Index
from nbsolve.task import CELL
from nbsolve.tools.files import first_lines
from nbsolve.tools.notebook import labelled
from nbsolve.tools.tool import Desk
from nbsolve.workspace import is_home

MAX_CODE = 160


@contextmanager
def analysing(desk: Desk) -> Iterator[Project]:
    workspace, trials = desk.workspace, desk.trials
    cell = workspace.read(CELL, desk.edits) if trials.task.cell else None
    try:
        index = _no_files() if is_home(workspace.root) else desk.index
        yield Project(index, cell, trials.sandbox, workspace.readable, workspace.hidden, trials.tick)
    except UsageError as error:
        raise ToolError(str(error)) from None
    except RecursionError:
        raise ToolError("The code nests too deeply to be analysed.") from None


def _no_files() -> Index:
    """A home folder is never indexed, yet a cell that runs there can be analysed alone."""
    folder = places.home() / "empty"
    folder.mkdir(parents=True, exist_ok=True)
    return Index(folder)


def located(desk: Desk, path: str) -> tuple[str, int | None]:
    """The file and the cell's present index, for `a.py` or `a.ipynb[label]`."""
    if not (found := re.fullmatch(r"(.*\.ipynb)\[(\w+)\]", path)):
        return desk.workspace.name(path), None
    name = desk.workspace.name(found[1])
    if found[2] not in (labels := cell_labels(desk, name)):
        raise ToolError(f"{name} has no cell [{found[2]}].")
    return name, labels.index(found[2])


def cell_labels(desk: Desk, name: str) -> list[str]:
    return list(labelled(desk.workspace.cells(name, desk.edits)))


def cited(desk: Desk, place: Place) -> str:
    """A cell goes by its label in the notebook tools, which an insert above it does not change."""
    if place.cell is None or place.path not in desk.edits:
        return str(place)
    return f"{place.path}[{cell_labels(desk, place.path)[place.cell]}]:{place.line}"


def listing(desk: Desk, answer: Answer, limit: int) -> str:
    lines = [
        f"{cited(desk, hit.place)}{'' if hit.certain else ' (candidate)'}"
        f"{f' {hit.symbol}' if hit.symbol else ''}: {hit.code[:MAX_CODE]}"
        for hit in answer.hits
    ]
    return "\n".join([first_lines(lines, limit) or "None found.", *answer.unknown])
