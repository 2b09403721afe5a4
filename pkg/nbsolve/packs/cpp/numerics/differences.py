"""Finite differences that know how far off they are, whatever the function's scale, curvature and rounding."""

import numpy as np

from nbsolve.packs.cpp.numerics.comparing import ROUNDING, Truth
from nbsolve.packs.cpp.numerics.driver import Array, Driver

_STEPS = (1e-8, 1e-6, 1e-4, 1e-2)  # of an input's scale
_NEGLIGIBLE = 1e-8  # of a row's largest effect: a Jacobian from good central differences is off by less


def differences(driver: Driver, points: Array, values: Array, scales: Array) -> Truth:
    """Each entry, at each point, is taken at the step that suits it best."""
    # Uneven steps, since equal ones can meet the rounding in the same way at every point.
    uneven = scales * np.random.default_rng(0).uniform(0.5, 1, points.shape)
    steps = np.multiply.outer(_STEPS, uneven)
    slopes, roughness = np.stack([_stencil(driver, points, values, each) for each in steps], axis=1)
    errors = roughness + _noise(slopes, roughness) + ROUNDING * np.abs(values)
    slacks = np.where(np.isfinite(slopes + errors), errors / steps[:, :, None], np.inf)
    best = slacks.argmin(axis=0)
    slope, slack = _at(best, slopes), _at(best, slacks)
    # Steps that are each sure, and differ, see a ripple or a staircase. Either may be right.
    gaps = np.abs(slopes - slope)
    is_sure = 4 * slacks < np.minimum(gaps - slack, np.abs(slopes))
    doubts = np.where(is_sure, gaps + slacks, 0).max(axis=0)
    effects = np.nan_to_num(np.abs(slope) * scales, posinf=0).max(axis=2, keepdims=True)
    return Truth("finite differences", slope, np.maximum(slack, doubts) + _NEGLIGIBLE * effects / scales)


def _stencil(driver: Driver, points: Array, values: Array, steps: Array) -> Array:
    """The five-point slope, and how far the values are from a parabola, as they are at a kink."""
    count, size = points.shape
    around = driver.ask_each("around", np.hstack([points, steps]), 4 * size * values.shape[1])
    far_below, below, above, far_above = around.reshape(count, size, 4, -1).transpose(2, 0, 3, 1) - values
    near, far = (above - below) / 2, (far_above - far_below) / 4
    kink = 2 * (above + below) - (far_above + far_below) / 2
    return np.stack([(4 * near - far) / 3 / steps[:, None], 2 * np.abs(near - far) + np.abs(kink)])


def _noise(slopes: Array, roughness: Array) -> Array:
    """The rounding inside the function, which cancellation or a `float` can make far more than its result's.

    It is the roughness at the finest step that moves the result. One point may miss it, so a row's points share it.
    """
    finest = ((slopes != 0) | (roughness != 0)).argmax(axis=0)
    own = np.nan_to_num(_at(finest, roughness), posinf=0)
    shared: Array = np.quantile(own, 0.8, axis=0).max(axis=1, keepdims=True)
    return np.asarray(2 * np.maximum(own, shared))


def _at(index: np.ndarray, by_step: Array) -> Array:
    return np.take_along_axis(by_step, index[None], axis=0).squeeze(axis=0)
