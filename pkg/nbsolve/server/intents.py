"""What a request asks for, read by the one option parser."""

import re
from argparse import Namespace
from dataclasses import dataclass

from nbsolve.agent.secrets import MARK
from nbsolve.cli.options import Help, parse, parse_magic
from nbsolve.cli.subject import subject
from nbsolve.errors import Conflict, UsageError
from nbsolve.events import Json, State
from nbsolve.hosts.root import Root
from nbsolve.server.requests import ShownCell, TaskRequest
from nbsolve.task import wants_speed


@dataclass(frozen=True)
class Intent:
    arguments: Json  # as parsed
    options: Json  # all that the task will run with, for the paths among them
    cell: ShownCell | None = None  # None if it needs nothing of a kernel
    goal: str = ""  # any words that may name variables
    runs: bool = True
    typed: tuple[str, str] | None = None  # the magic and its line, for the worker to read a pack's flags from


def new_task(request: TaskRequest, root: Root, has_kernel: bool) -> Intent:
    arguments = _parsed(request.command, request.line)
    if (
        "unknown" in arguments
    ):  # what follows a pack's flag may be its value, and so says nothing of the subject
        arguments.goal = _parsed(request.command, request.line.rpartition(arguments.unknown[0])[0]).goal
    arguments.model = arguments.model or request.model
    if request.edit and "edit" in arguments:
        arguments.edit = [*(arguments.edit or ()), *(str(root.path(file)) for file in request.edit)]
    options, cell = vars(arguments), request.cell or ShownCell(id="", source="")
    typed = request.command, request.line
    if not has_kernel and (request.command == "ask" or not request.notebook):
        return Intent(options, options, typed=typed)
    about = subject(arguments, failed=bool(cell.error))
    if about == "files":
        return Intent(options, options, typed=typed)
    if about == "the slow cell" and (cell.type != "code" or not cell.source.strip()):
        raise UsageError("Click in the code cell that is to be made faster, and ask again.")
    cell = ShownCell(id=cell.id, source="") if about == "a new cell" else cell
    return Intent(options, options, cell, arguments.goal, request.command == "solve", typed)


def continuation(request: TaskRequest, state: State) -> Intent:
    options, name, typed = dict(state.arguments), state.session, None
    if request.command == "recheck":
        arguments = vars(parse(["recheck", name, *(f"--keep={key}" for key in request.keep)]))
    elif request.command in ("resume", "fork"):
        typed = "nbsolve", f"{request.command} {name} {request.line}"
        arguments = vars(_parsed(*typed))
        options |= {option: value for option, value in arguments.items() if value}
    else:
        arguments = vars(parse(["answer", name, ""])) | {"reply": request.line, "expect": request.expect}
        question = state.question or {}
        if request.line.strip().lower().startswith("y"):
            options |= question.get("options", {})
        elif not question.get("goes_on"):
            return Intent(arguments, {})
    words = [state.plan["goal"], *state.steering, *state.follow_ups, request.line]
    return Intent(arguments, options, _cell_again(state, request.cell), "\n".join(words), typed=typed)


def _cell_again(state: State, shown: ShownCell | None) -> ShownCell | None:
    if "cell" not in state.needs:
        return None
    planned = state.plan.get("cell")
    if planned and planned.get("typed"):
        # The log has a mark in the place of each secret.
        pattern = ".*".join(map(re.escape, MARK.split(planned["typed"])[::2]))
        if shown and (shown.error or wants_speed(state.plan["goal"])) and re.fullmatch(pattern, shown.source):
            return shown
        raise Conflict("The cell is no longer as it was when it failed: run it, and ask again.")
    if not planned or MARK.search(planned["source"]):
        raise Conflict("That session's cell is no longer at hand: run the cell, and ask again.")
    return ShownCell(id=planned["id"], source=planned["source"])


def _parsed(magic: str, line: str) -> Namespace:
    try:
        arguments = parse_magic(magic, line, packs=False)
    except Help as text:
        raise UsageError(str(text)) from None
    if getattr(arguments, "apply", False):
        raise UsageError("--apply would write under an open editor: use the Apply button.")
    return arguments
