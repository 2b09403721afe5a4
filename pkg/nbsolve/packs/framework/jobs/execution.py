"""One run of a scenario, which takes the first option of each choice but where it is told to depart."""

from __future__ import annotations

import gc
import inspect
import random
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from functools import partial
from io import StringIO
from types import FrameType
from typing import Any, NamedTuple
from unittest.mock import patch

from nbsolve.packs import describe
from nbsolve.packs.framework import ledger
from nbsolve.packs.framework.jobs.declared import Declared, Resources, Unsupported
from nbsolve.packs.framework.jobs.loading import Data, evaluate, is_own, module_of, own_modules, run_script
from nbsolve.packs.framework.jobs.signals import noting_signals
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
        self.refusal = ""  # why the scenario cannot be explored
        self.reached: set[str] = set()  # the calls that returned, and the functions that could have failed
        self.bounds: set[str] = set()  # the settings that kept it from more choices
        self._job, self._departures, self._bound = job, departures, bound
        self._scheduler = Scheduler(self._choose, self._note, self._crashed)
        self._faults, self._undo = 0, ExitStack()

    def run(self) -> None:
        for name in own_modules():  # so that their globals start afresh
            del sys.modules[name]
        random.seed(0)
        self._scheduler.hasty = self._job["timeouts"]
        if self._job["lines"]:
            self._scheduler.tracer = self._trace
        with (
            self._undo,
            redirect_stdout(StringIO()),
            redirect_stderr(StringIO()),
            patch("sys.path", [*sys.path]),
            patch("asyncio.BaseEventLoop.run_forever", partial(_refuse, "asyncio")),
            patch("multiprocessing.process.BaseProcess.start", partial(_refuse, "multiprocessing")),
            patch("multiprocessing.pool.Pool.__init__", partial(_refuse, "multiprocessing")),
            noting_signals(self._note),
        ):
            self._scheduler.run(self._main)
        if self._scheduler.could_time_out:
            self.bounds.add("timeouts")
        if self._scheduler.is_threaded and not self._job["lines"]:
            self.bounds.add("lines")

    def _main(self) -> None:
        job = self._job
        resources = Resources(job["handle"] == "arguments", self._note)
        for setting, role in (
            ("release", resources.release),
            ("acquire", resources.acquire),
            ("fails", self._fails),
        ):
            for target in job[setting]:
                declared = Declared(setting, target)
                resources.declare(declared)
                self._undo.enter_context(declared.replaced(partial(self._intercept, role, declared)))
        if "arguments" in job:
            return run_script(job)
        subject = evaluate(job["run"])
        is_named = all(map(str.isidentifier, job["run"]["expression"].split(".")))
        if inspect.isroutine(subject) or isinstance(subject, partial) or (is_named and callable(subject)):
            subject = subject()
        if job["calls"] or job["end"]:
            self._drive(subject)
        elif (
            inspect.iscoroutine(subject)
            or inspect.isgenerator(subject)
            or (is_named and subject is evaluate(job["run"]))
        ):
            raise Unsupported(
                f"run gives a {type(subject).__name__}, and nothing runs it. Name a plain function, or add calls=."
            )
        if ledger.fault(self.events):  # a finaliser may yet release it
            del subject
            gc.collect()
        return None

    def _intercept(
        self, role: Callable[..., Any], declared: Declared, call: Callable[[], Any], arguments: list[Any]
    ) -> Any:
        if self._scheduler.halted:
            return call()
        self._scheduler.wait()
        return role(declared, call, arguments)

    def _drive(self, subject: object) -> None:
        job = self._job
        names = {**vars(module_of(job["run"])), "it": subject}
        for _ in range(job["depth"]):
            if not (option := self._choose([0] * (len(job["calls"]) + 1))):
                break
            self._note("call", f"calls {job['calls'][option - 1]}")
            try:
                eval(f"it.{job['calls'][option - 1]}", names)
                self.reached.add(job["calls"][option - 1])
            except (AssertionError, AttributeError, NameError, TypeError):
                raise
            except Exception as error:  # a call out of turn may be refused, if nothing is lost by that
                if not isinstance(error, Injected):
                    self._note("raise", f"is refused: {type(error).__name__}: {error}"[:100])
        else:
            self.bounds |= {"depth"} if job["calls"] else set()
        if job["end"]:
            self._note("call", f"calls {job['end']}")
            eval(f"it.{job['end']}", names)

    def _fails(self, declared: Declared, call: Callable[[], Any], _: list[Any]) -> Any:
        self.reached.add(declared.label)
        if self._faults == self._job["faults"]:
            self.bounds.add("faults")
        elif self._choose([0, 0]):
            self._faults += 1
            self._note("raise", f"gets an error from {declared.label}")
            raise Injected(f"{declared.label} was made to fail")
        return call()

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
        if isinstance(error, SystemExit) and (not error.code or self._faults):
            return
        if any(isinstance(each, Injected) for each in _causes(error)):
            return
        if isinstance(error, Unsupported):
            self.refusal = str(error)
        self._note("crash", describe(error, {}), place="")
        with suppress(Halt):
            self._scheduler.halt()

    def _trace(self, frame: FrameType, event: str, _: object) -> Callable[..., Any] | None:
        if event == "line" and not self._scheduler.halted:
            self._scheduler.wait()
        return self._trace if is_own(frame.f_code.co_filename) else None


def _refuse(library: str, *_: object, **__: object) -> None:
    raise Unsupported(
        f"The scenario uses {library}, whose order cannot be chosen. Only threads can be explored."
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Code may answer an injected error with one of its own."""
    for _ in range(20):
        if error is not None:
            yield error
            error = error.__cause__ or error.__context__
