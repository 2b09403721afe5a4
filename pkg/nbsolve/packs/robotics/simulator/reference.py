"""Where the joints should be at each step: at targets in turn, on the user's trajectory, or on a default motion."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from nbsolve.packs.robotics.simulator import Unusable
from nbsolve.packs.robotics.simulator.contacts import Contacts
from nbsolve.packs.robotics.simulator.robot import Array, Json, Robot, numbers
from nbsolve.packs.robotics.simulator.table import table_of

MAX_STEPS, _MIN_STEPS = 200_000, 10
_SECONDS, _BALANCING_SECONDS = 4.0, 16.0
_SWING_RAD, _SWING_M, _OF_ROOM, _OF_LEG = 0.4, 0.1, 0.6, 0.4


@dataclass(frozen=True)
class Reference:
    times: Array
    q: Array
    v: Array
    a: Array
    legs: list[slice]  # the steps that belong to each target
    jumps: bool = False  # so no controller could be on it throughout


def reference(robot: Robot, settings: Json) -> Reference:
    """A trajectory also moves the robot's start onto itself, unless the user has given one."""
    period = robot.model.opt.timestep
    seconds = settings["duration"] or (_BALANCING_SECONDS if robot.balances else _SECONDS)
    if settings["trajectory"]:
        made = _trajectory(settings, len(robot.joints), period)
        if not settings["start"]:
            robot.move_to(made.q[0])
    else:
        given = [numbers(each, len(robot.joints), "target") for each in settings["target"].split("/") if each]
        goals = given or _swings(robot, Contacts(robot, settings))
        times = _times(seconds, period, len(goals))
        ramp = (
            settings["ramp"]
            if settings["ramp"] is not None
            else 0
            if given
            else _OF_LEG * times[-1] / len(goals)
        )
        made = _through(robot.qpos[robot.positions], goals, times, ramp)
    for place, (low, high) in enumerate(robot.ranges):
        path = [robot.qpos[robot.positions[place]], made.q[:, place].min(), made.q[:, place].max()]
        if outside := [each for each in path if not low - 1e-6 <= each <= high + 1e-6]:
            raise Unusable(
                f"{robot.names[place]} is to be at {outside[0]:.3g} {robot.unit(place)}, "
                f"outside its range of {low:.3g} to {high:.3g}."
                + (" Angles are in radians, or written as 30deg." if abs(outside[0]) > 2 * np.pi else "")
            )
    return made


def _times(seconds: float, period: float, legs: int = 1) -> Array:
    if not _MIN_STEPS * legs <= (steps := round(seconds / period)) <= MAX_STEPS:
        raise Unusable(
            f"{seconds:g} s is {steps:,} steps, and an episode has {_MIN_STEPS * legs} to {MAX_STEPS:,}."
        )
    return np.arange(steps + 1) * period


def _through(start: Array, goals: list[Array], times: Array, ramp: float) -> Reference:
    """Minimum-jerk moves of `ramp` seconds, each followed by a rest."""
    edges = np.linspace(0, len(times), len(goals) + 1).astype(int)
    legs, parts = list(map(slice, edges[:-1], edges[1:])), []
    shape = np.polynomial.Polynomial([0, 0, 0, 10, -15, 6])
    for leg, origin, goal in zip(legs, [start, *goals], goals, strict=False):
        elapsed = (times[leg] - times[leg.start])[:, None]
        if ramp > elapsed[-1, 0] + 2 * times[1]:
            raise Unusable(f"ramp={ramp:g} is longer than the {elapsed[-1, 0]:.3g} s that each target has.")
        phase = np.minimum(elapsed / ramp, 1) if ramp else np.ones_like(elapsed)
        q, v, a = (shape.deriv(order)(phase) * (goal - origin) / (ramp or 1) ** order for order in range(3))
        parts.append((origin + q, v, a))
    q, v, a = map(np.concatenate, zip(*parts, strict=True))
    return Reference(times, q, v, a, legs, jumps=not ramp)


def _swings(robot: Robot, contacts: Contacts) -> list[Array]:
    """Every driven joint goes one way and then the other, as far as keeps well clear of limits and obstacles."""
    start, data = robot.qpos[robot.positions], robot.at_start(robot.model)
    # Each by another amount, or a controller that mixed the joints up would pass.
    reach = np.where(robot.slides, _SWING_M, _SWING_RAD) * np.resize([1, 0.6, 0.8], len(start))
    if robot.driven:
        reach *= np.isin(np.arange(len(start)), robot.driven)

    def is_clear(origin: Array, swing: Array) -> bool:
        for offset in (*np.linspace(origin, swing, 10), *np.linspace(swing, swing / _OF_ROOM, 4)):
            data.qpos = robot.place(start + offset)
            mujoco.mj_kinematics(robot.model, data)
            mujoco.mj_collision(robot.model, data)
            if contacts.collisions(data):
                return False
        return True

    swings, origin = [], np.zeros(len(start))
    for side, sign in ((1, 1), (0, -1)):
        swing, whole = 0 * origin, sign * np.minimum(reach, _OF_ROOM * abs(robot.ranges[:, side] - start))
        for alone in np.diag(whole):
            tries = (swing + alone * scale for scale in (1, 0.5, 0.25))
            swing = next((each for each in tries if is_clear(origin, each)), swing)
        swings.append(origin := swing)
    if not np.any(swings):
        raise Unusable("Every default motion runs into something. Give target= or trajectory=.")
    return [start + swing for swing in sorted(swings, key=lambda swing: not swing.any())]


def _trajectory(settings: Json, count: int, period: float) -> Reference:
    path, _, function = settings["trajectory"].partition(":")
    if function:
        times = _times(settings["duration"] or _SECONDS, period)
        q = _computed(path, function, settings["trajectory_text"], times)
    else:
        table = table_of(path, settings["trajectory_text"])
        times = _times(settings["duration"] or table[-1, 0] - table[0, 0], period)
        q = _splined(table[:, 0] - table[0, 0], table[:, 1:], times)
    if q.shape[1] != count or not np.isfinite(q).all():
        raise Unusable(f"{path} must give {count} finite positions at each time, and gives {q.shape[1]}.")
    v = np.gradient(q, period, axis=0)
    return Reference(times, q, v, np.gradient(v, period, axis=0), [slice(0, len(times))])


def _computed(path: str, function: str, text: str, times: Array) -> Array:
    namespace: dict[str, Any] = {"__file__": path}
    sys.path += {str(Path.cwd()), str(Path(path).absolute().parent)} - set(sys.path)  # for what it imports
    try:
        exec(compile(text, path, "exec"), namespace)
        q = np.array([namespace[function](t) for t in times.tolist()], float)
    except Exception as error:
        raise Unusable(f"{path}:{function} must map a time to the joints' positions: {error!r}") from None
    return q[:, 0] if q.ndim == 3 else q.reshape(len(times), -1)  # it may give velocities too


def _splined(knots: Array, values: Array, times: Array) -> Array:
    """Cubic Hermite, so that the velocity does not jump at a row. Where a joint rests or turns, it is flat."""
    slopes = np.gradient(values, knots, axis=0, edge_order=2 if len(knots) > 2 else 1)
    rises = np.pad(np.diff(values, axis=0), [(1, 1), (0, 0)], "edge")
    slopes *= (slopes * rises[:-1] > 0) & (slopes * rises[1:] > 0)
    row = np.clip(np.searchsorted(knots, times) - 1, 0, len(knots) - 2)
    width = np.diff(knots)[row, None]
    s = np.minimum((times - knots[row])[:, None] / width, 1)
    bend = width * s * (1 - s) * ((1 - s) * slopes[row] - s * slopes[row + 1])
    return np.asarray(values[row] + s * s * (3 - 2 * s) * rises[row + 1] + bend)
