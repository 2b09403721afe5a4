"""Runs something on every case and compares its results."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nbsolve.packs.operator.proof.inputs import Contract, Inputs
from nbsolve.packs.operator.proof.memory import copied, same_bits
from nbsolve.packs.operator.proof.tolerance import Comparison


@dataclass(frozen=True)
class Evidence:
    cases: tuple[str, ...] = ()  # those that passed
    worst: float = 0.0  # error over tolerance
    failure: str = ""

    @property
    def passed(self) -> bool:
        return bool(self.cases) and not self.failure

    def adding(self, case: str, found: Comparison) -> "Evidence":
        if found.failure:
            return Evidence(self.cases, min(found.ratio, 1e30), f"On the {case} inputs, {found.failure}.")
        return Evidence((*self.cases, case), max(self.worst, found.ratio))


def compare(
    contract: Contract,
    call: Callable[..., Any],
    samples: Mapping[str, Sequence[float]] = {},
    *,
    cases: Sequence[str] | None = None,
    seed: int | None = None,
) -> Evidence:
    """In this process and on the CPU, so only for code that is trusted."""
    inputs, evidence = Inputs(contract, samples), Evidence()
    for case in cases or inputs.cases:
        expected = inputs.expect(case, seed)
        copies = [copied(one) for one in expected.inputs]
        found = expected.compare((call(*copies), [copies[place] for place in contract.mutated]))
        pairs = enumerate(zip(expected.inputs, copies, strict=True))
        if not all(place in contract.mutated or same_bits(*pair) for place, pair in pairs):
            found = Comparison(math.inf, "it changed an input")
        if (evidence := evidence.adding(case, found)).failure:
            break
    return evidence
