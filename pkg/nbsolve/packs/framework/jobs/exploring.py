"""The job that runs a scenario under every order of its threads, calls and errors, within bounds."""

import heapq
import math
import time
from collections.abc import Iterator
from typing import NamedTuple

from nbsolve.packs.framework import ledger
from nbsolve.packs.framework.jobs.execution import Execution
from nbsolve.packs.framework.jobs.loading import Data
from nbsolve.packs.framework.ledger import Event

_MAX_KEPT, _MAX_PENDING = 2000, 500_000


class _Branch(NamedTuple):
    """Those with the fewest preemptions are run first, then those that part soonest."""

    preemptions: int
    events: int
    departures: tuple[tuple[int, int], ...]  # the choices, by number, at which it takes another option


def run(job: Data) -> Data:
    deadline = time.monotonic() + job["seconds_to_search"]
    pending = [_Branch(0, 0, ())]
    dropped: list[_Branch] = []
    shortest: list[Event] = []
    sound: dict[tuple[Event, ...], None] = {}  # what became of the resources, in the runs without a fault
    bound, runs, acquired = math.inf, 0, False
    reached: set[str] = set()
    bounds: set[str] = set()
    while pending and runs < job["runs"] and (not runs or time.monotonic() < deadline):
        branch = heapq.heappop(pending)
        if branch.events >= bound:
            continue
        execution = Execution(job, dict(branch.departures), bound)
        execution.run()
        if execution.refusal:
            return {"error": execution.refusal}
        events, runs = execution.events, runs + 1
        reached, bounds = reached | execution.reached, bounds | execution.bounds
        acquired |= any(event.kind == "acquire" for event in events)
        if not execution.given_up and ledger.fault(events):
            if ledger.length(events) < bound:
                shortest, bound = events, ledger.length(events)
        elif not execution.given_up and len(sound) < _MAX_KEPT:
            sound[tuple(Event(each.kind, "", "", "", each.resource) for each in events if each.resource)] = (
                None
            )
        for each in _branches(execution, branch):
            if each.preemptions > job["preemptions"]:
                bounds.add("preemptions")
            else:
                heapq.heappush(pending, each)
        if len(pending) > _MAX_PENDING:
            pending.sort()
            dropped.append(pending[_MAX_PENDING // 2]._replace(events=0))
            del pending[_MAX_PENDING // 2 :]
    left = [each.preemptions for each in (*pending, *dropped) if each.events < bound]
    return {
        "traces": [shortest, *sound],
        "runs": runs,
        "acquired": acquired,
        "reached": sorted(reached),
        "bounds": sorted(bounds),
        "unfinished": min(left, default=None),
    }


def _branches(execution: Execution, parent: _Branch) -> Iterator[_Branch]:
    """Each order is reached once, since a run departs from its parent only after the parent's last departure."""
    start = parent.departures[-1][0] + 1 if parent.departures else 0
    for index, choice in enumerate(execution.choices[start:], start):
        for option, cost in enumerate(choice.costs[1:], 1):
            yield _Branch(parent.preemptions + cost, choice.events, (*parent.departures, (index, option)))
