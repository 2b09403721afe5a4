"""Screens many small variants of one function. Whatever survives still faces the real check.

A fork costs far more than a typical test, so variants share one for as long as they leave no trace in it.
"""

from __future__ import annotations

import gc
import math
import os
import signal
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from statistics import median
from types import FunctionType
from typing import Any

from nbsolve.trial.excerpt import Excerpt
from nbsolve.trial.forks import forked
from nbsolve.trial.traces import Traces

# A variant that takes this much longer than the usual one probably loops, and waits for a second round.
_SLOW_SECONDS, _SLOW_FACTOR = 0.008, 8
_MAX_LOOPS = 12  # of those that use all of their time in the second round
_MAX_UNDECIDED = 2
_PASSED, _SLOW, _KILLED = "passed", "slow", "killed"  # any other outcome names a kind of failure


class _Slow(BaseException):
    pass


class Sieve:
    def __init__(self, order: dict[str, Any]) -> None:
        self.alive = list(range(len(order["splices"])))
        self._order = order
        self._deadline = time.monotonic() + order["seconds"]

    def source(self, index: int) -> str:
        start, end, text = self._order["splices"][index]
        return str(self._order["source"][:start] + text + self._order["source"][end:])

    @property
    def is_done(self) -> bool:
        return not self.alive

    def keep(self, test: Callable[[str], object], given: object = None) -> None:
        """Keep the variants for whose source `test` returns. `given` is the test's data that no module holds."""
        if not self.alive:
            return
        is_first = len(self.alive) == len(self._order["splices"])
        # A later test is run on the few that are left, even when the first used all of the time.
        deadline = self._deadline if is_first else math.inf
        trial = self._trial(test, given, deadline)
        outcomes = dict(trial.outcomes(self.alive, self._order["each"], is_hasty=True))
        slow, loops = [index for index in outcomes if outcomes[index] == _SLOW], 0
        for index, outcome in trial.outcomes(slow, self._order["each"], is_hasty=False):
            outcomes[index] = outcome
            if (loops := loops + (outcome == _KILLED)) == _MAX_LOOPS:
                break
        self.alive = [index for index in outcomes if outcomes[index] == _PASSED]
        if not (self.alive or is_first):  # the test may be a slow one, which only the real check can wait for
            self.alive = [index for index in outcomes if outcomes[index] == _KILLED][:_MAX_UNDECIDED]

    def keep_swapped(self, test: Callable[[], object], given: object = None) -> None:
        """The same, for a module that is already imported: its functions' code is replaced in place."""
        order, excerpt = self._order, self._excerpt
        original = excerpt.originals()
        loaded = [item for item in gc.get_objects() if type(item) is FunctionType]
        functions = [
            (f, original.index(f.__code__))
            for f in loaded
            if f.__code__ in original and os.path.realpath(f.__code__.co_filename) == order["file"]
        ]

        def swapped(source: str) -> None:
            variants = excerpt.codes_in(source)
            for function, index in functions:
                name = original[index].co_name
                nth = [code.co_name for code in original[:index]].count(name)
                variant = [code for code in variants if code.co_name == name][nth : nth + 1]
                fits = variant and variant[0].co_freevars == original[index].co_freevars
                function.__code__ = variant[0] if fits else original[index]
            test()

        self.keep(swapped, given)

    @cached_property
    def _excerpt(self) -> Excerpt:
        return Excerpt(self._order["file"], self._order["source"], self._order["splices"])

    def _trial(self, test: Callable[[str], object], given: object, deadline: float) -> _Trial:
        traces = Traces(self._order["copy"], given, self._order["each"])
        return _Trial(lambda index: test(self.source(index)), traces, deadline)


class NeighbourSieve(Sieve):
    """For tests that nobody asked for. Any may be slow, may never have passed, or may pass only once."""

    @property
    def is_done(self) -> bool:
        return not self.alive or time.monotonic() > self._deadline

    def keep(self, test: Callable[[str], object], given: object = None) -> None:
        if self.is_done or not self._passes_as_it_is(test):
            return
        outcomes = self._trial(test, given, self._deadline).outcomes(
            self.alive, self._order["each"], is_hasty=False
        )
        failed = {index for index, outcome in outcomes if outcome != _PASSED}
        if failed and self._passes_as_it_is(test):
            self.alive = [index for index in self.alive if index not in failed]

    def _passes_as_it_is(self, test: Callable[[str], object]) -> bool:
        """And with time to spare, so that no variant is blamed for a slow test."""

        def timed(_: object) -> None:
            signal.setitimer(signal.ITIMER_REAL, self._order["each"] / 2)
            test(self._order["source"])

        return forked(timed, self._order["each"])[0]


class _Trial:
    """One test, run on variants by their indexes."""

    def __init__(self, test: Callable[[int], object], traces: Traces, deadline: float) -> None:
        self._test, self._traces, self._deadline = test, traces, deadline
        self._times: deque[float] = deque(maxlen=25)  # of the last runs that ended by themselves
        self._believed = {_PASSED, _SLOW}  # and each kind of failure that was seen in a new fork

    def outcomes(self, indexes: Sequence[int], seconds: float, is_hasty: bool) -> Iterator[tuple[int, str]]:
        pending = deque(indexes)
        while pending and time.monotonic() < self._deadline:
            has_ended_well, lines = forked(partial(self._in_one_fork, pending, is_hasty), seconds)
            for line in lines:
                taken, _, outcome = line.partition(" ")
                self._note(outcome, float(taken))
                yield pending.popleft(), outcome
            if pending and not (has_ended_well and lines):  # a variant may call os._exit(0)
                yield pending.popleft(), _KILLED

    def _in_one_fork(self, indexes: Iterable[int], is_hasty: bool, send: Callable[[str], None]) -> None:
        signal.signal(signal.SIGVTALRM, _interrupt)
        for place, index in enumerate(indexes):
            began = time.thread_time()
            limit = _SLOW_SECONDS + _SLOW_FACTOR * median(self._times) if is_hasty and self._times else 0
            outcome = _outcome(partial(self._test, index), limit)
            taken = time.thread_time() - began
            if place and outcome not in self._believed:
                return  # it may come of an unseen trace, as where a library refuses to be set up twice
            self._note(outcome, taken)
            send(f"{taken} {outcome}")
            if self._traces.are_possible() or time.monotonic() > self._deadline:
                return

    def _note(self, outcome: str, seconds: float) -> None:
        self._believed.add(outcome)
        if outcome != _SLOW:
            self._times.append(seconds)


def _outcome(test: Callable[[], object], seconds: float) -> str:
    """With 0 seconds, there is no limit."""
    outcome, left = _PASSED, 0.0
    try:
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
            test()
        finally:
            left, _ = signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except BaseException as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        outcome = ascii((type(error).__name__, frame.f_code.co_filename))
    # The timer is asked, since a test can catch the interruption, as unittest does.
    return _SLOW if seconds and not left else outcome


def _interrupt(*_: object) -> None:
    raise _Slow
