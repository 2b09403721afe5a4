"""Plotly figures as plain dicts. No library is needed to write them."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np

from nbsolve.packs.robotics.simulator.judging import Judged
from nbsolve.packs.robotics.simulator.robot import Array, Json

COLOURS = ("#1f77b4", "#ff7f0e", "#2ca02c", "#9467bd", "#8c564b", "#e377c2", "#17becf", "#bcbd22")
ALARM, GREY = "#d62728", "#7f7f7f"
_BUCKETS, _MAX_SEEDS = 150, 20


def plain(values: Array) -> list[Any]:
    """Short in JSON, with a gap for what is not finite."""
    return [float(f"{value:.4g}") if abs(value) < np.inf else None for value in values.tolist()]


def layout(title: str, height: int, **more: Any) -> Json:
    heading = {"text": escape(title, quote=False), "x": 0.01, "font": {"size": 14}}
    return {"title": heading, "height": height, "margin": {"l": 60, "r": 20, "t": 60, "b": 50}, **more}


def title_of(judged: Judged) -> str:
    return "the model as it is" if judged.seed is None else f"seed {judged.seed}"


def tracking(judged: Judged) -> Json:
    """Position, error and torque on one time axis. A click on a joint in the legend hides all its lines."""
    robot, times = judged.robot, judged.reference.times
    data: list[Json] = []
    for place in np.argsort(-np.mean(judged.error**2, axis=0))[: len(COLOURS)].tolist():
        name = escape(robot.names[place], quote=False)
        lines = [("y", "", judged.q[:, place]), ("y", "target", judged.reference.q[:, place])]
        lines.append(("y2", "error", judged.error[:, place]))
        lines.append(("y3", "delivered", judged.episode.delivered[:, robot.dofs[place]]))
        if place in robot.driven:
            lines.append(("y3", "raw", judged.raw[:, robot.driven.index(place)]))
        for axis, kind, values in lines:
            style = {"color": COLOURS[len({each["legendgroup"] for each in data} - {name})], "width": 1.5}
            style |= {"dash": "dot"} if kind in ("target", "raw") else {}
            trace = {
                "name": f"{name} {kind}".strip(),
                "legendgroup": name,
                "showlegend": not kind,
                "legendrank": place,
            }
            data.append(_line(times, values, yaxis=axis, line=style, **trace))
    for name, dash in (("actual, delivered", "solid"), ("target, raw", "dot")):
        data.append(
            {"x": [None], "y": [None], "mode": "lines", "name": name, "line": {"color": GREY, "dash": dash}}
        )
    unit = robot.units()
    efforts = " or ".join(dict.fromkeys(map(robot.effort_unit, robot.driven or range(len(robot.joints)))))
    axes = {
        "xaxis": {"title": {"text": "time (s)"}, "anchor": "y3", "range": [0, times[-1]]},
        "yaxis": {"title": {"text": f"position ({unit})"}, "domain": [0.66, 1]},
        "yaxis2": {"title": {"text": f"error ({unit})"}, "domain": [0.37, 0.62]},
        "yaxis3": {
            "title": {"text": f"{'force' if efforts == 'N' else 'torque'} ({efforts})"},
            "domain": [0, 0.33],
        },
    }
    return {
        "data": data,
        "layout": layout(f"Tracking, with {title_of(judged)}", 620, **axes, **_marks(judged)),
    }


def seeds(episodes: Sequence[Judged]) -> Json:
    data = []
    for index, each in enumerate(sorted(episodes, key=lambda each: -each.strain)[:_MAX_SEEDS]):
        style = {
            "color": COLOURS[index % len(COLOURS)],
            "width": 1.5,
            "dash": "solid" if each.passed else "dash",
        }
        name = f"seed {each.seed}{'' if each.passed else ' (fails)'}"
        data.append(
            _line(
                each.reference.times, abs(each.error).max(axis=1), name=name, line=style, legendrank=each.seed
            )
        )
    axes = {
        "xaxis": {"title": {"text": "time (s)"}},
        "yaxis": {"title": {"text": "largest error"}, "rangemode": "tozero"},
    }
    return {"data": data, "layout": layout("Error on each seed", 300, **axes)}


def _line(times: Array, values: Array, **more: Any) -> Json:
    """The least and the greatest of each stretch, so that thinning hides no spike."""
    width = -(-len(values) // _BUCKETS)
    stretches = np.pad(np.nan_to_num(values), (0, -len(values) % width), "edge").reshape(-1, width)
    starts = width * np.arange(len(stretches))
    steps = np.unique(
        [0, *(starts + stretches.argmin(axis=1)), *(starts + stretches.argmax(axis=1)), len(values) - 1]
    )
    return {
        "type": "scatter",
        "mode": "lines",
        "x": times[steps].round(6).tolist(),
        "y": plain(values[steps]),
        **more,
    }


def _marks(judged: Judged) -> Json:
    times, band = judged.reference.times, judged.limits["final_error"]
    across, upright = {"xref": "paper", "x0": 0, "x1": 1}, {"yref": "paper", "y0": 0, "y1": 1}
    area = {"type": "rect", "layer": "below", "line": {"width": 0}, "opacity": 0.15}
    shapes: list[Json] = [{**area, **across, "yref": "y2", "y0": -band, "y1": band, "fillcolor": COLOURS[2]}]
    notes: list[Json] = []
    label = {"yref": "paper", "showarrow": False, "yanchor": "bottom", "xanchor": "left"}
    for window, _ in judged.episode.conditions.pushes:
        first, last = times[window][[0, -1]]
        shapes.append({**area, **upright, "x0": first, "x1": last, "fillcolor": GREY})
        notes.append({**label, "x": first, "y": 0.62, "text": "push", "font": {"color": GREY}})
    peak = np.nan_to_num(abs(judged.raw)).max(initial=0)
    for limit in {each for each in judged.robot.torques.ravel().tolist() if abs(each) <= 1.5 * peak}:
        line = {"color": GREY, "width": 1, "dash": "dash"}
        shapes.append({"type": "line", **across, "yref": "y3", "y0": limit, "y1": limit, "line": line})
    for event in judged.events[:1]:
        at, side = times[event.step], "left" if event.step < len(times) / 2 else "right"
        shapes.append({"type": "line", **upright, "x0": at, "x1": at, "line": {"color": ALARM, "width": 2}})
        text = f"{event.gate} at {at:.3f} s"
        hover = escape(event.text, quote=False)
        notes.append(
            {
                **label,
                "x": at,
                "y": 1,
                "xanchor": side,
                "text": text,
                "hovertext": hover,
                "font": {"color": ALARM},
            }
        )
    return {"shapes": shapes, "annotations": notes}
