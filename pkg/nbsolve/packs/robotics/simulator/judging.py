"""An episode's metrics, the limits that they break, and its safety events."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nbsolve.packs.robotics.simulator.episode import Episode
from nbsolve.packs.robotics.simulator.reference import Reference
from nbsolve.packs.robotics.simulator.robot import Array, Json, Robot

TITLES = {
    "rmse": "RMSE",
    "tail_rmse": "tail RMSE",
    "final_error": "final error",
    "final_velocity": "final velocity",
    "settling_time": "settling time",
    "overshoot": "overshoot",
}
_TAIL, _END = 0.2, 0.05  # of each target's time. A joint that chatters is at rest for an instant, too
_ERROR, _OF_TRAVEL, _VELOCITY = 0.05, 0.125, 0.2
_LEAST_MOVE, _OF_MOVE = 0.01, 0.5  # a joint that is to move this far must make this share of the move
_HALF_TURN = 0.5  # rad from π, within which either way round is as good
_ROUNDING = 1e-6  # a clamp in single precision is still a clamp


@dataclass(frozen=True)
class Event:
    step: int
    gate: str
    text: str


def limits_of(robot: Robot, reference: Reference, settings: Json) -> dict[str, float]:
    """The user's, or else defaults that a robot which stays where it is cannot meet."""
    travel = float(abs(reference.q - robot.qpos[robot.positions]).max())
    error = settings["final_error"] or min(_ERROR, _OF_TRAVEL * travel if travel > _ROUNDING else _ERROR)
    limits = {"tail_rmse": error, "final_error": error, "final_velocity": _VELOCITY}
    limits |= {} if reference.jumps or robot.balances else {"rmse": 2 * error}
    return {name: limit for name in TITLES if (limit := settings[name] or limits.get(name))}


class Judged:
    def __init__(
        self, robot: Robot, reference: Reference, limits: dict[str, float], episode: Episode
    ) -> None:
        self.robot, self.reference, self.limits, self.episode = robot, reference, limits, episode
        self.seed = episode.conditions.seed
        self.q = episode.states[:, robot.positions]
        self.v = episode.states[:, robot.model.nq + robot.dofs]
        self._wraps = self._half_turns()
        self.error = reference.q - self.q
        self.error[:, self._wraps] = (self.error[:, self._wraps] + np.pi) % (2 * np.pi) - np.pi
        self._tails = _last(reference, _TAIL)
        self.raw = self._raw()
        self.metrics = self._metrics()
        self.events = sorted(self._events(), key=lambda event: event.step)
        self.missed = [name for name, limit in limits.items() if self.reported(name) > limit]
        # One limit on the error serves all joints, and may be wider than all of one joint's move.
        asked = np.ptp(np.vstack([self.q[:1], reference.q]), axis=0)
        idle = (asked >= _LEAST_MOVE) & (np.ptp(self.q, axis=0) < _OF_MOVE * asked)
        self.idle = [] if self.missed else [robot.names[place] for place in np.flatnonzero(idle)]
        self.passed = not (self.events or self.missed or self.idle)
        self.ratios = np.array([self.metrics[name] / limit for name, limit in limits.items()])

    def reported(self, name: str) -> float:
        """`metrics` end a settling time with the episode, so that scores stay finite. Here it may be for ever."""
        never = name == "settling_time" and self.metrics["final_error"] > self.limits["final_error"]
        return math.inf if never else self.metrics[name]

    @property
    def score(self) -> float:
        """Each limit gives 100 for no error, 50 at the limit, and less beyond. A safety event gives 0 in all."""
        return 0.0 if self.events else float(100 * np.mean(1 / (1 + self.ratios**2)))

    @cached_property
    def strain(self) -> float:
        """For a search to lower: under 1 with every limit met, and still with a slope where gates are broken."""
        robot, motors = self.robot, self.robot.motors
        peaks = np.nan_to_num(abs(self.raw[:, motors]) / abs(robot.torques[motors]).max(axis=1))
        gates = (
            len({event.gate for event in self.events}) + len(self.idle) + (10 if self.episode.broke else 0)
        )
        # A joint that swings may end on its target by luck of phase, so the whole tail counts.
        swinging = _rms((self.v - self.reference.v)[self._tails]) / self.limits["final_velocity"]
        return float(np.linalg.norm([*self.ratios, swinging], 4) + gates + 2 * (peaks.max(initial=1) - 1))

    def _half_turns(self) -> Array:
        """The hinges with no stops that are to jump about half a turn, as in a swing-up."""
        jumps = abs(np.diff(np.vstack([self.q[:1], self.reference.q]), axis=0)).max(axis=0)
        endless = np.isinf(self.robot.ranges).all(axis=1) & ~self.robot.slides
        return np.asarray(endless & (abs(jumps - np.pi) < _HALF_TURN))

    def _raw(self) -> Array:
        """The torque that each driven joint's command asks for, before any limit, delay or decay."""
        robot = self.robot
        bias = robot.model.actuator_biasprm[robot.actuators, :3] * ~robot.motors[:, None]
        servo = bias[:, 0] + robot.gears * (
            bias[:, 1] * self.q[:, robot.driven] + bias[:, 2] * self.v[:, robot.driven]
        )
        asked = (
            self.episode.commands[:, robot.controls[: len(robot.driven)]] * robot.gains + robot.gears * servo
        )
        return np.where(robot.linear, asked, np.nan)

    def _metrics(self) -> dict[str, float]:
        reference, worst = self.reference, abs(self.error).max(axis=1)
        ends = [leg.stop - 1 for leg in reference.legs]
        unsettled = [
            np.flatnonzero(worst[leg] > self.limits["final_error"]).max(initial=-1) + 1
            for leg in reference.legs
        ]
        measured: dict[str, Any] = {
            "rmse": _rms(self.error),
            "tail_rmse": _rms(self.error[self._tails]),
            "final_error": worst[ends].max(),
            "final_velocity": abs(self.v - reference.v)[_last(reference, _END)].max(),
            "settling_time": min(max(unsettled) * reference.times[1], reference.times[-1]),
            "overshoot": max(map(self._overshoot, reference.legs)),
        }
        return {name: float(value) for name, value in measured.items()}

    def _overshoot(self, leg: slice) -> float:
        """Past the furthest that the reference goes, in percent of how far that is from where it began."""
        origin, worst = self.reference.q[leg.start - 1] if leg.start else self.q[0], 0.0
        for sign in (1, -1):
            asked, reached = (
                (sign * (path[leg] - origin)).max(axis=0) for path in (self.reference.q, self.q)
            )
            moves = (asked > self.limits["final_error"]) & ~self._wraps
            worst = (100 * (reached[moves] / asked[moves] - 1)).max(initial=worst)
        return worst

    def _events(self) -> list[Event]:
        robot, episode, events = self.robot, self.episode, []
        places = dict(zip(robot.controls.tolist(), robot.driven, strict=False))
        for control, step, value, bound in _excesses(episode.commands, robot.commands, _ROUNDING):
            if control in places and robot.motors[index := robot.driven.index(places[control])]:
                place, gain = places[control], robot.gains[index]
                text = f"{robot.names[place]} is sent up to {value * gain:.4g} {robot.effort_unit(place)}"
                events.append(Event(step, "torque limit", f"{text}, past its limit of {bound * gain:.4g}"))
            else:
                name = robot.name(
                    "actuator", int(np.searchsorted(robot.model.actuator_ctrladr, control, "right")) - 1
                )
                text = f"{name} is sent up to {value:.4g}, past its limit of {bound:.4g}"
                events.append(Event(step, "command limit", text))
        # A joint that starts at a stop, or is sent to one, may lean on it.
        leaning = abs(np.vstack([self.q[:1], self.reference.q])[:, :, None] - robot.ranges).min(axis=0) < 1e-3
        margins = robot.model.jnt_margin[robot.joints, None]  # within which the stop already pushes
        ranges = robot.ranges + np.where(leaning, self.limits["final_error"], -margins) * np.array([-1, 1])
        for place, step, value, bound in _excesses(self.q, ranges, 0):
            text = (
                f"{robot.names[place]} reaches {value:.4g} {robot.unit(place)}, past its stop at {bound:.4g}"
            )
            events.append(Event(step, "joint range", text))
        events += [Event(step, "collision", f"{pair} touch") for step, pair in episode.collisions]
        if episode.broke:
            step = int(np.isnan(episode.delivered[:, 0]).argmax())
            events.append(Event(step, "non-finite value", f"{episode.broke} is NaN or has blown up"))
        return events


def _last(reference: Reference, share: float) -> Array:
    ends = (
        np.arange(leg.stop - math.ceil(share * (leg.stop - leg.start)), leg.stop) for leg in reference.legs
    )
    return np.concatenate(list(ends))


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _excesses(values: Array, bounds: Array, slack: float) -> list[tuple[int, int, float, float]]:
    """For each column that leaves its bounds: its index, the first such step, its worst value and that bound."""
    low, high = bounds.T
    excess = np.nan_to_num(np.maximum(low - values, values - high) - slack * (1 + abs(values)), nan=-1)
    found = []
    for column in np.flatnonzero((excess > 0).any(axis=0)).tolist():
        value = values[excess[:, column].argmax(), column]
        found.append((column, int((excess[:, column] > 0).argmax()), value, np.clip(value, *bounds[column])))
    return found
