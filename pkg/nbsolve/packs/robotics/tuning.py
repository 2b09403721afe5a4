"""Gain tuning: a pattern search on the gains' logarithms, with the simulator as its only guide."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from nbsolve.packs import Batches, Candidate, Edits, Run, ToolError
from nbsolve.packs.robotics.checks import Track
from nbsolve.packs.robotics.gains import Gain, gains_in, with_gains

Point = tuple[float, ...]  # for each gain, how many times it is doubled

_MAX_PROBES, _MAX_SECONDS, _PROBE_SECONDS = 80, 180, 60
_STRIDES, _MAX_DOUBLINGS = (2, 1, 0.5), 10
_COMFORT = 0.75  # a strain that leaves room for what the search has not seen
_PROGRESS = 0.98  # a step that leaves more of the strain than this is not worth its change
_FIRST_VALUES = {"p": 1.0, "i": 0.25, "d": 0.025}  # for a gain that is zero, as a share of the largest
_UNSEEN_SEEDS, _FIRST_UNSEEN, _CONFIRMATIONS = 10, 1_000_000, 3


@dataclass(frozen=True, order=True)
class _Standing:
    fails: bool
    strain: float


def gain_tuning(run: Run) -> Batches:
    checks = [check for check in run.checks if isinstance(check, Track) and not check.hidden]
    failed = [
        (check, verdict) for check, verdict in run.baseline.verdicts if check in checks and not verdict.passed
    ]
    # A controller that raises has a fault that no gain mends.
    if not failed or not all(verdict.metrics for _, verdict in failed):
        return
    path = next(check.source for check in checks if check is failed[0][0])
    with suppress(ToolError, SyntaxError):
        if path in run.workspace.editable and (gains := gains_in(run.workspace.read(path, {}))):
            yield from ([candidate] for candidate in _Search(run, checks, path, gains).candidates())


class _Search:
    def __init__(self, run: Run, checks: Sequence[Track], path: str, gains: Sequence[Gain]) -> None:
        self._run, self._checks, self._path, self._gains = run, list(checks), path, gains
        self._deadline = time.monotonic() + min(_MAX_SECONDS, run.seconds_left / 2)
        self._probed: dict[tuple[Track, Point], _Standing] = {}
        self._best: Point = (0,) * len(gains)

    def candidates(self) -> Iterator[Candidate]:
        """Gains that pass are offered only once they have also passed on seeds that had no part in finding them."""
        seeded = [check for check in self._checks if check.seeds]
        for turn in range(_CONFIRMATIONS):
            self._descend()
            if self._standing(self._best).fails:
                if not turn and any(self._best):
                    yield self._candidate("the best that tuning found")
                return
            first = _FIRST_UNSEEN + max((check.seed for check in seeded), default=0) + turn * _UNSEEN_SEEDS
            unseen = [replace(check, seed=first, seeds=_UNSEEN_SEEDS) for check in seeded]
            self._run.activity(f"Confirming {self._changes(self._best)} on unseen seeds")
            if not any(self._probe(check, self._best).fails for check in unseen):
                seeds = f"confirmed on {_UNSEEN_SEEDS} seeds that the search never saw, from seed {first}"
                yield self._candidate(seeds if unseen else "tuned on the model as it is")
                return
            self._checks += unseen

    def _descend(self) -> None:
        for stride in _STRIDES:
            while any(self._advance(direction, stride) for direction in self._directions()):
                pass

    def _advance(self, direction: Point, stride: float) -> bool:
        """Go one way or the other for as long as it helps."""
        start = self._best
        for step in (stride, -stride):
            while not self._is_over():
                point = tuple(at + step * each for at, each in zip(self._best, direction, strict=True))
                if max(map(abs, point)) > _MAX_DOUBLINGS:
                    break
                now = self._standing(self._best)
                if self._standing(point) >= replace(now, strain=_PROGRESS * now.strain):
                    break
                self._best = point
            if self._best != start:
                return True
        return False

    def _directions(self) -> list[Point]:
        """The bandwidth at a constant damping ratio, then each term, then each number."""
        gains, indexes = self._gains, range(len(self._gains))
        bandwidth = tuple({"p": 1, "i": 1.5, "d": 0.5}[gain.term] * bool(gain.value) for gain in gains)
        terms = [tuple(float(gain.term == term) for gain in gains) for term in "dpi"]
        singles = [tuple(float(index == each) for each in indexes) for index in indexes]
        return list(filter(any, dict.fromkeys([bandwidth, *terms, *singles])))

    def _is_over(self) -> bool:
        probes = len({point for _, point in self._probed})
        spent = probes >= _MAX_PROBES or time.monotonic() > self._deadline
        return spent or self._standing(self._best) <= _Standing(False, _COMFORT)

    def _standing(self, point: Point) -> _Standing:
        return max(self._probe(check, point) for check in self._checks)

    def _probe(self, check: Track, point: Point) -> _Standing:
        # Not an attempt: the search would settle on the first that passes, however narrowly.
        if (check, point) not in self._probed:
            self._run.activity(f"Tuning gains: {self._changes(point)}")
            seconds = self._run.task.budget.trial_seconds or _PROBE_SECONDS
            verdict = check.run(self._run.trials, self._edits(point), seconds, plotted=False)
            self._probed[check, point] = _Standing(
                not verdict.passed, verdict.metrics.get("strain", float("inf"))
            )
        return self._probed[check, point]

    def _values(self, point: Point) -> list[float]:
        largest = max(gain.value for gain in self._gains) or 1
        return [
            float(f"{(gain.value or _FIRST_VALUES[gain.term] * largest * (at > 0)) * 2**at:.3g}")
            if at
            else gain.value
            for gain, at in zip(self._gains, point, strict=True)
        ]

    def _edits(self, point: Point) -> Edits:
        workspace = self._run.workspace
        return workspace.edited(
            {}, self._path, with_gains(workspace.read(self._path, {}), self._gains, self._values(point))
        )

    def _changes(self, point: Point) -> str:
        named: dict[str, list[str]] = {}
        for gain, value in zip(self._gains, self._values(point), strict=True):
            named.setdefault(gain.name, []).append(f"{value:g}")
        return ", ".join(f"{name} = {'/'.join(values)}" for name, values in named.items())

    def _candidate(self, how: str) -> Candidate:
        return Candidate(self._edits(self._best), "quickfix", f"{self._changes(self._best)}: {how}")
