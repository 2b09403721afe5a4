"""What the episodes add up to, in numbers and in words. The model is sent these words in place of the plots."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from nbsolve.packs.robotics.simulator.judging import TITLES, Judged
from nbsolve.packs.robotics.simulator.robot import Json

_MAX_EVENTS, _MAX_JOINTS, _MAX_SEEDS, _SAMPLES = 4, 8, 10, 9
_UNITS = {"final_velocity": "{}/s", "settling_time": "s", "overshoot": "%"}
_CHATTER_HZ, _CHATTER_SPEED = 4, 0.1


def worst_of(episodes: Sequence[Judged]) -> Judged:
    return max(episodes, key=lambda each: (bool(each.events), not each.passed, each.strain))


def summary(episodes: Sequence[Judged]) -> Json:
    """Each of an episode's own metrics is the worst of them."""
    rmse = [each.metrics["rmse"] for each in episodes]
    numbers = {
        "score": np.mean([each.score for each in episodes]),
        "pass_rate": np.mean([each.passed for each in episodes]),
        **{name: max(each.reported(name) for each in episodes) for name in TITLES},
        "rmse_p50": np.percentile(rmse, 50),
        "rmse_p95": np.percentile(rmse, 95),
        "max_error": max(abs(each.error).max() for each in episodes),
        "strain": max(each.strain for each in episodes),
    }
    counts = {
        "collisions": sum(len(each.episode.collisions) for each in episodes),
        "safety_events": sum(len(each.events) for each in episodes),
    }
    never = {"settling_time": None} if numbers["settling_time"] == np.inf else {}  # JSON has no infinity
    return {name: float(value) for name, value in numbers.items()} | never | counts


def table(episodes: Sequence[Judged]) -> Json:
    rows = [
        [
            "nominal" if each.seed is None else str(each.seed),
            str(each.episode.conditions.delay),
            *(_amount(each, name, with_unit=False) for name in TITLES),
            _outcome(each),
        ]
        for each in episodes
    ]
    return {"columns": ["seed", "delay", *TITLES.values(), "outcome"], "rows": rows, "length": len(rows)}


def words(episodes: Sequence[Judged], passed: bool, faults: Sequence[str]) -> str:
    """The last line is the conclusion."""
    worst, numbers = worst_of(episodes), summary(episodes)
    if worst.seed is None:
        standing = f"RMSE {_amount(worst, 'rmse')}, final error {_amount(worst, 'final_error')}"
    else:
        standing = (
            f"{sum(each.passed for each in episodes)} of {len(episodes)} seeds pass, "
            f"RMSE P50 {numbers['rmse_p50']:.3g} and P95 {numbers['rmse_p95']:.3g}, "
            f"worst error {numbers['max_error']:.3g}, {numbers['collisions']} collisions"
        )
    standing += f", score {numbers['score']:.0f}"
    if passed:
        return standing
    lines = [*_seeds(episodes, worst), *_faults(worst), *_joints(worst), *_samples(worst), *_hints(worst)]
    return "\n".join([*lines, *faults, f"Fails on {_outcome(worst)}: {standing}"])


def _outcome(judged: Judged) -> str:
    faults = [event.gate for event in judged.events] + [TITLES[name] for name in judged.missed]
    faults += [f"{name} making under half of its move" for name in judged.idle]
    return ", ".join(dict.fromkeys(faults)) or "passes"


def _amount(judged: Judged, name: str, with_unit: bool = True) -> str:
    if name == "settling_time" and judged.reported(name) == np.inf:
        return "never"
    number = f"{judged.metrics[name]:.3g}"
    return f"{number} {_UNITS.get(name, '{}').format(judged.robot.units())}" if with_unit else number


def _seeds(episodes: Sequence[Judged], worst: Judged) -> Iterator[str]:
    if worst.seed is None:
        return
    for each in [each for each in episodes if not each.passed][:_MAX_SEEDS]:
        given, times = each.episode.conditions, each.reference.times
        masses = given.masses[each.robot.model.jnt_bodyid[each.robot.joints]]
        pushes = " and ".join(f"{times[window.start]:.2f} s" for window, _ in given.pushes) or "no time"
        yield (
            f"Seed {each.seed} (masses x{masses.min():.2f} to x{masses.max():.2f}, delay {given.delay} steps, "
            f"decay {given.decay:.0%}, pushes at {pushes}): {_outcome(each)}"
        )
    yield f"The worst is seed {worst.seed}, which `seed={worst.seed} seeds=1` replays:"


def _faults(judged: Judged) -> Iterator[str]:
    for event in judged.events[:_MAX_EVENTS]:
        yield f"Safety: {event.gate} at t={judged.reference.times[event.step]:.3f} s: {event.text}."
    for name, title in TITLES.items():
        limit = judged.limits.get(name)
        standing = (
            f", {'OVER' if name in judged.missed else 'within'} the limit of {limit:.3g}" if limit else ""
        )
        yield f"{title} {_amount(judged, name)}{standing}"


def _joints(judged: Judged) -> Iterator[str]:
    robot, times = judged.robot, judged.reference.times
    rmse = np.sqrt(np.mean(judged.error**2, axis=0))
    for place in np.argsort(-rmse)[:_MAX_JOINTS].tolist():
        error = judged.error[:, place]
        step = abs(error).argmax()
        line = (
            f"{robot.names[place]}: RMSE {rmse[place]:.3g}, error {error[step]:+.3g} at t={times[step]:.2f} s"
        )
        line += f" and {error[-1]:+.3g} at the end"
        if place in robot.driven and robot.linear[index := robot.driven.index(place)]:
            raw, (low, high) = np.nan_to_num(judged.raw[:, index]), robot.torques[index]
            line += f", peak torque {abs(raw).max():.3g} of {high:.3g}"
            line += f", saturated {np.mean((raw <= 0.999 * low) | (raw >= 0.999 * high)):.0%} of the time"
        yield line


def _samples(judged: Judged) -> Iterator[str]:
    place, times = int(np.mean(judged.error**2, axis=0).argmax()), judged.reference.times
    steps = np.linspace(0, len(times) - 1, _SAMPLES).astype(int)
    columns = {"t": times, "target": judged.reference.q[:, place], "q": judged.q[:, place]}
    if place in judged.robot.driven:
        columns["command"] = judged.episode.commands[
            :, judged.robot.controls[judged.robot.driven.index(place)]
        ]
    yield f"{judged.robot.names[place]} over time:"
    for name, values in columns.items():
        yield f"  {name:<8}" + "".join(f"{value:>10.3g}" for value in values[steps])


def _hints(judged: Judged) -> Iterator[str]:
    robot, gates = judged.robot, {event.gate for event in judged.events}
    if "torque limit" in gates:
        yield "The controller must limit its own output. The actuator's clamp does not count."
    geared = robot.motors & (robot.gains != 1)
    if geared.any() and ("torque limit" in gates or np.isinf(robot.torques[geared]).any()):
        factors = ", ".join(f"{gain:g}" for gain in robot.gains[geared])
        yield f"The motors multiply a command by {factors}. If it is the joint's torque, give drive=torque."
    if (robot.model.actuator_biastype[robot.actuators] != 0).any():
        yield "The model's actuators are servos, so a command is a set point. If it is a torque, give drive=torque."
    wrong = (judged.v - judged.reference.v)[
        len(judged.v) // 2 :
    ]  # two reversals a cycle, in half of the time
    hertz = np.sum(wrong[1:] * wrong[:-1] < 0, axis=0) / judged.reference.times[-1]
    hertz *= np.median(abs(wrong), axis=0) > _CHATTER_SPEED
    if hertz.max() > _CHATTER_HZ:
        yield (
            f"{robot.names[hertz.argmax()]} chatters at {hertz.max():.0f} Hz: it lacks damping, "
            "or its gains are too high for its inertia, the step and the delay."
        )
