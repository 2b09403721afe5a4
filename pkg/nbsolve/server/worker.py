"""Runs one hosted task, on the kernel's interpreter.

It reads one line of JSON, the order, and ends once its input does. It writes lines of JSON: `session` with what is
going on, `plan`, or `problem`.
"""

import json
import os
import shutil
import signal
import sys
import threading
from argparse import Namespace
from importlib import import_module
from pathlib import Path

from nbsolve import places, stored
from nbsolve.cli import collect_seldom
from nbsolve.cli.options import execute, parse_magic
from nbsolve.cli.outcome import Front
from nbsolve.cli.subject import prefer_this_python
from nbsolve.errors import NbsolveError, UsageError
from nbsolve.events import Json, State
from nbsolve.hosts.stdio import Output, taken_input
from nbsolve.result import Result
from nbsolve.shadows import guard_imports
from nbsolve.work import Shutdown
from nbsolve.workspace.handover import VERSION, unpack


class _Reporter:
    def __init__(self) -> None:
        self._output = Output()
        self._said: Json = {}

    def say(self, **message: object) -> None:
        if message != self._said:
            self._said = message
            self._output.send(message)  # if the server has gone, `_end_with_input` ends the task

    def watch(self, state: State, doing: str, share: float | None) -> None:
        if state.session:  # `inspect` has none
            self.say(session=state.session, doing=doing, share=share and round(share, 2))


def main() -> None:
    collect_seldom()
    import_module("nbsolve.api")  # before the kernel's path is taken on
    reporter, order = _Reporter(), json.loads(sys.stdin.readline())
    os.environ.pop("PYTHONSAFEPATH", None)
    guard_imports()  # it takes on the kernel's path
    _end_with_input()
    try:
        if order["version"] != VERSION:
            raise UsageError(f"The nbsolve in {sys.executable} does not fit the server's: upgrade both.")
        _carry(order, reporter)
    except (NbsolveError, OSError) as error:
        reporter.say(problem=str(error), usage=isinstance(error, UsageError))
    finally:
        # The server may no longer be there to do it.
        shutil.rmtree(Path(order["folder"], "variables"), ignore_errors=True)


def _carry(order: Json, reporter: _Reporter) -> None:
    if str(places.home()) != order["home"]:
        os.environ["NBSOLVE_HOME"] = order["home"]
    cell, handed = None, Path(order["folder"], "cell.json")
    if handed.exists():
        packed = json.loads(handed.read_bytes())
        handed.unlink()
        cell, sys.path[:] = unpack(packed), packed["path"]
    arguments = _arguments(order)
    if order["is_kernels"]:
        prefer_this_python(arguments)
    if cell and "id" in arguments:  # the session goes on, with its cell as the kernel has it now
        stored.NEWEST.append(Result(stored.session(arguments.id).log, live={"cell": cell}))
    outcome = execute(arguments, Front("nbsolve", reporter.watch, cell))
    if outcome.result:
        reporter.watch(outcome.result.state, "", None)
    else:
        reporter.say(plan=outcome.json)


def _arguments(order: Json) -> Namespace:
    """The server loads no pack, so it has left their flags unread. All that it has read and confined holds."""
    parsed = order["arguments"]
    if "unknown" not in parsed:
        return Namespace(**parsed)
    kept = {name: value for name, value in parsed.items() if name not in ("unknown", "goal")}
    return Namespace(**vars(parse_magic(*order["typed"])) | kept)


def _end_with_input() -> None:
    """So that a server which is killed leaves no task behind."""
    orders = taken_input()

    def shut_down(*_: object) -> None:
        raise Shutdown

    def wait() -> None:
        os.read(orders, 1)
        signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, shut_down)
    threading.Thread(target=wait, daemon=True).start()


if __name__ == "__main__":
    main()
