"""`cpp:rnea`: inverse dynamics and its generated derivatives, against Pinocchio's analytic ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from nbsolve.packs import Edits, Json, Trials, UsageError, Verdict, read_text
from nbsolve.packs.cpp.numerics import units
from nbsolve.packs.cpp.numerics.check import WRITTEN, Numerical, consult
from nbsolve.packs.cpp.numerics.comparing import Comparison, Names, Truth
from nbsolve.packs.cpp.numerics.driver import Array

_MAX_BYTES = 10_000_000
# The terms, in the order in which the samples add them: see `oracle._dynamics`.
_TERMS = {
    3: "It is wrong even at rest, so look first at gravity, the masses and the geometry.",
    2: "It is right at rest and wrong with v = 0, so look at the terms in the acceleration (the inertia matrix).",
    1: "It is right whenever v = 0, so look at the terms in the velocity (Coriolis and centrifugal).",
}


@dataclass(kw_only=True, eq=False)
class Rnea(Numerical):
    """`function(q, v, a)` gives the torques. With none, Pinocchio's own RNEA is generated for the model."""

    model: str
    floating: bool = False
    headers: ClassVar[Sequence[str]] = (*units.CPPAD, units.PINOCCHIO)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._file = self.task.root / self.model
        if not self._file.is_file() or self._file.stat().st_size > _MAX_BYTES:
            raise UsageError(f"model= takes a URDF file of up to {_MAX_BYTES // 10**6} MB, not {self.model}.")
        if self.jacobian and not self.function:
            raise UsageError("jacobian= needs the function= whose derivatives it gives.")
        self.trusted = [self.model] if self._file.resolve().is_relative_to(self.task.root) else []

    def _judge(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        urdf = read_text(self._file, "replace")
        order = {"urdf": urdf, "floating": self.floating, "seed": self.seed, "samples": self.samples}
        robot = consult(trials, seconds, f"Pinocchio cannot use {self.model}", step="dynamics", **order)
        points, torques, slopes, tangents = (
            np.array(robot[key]) for key in ("points", "torques", "slopes", "tangents")
        )
        _, nq, nv = tangents.shape
        generated = units.Unit(["joint()", units.generating("nbsolve::rnea", is_timed=False), "codegen()"])
        unit = self._unit(trials, edits) if self.function else generated
        with self._started(trials, edits, seconds, unit, [(nq, 1), (nv, 1), (nv, 1)], nv, 3 * nv) as program:
            if not self.function:
                program.driver.ask_each("joint", (joint["numbers"] for joint in robot["joints"]))
            found = self._measure(trials, edits, program, points, nv, 3 * nv)
        for method, matrices in found.jacobians.items():
            if method != WRITTEN:  # a tape knows q's coordinates, and Pinocchio its tangent space
                found.jacobians[method] = np.concatenate(
                    [matrices[..., :nq] @ tangents, matrices[..., nq:]], axis=-1
                )
        names, values = _names(robot["joints"]), Truth.exact("Pinocchio's RNEA", torques[..., None])
        verdict = self._compared(
            found, names, points, values, Truth.exact("Pinocchio's analytic derivatives", slopes)
        )
        excess = Comparison(names, points, values, found.values, self.tolerance, {}).excess
        return replace(
            verdict, detail="\n".join(filter(None, (verdict.detail, _term(next(iter(excess.values()))))))
        )


def _term(excess: Array) -> str:
    return next((advice for start, advice in _TERMS.items() if (excess[start::4] > 1).any()), "")


def _names(joints: Sequence[Json]) -> Names:
    def of(letter: str, size: str = "nv") -> list[str]:
        return [
            f"{letter}[{joint['name']}{f'.{index}' if joint[size] > 1 else ''}]"
            for joint in joints
            for index in range(joint[size])
        ]

    return Names([*of("q", "nq"), *of("v"), *of("a")], of("tau"), [*of("q"), *of("v"), *of("a")])
