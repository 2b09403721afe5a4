"""Compares the values that two runs of `jobs.stepping` reported."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy
from numpy.typing import NDArray

from nbsolve.packs import Json

Values = NDArray[numpy.float64]

KINDS = ("outputs", "gradients", "updates", "buffers")
_TOLERANCES = {
    "float64": 1e-7,
    "complex128": 1e-7,
    "float32": 2e-4,
    "complex64": 2e-4,
    "float16": 1e-2,
    "bfloat16": 4e-2,
}
_NOISE = 0.02  # a gradient this much smaller than the step's largest may be only the rounding of a zero
_UPDATE_SLACK = 25  # a script's update is a small difference of two rounded weights


@dataclass(frozen=True)
class Gap:
    step: int
    kind: str
    name: str
    excess: float  # the largest error, as a multiple of what is allowed
    text: str = ""
    wanted: Values | None = None
    found: Values | None = None


def gaps(reference: Json, candidate: Json, tolerance: float | None, script: bool) -> Iterator[Gap]:
    """For each tensor of each step, in the order in which they were computed."""
    # Adam makes a whole step of a gradient that is only noise, so no later update of that element can be compared.
    noisy: dict[str, NDArray[numpy.bool_]] = {}
    for step, (wanted, found) in enumerate(zip(reference["steps"], candidate["steps"], strict=False), 1):
        for kind in (kind for kind in KINDS if kind in wanted):
            floor = (
                _NOISE
                * max(map(_size, map(_values, wanted[kind].values())), default=0)
                * (kind == "gradients")
            )
            for name in _names(kind, wanted[kind], found[kind], script):
                theirs, ours = wanted[kind].get(name), found[kind].get(name)
                shown = _shown(name, reference["names"]) if script else name
                if mismatch := _mismatch(theirs, ours):
                    yield Gap(step, kind, shown, numpy.inf, mismatch)
                    continue
                allowed = tolerance or _TOLERANCES.get((theirs or ours or {"type": ""})["type"], 0)
                expected, got = _pair(theirs, ours)
                if script and kind == "gradients":
                    noisy[name] = noisy.get(name, False) | (abs(got - expected) > allowed * abs(expected))
                elif script and kind == "updates":
                    allowed *= _UPDATE_SLACK
                    if (mask := noisy.get(name)) is not None and mask.shape == got.shape:
                        got = numpy.where(mask, expected, got)
                yield _gap(Gap(step, kind, shown, 0, "", expected, got), allowed, floor, theirs or ours or {})


def undefined(reference: Json) -> list[float]:
    """For each step, the share of NaN in what comes first of its outputs, gradients and updates."""
    firsts: list[Json] = [next(filter(None, map(step.get, KINDS)), {}) for step in reference["steps"]]
    joined = (numpy.concatenate([numpy.zeros(0), *map(_values, first.values())]) for first in firsts)
    return [float(numpy.isnan(values).sum() / max(1, len(values))) for values in joined]


def _names(kind: str, wanted: Json, found: Json, script: bool) -> list[str]:
    """The code may keep buffers of its own, and two scripts may call their models differently."""
    if kind == "buffers":
        return list(wanted)
    if script and kind == "outputs":
        return [name for name in wanted if name in found and found[name]["shape"] == wanted[name]["shape"]]
    return list(wanted | found)


def _shown(place: str, names: Sequence[str]) -> str:
    return names[int(place)] if place.isdigit() and int(place) < len(names) else place


def _values(tensor: Json | None) -> Values:
    """A sample ends with the norm of the whole."""
    if not tensor:
        return numpy.zeros(0)
    values = numpy.frombuffer(base64.b64decode(tensor["values"]), numpy.float64)
    return (
        values
        if tensor["norm"] is None
        else numpy.append(values, tensor["norm"] / numpy.sqrt(numpy.prod(tensor["shape"])))
    )


def _pair(theirs: Json | None, ours: Json | None) -> tuple[Values, Values]:
    """No gradient is a gradient of zero."""
    expected, got = _values(theirs), _values(ours)
    return expected if theirs else numpy.zeros_like(got), got if ours else numpy.zeros_like(expected)


def _size(values: Values) -> float:
    finite = values[numpy.isfinite(values)]
    return float(numpy.sqrt(numpy.mean(finite**2))) if len(finite) else 0


def _mismatch(theirs: Json | None, ours: Json | None) -> str:
    if not theirs or not ours:
        if not _values(theirs or ours).any():
            return ""
        return "the code gives none" if theirs else "the reference gives none"
    for field in ("shape", "type"):
        if theirs[field] != ours[field]:
            return f"its {field} is {ours[field]}, not {theirs[field]}"
    return ""


def _gap(pair: Gap, tolerance: float, floor: float, tensor: Json) -> Gap:
    """An element may be off by the tolerance, times its own size plus its tensor's. Only NaN is close to NaN."""
    wanted, found = pair.wanted, pair.found
    assert wanted is not None and found is not None
    with numpy.errstate(all="ignore"):
        excess = abs(found - wanted) / (tolerance * (abs(wanted) + max(_size(wanted), floor)))
    same = (found == wanted) | (numpy.isnan(found) & numpy.isnan(wanted))
    excess = numpy.where(same, 0, numpy.where(numpy.isnan(excess), numpy.inf, excess))
    if not excess.size or excess.max() <= 1:
        return Gap(pair.step, pair.kind, pair.name, float(excess.max(initial=0)))
    worst, shape = int(excess.argmax()), tensor["shape"]
    whole = len(wanted) == numpy.prod(shape) and shape
    where = f" at {[int(index) for index in numpy.unravel_index(worst, shape)]}" if whole else ""
    text = f"{(excess > 1).sum()} of {len(wanted)} values are off, "
    text += f"the worst{where} being {found[worst]:.6g}, not {wanted[worst]:.6g}"
    return Gap(
        pair.step, pair.kind, pair.name, float(excess.max()), text + _factor(wanted, found), wanted, found
    )


def _factor(wanted: Values, found: Values) -> str:
    """A constant factor points to a missing division, or to a sign."""
    with numpy.errstate(all="ignore"):
        factor = found @ wanted / (wanted @ wanted)
        constant = len(wanted) > 2 and _size(found - factor * wanted) < 0.01 * _size(found - wanted)
    return f"; all are {factor:.4g} times the reference's" if constant and numpy.isfinite(factor) else ""
