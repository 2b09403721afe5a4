"""Which of several fixes that pass a weak check to believe, from how they behave on further inputs.

Fixes that behave alike form a camp, which its most natural member stands for. Two camps are compared in
points, the unit of a mutant's cost. A model adds to the evidence in two ways: it rates the mutants, and each of
its samples votes on the inputs where they differ.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from nbsolve.task import Origin

REWRITE_COST = 5.0  # with its own vote, a small model's sample ties with a rare mutation
PLAUSIBLE_COST = 3.0  # a mutant up to this needs no second opinion, unless it has a rival
CRASH_COST = 4.0  # for raising on every input, where the rival does not
NATS_A_POINT = 3.0
PASSING_VOTE, FAILING_VOTE = 2.0, 0.5
# The lead that settles it: while samples are left; at the end; at the end, if the samples lean the same way.
EARLY_LEAD, FINAL_LEAD, BACKED_LEAD = 3.0, 2.0, 1.0


@dataclass(frozen=True)
class Reading:
    """One version of a function, and what it did."""

    source: str
    origin: Origin
    cost: float  # a mutant's; ignored for a model's sample
    passed: bool  # the visible check
    outputs: tuple[str, ...]  # for each further input, a repr or "!" and an exception's name
    relief: float | None = None  # how much less it surprises the model than the original does, in nats


@dataclass(frozen=True)
class Decision:
    """Indexes of readings and of an input. With no `best`, nothing passed."""

    best: int | None = None
    rival: int | None = None
    separating: int | None = None  # None if there are no further inputs
    settled: bool = False


_Behaviour = tuple[str, ...]


@dataclass(frozen=True)
class _Camp:
    leader: int  # its most natural member
    cost: float
    behaviour: _Behaviour


@dataclass(frozen=True)
class _Duel:
    rival: _Camp | None = None
    lead: float = math.inf
    backing: float = 0.0  # the part of the lead that comes from votes


def decide(readings: Sequence[Reading], original: Reading, more: bool) -> Decision:
    """Accept `best` if settled. Otherwise draw more samples or, failing that, ask the user about `rival`."""
    camps = _camps(readings)
    if not camps:
        return Decision()
    votes = [(_behaviour(r), _vote(r, original)) for r in readings if r.origin == "model"]
    best, duel = max(((camp, _closest(camp, camps, votes)) for camp in camps), key=lambda pair: pair[1].lead)
    if more:
        support = sum(vote for behaviour, vote in votes if behaviour == best.behaviour)
        settled = duel.lead >= EARLY_LEAD and (best.cost <= PLAUSIBLE_COST or support > PASSING_VOTE)
    else:
        settled = duel.lead >= (BACKED_LEAD if duel.backing > 0 else FINAL_LEAD)
    if duel.rival is None:
        return Decision(best.leader, settled=settled)
    separating = _separating(best.behaviour, duel.rival.behaviour) if original.outputs else None
    return Decision(best.leader, duel.rival.leader, separating, settled)


def rival_mutants(readings: Sequence[Reading]) -> list[Reading]:
    """One for each way to behave, the most natural first."""
    leaders = (readings[camp.leader] for camp in _camps(readings))
    return [leader for leader in leaders if leader.origin == "quickfix"]


def _camps(readings: Sequence[Reading]) -> list[_Camp]:
    # A mutant that went unrated was less natural than those that were, so it does no better than the worst.
    least = min((reading.relief for reading in readings if reading.relief is not None), default=0)

    def cost(reading: Reading) -> float:
        relief = least if reading.relief is None else reading.relief
        return reading.cost - relief / NATS_A_POINT if reading.origin == "quickfix" else REWRITE_COST

    members = (
        _Camp(index, cost(each), _behaviour(each)) for index, each in enumerate(readings) if each.passed
    )
    camps: dict[_Behaviour, _Camp] = {}
    for member in sorted(members, key=lambda member: member.cost):
        camps.setdefault(member.behaviour, member)
    return list(camps.values())


def _behaviour(reading: Reading) -> _Behaviour:
    """The outputs, but for rounding and the kind of exception. With none, only equal text behaves alike."""
    if not reading.outputs:
        return ("".join(reading.source.split()),)
    return tuple("!" if output.startswith("!") else _rounded(output) for output in reading.outputs)


def _rounded(output: str) -> str:
    return re.sub(r"\b\d+\.\d+(?:e[-+]\d+)?", lambda number: f"{float(number[0]):.10g}", output)


def _vote(sample: Reading, original: Reading) -> float:
    if sample.passed:
        return PASSING_VOTE
    return 0.0 if _behaviour(sample) == _behaviour(original) else FAILING_VOTE  # a copy has no opinion


def _closest(camp: _Camp, camps: Sequence[_Camp], votes: Sequence[tuple[_Behaviour, float]]) -> _Duel:
    duels = (_duel(camp, rival, votes) for rival in camps if rival is not camp)
    return min(duels, key=lambda duel: duel.lead, default=_Duel())


def _duel(camp: _Camp, rival: _Camp, votes: Sequence[tuple[_Behaviour, float]]) -> _Duel:
    ours, theirs = camp.behaviour, rival.behaviour
    split = _split(ours, theirs)
    net = sum(vote * ((cast[i] == ours[i]) - (cast[i] == theirs[i])) for cast, vote in votes for i in split)
    backing = net / len(split)
    fewer_crashes = (theirs.count("!") - ours.count("!")) / len(ours)
    return _Duel(rival, rival.cost - camp.cost + backing + CRASH_COST * fewer_crashes, backing)


def _split(ours: _Behaviour, theirs: _Behaviour) -> list[int]:
    return [i for i, (one, other) in enumerate(zip(ours, theirs, strict=True)) if one != other]


def _separating(ours: _Behaviour, theirs: _Behaviour) -> int:
    """The simplest input on which they differ, and if possible one where both give an answer."""
    return min(_split(ours, theirs), key=lambda i: "!" in (ours[i], theirs[i]))
