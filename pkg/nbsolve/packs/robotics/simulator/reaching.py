"""Judges inverse kinematics by MuJoCo's forward kinematics, on targets that are known to be within reach."""

from __future__ import annotations

import json
from typing import Any

import mujoco
import numpy as np

from nbsolve.packs.robotics.simulator import Unusable, plots
from nbsolve.packs.robotics.simulator.episode import Stopped, ask
from nbsolve.packs.robotics.simulator.robot import Array, Json, Robot
from nbsolve.packs.robotics.wire import BEGIN, Wire

_MAX_SHOWN, _OF_RANGE = 4, 0.9


def reach(wire: Wire, settings: Json, thorough: bool) -> Json:
    robot = Robot({"path": settings["model"], "collisions": False}, settings["joints"], settings["start"])
    data = robot.at_start(robot.model)
    frame = _frame(robot, data, settings["site"])
    turn = np.pi * np.array([-1, 1])
    low, high = np.where(np.isfinite(robot.ranges), robot.ranges, turn).T

    def pose(q: Array) -> tuple[Array, Array]:
        data.qpos, quaternion = robot.place(q), np.zeros(4)
        mujoco.mj_kinematics(robot.model, data)
        mujoco.mju_mat2Quat(quaternion, frame.xmat)
        return frame.xpos.copy(), quaternion

    layout = {"position": [0, 1, 2], "x": 0, "y": 1, "z": 2, "quaternion": [3, 4, 5, 6]}
    layout |= {"rotation": 7 + np.arange(9).reshape(3, 3), "qpos": 16 + np.arange(robot.model.nq)}
    constants = {"start": robot.qpos[robot.positions].tolist(), "site": frame.name}
    wire.send(BEGIN, json.dumps(robot.opening("solver", layout, **constants)).encode())

    random, misses, faults = np.random.default_rng(settings["seed"]), [], []
    judged = {"position": settings["match"] != "orientation", "angle": settings["match"] != "position"}
    for _ in range(settings["points"]):
        position, quaternion = pose(
            (low + high + _OF_RANGE * (high - low) * random.uniform(-1, 1, len(low))) / 2
        )
        quaternion *= random.choice([-1, 1])  # both stand for the one rotation
        parts = (f"position {_text(position)}", f"quaternion (w, x, y, z) {_text(quaternion)}")
        asked = " and ".join(part for part, counts in zip(parts, judged.values(), strict=True) if counts)
        question = np.concatenate([position, quaternion, frame.xmat, robot.qpos])
        try:
            answer = ask(
                wire, question, (len(low), robot.model.nq), f"one for each of {', '.join(robot.names)}"
            )
        except Stopped as stop:
            raise Stopped(f"The solver stopped at {asked}. {stop}".strip()) from None
        q = answer if len(answer) == len(low) else answer[robot.positions]
        reached, turned = pose(np.nan_to_num(q, posinf=0, neginf=0))
        miss = [np.linalg.norm(reached - position), 2 * np.arccos(min(1, abs(float(turned @ quaternion))))]
        misses.append(miss := np.where(list(judged.values()), miss, 0).tolist())
        if fault := _fault(robot, q, miss, settings):
            faults.append(f"For {asked} it returned {_text(q)}: {fault}.")

    worst, count = np.max(misses, axis=0).tolist(), settings["points"]
    standing = (
        f"{count - len(faults)} of {count} targets reached by {frame.name}, worst miss {worst[0]:.3g} m"
    )
    return {
        "passed": not faults,
        "detail": "\n".join([*faults[:_MAX_SHOWN], f"{standing} and {worst[1]:.3g} rad"]),
        "metrics": {
            "pass_rate": 1 - len(faults) / count,
            "position_error": worst[0],
            "angle_error": worst[1],
        },
        "plots": [_figure(np.array(misses), judged, settings)] if thorough else [],
    }


def _frame(robot: Robot, data: Any, name: str) -> Any:
    """By default the last site that the last joint moves, or else the last such body."""
    model, last = robot.model, robot.model.jnt_bodyid[max(robot.joints)]
    moved = [last]
    for body in range(last + 1, model.nbody):
        if model.body_parentid[body] in moved:
            moved.append(body)
    frames = [*map(data.body, range(model.nbody)), *map(data.site, range(model.nsite))]
    if not name:
        sites = np.flatnonzero(np.isin(model.site_bodyid, moved))
        return data.site(sites[-1]) if len(sites) else data.body(moved[-1])
    if found := [frame for frame in frames if frame.name == name]:
        return found[-1]
    raise Unusable(f"The model has no site or body {name}.")


def _fault(robot: Robot, q: Array, miss: list[float], settings: Json) -> str:
    if not np.isfinite(q).all():
        return "a non-finite value"
    for name, value, (low, high) in zip(robot.names, q, robot.ranges, strict=True):
        if not low - 1e-9 <= value <= high + 1e-9:
            return f"{name} is outside its joint range of {low:.3g} to {high:.3g}"
    if miss[0] > settings["position_error"]:
        return f"it misses the position by {miss[0]:.3g} m"
    return f"it misses the orientation by {miss[1]:.3g} rad" if miss[1] > settings["angle_error"] else ""


def _text(values: Array) -> str:
    return f"[{', '.join(f'{value:.4f}' for value in values)}]"


def _figure(misses: Array, judged: dict[str, bool], settings: Json) -> Json:
    data = [
        {"type": "bar", "name": kind, "y": plots.plain(column / settings[f"{kind}_error"])}
        for (kind, counts), column in zip(judged.items(), misses.T, strict=True)
        if counts
    ]
    limit = {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "y0": 1,
        "y1": 1,
        "line": {"color": plots.ALARM},
    }
    axes = {"xaxis": {"title": {"text": "target"}}, "yaxis": {"title": {"text": "miss / its limit"}}}
    return {"data": data, "layout": plots.layout("The miss at each target", 300, shapes=[limit], **axes)}
