"""95% intervals. The unit is the task: repeats of one task are not independent, so they are averaged first."""

from collections.abc import Mapping, Sequence
from math import comb, sqrt
from statistics import NormalDist, fmean, pstdev

from nbsolve.events import Json

_Z = NormalDist().inv_cdf(0.975)


def wilson(shares: Sequence[float]) -> list[float]:
    """For the mean of each task's share of successes. With repeats it errs on the wide side."""
    count, rate = len(shares), fmean(shares)
    middle = (rate + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    half = _Z * sqrt(rate * (1 - rate) / count + _Z**2 / (4 * count**2)) / (1 + _Z**2 / count)
    return [max(0, middle - half), min(1, middle + half)]


def paired(shares: Mapping[str, float], baseline: Mapping[str, float]) -> Json | None:
    """The gain on the tasks that both have, with Bonett and Price's interval and the exact sign test."""
    if not (gains := [shares[task] - baseline[task] for task in shares if task in baseline]):
        return None
    padded = [*gains, 1, -1]  # so that a few tasks which all agree do not give a width of nothing
    middle, half = fmean(padded), _Z * pstdev(padded) / sqrt(len(padded))
    better, worse = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    tail = sum(comb(better + worse, count) for count in range(min(better, worse) + 1))
    return {
        "tasks": len(gains),
        "gain": fmean(gains),
        "interval": [max(-1, middle - half), min(1, middle + half)],
        "better": better,
        "worse": worse,
        "p": min(1, 2 * tail / 2 ** (better + worse)),
    }
