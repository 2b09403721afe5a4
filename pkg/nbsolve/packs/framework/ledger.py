"""What a trace of events says about its resources. The explorer steers by this, and the check judges by it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

ENDLESS = "is still going"
MAX_TURNS = 20_000


class Event(NamedTuple):
    kind: str  # acquire, release, lock, unlock, signal, call, raise, stuck or crash
    text: str
    actor: str
    place: str
    resource: str = ""


class Fault(NamedTuple):
    kind: str
    text: str


def fault(events: Sequence[Event], ended: bool = True) -> Fault | None:
    """The first. Holding a resource is a leak only once the run has `ended`."""
    held: Counter[str] = Counter()
    origins = {}
    for event in events:
        if event.kind == "acquire":
            held[event.resource] += 1
            origins[event.resource] = event
        elif event.kind == "release":
            if event.resource not in origins:
                return Fault("stray release", f"{event.resource} is released, and was never acquired")
            if not held[event.resource]:
                return Fault("double release", f"{event.resource} is released again")
            held[event.resource] -= 1
        elif event.kind == "stuck":
            endless = f"the threads never end, or not within {MAX_TURNS:,} chances to switch"
            return Fault("deadlock", endless if event.text == ENDLESS else "no thread can go on")
        elif event.kind == "crash":
            return Fault("crash", f"{event.actor} raises an error that nothing handles")
    if ended and (kept := [origins[resource] for resource in +held]):
        named = (f"{each.resource}{f' (from {each.place})' if each.place else ''}" for each in kept[:5])
        return Fault("leak", f"{', '.join(named)} {'is' if len(kept) == 1 else 'are'} never released")
    return None


def length(events: Sequence[Event]) -> int:
    """Who is stuck at the end is a state, and no step."""
    return sum(event.kind != "stuck" for event in events)
