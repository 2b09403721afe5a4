"""What can be run. Making one does all that should not be timed."""

from __future__ import annotations

import functools
import hashlib
import importlib
import io
import linecache
import os
import random
import re
import signal
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from itertools import islice
from typing import Any

from nbsolve.syntax import lines_of, parse
from nbsolve.trial import cell, live, script
from nbsolve.trial.measure.likeness import Painter, library_of
from nbsolve.trial.measure.perturbing import Perturbation
from nbsolve.trial.project import Editable
from nbsolve.trial.values import brief

CELL = "<cell>"
_MAX_YIELDED, _MAX_SHOWN = 10_000, 200
_SHORTHANDS = {"np": "numpy", "pd": "pandas", "torch": "torch"}


class Subject(ABC):
    def __init__(self, job: dict[str, Any]) -> None:
        self._job = job

    @abstractmethod
    def run(self) -> None: ...

    def results(self) -> dict[str, Any]:
        """Run it, and portray what came of that."""
        self.run()
        return {}


class Program(Subject):
    def run(self) -> None:
        sys.argv = self._job["arguments"]
        sys.path.insert(0, os.path.dirname(os.path.abspath(sys.argv[0])))
        script.execute(Editable(self._job["copy"], ()))


class _Timeout(BaseException):
    pass


class Calls(Subject):
    """A function on each of the `inputs`, which are the texts between a call's brackets."""

    def __init__(self, job: dict[str, Any]) -> None:
        super().__init__(job)
        home, _, name = job["function"].rpartition(":")
        module = script.import_file(home) if home.endswith(".py") else importlib.import_module(home)
        self._function: Any = functools.reduce(getattr, name.split("."), module)
        used = set(re.findall(r"\b(\w+)\.", " ".join(job["inputs"])))
        names = {key: importlib.import_module(full) for key, full in _SHORTHANDS.items() if key in used}
        names |= {"nan": float("nan"), "inf": float("inf"), "gather": lambda *given, **named: (given, named)}  # type: ignore[dict-item]
        self._inputs = [eval(f"gather({text})", dict(names)) for text in job["inputs"]]

    def run(self) -> None:
        for given, named in self._inputs:
            with suppress(Exception):
                self._call(given, named)

    def results(self) -> dict[str, Any]:
        outcomes: list[dict[str, Any]] = []
        timeouts = self._job["timeouts"]  # after so many, the other inputs are not tried
        for given, named in self._inputs:
            outcomes.append(self._outcome(given, named) if timeouts > 0 else {"slow": True})
            timeouts -= "slow" in outcomes[-1]
        return {"outcomes": outcomes}

    def _call(self, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        random.seed(0)
        result = self._function(*given, **named)
        return list(islice(result, _MAX_YIELDED)) if isinstance(result, Iterator) else result

    def _outcome(self, given: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        painter, printed = Painter(), io.StringIO()
        outcome: dict[str, Any]
        try:
            with _limited(self._job["each"]), redirect_stdout(printed):
                result = self._call(given, named)
            outcome = {"result": painter.paint(result), "shown": brief(result)[:_MAX_SHOWN]}
        except _Timeout:
            return {"slow": True}
        except (Exception, SystemExit) as error:
            outcome = {"raised": type(error).__name__, "shown": str(error)[:_MAX_SHOWN]}
        arguments = [(f"argument {key}", value) for key, value in (*enumerate(given, 1), *named.items())]
        return outcome | {
            "arguments": painter.parts("arguments", arguments),
            "printed": painter.printed(printed.getvalue()),
        }


class Cell(Subject):
    """A whole cell, on copies of the variables that its original reads."""

    def __init__(self, job: dict[str, Any]) -> None:
        super().__init__(job)
        self._namespace = live.trial_namespace()
        live.load(job["variables"])
        for name in job["fresh"]:  # what an earlier run of the cell left is not there to be reused
            self._namespace.pop(name, None)
        own = (name for name in self._namespace if not name.startswith("__"))
        self._inputs = [name for name in own if name not in job["variables"]["modules"]]
        self._varied = bool(job["perturbation"]) and Perturbation(**job["perturbation"]).apply(
            self._namespace, self._inputs
        )
        self._shown = cell.furnish(self._namespace)
        self._indexes = list(range(len(parse(job["source"]).body)))
        linecache.cache[CELL] = (0, None, lines_of(job["source"]), CELL)

    def run(self) -> None:
        cell.execute(self._job["source"], self._indexes, self._shown.append)

    def results(self) -> dict[str, Any]:
        painter, namespace, printed = Painter(), self._namespace, io.StringIO()
        painter.note(namespace[name] for name in self._inputs)
        with _noting_writes(self._job["tree"]) as written, redirect_stdout(printed):
            self.run()
        names = dict.fromkeys([*self._job["writes"], *self._inputs])
        variables = {name: namespace[name] for name in names if name in namespace}
        shown = [value for value in self._shown if value is not None]
        portraits = {
            "variables": painter.parts("", variables.items()),
            "Which variables share their data (a copy must stay one)": painter.paint(_sharing(variables)),
            "What it prints": painter.printed(printed.getvalue()),
            "What it displays": painter.paint(shown),
            "What it draws": painter.paint(cell.figures()),
            "What it saves": painter.paint(
                {os.path.relpath(path): _content(path) for path in sorted(written)}
            ),
        }
        return {"portraits": portraits, "varied": self._varied}


def _sharing(variables: dict[str, Any]) -> list[list[str]]:
    """The groups of names in which a change through one shows through the others."""
    groups: dict[int, list[str]] = {}
    for name, value in variables.items():
        if hasattr(type(value), "__setitem__") or isinstance(value, set):
            is_view = library_of(value) == "numpy" and getattr(value, "base", None) is not None
            groups.setdefault(id(value.base if is_view else value), []).append(name)
    return sorted(names for names in groups.values() if len(names) > 1)


@contextmanager
def _noting_writes(tree: str) -> Iterator[set[str]]:
    written: set[str] = set()

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and not isinstance(arguments[0], int):
            path = os.path.abspath(os.fsdecode(arguments[0]))
            if path.startswith(tree + os.sep):
                written.add(path)

    sys.addaudithook(note)
    yield written


def _content(path: str) -> str:
    with suppress(OSError), open(path, "rb") as file:
        return hashlib.sha256(file.read()).hexdigest()
    return ""


@contextmanager
def _limited(seconds: float) -> Iterator[None]:
    """In CPU time, so that a busy machine changes nothing. Windows has only the limit of the whole job."""

    def stop(*_: object) -> None:
        raise _Timeout

    arm: Callable[[float], object] = float
    if hasattr(signal, "setitimer"):
        signal.signal(signal.SIGPROF, stop)
        arm = functools.partial(signal.setitimer, signal.ITIMER_PROF)
    arm(seconds)
    try:
        yield
    finally:
        arm(0)
