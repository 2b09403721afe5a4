"""What each command does, whichever front end it was typed in."""

import time
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from nbsolve import api, config, views
from nbsolve.errors import Conflict, UsageError
from nbsolve.events import SUCCESSES, State
from nbsolve.packs.operator.tuning import evaluated
from nbsolve.result import Result
from nbsolve.task import Cell


@dataclass(frozen=True)
class Outcome:
    json: Any
    text: str
    result: Result | None = None
    succeeded: bool = True
    problem: str = ""


class Progress:
    """One line for each step, and for each tenth of a long wait such as a download."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._steps = stream, 0
        self._said, self._when = "", 0.0

    def __call__(self, state: State, doing: str, share: float | None) -> None:
        lines, self._steps = state.steps[self._steps :], len(state.steps)
        now = doing if share is None else f"{doing} {int(share * 10) * 10}%"
        if now != self._said and time.monotonic() > self._when + 1:
            self._said, self._when = now, time.monotonic()
            lines.append(now)
        for line in lines:
            print(views.printable(f"  {line}"), file=self._stream, flush=True)


def execute(arguments: Namespace, watch: api.Watcher, command: str, cell: Cell | None = None) -> Outcome:
    """`command` is how the front end spells `nbsolve`."""
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    name, _ = given.pop("command"), given.pop("json", None)
    match name:
        case "inspect":
            plan = api.inspect(**given, cell=cell)
            return Outcome(plan.to_dict(), repr(plan))
        case "ask":
            return _told(api.ask(given.pop("goal"), **given, cell=cell, watch=watch), command)
        case "solve":
            return _ended(lambda: api.solve(**given, cell=cell, watch=watch), command)
        case "tune":
            return _ended(lambda: _tune(given, cell, watch), command)
        case "sessions":
            return _listing(api.sessions())
        case "trust":
            folder = Path(arguments.folder).resolve()
            if not folder.is_dir():
                raise UsageError(f"{folder} is not a folder.")
            config.remember("trusted", str(folder))
            return Outcome({"trusted": str(folder)}, f"{folder / config.PROJECT_FILE} may now set anything.")
    if not arguments.id and command == "nbsolve":
        raise UsageError(f"`nbsolve {name}` needs a session's id: `nbsolve sessions` lists them.")
    result = api.session(arguments.id) if arguments.id else api.last()
    match name:
        case "show":
            return Outcome(result.to_dict(), views.text(result.state, command), result)
        case "answer":
            return _told(api.answer(result, arguments.reply, watch), command)
        case "cancel":
            if result.status != "running":
                raise UsageError(f"Session {result.session} is not running.")
            result.log.post("cancel")
            return Outcome(result.to_dict(), "It has been told to stop.")
        case "apply":
            result.apply(arguments.choice)
            return Outcome(result.to_dict(), views.words.next_step(result.state, command))
    result.undo()
    return Outcome(result.to_dict(), "The files are as they were.")


def _tune(given: dict[str, Any], cell: Cell | None, watch: api.Watcher) -> Result:
    if not (text := given.pop("goal")):
        raise UsageError(f"Say what to tune: {'a call, as in %tune f(x, w), or ' * bool(cell)}a file.")
    if not cell or text.endswith(".py"):
        return api.tune(text, **given, watch=watch)
    call = evaluated(text, cell.namespace)
    given |= {"keywords": call.keywords, "variable": call.variable, "cell": cell}
    return api.tune(call.operator, *call.inputs, **given, watch=watch)


def _ended(task: Callable[[], Result], command: str) -> Outcome:
    try:
        return _told(task(), command)
    except Conflict as refusal:  # of --apply, so there is a result to show
        return _told(api.last(), command, str(refusal))


def _told(result: Result, command: str, problem: str = "") -> Outcome:
    succeeded = result.status in SUCCESSES and not problem
    return Outcome(result.to_dict(), views.text(result.state, command), result, succeeded, problem)


def _listing(results: list[Result]) -> Outcome:
    keys = ("session", "status", "goal", "workspace", "started", "applied")
    rows = [{key: values[key] for key in keys} for values in map(Result.to_dict, results)]
    lines = [
        f"{row['session']}  {row['status']:<13}  {row['workspace']}  {' '.join((row['goal'] or '').split())[:60]}"
        for row in rows
    ]
    return Outcome(rows, views.printable("\n".join(lines)) or "There are no sessions yet.")
