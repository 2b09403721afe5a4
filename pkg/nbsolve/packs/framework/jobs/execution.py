"""One run of a scenario, which takes the first option of each choice but where it is told to depart."""

import gc
import inspect
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from functools import partial, reduce, wraps
from io import StringIO
from types import FrameType
from typing import Any, NamedTuple
from unittest.mock import patch

from nbsolve.packs import describe
from nbsolve.packs.framework import ledger
from nbsolve.packs.framework.jobs.loading import Data, evaluate, is_own, module_of, own_modules, run_script
from nbsolve.packs.framework.jobs.threads import Halt, Scheduler, place
from nbsolve.packs.framework.ledger import Event


class Choice(NamedTuple):
    costs: Sequence[int]  # of each option, in preemptions
    events: int  # how many came before it


class Injected(OSError, RuntimeError):
    """Of both kinds, as what a real call raises may be, so that the code's own handlers get their turn."""


class Execution:
    def __init__(self, job: Data, departures: Mapping[int, int], bound: float) -> None:
        """It is given up on reaching `bound` events, since a trace that short is known already."""
        self.events: list[Event] = []
        self.choices: list[Choice] = []
        self.given_up = False
        self._job, self._departures, self._bound = job, departures, bound
        self._scheduler = Scheduler(self._choose, self._note, self._crashed)
        self._names: dict[object, str] = {}
        self._kept: list[object] = []  # so that no id is used twice
        self._kinds: Counter[str] = Counter()
        self._faults, self._undo = 0, ExitStack()
        self._key_size = 1  # how many of its arguments name what a call releases

    def run(self) -> None:
        for name in own_modules():  # so that their globals start afresh
            del sys.modules[name]
        random.seed(0)
        if self._job["lines"]:
            self._scheduler.tracer = self._trace
        with (
            self._undo,
            redirect_stdout(StringIO()),
            redirect_stderr(StringIO()),
            patch("sys.path", [*sys.path]),
        ):
            self._scheduler.run(self._main)

    def _main(self) -> None:
        job = self._job
        for role in ("release", "acquire", "fails"):
            for target in job[role]:
                self._wrap(target, getattr(self, f"_{role}"))
        if "arguments" in job:
            return run_script(job)
        subject = evaluate(job["run"])
        if inspect.isfunction(subject):
            subject = subject()
        if job["calls"] or job["end"]:
            self._drive(subject)
        if ledger.fault(self.events):  # a finaliser may yet release it
            del subject
            gc.collect()
        return None

    def _drive(self, subject: object) -> None:
        job = self._job
        names = {**vars(module_of(job["run"])), "it": subject}
        for _ in range(job["depth"]):
            if not (option := self._choose([0] * (len(job["calls"]) + 1))):
                break
            self._note("call", f"calls {job['calls'][option - 1]}")
            try:
                eval(f"it.{job['calls'][option - 1]}", names)
            except (AttributeError, NameError, TypeError):
                raise
            except Exception as error:  # a call out of turn may be refused, if nothing is lost by that
                if not isinstance(error, Injected):
                    self._note("raise", f"is refused: {type(error).__name__}: {error}"[:100])
        if job["end"]:
            self._note("call", f"calls {job['end']}")
            eval(f"it.{job['end']}", names)

    def _wrap(self, target: Data, role: Callable[..., Any]) -> None:
        label = target["expression"]
        *path, name = label.split(".")
        owner: object = reduce(getattr, path, module_of(target))
        original = getattr(owner, name)
        if inspect.isclass(original):
            owner, name, original = original, "__init__", original.__init__
            label += ".__init__"
        stored = inspect.getattr_static(owner, name)
        decorated = isinstance(stored, (classmethod, staticmethod))
        function = stored.__func__ if decorated else original
        if role == self._release:
            with suppress(ValueError):
                given = inspect.signature(function).parameters.values()
                self._key_size = sum(
                    each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in given
                )

        @wraps(function)
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            if self._scheduler.halted:
                return function(*arguments, **keywords)
            self._scheduler.wait()
            return role(label, partial(function, *arguments, **keywords), [*arguments, *keywords.values()])

        self._undo.enter_context(patch.object(owner, name, type(stored)(wrapper) if decorated else wrapper))
        for module in own_modules().values():  # `from pool import take` has a name of its own
            vars(module).update(
                {alias: wrapper for alias, value in vars(module).items() if value is original}
            )

    def _acquire(self, label: str, call: Callable[[], Any], arguments: list[Any]) -> Any:
        result = call()
        if self._job["handle"] == "arguments":
            handles: list[object] = [] if result is False else [tuple(arguments[: self._key_size])]
        else:
            handles = _handles(arguments[0] if label.endswith("__init__") else result)
        for handle in handles:
            resource = self._name(handle)
            self._note("acquire", f"acquires {resource}", resource)
        return result

    def _release(self, label: str, call: Callable[[], Any], arguments: list[Any]) -> Any:
        if self._job["handle"] == "arguments":
            handles: list[object] = [tuple(arguments[: self._key_size])]
        else:
            known = [
                each
                for argument in arguments
                for each in _handles(argument)
                if self._key(each) in self._names
            ]
            # A library's function, such as os.close, is also called for what the scenario did not acquire.
            own = is_own(sys._getframe(2).f_code.co_filename)
            handles = known or (_handles(arguments[: self._key_size][-1]) if arguments and own else [])
        for handle in handles:
            resource = self._name(handle)
            self._note("release", f"releases {resource}", resource)
        return call()

    def _fails(self, label: str, call: Callable[[], Any], arguments: list[Any]) -> Any:
        if self._faults < self._job["faults"] and self._choose([0, 0]):
            self._faults += 1
            self._note("raise", f"gets an error from {label}")
            raise Injected(f"{label} was made to fail")
        return call()

    def _key(self, handle: object) -> object:
        if type(handle) is tuple:
            return tuple(map(self._key, handle))
        return handle if isinstance(handle, (int, str, bytes)) else ("id", id(handle))

    def _name(self, handle: object) -> str:
        key = self._key(handle)
        if key not in self._names:
            self._kept.append(handle)
            last = handle[-1] if type(handle) is tuple and handle else handle
            kind = "handle" if isinstance(last, (int, str, bytes)) else type(last).__name__
            self._kinds[kind] += 1
            self._names[key] = f"{kind} #{self._kinds[kind]}"
        return self._names[key]

    def _choose(self, costs: Sequence[int]) -> int:
        if len(costs) == 1:
            return 0
        self.choices.append(Choice(costs, len(self.events)))
        return self._departures.get(len(self.choices) - 1, 0) % len(costs)

    def _note(self, kind: str, text: str, resource: str = "", **known: str) -> None:
        if self._scheduler.halted:
            return
        actor = known.get("actor") or self._scheduler.me.name
        self.events.append(Event(kind, text, actor, known.get("place", place()), resource))
        if kind not in ("stuck", "crash"):
            self.given_up = len(self.events) >= self._bound
            if self.given_up or (kind == "release" and ledger.fault(self.events, ended=False)):
                self._scheduler.halt()

    def _crashed(self, error: BaseException) -> None:
        if not isinstance(error, SystemExit) and not any(
            isinstance(each, Injected) for each in _causes(error)
        ):
            self._note("crash", describe(error, {}), place="")
            with suppress(Halt):
                self._scheduler.halt()

    def _trace(self, frame: FrameType, event: str, _: object) -> Callable[..., Any] | None:
        if event == "line" and not self._scheduler.halted:
            self._scheduler.wait()
        return self._trace if is_own(frame.f_code.co_filename) else None


def _handles(value: object) -> list[object]:
    """A list is several resources, and None is none."""
    return [
        each for each in (value if type(value) is list else [value]) if each is not None and each is not False
    ]


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Code may answer an injected error with one of its own."""
    for _ in range(20):
        if error is not None:
            yield error
            error = error.__cause__ or error.__context__
