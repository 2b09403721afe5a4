"""The robot's motion as an animation of outlines, which needs no renderer."""

from __future__ import annotations

from functools import cache
from typing import Any

import mujoco
import numpy as np

from nbsolve.packs.robotics.simulator.judging import Judged
from nbsolve.packs.robotics.simulator.plots import ALARM, COLOURS, GREY, layout, plain, title_of
from nbsolve.packs.robotics.simulator.robot import Array, Json

_FRAMES, _CORNERS, _MAX_OBSTACLES = 30, 16, 50
_AT_ONCE = {"mode": "immediate", "frame": {"duration": 0, "redraw": False}, "transition": {"duration": 0}}


def motion(judged: Judged) -> Json:
    robot, times, model = judged.robot, judged.reference.times, judged.robot.model
    first = [event.step + 1 for event in judged.events[:1] if event.step + 1 < len(times)]
    steps = np.unique([*np.linspace(0, len(times) - 1, _FRAMES).astype(int), *first]).tolist()
    moving = np.flatnonzero(model.body_weldid).tolist()
    data = robot.at_start(model)
    fixed = [
        _hull(model, geom) @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]
        for geom in _solid(model, np.flatnonzero(model.body_weldid[model.geom_bodyid] == 0))[:_MAX_OBSTACLES]
    ]

    def posed(qpos: Array) -> list[Array]:
        data.qpos = qpos
        mujoco.mj_kinematics(model, data)
        return [_body(model, body) @ data.xmat[body].reshape(3, 3).T + data.xpos[body] for body in moving]

    actual = [posed(judged.episode.states[step, : model.nq]) for step in steps]
    wanted = [posed(robot.place(judged.reference.q[step])) for step in steps]
    everywhere = np.concatenate([cloud for pose in (*actual, *wanted) for cloud in pose])
    travel = np.ptp([np.concatenate(pose) for pose in (*actual, *wanted)], axis=0).max(axis=0)
    flat = [[axis for axis in range(3) if axis != still] for still in (1, 0, 2) if travel[still] < 1e-6]
    views = flat[:1] or [[0, 2], [0, 1]]

    def traces(index: int) -> list[Json]:
        colour = ALARM if first and steps[index] >= first[0] else COLOURS[0]
        styles = (
            (wanted, {"color": GREY, "dash": "dot", "width": 1}),
            (actual, {"color": colour, "width": 1}),
        )
        return [{**_outlines(poses[index], view), "line": line} for view in views for poses, line in styles]

    shown = steps.index(first[0]) if first else len(steps) - 1
    drawn, axes = traces(shown), {}
    for number, view in enumerate(views):
        suffix = str(number + 1) if number else ""
        common = {
            "type": "scatter",
            "mode": "lines",
            "xaxis": f"x{suffix}",
            "yaxis": f"y{suffix}",
            "showlegend": not number,
        }
        drawn[2 * number] |= {**common, "name": "target"}
        drawn[2 * number + 1] |= {**common, "name": "actual", "fill": "toself"}
        if fixed:
            drawn.append(
                {
                    **common,
                    **_outlines(fixed, view),
                    "name": "fixed",
                    "fill": "toself",
                    "line": {"color": GREY},
                }
            )
        margin = 0.15 * np.ptp(everywhere, axis=0).max()
        across, up = (
            {"title": {"text": f"{'xyz'[axis]} (m)"}, "zeroline": False}
            | {"range": [everywhere[:, axis].min() - margin, everywhere[:, axis].max() + margin]}
            for axis in view
        )
        domain = [0.55 * number, 1 if len(views) == 1 else 0.45 + 0.55 * number]
        axes[f"xaxis{suffix}"] = {**across, "domain": domain, "anchor": f"y{suffix}"}
        axes[f"yaxis{suffix}"] = {**up, "anchor": f"x{suffix}", "scaleanchor": f"x{suffix}"}
    names = [f"{times[step]:.3f}" for step in steps]
    return {
        "data": drawn,
        "layout": layout(
            f"Motion, with {title_of(judged)}", 480, **axes, **_controls(names, shown, times[-1])
        ),
        "frames": [{"name": name, "data": traces(index)} for index, name in enumerate(names)],
    }


def _controls(names: list[str], shown: int, seconds: float) -> Json:
    playing = {**_AT_ONCE, "frame": {"duration": 1000 * seconds / len(names), "redraw": False}}
    play = {"label": "Play", "method": "animate", "args": [None, playing]}
    steps = [
        {"label": f"{float(name):.2f}", "method": "animate", "args": [[name], _AT_ONCE]} for name in names
    ]
    readout = {"prefix": "t = ", "suffix": " s"}
    return {
        "updatemenus": [
            {"type": "buttons", "buttons": [play], "x": 0, "y": -0.25, "xanchor": "left", "yanchor": "top"}
        ],
        "sliders": [
            {"steps": steps, "active": shown, "x": 0.12, "len": 0.88, "y": -0.12, "currentvalue": readout}
        ],
    }


def _outlines(clouds: list[Array], view: list[int]) -> Json:
    angles = np.linspace(0, 2 * np.pi, _CORNERS + 1)
    directions, gap = np.array([np.cos(angles), np.sin(angles)]), np.full((1, 2), np.nan)
    flat = (cloud[:, view] for cloud in clouds)
    x, y = (
        np.concatenate([part for each in flat for part in (each[(each @ directions).argmax(axis=0)], gap)])
        .round(4)
        .T
    )
    return {"x": plain(x), "y": plain(y)}


def _solid(model: Any, geoms: Array) -> list[int]:
    """Those that can collide or, if none can, all. A plane has no outline."""
    geoms = geoms[model.geom_type[geoms] > int(mujoco.mjtGeom.mjGEOM_HFIELD)]
    return list(geoms[(model.geom_contype | model.geom_conaffinity)[geoms] > 0].tolist() or geoms.tolist())


@cache
def _body(model: Any, body: int) -> Array:
    """Points on a body's hull, in its frame. One with no shape is drawn as a line to its mass and its children."""
    clouds, turn = [], np.zeros(9)
    for geom in _solid(model, np.flatnonzero(model.geom_bodyid == body)):
        mujoco.mju_quat2Mat(turn, model.geom_quat[geom])
        clouds.append(_hull(model, geom) @ turn.reshape(3, 3).T + model.geom_pos[geom])
    bare = [np.zeros(3), model.body_ipos[body], *model.body_pos[model.body_parentid == body]]
    return np.concatenate(clouds) if clouds else np.array(bare)


def _hull(model: Any, geom: int) -> Array:
    """A geom's furthest point in each of many directions."""
    grid = np.indices((5, 5, 5)).reshape(3, -1).T - 2.0
    grid = grid[abs(grid).max(axis=1) == 2]
    rays = grid / np.linalg.norm(grid, axis=1, keepdims=True)
    size, kind = model.geom_size[geom], mujoco.mjtGeom(model.geom_type[geom]).name.removeprefix("mjGEOM_")
    ends = np.sign(rays) * [0, 0, size[1]]
    if kind == "MESH":
        mesh = model.geom_dataid[geom]
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        return np.asarray(vertices[(vertices @ rays.T).argmax(axis=0)])
    if kind == "CYLINDER":
        rays[:, 2] = 0
        rays /= np.maximum(np.linalg.norm(rays, axis=1, keepdims=True), 1e-9)
    if kind in ("CYLINDER", "CAPSULE"):
        return np.asarray(size[0] * rays + ends)
    centre, half = model.geom_aabb[geom].reshape(2, 3)
    return np.asarray(centre + half * (rays if kind in ("SPHERE", "ELLIPSOID") else np.sign(rays)))
