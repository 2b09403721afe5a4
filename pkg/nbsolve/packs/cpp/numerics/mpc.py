"""`cpp:mpc`: substituted derivatives pass only if they are right, and Crocoddyl's loop is measurably faster."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from nbsolve.packs import Edits, Trials, UsageError, Verdict
from nbsolve.packs.cpp.numerics import plots, units
from nbsolve.packs.cpp.numerics.control import Control
from nbsolve.packs.cpp.numerics.derivatives import Numbers, sized, unusable
from nbsolve.packs.cpp.numerics.driver import Array, Driver, Stopped, spelt
from nbsolve.packs.cpp.numerics.units import Symbol

_MAX_ROUNDS, _CHANCE = 100, 0.005
_MOSTLY = 0.8  # the share of rounds that the sign test is quickest to tell from a half
_VISITED = 16  # states of the loop at which the derivatives are compared too
_JITTER = 0.01  # of each round's start, so that no answer can be remembered
_COST_MARGIN = 1.01


@dataclass(kw_only=True, eq=False)
class Mpc(Control):
    """The baseline is the unchanged function, with forward differences or the Jacobian named by `baseline`."""

    start: Numbers
    limits: tuple[Annotated[float, Field(gt=0)], ...] = (float("inf"),)
    baseline: str = ""
    horizon: Annotated[int, Field(ge=1, le=2000)] = 30
    steps: Annotated[int, Field(ge=2, le=5000)] = 100
    iterations: Annotated[int, Field(ge=1, le=1000)] = 2
    terminal: Annotated[float, Field(ge=0, le=1e12)] = 10
    reach: Annotated[float, Field(gt=0)] = float("inf")
    speedup: Annotated[float, Field(ge=1)] = 1.1
    headers: ClassVar[Sequence[str]] = (*units.CPPAD, units.CROCODDYL)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reference == "none":
            raise UsageError("The baseline needs a reference=: leave it out for the unchanged function.")
        self._start, self._limits = (
            sized(self.start, self._nx, "start"),
            sized(self.limits, self._nu, "limits"),
        )
        self._baseline = Symbol.of(self.baseline, self.task, may_be_outside=True) if self.baseline else None

    def _judge(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        old = replace(self._plain(trials, {}, self._reference, self._baseline), role="baseline")
        old = old.also(f"control(nbsolve_plain, {'nbsolve_written' if self.baseline else 'nullptr'})")
        derivatives = "nbsolve_written" if self.jacobian else "nbsolve::generated_jacobian"
        new = self._unit(trials, edits, is_timed=True).also(f"control(nbsolve_plain, {derivatives})")
        with ExitStack() as stack:
            program = stack.enter_context(self._started(trials, edits, seconds, new, self._shapes, self._nx))
            try:
                baseline = stack.enter_context(
                    self._started(trials, {}, seconds, old, self._shapes, self._nx)
                ).driver
                path = self._loop(baseline, self._start)
                points = self._points(baseline, [path[:: -(-self.steps // _VISITED)]])
                known = self._known(baseline, points, self._source)
            except Stopped as stopped:
                raise unusable("baseline", stopped) from None
            verdict, *_ = self._held(trials, edits, program, known)
            return self._raced(verdict, baseline, program.driver, path) if verdict.passed else verdict

    def _loop(self, driver: Driver, start: Array) -> Array:
        """The state and the control at each step."""
        counts = [self.horizon, self.steps, self.iterations, self.terminal]
        problem = np.concatenate([counts, self._goal, self._weights, start, self._limits])
        path = driver.ask("control", problem, self.steps * self._size).reshape(self.steps, self._size)
        if not np.isfinite(path).all():
            raise Stopped(
                f"The loop's state is not finite from step {np.isfinite(path).all(axis=1).argmin()}."
            )
        return path

    def _cost(self, baseline: Driver, path: Array, start: Array) -> float:
        """A loop counts only if the unchanged function agrees with each of its steps."""
        states, controls = path[:, : self._nx], path[:, self._nx :]
        wanted = np.vstack([start, baseline.ask_each("values", path[:-1])])
        follows = np.isclose(states, wanted, rtol=self.tolerance, atol=self.tolerance).all(axis=1)
        if not (right := follows & (np.abs(controls) <= self._limits).all(axis=1)).all():
            step = right.argmin()
            raise Stopped(
                f"At step {step} the loop has {spelt(path[step])}, and the state is {spelt(wanted[step])}."
            )
        return float((self._weights * (path - self._goal) ** 2).sum() / 2)

    def _raced(self, derivatives: Verdict, baseline: Driver, candidate: Driver, first: Array) -> Verdict:
        path, random = self._loop(candidate, self._start), np.random.default_rng(self.seed)
        costs = {
            baseline: self._cost(baseline, first, self._start),
            candidate: self._cost(baseline, path, self._start),
        }
        times: dict[Driver, list[float]] = {baseline: [], candidate: []}
        ratios = np.zeros(0)
        while len(ratios) < _MAX_ROUNDS and not self._is_settled(ratios):
            start = self._start + _JITTER * random.uniform(-1, 1, self._nx)
            for driver in list(times)[:: 1 if len(ratios) % 2 else -1]:
                taken = self._loop(driver, start)
                times[driver].append(driver.took)
                costs[driver] += self._cost(baseline, taken, start)
            ratios = np.divide(times[baseline], times[candidate])
            if any(driver.left < 3 * max(times[driver]) for driver in times):
                break
        old, new = (1000 * float(np.median(each)) / self.steps for each in times.values())
        speedup, cost = float(np.median(ratios)), costs[candidate] / (costs[baseline] or 1)
        error = float(np.abs(path[-1] - self._goal)[: self._nx].max())
        rival = self._baseline.name if self._baseline else "finite differences"
        is_cut_short = len(ratios) < _MAX_ROUNDS and not self._is_settled(ratios)
        slow = (
            "The time ran out before the rounds could tell which is faster: raise --trial-timeout, or lower steps=."
            if is_cut_short
            else f"The derivatives are right, but not measurably faster (speedup={self.speedup:g})."
        )
        faults = {
            f"The loop costs {cost:.3g} times the baseline's.": cost > _COST_MARGIN,
            f"The loop ends {error:.3g} from the goal, and reach={self.reach:g}.": error > self.reach,
            slow: not self._is_faster(ratios),
        }
        timing = (
            f"A step takes {new:.3g} ms, and {old:.3g} ms with {rival}: {speedup:.2f}x, "
            f"and faster in {(ratios > 1).sum()} of {len(ratios)} rounds. It ends {error:.2g} from the goal."
        )
        metrics = {
            "speedup": speedup,
            "step_ms": new,
            "baseline_ms": old,
            "cost_ratio": cost,
            "final_error": error,
        }
        return replace(
            derivatives,
            outcome="failed" if any(faults.values()) else "passed",
            detail="\n".join([derivatives.detail, timing, *filter(faults.get, faults)]),
            metrics={**derivatives.metrics, **metrics},
            plots=[
                plots.of_paths("The closed loop", self._names(self._nx).inputs, first, path),
                plots.of_times({rival: times[baseline], "substituted": times[candidate]}),
            ],
        )

    def _is_faster(self, ratios: Array) -> bool:
        return _mostly(ratios > 1) and bool(np.median(ratios) >= self.speedup)

    def _is_settled(self, ratios: Array) -> bool:
        """An early median could be on either side of `speedup` by chance."""
        return _mostly(ratios > self.speedup) or _mostly(ratios < self.speedup)


def _mostly(outcomes: np.ndarray) -> bool:
    """Too many hold for it to be chance. As a likelihood ratio, this sign test may be tried after every round."""
    return bool(np.where(outcomes, 2 * _MOSTLY, 2 * (1 - _MOSTLY)).prod() >= 1 / _CHANCE)
