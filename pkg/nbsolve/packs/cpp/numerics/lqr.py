"""`cpp:lqr`: the regulator from substituted derivatives, or from the user's own solver, against Crocoddyl's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nbsolve.packs import Edits, Trials, Verdict
from nbsolve.packs.cpp.numerics import plots
from nbsolve.packs.cpp.numerics.check import WRITTEN, consult
from nbsolve.packs.cpp.numerics.comparing import Comparison, Names, Truth
from nbsolve.packs.cpp.numerics.control import Control
from nbsolve.packs.cpp.numerics.driver import Array, Stopped

_PROBLEMS, _GAIN_TOLERANCE, _MAX_STEPS = 4, 1e-4, 2000
Problem = tuple[Array, Array, Array, Array]


@dataclass(kw_only=True, eq=False)
class Lqr(Control):
    """`gain(A, B, Q, R)` gives the K of u = -K x, for an infinite horizon."""

    gain: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._gain = self._symbol(self.gain)

    def _judge(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        derivatives, found, known = self._examined(trials, edits, seconds, self._goal)
        if not derivatives.passed:
            return derivatives
        assert known.slopes
        # The goal comes first. The other problems keep a solver from fitting only that one.
        chosen = [-1, *range(min(_PROBLEMS - 1, self.samples))]
        substituted = found.jacobians[WRITTEN if self.jacobian else "CodeGen dense"]
        true, own = (self._problems(each[chosen]) for each in (known.slopes.numbers, substituted))
        gains = self._solved(trials, seconds, true if self._gain else true + own)
        wanted, answers = gains[: len(true)], gains[len(true) :]
        if not np.isfinite(wanted[0]).all():
            raise Stopped("Crocoddyl finds no steady gain at the goal: no control can hold the system there.")
        solvable = [index for index, gain in enumerate(wanted) if np.isfinite(gain).all()]
        if self._gain:
            answers = self._users(trials, edits, seconds, [own[index] for index in solvable])
        else:
            answers = answers[solvable]
        return self._regulated(
            derivatives, known.points[chosen][solvable], true[0], wanted[solvable], answers
        )

    def _problems(self, jacobians: Array) -> list[Problem]:
        factors = 4 ** np.random.default_rng(self.seed).uniform(-1, 1, (len(jacobians), self._size))
        factors[0], nx = 1, self._nx
        return [
            (jacobian[:, :nx], jacobian[:, nx:], np.diag(weights[:nx]), np.diag(weights[nx:]))
            for jacobian, weights in zip(jacobians, self._weights * factors, strict=True)
        ]

    def _solved(self, trials: Trials, seconds: float, problems: Sequence[Problem]) -> Array:
        order = [[matrix.tolist() for matrix in problem] for problem in problems]
        gains = consult(trials, seconds, "Crocoddyl cannot solve it", step="gains", problems=order)["gains"]
        return np.array([gain or np.full((self._nu, self._nx), np.nan) for gain in gains])

    def _users(self, trials: Trials, edits: Edits, seconds: float, problems: Sequence[Problem]) -> Array:
        assert self._gain
        unit, shapes = self._plain(trials, edits, self._gain), [np.shape(each) for each in problems[0]]
        with self._started(trials, edits, seconds, unit, shapes, self._nu * self._nx) as program:
            requests = (np.concatenate([each.ravel() for each in problem]) for problem in problems)
            return program.driver.ask_each("values", requests, self._nu * self._nx).reshape(
                -1, self._nu, self._nx
            )

    def _regulated(
        self, derivatives: Verdict, points: Array, problem: Problem, wanted: Array, gains: Array
    ) -> Verdict:
        inputs, nx = self._names(self._nx).inputs, self._nx
        names = Names(inputs, inputs[nx:], inputs[:nx], "K[{i},{j}], of {column} on {row},")
        slack = _GAIN_TOLERANCE * np.abs(wanted).max(axis=(1, 2), keepdims=True) + np.zeros_like(wanted)
        method = self._gain.name if self._gain else "the substituted derivatives"
        compared = Comparison(
            names, points, Truth("Crocoddyl's LQR", wanted, slack), {method: gains}, self.tolerance, {}
        )
        loops = [
            problem[0] - problem[1] @ np.nan_to_num(each[0], posinf=0, neginf=0) for each in (wanted, gains)
        ]
        ideal, radius = (float(np.abs(np.linalg.eigvals(loop)).max()) for loop in loops)
        steps = int(np.clip(-5 / np.log(ideal), 10, _MAX_STEPS))
        paths = (
            np.array([np.linalg.matrix_power(loop, step).sum(axis=1) for step in range(steps)])
            for loop in loops
        )
        response = plots.of_paths(
            "The linear loop's answer to a unit offset in each state", inputs[:nx], *paths
        )
        stability = (
            f"At the goal the loop is {'stable' if radius < 1 else 'unstable'}: spectral radius {radius:.6g}."
        )
        agreement = f"The gains are within {compared.worst:.1g} of Crocoddyl's, on {len(points)} problems."
        return replace(
            derivatives,
            outcome="failed" if compared.faults or radius >= 1 else "passed",
            detail=f"{stability}\n{compared.diagnosis if compared.faults else agreement}",
            metrics={**derivatives.metrics, "gain_error": compared.worst, "spectral_radius": radius},
            plots=[response, *plots.of_comparison(compared)],
            artifacts={"table": compared.table} if compared.faults else {},
        )
