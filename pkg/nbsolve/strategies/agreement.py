"""Which of several fixes that pass a weak check to believe, from how they behave on further inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Reading:
    """One version of a function, and what it did."""

    source: str
    origin: Literal["quickfix", "model"]
    cost: float  # a mutant's; ignored for a model's sample
    passed: bool  # the visible check
    outputs: tuple[str, ...]  # for each further input, a repr or "!" and an exception's name


@dataclass(frozen=True)
class Decision:
    """Indexes of readings and of an input. With no `best`, nothing passed."""

    best: int | None = None
    rival: int | None = None
    separating: int | None = None
    settled: bool = False


def decide(readings: Sequence[Reading], original: Reading, more: bool, *, strong: bool = False) -> Decision:
    """Accept `best` if settled. Otherwise draw more samples or, failing that, ask the user about `rival`."""
    weights = {
        i: 4**-r.cost if r.origin == "quickfix" else 4.0 if strong else 0.25
        for i, r in enumerate(readings)
        if r.passed
    }
    camps: dict[tuple[str, ...], list[int]] = {}
    for i in sorted(weights, key=lambda i: (readings[i].origin == "model", -weights[i])):
        camps.setdefault(readings[i].outputs, []).append(i)
    ranked = sorted(camps.values(), key=lambda camp: -sum(weights[i] for i in camp))
    if len(ranked) < 2:
        return Decision(ranked[0][0], settled=True) if ranked else Decision()
    best, rival = ranked[0][0], ranked[1][0]
    pairs = zip(readings[best].outputs, readings[rival].outputs, strict=True)
    separating = next(i for i, (one, other) in enumerate(pairs) if one != other)
    lead = sum(weights[i] for i in ranked[0]) / sum(weights[i] for i in ranked[1])
    return Decision(best, rival, separating, lead >= (4 if more else 2))
