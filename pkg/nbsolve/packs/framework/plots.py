"""Plotly figures, as plain data, that show where each check's subject went wrong."""

import math
from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

from nbsolve.packs import Json
from nbsolve.packs.framework.divergence import STATES, Divergence, Leg, compared
from nbsolve.packs.framework.ledger import Event, Fault

if TYPE_CHECKING:
    from nbsolve.packs.framework.closeness import Gap

_GREY, _PALE, _BLUE, _RED = "#9aa0a6", "#e8eaed", "#1a73e8", "#d93025"
_SYMBOLS = {
    "acquire": "triangle-up",
    "release": "triangle-down",
    "raise": "x",
    "crash": "x",
    "stuck": "square",
}
_MAX_POINTS = 1500
_EXCESSES = 1e-4, 1e6  # what a log axis shows of exact agreement, and of none


def restarts(straight: Leg, legs: Sequence[Leg], parted: Divergence | None, label: str) -> Json:
    """The loss of both runs, above a map of which states differ at which step."""
    data = [_losses(straight, "uninterrupted", {"color": _GREY, "width": 5})]
    data += [
        _losses(leg, label, {"color": _BLUE, "width": 1.5})
        | {"showlegend": leg is legs[0], "legendgroup": label}
        for leg in legs
    ]
    differing = {step: differences for leg in legs for step, differences in compared(straight, leg)}
    steps = sorted(differing)
    states = [state for state in STATES if any(straight.state(step)[state] for step in steps)]
    data.append(
        {
            "type": "heatmap",
            "x": steps,
            "y": states,
            "z": [[int(state in differing[step]) for step in steps] for state in states],
            "colorscale": [[0, _PALE], [1, _RED if parted else _GREY]],
            "zmin": 0,
            "zmax": 1,
            "ygap": 2,
            "showscale": False,
            "yaxis": "y2",
            "hovertemplate": "step %{x}: %{y}<extra></extra>",
        }
    )
    stops = [leg.end + 0.5 for leg in legs[:-1]]
    notes = [
        {"x": x, "y": 1, "yref": "paper", "yanchor": "bottom", "text": "restart", "showarrow": False}
        for x in stops
    ]
    if parted:
        notes.append({"x": parted.step, "y": parted.state, "yref": "y2", "text": "first", "ax": -45, "ay": 0})
    layout = {
        "xaxis": {"title": {"text": "step"}, "anchor": "y2"},
        "yaxis": {"title": {"text": "loss"}, "domain": [0.55, 1]},
        "yaxis2": {
            "title": {"text": "state that differs"},
            "domain": [0, 0.5],
            "autorange": "reversed",
            "dtick": 1,
        },
        "shapes": [_rule(x0=x, x1=x, y0=0, y1=1, yref="paper") for x in stops],
        "annotations": notes,
    }
    title = (
        f"The runs part at step {parted.step}, first in: {parted.state}"
        if parted
        else "Loss and state at each step"
    )
    return _figure(title, data, layout, 520)


def transitions(gaps: Sequence["Gap"], first: "Gap | None") -> Json:
    """Each step's worst error of each kind, and beside it the first wrong tensor against the reference's."""
    worst: dict[str, dict[int, Gap]] = {}
    for gap in sorted(gaps, key=lambda gap: gap.excess):
        worst.setdefault(gap.kind, {})[gap.step] = gap
    data: list[Json] = [
        {
            "type": "scatter",
            "mode": "lines+markers",
            "name": kind,
            "x": sorted(by_step),
            "y": [min(max(by_step[step].excess, _EXCESSES[0]), _EXCESSES[1]) for step in sorted(by_step)],
            "text": [escape(by_step[step].name) for step in sorted(by_step)],
        }
        for kind, by_step in sorted(worst.items())
    ]
    layout: Json = {
        "xaxis": {"title": {"text": "step"}, "tickformat": "d", "dtick": max(1, gaps[-1].step // 8)},
        "yaxis": {"title": {"text": "error / allowed error"}, "type": "log", "exponentformat": "power"},
        "shapes": [_rule(x0=0, x1=1, xref="x domain", y0=1, y1=1)],
    }
    if first and first.wanted is not None and first.found is not None:
        stride = math.ceil(len(first.wanted) / _MAX_POINTS)
        wanted, found = (_finite(values[::stride].tolist()) for values in (first.wanted, first.found))
        known = sorted(value for value in wanted if value is not None)
        ends, beside = (
            known[:1] + known[-1:],
            {"type": "scatter", "xaxis": "x2", "yaxis": "y2", "showlegend": False},
        )
        data.append(beside | {"x": ends, "y": ends, "mode": "lines", "line": {"color": _GREY}})
        data.append(
            beside | {"x": wanted, "y": found, "mode": "markers", "marker": {"color": _RED, "size": 5}}
        )
        layout["xaxis"]["domain"] = [0, 0.44]
        layout["xaxis2"] = {"title": {"text": "reference"}, "domain": [0.56, 1], "anchor": "y2"}
        layout["yaxis2"] = {"title": {"text": "code"}, "anchor": "x2"}
    title = (
        f"Step {first.step} differs first in {first.kind}: {first.name}" if first else "Errors at each step"
    )
    return _figure(title, data, layout, 380)


def trace(events: Sequence[Event], fault: Fault, skipped: int) -> Json:
    """A column for each thread, with time running down."""
    actors = list(dict.fromkeys(event.actor for event in events))
    balance = [
        sum(
            (each.kind == "acquire") - (each.kind == "release")
            for each in events
            if each.resource == event.resource
        )
        for event in events
    ]
    at_fault = [
        bool(owed) or event.kind in ("raise", "crash", "stuck")
        for event, owed in zip(events, balance, strict=False)
    ]
    points = {
        "type": "scatter",
        "mode": "lines+markers+text",
        "x": [actors.index(event.actor) for event in events],
        "y": list(range(skipped + 1, skipped + len(events) + 1)),
        "text": [" " + escape(event.text.splitlines()[-1][:90]) for event in events],
        "hovertext": [escape(event.place) for event in events],
        "hoverinfo": "text",
        "textposition": "middle right",
        "cliponaxis": False,
        "line": {"color": _PALE},
        "marker": {
            "size": 12,
            "symbol": [_SYMBOLS.get(event.kind, "circle") for event in events],
            "color": [_RED if wrong else _BLUE for wrong in at_fault],
        },
    }
    layout = {
        "xaxis": {
            "tickvals": list(range(len(actors))),
            "ticktext": actors,
            "side": "top",
            "range": [-0.2, 2 * len(actors)],
            "zeroline": False,
        },
        "yaxis": {
            "title": {"text": "step"},
            "autorange": "reversed",
            "dtick": 1,
            "showgrid": False,
            "zeroline": False,
        },
        "showlegend": False,
    }
    return _figure(f"{fault.kind.capitalize()}: {fault.text}", [points], layout, 170 + 28 * len(events))


def _losses(leg: Leg, name: str, line: Json) -> Json:
    losses = _finite([float(step["loss"]) for step in leg.steps])
    mode = "lines" if len(losses) > 1 else "markers"
    return {
        "type": "scatter",
        "mode": mode,
        "name": name,
        "x0": leg.start + 1,
        "dx": 1,
        "y": losses,
        "line": line,
    }


def _finite(values: Sequence[float]) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values]


def _rule(**ends: object) -> Json:
    return {"type": "line", "line": {"color": "black", "width": 1, "dash": "dot"}, **ends}


def _figure(title: str, data: Sequence[Json], layout: Json, height: int) -> Json:
    margin = {"t": 80, "b": 50, "l": 110, "r": 20}
    return {
        "data": list(data),
        "layout": {"title": {"text": escape(title)}, "height": height, "margin": margin, **layout},
    }
