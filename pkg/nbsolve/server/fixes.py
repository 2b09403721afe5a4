"""Apply and Undo for a browser, which edits the `files` that it has open, and the task's cell, itself."""

from collections.abc import Collection
from pathlib import Path

from nbsolve.errors import Conflict
from nbsolve.events import State
from nbsolve.hosts.root import Root
from nbsolve.result import Result
from nbsolve.server.shapes import can_undo
from nbsolve.task import CELL


def apply(result: Result, root: Root, files: Collection[str], choice: int | None) -> None:
    state, held = result.state, _held(result.state, root, files)
    is_chosen = state.chosen is not None and choice in (None, state.chosen + 1)
    if is_chosen and can_undo(state) and _is_all_held(result, files, held):
        return
    if any(proposal["changes"] for proposal in state.proposals):
        root.confine_git(state.arguments.get("git"), Path(state.plan["workspace"]))
    result.apply(choice, held)


def undo(result: Result, root: Root, files: Collection[str]) -> None:
    state, held = result.state, _held(result.state, root, files)
    if state.chosen is None or can_undo(state) or not _is_all_held(result, files, held):
        result.undo(held)


def _is_all_held(result: Result, files: Collection[str], held: Collection[str]) -> bool:
    """Then the browser's own undo and redo may tell the same thing twice, which is no mistake."""
    return bool(files) and not result.changes(held)


def _held(state: State, root: Root, files: Collection[str]) -> list[str]:
    """The browser's names as the workspace's. Refuses a session that would write outside the root."""
    for proposal in state.proposals:
        for change in proposal["changes"]:
            root.inside(change["path"])
    if CELL not in files and any(proposal["remainder"] is not None for proposal in state.proposals):
        raise Conflict("This fix is a cell: open its notebook first.")
    paths = [root.path(file) for file in files if file != CELL]
    workspace = Path(state.plan["workspace"])
    inner = [path.relative_to(workspace).as_posix() for path in paths if path.is_relative_to(workspace)]
    return [*inner, *([CELL] if CELL in files else [])]
