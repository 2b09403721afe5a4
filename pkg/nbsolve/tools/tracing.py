"""The tool that shows what a run's functions were really given, and what they held."""

from nbsolve.checks import Trials, command_check
from nbsolve.checks.observing import Unobserved, observed
from nbsolve.errors import ToolError, UsageError
from nbsolve.events import Json
from nbsolve.task import Edits
from nbsolve.tools.tool import Desk

_SECONDS = 60


def trace(desk: Desk, command: str, function: str = "") -> str:
    """Run `pytest ...` or `python FILE` to its first failure: see the last calls' arguments, locals and results."""
    try:
        program = command_check(command, desk.workspace.root).program
    except UsageError as error:
        raise ToolError(str(error)) from None
    if not program:
        raise ToolError("Only a plain `pytest ...`, `python FILE` or `python -m MODULE` can be traced.")
    return last_calls(desk.trials, desk.edits, program, function) or "No editable function was called."


def last_calls(trials: Trials, edits: Edits, program: Json, function: str = "") -> str:
    arguments = [*program["arguments"], *(["-x"] if program["arguments"][:2] == ["-m", "pytest"] else [])]
    order = {**program, "subject": "program", "arguments": arguments, "function": function}
    try:
        report = observed(
            trials, edits, _SECONDS, "trace", order | {"data": list(map(str, trials.task.read))}
        )
    except Unobserved as problem:
        raise ToolError(str(problem)) from None
    if not (calls := report.get("traced")):
        return ""
    count = f"{'the first ' if report.get('cut') else ''}{report.get('count')}"
    return "\n".join(
        [f"The last {len(calls)} of {count} calls, in the order in which they ended:", *map(str, calls)]
    )
