"""What is measured, and the check that a candidate measures better by more than the noise."""

import math
import random
import re
import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from nbsolve.checks import evidence
from nbsolve.checks.observing import Unobserved, timed
from nbsolve.packs import Check, Edits, Json, Trials, Verdict, denial
from nbsolve.trial.rounds import at_least
from nbsolve.views.tuning import duration

_LEAST_ROUNDS, _MOST_ROUNDS = 3, 12
_LEAST_SPEEDUP, _UNMISTAKABLE = 1.05, 3
_LEAST_SECONDS, _PATIENCE = 10, 20
_NUMBER = re.compile(r"(?<![\w.])[-+]?(?:\d[\d_]*(?:,\d{3})*\.?\d*|\.\d+|nan\b|inf\b)(?:e[-+]?\d+)?", re.I)

Workload = Json | str  # a subject of `trial.measure`, or a shell command


class Gauge(ABC):
    name: str
    unmistakable = math.inf  # a lead that needs no more than the first rounds

    @abstractmethod
    def read(self, trials: Trials, edits: Edits, seconds: float) -> float:
        """Raises Unobserved."""

    @abstractmethod
    def lead(self, rival: float, own: float) -> float:
        """Above 0 if `own` is better by enough to matter."""

    @abstractmethod
    def gain(self, original: float, own: float) -> float:
        """For the plot: 1 is no change."""

    @abstractmethod
    def shown(self, value: float) -> str: ...

    def told(self, original: float, own: float) -> str:
        return f"{self.shown(own)}, from {self.shown(original)}"


class Clock(Gauge):
    name = "it is faster beyond the noise"
    unmistakable = math.log(_UNMISTAKABLE)

    def __init__(self, workloads: Callable[[Trials, Edits], Sequence[Workload]]) -> None:
        self._workloads = workloads

    def read(self, trials: Trials, edits: Edits, seconds: float) -> float:
        return sum(self._time(trials, edits, seconds, each) for each in self._workloads(trials, edits))

    def lead(self, rival: float, own: float) -> float:
        return math.log(rival / own / _LEAST_SPEEDUP)

    def gain(self, original: float, own: float) -> float:
        return original / own

    def shown(self, value: float) -> str:
        return duration(value)

    def told(self, original: float, own: float) -> str:
        return f"{super().told(original, own)} ({float(f'{original / own:.2g}'):g}x)"

    def _time(self, trials: Trials, edits: Edits, seconds: float, workload: Workload) -> float:
        if not isinstance(workload, str):
            return timed(trials, edits, seconds, workload)
        started = time.perf_counter()
        _output(trials, workload, edits, seconds)
        return time.perf_counter() - started


class Metric(Gauge):
    """The last number that a command prints."""

    def __init__(self, command: str, maximise: bool) -> None:
        self._command, self._sign = command, -1 if maximise else 1
        self.name = f"{command} is {'higher' if maximise else 'lower'} beyond the noise"

    def read(self, trials: Trials, edits: Edits, seconds: float) -> float:
        output = _output(trials, self._command, edits, seconds)
        numbers = [float(re.sub("[,_]", "", text)) for text in _NUMBER.findall(output)[-1:]]
        if not (numbers and math.isfinite(numbers[0])):
            detail = f"{evidence.trimmed(output)}\nThe metric's output must end in a finite number."
            raise Unobserved(Verdict("failed", detail.strip()))
        return numbers[0]

    def lead(self, rival: float, own: float) -> float:
        return self._sign * (rival - own)

    def gain(self, original: float, own: float) -> float:
        if original > 0 and own > 0:
            return float((original / own) ** self._sign)
        return 1 + self.lead(original, own) / (abs(original) or 1)

    def shown(self, value: float) -> str:
        return f"{value:,.10g}"


class Better(Check):
    """A candidate runs in turns with the original and with the best so far, whose place it then takes."""

    behavioural = False

    def __init__(self, gauge: Gauge) -> None:
        self.name, self._gauge = gauge.name, gauge
        self.best: Edits = {}
        self._took = math.inf  # to measure the original

    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        try:
            if edits:
                return self._raced(trials, edits, min(seconds, _LEAST_SECONDS + _PATIENCE * self._took))
            started, value = time.monotonic(), self._gauge.read(trials, {}, seconds)
            self._took = time.monotonic() - started
            return Verdict("passed", f"As it is: {self._gauge.shown(value)}")
        except Unobserved as problem:
            return problem.verdict

    def _raced(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        gauge, rivals = self._gauge, [{}, *filter(None, [self.best]), edits]
        readings: list[list[float]] = [[] for _ in rivals]
        wins = None
        while wins is None:
            for index in random.SystemRandom().sample(range(len(rivals)), len(rivals)):
                readings[index].append(gauge.read(trials, rivals[index], seconds))
            wins = _outcome(gauge, *readings[-2:])
        original, holder, own = (statistics.median(readings[index]) for index in (0, -2, -1))
        metrics = {"speedup": gauge.gain(original, own), "original": gauge.shown(original), "value": own}
        detail = f"{gauge.told(original, own)}, in {len(readings[0])} interleaved rounds"
        if not wins:
            rival = f"the best so far ({gauge.shown(holder)})" if self.best else "the original"
            return Verdict("failed", f"{detail}: not clearly better than {rival}", metrics=metrics)
        self.best = edits
        return Verdict("passed", detail, metrics=metrics)


def _outcome(gauge: Gauge, holder: Sequence[float], own: Sequence[float]) -> bool | None:
    """Whether `own` wins; None while more rounds could tell."""
    leads = list(map(gauge.lead, holder, own))
    if len(leads) < _LEAST_ROUNDS:
        return None
    is_exact = len({*holder}) == len({*own}) == 1
    if at_least(leads) > 0 or min(leads) > (0 if is_exact else gauge.unmistakable):
        return True
    return False if statistics.median(leads) <= 0 or len(leads) == _MOST_ROUNDS else None


def _output(trials: Trials, command: str, edits: Edits, seconds: float) -> str:
    done = trials.command(command, edits, seconds)
    if done.code or done.timed_out:
        said = evidence.trimmed(done.output)
        ending = (
            f"It was still running after {seconds:.0f} s."
            if done.timed_out
            else f"It exited with {done.code}."
        )
        raise Unobserved(denial(trials, said) or Verdict("failed", f"{said}\n{ending}".strip()))
    return done.output
