"""Where a request's tokens go, and what found no room, as a plotly figure in plain JSON."""

import html
from typing import NamedTuple

from nbsolve.events import Json
from nbsolve.views.figure import TRANSPARENT

_SENT, _MAP, _RESERVED, _INK = "#3b82d6", "#2e9e5b", "#a5a5a5", "#808080"  # for a light or a dark page
_FILES, _LEFT_OUT, _MAX_LABEL = 12, 4, 44
_ROW_PIXELS, _TITLE_PIXELS = 20, 40
_LONGEST_BAR = 0.7  # of the width: its note has the rest


class _Row(NamedTuple):
    label: str
    tokens: int
    note: str
    colour: str


class _Panel(NamedTuple):
    name: str
    title: str
    rows: list[_Row]

    @property
    def height(self) -> int:
        return _TITLE_PIXELS + _ROW_PIXELS * len(self.rows)


def budget_figure(plan: Json) -> Json:
    panels = [_request(plan["context"])]
    if plan["map"]:
        panels.append(_map(plan["map"], is_sent="map" in plan["context"]["sections"]))
    height = top = sum(panel.height for panel in panels)
    layout: Json = {
        "annotations": [],
        "showlegend": False,
        "height": height + 10,
        "margin": {"l": 110, "r": 10, "t": 0, "b": 10},
        "font": {"color": _INK},
        **TRANSPARENT,
    }
    data = []
    for axis, panel in zip(("", "2"), panels, strict=False):
        domain = [(top - panel.height) / height, (top - _TITLE_PIXELS + 4) / height]
        top -= panel.height
        data.append(_bars(panel, axis))
        layout |= _axes(panel.rows, axis, domain)
        layout["annotations"].append(_title(panel.title, domain[1]))
    return {"data": data, "layout": layout}


def _request(context: Json) -> _Panel:
    sections = sorted(context["sections"].items(), key=lambda section: -section[1])
    rows = [_Row(name, tokens, "", _MAP if name == "map" else _SENT) for name, tokens in sections]
    rows += [
        _Row("reply", context["reserve"], "kept free", _RESERVED),
        _Row("margin", context["margin"], "kept free", _RESERVED),
    ]
    used = sum(row.tokens for row in rows)
    return _Panel("request tokens", f"<b>First request</b>: {used:,} of {context['window']:,} tokens", rows)


def _map(drawn: Json, is_sent: bool) -> _Panel:
    files, costs = drawn["files"], drawn["costs"]
    rows = [_Row(path, costs[path], ", ".join(drawn["reasons"][path]), _MAP) for path in files[:_FILES]]
    if rest := files[_FILES:]:
        rows.append(_Row(f"{len(rest):,} more", sum(map(costs.get, rest)), "in all", _MAP))
    left_out = [_Row(path, 0, f"left out: {why}", _MAP) for path, why in drawn["left_out"].items()]
    rows += [row for row in left_out if not row.label.endswith("/")][:_LEFT_OUT]
    rows += [row for row in left_out if row.label.endswith("/")][:_LEFT_OUT]
    kind = "Focused" if drawn["focused"] else "Broad"
    title = f"<b>{kind} map</b>, best file first: {drawn['tokens']:,} of {drawn['budget']:,} tokens"
    return _Panel("map tokens", title if is_sent else f"{title} (not sent on this path)", rows)


def _bars(panel: _Panel, axis: str) -> Json:
    return {
        "type": "bar",
        "orientation": "h",
        "name": panel.name,
        "x": [row.tokens for row in panel.rows],
        "y": list(range(len(panel.rows))),
        "xaxis": f"x{axis}",
        "yaxis": f"y{axis}",
        "marker": {"color": [row.colour for row in panel.rows], "line": {"width": 0}},
        "text": [f"<b>{row.tokens:,}</b>  {row.note}" if row.tokens else row.note for row in panel.rows],
        "textposition": "outside",
        "constraintext": "none",
        "hovertext": [html.escape(row.label, quote=False) for row in panel.rows],
        "hoverinfo": "text",
    }


def _axes(rows: list[_Row], axis: str, domain: list[float]) -> Json:
    longest = max([1, *(row.tokens for row in rows)])
    return {
        f"xaxis{axis}": {"anchor": f"y{axis}", "visible": False, "range": [0, longest / _LONGEST_BAR]},
        f"yaxis{axis}": {
            "anchor": f"x{axis}",
            "domain": domain,
            "range": [len(rows) - 0.5, -0.5],
            "automargin": True,
            "showgrid": False,
            "zeroline": False,
            "tickvals": list(range(len(rows))),
            "ticktext": [_label(row.label) for row in rows],
        },
    }


def _title(text: str, above: float) -> Json:
    place = {"xref": "paper", "x": 0, "xanchor": "left", "yref": "paper", "y": above, "yanchor": "bottom"}
    return {"text": text, "showarrow": False, "font": {"size": 14}, **place}


def _label(path: str) -> str:
    return html.escape(path if len(path) <= _MAX_LABEL else f"…{path[-_MAX_LABEL:]}", quote=False) + "  "
