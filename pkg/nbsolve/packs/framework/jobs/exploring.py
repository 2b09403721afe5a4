"""The job that runs a scenario under every order of its threads, calls and errors, within bounds."""

import concurrent.futures.thread
import contextlib
import heapq
import io
import math
import time
from collections.abc import Iterator
from typing import NamedTuple

from nbsolve.packs.framework import ledger
from nbsolve.packs.framework.jobs.execution import Execution
from nbsolve.packs.framework.jobs.loading import Data
from nbsolve.packs.framework.ledger import Event

_MAX_KEPT = 2000


class _Branch(NamedTuple):
    """Those with the fewest preemptions are run first, then those that part soonest."""

    preemptions: int
    events: int
    choices: tuple[int, ...]


def run(job: Data) -> Data:
    deadline = time.monotonic() + job["seconds_to_search"]
    pending = [_Branch(0, 0, ())]
    shortest: list[Event] | None = None
    sound: dict[tuple[Event, ...], None] = {}
    runs = acquisitions = 0
    while pending and runs < job["runs"] and (not runs or time.monotonic() < deadline):
        branch = heapq.heappop(pending)
        bound = math.inf if shortest is None else ledger.length(shortest)
        if branch.events >= bound:
            continue
        execution = _executed(job, branch, bound)
        events, runs = execution.events, runs + 1
        acquisitions = max(acquisitions, sum(event.kind == "acquire" for event in events))
        if not execution.given_up:
            if ledger.fault(events):
                shortest = events if ledger.length(events) < bound else shortest
            elif len(sound) < _MAX_KEPT:
                sound[
                    tuple(each._replace(text="", actor="", place="") for each in events if each.resource)
                ] = None
        for each in _branches(execution, branch):
            if each.preemptions <= job["preemptions"]:
                heapq.heappush(pending, each)
    left = [each.preemptions for each in pending if shortest is None or each.events < ledger.length(shortest)]
    return {
        "traces": [*([] if shortest is None else [shortest]), *sound],
        "runs": runs,
        "acquisitions": acquisitions,
        "unfinished": min(left, default=None),
    }


def _executed(job: Data, branch: _Branch, bound: float) -> Execution:
    execution = Execution(job, branch.choices, bound)
    # A real lock is held while a pool starts a thread, and another that met it would wait for ever.
    vars(concurrent.futures.thread)["_global_shutdown_lock"] = contextlib.nullcontext()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        execution.run()
    return execution


def _branches(execution: Execution, parent: _Branch) -> Iterator[_Branch]:
    taken = tuple(choice.taken for choice in execution.choices)
    for index, choice in enumerate(execution.choices[len(parent.choices) :], len(parent.choices)):
        for option, cost in enumerate(choice.costs[1:], 1):
            yield _Branch(parent.preemptions + cost, choice.events, (*taken[:index], option))
