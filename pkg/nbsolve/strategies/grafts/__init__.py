"""Puts the code of a reply into its target. A reply may be all of the target, or only the part that changes."""

from collections.abc import Sequence
from contextlib import suppress

from nbsolve.agent.actions import blocks_of
from nbsolve.agent.prompts import lone_module, single_target
from nbsolve.agent.run import Run
from nbsolve.errors import ToolError
from nbsolve.strategies.grafts.cells import into_cell
from nbsolve.strategies.grafts.definitions import functions_of, into_module
from nbsolve.strategies.grafts.lines import into_functions, into_text, is_diff
from nbsolve.strategies.grafts.notebooks import into_notebook
from nbsolve.syntax import parse
from nbsolve.task import CELL, Edits
from nbsolve.workspace import Workspace, is_notebook
from nbsolve.workspace.habits import ended_like, headed_like, indented_like

__all__ = ["functions_of", "readings"]


def readings(run: Run, edits: Edits, reply: str) -> list[Edits]:
    """What the reply's code may stand for, the most cautious first. Raises ToolError, with what to tell the model."""
    workspace, blocks = run.workspace, blocks_of(reply)
    target = single_target(workspace, run.model)
    if not target:
        target = _definer(workspace, edits, blocks) or (None if edits else lone_module(workspace))
        if not (blocks and target):
            if edits:
                return [edits]
            raise ToolError("Nothing has been changed yet. Use the tools.")
    if not blocks:
        raise ToolError("Reply with one code block.")
    if is_notebook(target):
        return [into_notebook(workspace, edits, target, blocks)]
    source = workspace.read(target, edits)
    # A block that only quotes the fault is not the fix.
    blocks = [block for block in blocks if block.strip() not in source] or blocks[-1:]
    if target == CELL and run.task.cell:
        texts = [into_cell(run.task.cell, source, blocks)]
    else:
        texts = _into_file(target, source, blocks, run.task.goal)
    found = [workspace.edited(edits, target, texts[0])]
    with suppress(ToolError):
        found += [workspace.edited(edits, target, text) for text in texts[1:]]
    return found


def _into_file(name: str, source: str, blocks: Sequence[str], goal: str) -> list[str]:
    """First in the file's own way, and then as it was written: to change that way may be the task."""

    def placed(blocks: Sequence[str]) -> list[str]:
        if name.endswith(".py"):
            return into_module(source, blocks, goal)
        return [into_functions(name, source, blocks[-1]) or into_text(source, blocks[-1])]

    indented = [block if is_diff(block) else indented_like(source, block) for block in blocks]
    texts = placed(indented)
    kept = [ended_like(source, headed_like(source, text) if name.endswith(".py") else text) for text in texts]
    with suppress(ToolError):
        kept += texts if indented == blocks else placed(blocks)
    return [text for text in dict.fromkeys(kept) if text != source] or [source]


def _definer(workspace: Workspace, edits: Edits, blocks: Sequence[str]) -> str | None:
    """The one editable file that has the functions that these blocks define."""
    headers = []
    for block in blocks:
        with suppress(SyntaxError):
            headers += [f"def {node.name}(" for node in functions_of(parse(block)).values()]
    files = []
    for path in workspace.editable if headers else ():
        with suppress(ToolError):
            text = workspace.peek(path, edits) if path.endswith(".py") else ""
            if any(header in text for header in headers):
                files.append(path)
    return files[0] if len(files) == 1 else None
