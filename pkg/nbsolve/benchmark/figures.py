"""The report as one plotly figure, in plain JSON: a panel of horizontal marks for each question."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field

from nbsolve.benchmark.tables import label
from nbsolve.events import Json
from nbsolve.views.figure import TRANSPARENT

_GREEN, _BLUE, _GREY = "#2e9e5b", "#3b82d6", "#888888"
_OUTCOMES = {
    "solved": _GREEN,
    "unscored": "#5bb3b3",
    "false claim": "#d64545",
    "asked": _BLUE,
    "unverified": "#8fb8e8",
    "saw no fault": "#9b6bd3",
    "no gain": "#c4a8e6",
    "no fix": _GREY,
    "out of budget": "#c98a12",
    "out of time": "#e6c36e",
    "hard limit": "#8a5a00",
    "model error": "#e58fb5",
    "error": "#7a2748",
}
_ROW, _GAP, _TOP, _BOTTOM = 26, 80, 35, 30  # in pixels


@dataclass(frozen=True)
class _Panel:
    title: str
    names: Sequence[str]
    traces: Sequence[Json]
    axis: Json = field(default_factory=dict)


def figure_of(arms: Sequence[Json], comparisons: Sequence[Json]) -> Json:
    names = [label(arm, arms) for arm in arms]
    pairs = [f"{label(each, arms)} over {label(each['against'], arms)}" for each in comparisons]
    shares = {"tickformat": ".0%", "range": [-0.01, 1.01]}
    panels = []
    if any(arm["rate"] is not None for arm in arms):
        panels.append(
            _Panel("Solve rate, with 95% intervals", names, [_points(arms, "rate", _GREEN)], shares)
        )
    panels.append(_Panel("How the trials ended", names, _outcomes(arms), shares))
    if comparisons:
        axis = {"tickformat": "+.0%", "zeroline": True, "zerolinecolor": _GREY, "rangemode": "tozero"}
        panels.append(_Panel("Paired gain in solve rate", pairs, [_points(comparisons, "gain", _BLUE)], axis))
    if any(tokens := [arm["tokens_per_solved"] for arm in arms]):
        panels.append(_Panel("Tokens for each solved task", names, [_bars(tokens, _BLUE, "%{x:,.0f}")]))
    return _stacked(panels)


def _outcomes(arms: Sequence[Json]) -> list[Json]:
    return [
        _bars([arm["outcomes"].get(name, 0) / arm["trials"] for arm in arms], colour, f"{name}: %{{x:.0%}}")
        | {"name": name, "showlegend": True}
        for name, colour in _OUTCOMES.items()
        if any(name in arm["outcomes"] for arm in arms)
    ]


def _bars(values: Sequence[float | None], colour: str, hover: str) -> Json:
    style = {"marker": {"color": colour}, "hovertemplate": f"{hover}<extra></extra>"}
    return {"type": "bar", "orientation": "h", "x": list(values), **style}


def _points(rows: Sequence[Json], key: str, colour: str) -> Json:
    return {
        "type": "scatter",
        "mode": "markers",
        "x": [row[key] for row in rows],
        "error_x": {
            "array": [max(0, row["interval"][1] - row[key]) for row in rows],
            "arrayminus": [max(0, row[key] - row["interval"][0]) for row in rows],
            "color": colour,
        },
        "marker": {"color": colour, "size": 10},
        "hovertemplate": "%{x:.0%}<extra></extra>",
    }


def _stacked(panels: Sequence[_Panel]) -> Json:
    height = sum(len(panel.names) * _ROW + _GAP for panel in panels) - _GAP
    data: list[Json] = []
    layout: Json = {"annotations": []}
    top = height
    for number, panel in enumerate(panels, 1):
        suffix, rows = (str(number) if number > 1 else ""), list(range(len(panel.names)))
        place = {"y": rows, "xaxis": f"x{suffix}", "yaxis": f"y{suffix}"}
        data += [{"showlegend": False, **trace, **place} for trace in panel.traces]
        bottom = top - len(rows) * _ROW
        if any(trace.get("showlegend") for trace in panel.traces):
            layout["legend"] = {"traceorder": "normal", "y": top / height, "yanchor": "top"}
        grid = {"gridcolor": "rgba(128,128,128,0.2)", "zeroline": False}
        layout[f"xaxis{suffix}"] = {"anchor": f"y{suffix}", **grid, **panel.axis}
        layout[f"yaxis{suffix}"] = {
            "anchor": f"x{suffix}",
            "domain": [bottom / height, top / height],
            "range": [len(rows) - 0.5, -0.5],
            "tickvals": rows,
            "ticktext": [f"{html.escape(name, quote=False)} " for name in panel.names],  # plotly reads tags
            "automargin": True,
            "showgrid": False,
            "zeroline": False,
        }
        corner = {
            "x": 0,
            "y": top / height,
            "xref": "paper",
            "yref": "paper",
            "xanchor": "left",
            "yanchor": "bottom",
        }
        layout["annotations"].append({"text": f"<b>{panel.title}</b>", "showarrow": False, **corner})
        top = bottom - _GAP
    layout |= {"height": height + _TOP + _BOTTOM, "margin": {"l": 10, "r": 10, "t": _TOP, "b": _BOTTOM}}
    layout |= {
        "barmode": "stack",
        "font": {"color": _GREY},
        **TRANSPARENT,
    }
    return {"data": data, "layout": layout}
