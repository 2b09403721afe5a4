"""Gain tuning: starts that the joints' inertias suggest, then a pattern search on the gains' logarithms."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean

from nbsolve.packs import Batches, Candidate, Edits, Run, ToolError
from nbsolve.packs.robotics.checks import Track
from nbsolve.packs.robotics.gains import Gain, gains_in, with_gains

Point = tuple[float, ...]  # a value for each gain

_TRIAL_PROBES, _TRIAL_SEEDS = 30, 4  # on seeds that the user did not ask for: one for each delay
_MAX_PROBES, _MAX_SECONDS, _PROBE_SECONDS = 80, 180, 60
_BANDWIDTHS, _DAMPING = (8, 14, 22, 32), 0.7  # rad/s, and the ratio
_STRIDES, _DESCENTS = (2, 2**0.5), 2
_COMFORT = 0.75  # a strain that leaves room for what the search has not seen
_PROGRESS = 0.97  # a step that leaves more of the strain than this is not worth its change
_FIRST_VALUES = {"p": 1.0, "i": 1.0, "d": 0.05}  # for a gain that is zero, as a share of the largest
_UNSEEN_SEEDS, _FIRST_UNSEEN, _CONFIRMATIONS = 10, 1_000_000, 3


@dataclass(frozen=True, order=True)
class _Standing:
    fails: bool
    strain: float


def gain_tuning(run: Run) -> Batches:
    judged = {check: verdict for check, verdict in run.baseline.verdicts if isinstance(check, Track)}
    failed = [check for check, verdict in judged.items() if not verdict.passed]
    # A controller that raises has a fault that no gain mends.
    if not failed or not all(verdict.metrics for verdict in judged.values()):
        return
    check = failed[0]
    if run.model and judged[check].diagnosis:  # the law is wrong, which a model can mend
        return
    # The controller's own file first, and of that only what it uses: others may be defined beside it.
    for path in sorted(run.workspace.editable, key=lambda path: path != check.source):
        with suppress(ToolError, SyntaxError):
            if gains := _gains_for(check, run, path):
                checks = [each for each in judged if each.source == check.source]
                yield _tuned(run, checks, path, gains, judged[check].artifacts["inertias"])
                return


def _tuned(
    run: Run, checks: list[Track], path: str, gains: list[Gain], inertias: list[float]
) -> list[Candidate]:
    """Gains fitted to one perfect episode chatter at the first delay, so seeds are tried even if no check has any."""
    if not any(check.seeds for check in checks):
        varied = [*checks, *(replace(check, seeds=_TRIAL_SEEDS) for check in checks)]
        if found := _Search(run, varied, path, gains, _TRIAL_PROBES).best(inertias):
            return [found]
    found = _Search(run, checks, path, gains, _MAX_PROBES).best(inertias)
    return [found] if found else []


def _gains_for(check: Track, run: Run, path: str) -> list[Gain]:
    if path == check.source:
        return gains_in(check.defined(run.workspace.read(path, {})))
    module = Path(path)
    is_used = module.suffix == ".py" and re.search(
        rf"^\s*(?:from|import) .*\b{re.escape(module.stem)}\b",
        run.workspace.read(check.source, {}),
        re.MULTILINE,
    )
    return gains_in(run.workspace.read(path, {})) if is_used else []


def _starts(gains: Sequence[Gain], inertias: Sequence[float]) -> Iterator[Point]:
    """Well-damped gains, the gentlest first: for a law that gives torques, then for one that gives accelerations."""
    for masses in (inertias or [1.0], [1.0]):
        for bandwidth in _BANDWIDTHS:
            scale = {"p": bandwidth**2, "d": 2 * _DAMPING * bandwidth, "i": bandwidth**3 / 10}
            values = []
            for gain in gains:
                fellows = [each for each in gains if each.term == gain.term]
                mass = masses[fellows.index(gain)] if len(fellows) == len(masses) else geometric_mean(masses)
                values.append(_rounded(scale[gain.term] * mass) if gain.value or gain.term != "i" else 0)
            yield tuple(values)


def _directions(gains: Sequence[Gain]) -> list[Point]:
    """The bandwidth at a constant damping ratio, then each term, then each number."""
    bandwidth = tuple({"p": 1, "i": 1.5, "d": 0.5}[gain.term] if gain.value else 0 for gain in gains)
    terms = [tuple(float(gain.term == term) for gain in gains) for term in "dpi"]
    singles = [tuple(float(gain is each) for each in gains) for gain in gains]
    return list(filter(any, dict.fromkeys([bandwidth, *terms, *singles])))


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


class _Search:
    def __init__(self, run: Run, checks: list[Track], path: str, gains: Sequence[Gain], probes: int) -> None:
        self._run, self._checks, self._path, self._gains = run, checks, path, gains
        self._probes = probes
        self._deadline = time.monotonic() + min(_MAX_SECONDS, run.seconds_left / 2)
        self._probed: dict[tuple[Track, Point], _Standing] = {}

    def best(self, inertias: Sequence[float]) -> Candidate | None:
        """Gains that pass are offered only once they have also passed on seeds that had no part in finding them."""
        given = tuple(gain.value for gain in self._gains)
        best, seeded = self._explore(given, inertias), [check for check in self._checks if check.seeds]
        for turn in range(_CONFIRMATIONS):
            if self._standing(best).fails:
                break
            first = _FIRST_UNSEEN + max((check.seed for check in seeded), default=0) + turn * _UNSEEN_SEEDS
            unseen = [replace(check, seed=first, seeds=_UNSEEN_SEEDS) for check in seeded]
            if not any(self._probe(check, best).fails for check in unseen):
                seeds = f"confirmed on {_UNSEEN_SEEDS} seeds that the search never saw, from seed {first}"
                return self._candidate(best, seeds if unseen else "tuned on the model as it is")
            self._checks += unseen
            best = self._descend(best)
        return None

    def _explore(self, given: Point, inertias: Sequence[float]) -> Point:
        starts = [given]
        for start in _starts(self._gains, inertias):
            if not self._is_over(starts[-1]):
                starts.append(start)
        ends: list[Point] = []
        for start in sorted(starts, key=self._standing)[:_DESCENTS]:
            if all(self._standing(end).fails for end in ends):
                ends.append(self._descend(start))
        return min(ends, key=self._standing)

    def _descend(self, point: Point) -> Point:
        for stride in _STRIDES:
            before = None
            while point != before:
                before = point
                for direction in _directions(self._gains):
                    onward = self._advance(point, direction, stride)
                    point = onward if onward != point else self._advance(point, direction, 1 / stride)
        return point

    def _advance(self, point: Point, direction: Point, factor: float) -> Point:
        """Go this way for as long as it helps."""
        while not self._is_over(point):
            least = [_FIRST_VALUES[gain.term] * max(point) * (factor > 1) for gain in self._gains]
            step = tuple(
                _rounded(value * factor**share or first) if share else value
                for value, share, first in zip(point, direction, least, strict=True)
            )
            now = self._standing(point)
            if self._standing(step) >= replace(now, strain=_PROGRESS * now.strain):
                break
            point = step
        return point

    def _is_over(self, point: Point) -> bool:
        spent = len({each for _, each in self._probed}) >= self._probes or time.monotonic() > self._deadline
        return self._standing(point) <= _Standing(False, _COMFORT) or spent

    def _standing(self, point: Point) -> _Standing:
        return max(self._probe(check, point) for check in self._checks)

    def _probe(self, check: Track, point: Point) -> _Standing:
        # Not an attempt: the search would settle on the first that passes, however narrowly.
        if (check, point) not in self._probed:
            self._run.activity(f"Tuning gains: {self._changes(point)}")
            seconds = self._run.task.budget.trial_seconds or _PROBE_SECONDS
            verdict = check.run(self._run.trials, self._edits(point), seconds, thorough=False)
            strain = verdict.metrics.get("strain", float("inf"))
            self._probed[check, point] = _Standing(not verdict.passed, strain)
        return self._probed[check, point]

    def _edits(self, point: Point) -> Edits:
        workspace = self._run.workspace
        return workspace.edited(
            {}, self._path, with_gains(workspace.read(self._path, {}), self._gains, point)
        )

    def _changes(self, point: Point) -> str:
        named: dict[str, list[str]] = {}
        for gain, value in zip(self._gains, point, strict=True):
            named.setdefault(gain.name, []).append(f"{value:g}")
        return ", ".join(f"{name} = {'/'.join(values)}" for name, values in named.items())

    def _candidate(self, point: Point, how: str) -> Candidate:
        return Candidate(self._edits(point), "quickfix", f"{self._changes(point)}: {how}")
