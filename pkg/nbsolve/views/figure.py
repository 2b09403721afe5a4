"""The trials as a plotly figure. It is plain JSON, so drawing it imports nothing.

Heights are speeds over eager's in the same rounds: times from different moments drift with the machine's load.
"""

import html
from itertools import accumulate

from nbsolve.events import Json, State
from nbsolve.views.tuning import duration

# For any figure's layout, so that it suits a light page and a dark one.
TRANSPARENT = {"paper_bgcolor": "rgba(0,0,0,0)", "plot_bgcolor": "rgba(0,0,0,0)"}

_GREEN, _GREY, _RED = "#2e9e5b", "#888888", "#d64545"
_MAX_HEADROOM = 4
_ORIGINS = {
    "quickfix": ("rewrite", "#3b82d6", "circle"),
    "lowering": ("schedule", "#3b82d6", "circle"),
    "model": ("model", "#9b6bd3", "square"),
}
_RIVALS = {
    "eager": ("eager", _RED, "dash"),
    "compile": ("torch.compile", "#c98a12", "dash"),
    "copy": ("roofline (a copy)", _GREY, "dot"),
}


def figure(state: State) -> Json | None:
    """None until something has been timed."""
    numbered = list(enumerate(state.trials, 1))
    timed = [(number, trial) for number, trial in numbered if "speedup" in trial]
    if not timed:
        return None
    best = timed[0][1] | (state.findings.get("best") or {})
    last = len(numbered) + bool(best.get("final"))
    traces = [
        _line(
            f"{name}: {duration(best[key])}",
            [0.5, last + 0.5],
            [best["eager"] / best[key]] * 2,
            colour,
            dash=dash,
        )
        for key, (name, colour, dash) in _RIVALS.items()
        if key in best
    ]
    if "original" in best:
        traces.append(
            _line(f"the original: {best['original']}", [0.5, last + 0.5], [1, 1], _RED, dash="dash")
        )
    records = list(accumulate((trial["speedup"] for _, trial in timed), max))
    steps = [*(number for number, _ in timed), len(numbered) + 0.5]
    traces.append(_line("best so far", steps, [*records, records[-1]], _GREEN, shape="hv"))
    for origin, (name, colour, symbol) in _ORIGINS.items():
        if own := [(n, one["speedup"], one["summary"]) for n, one in timed if one["origin"] == origin]:
            traces.append(_points(name, own, colour, symbol))
    if best.get("final"):
        time = duration(best["seconds"])
        traces.append(_points(f"the winner, again: {time}", [(last, best["speedup"], time)], _GREEN, "star"))
    if lost := [(number, 0.0, one["summary"]) for number, one in numbered if "speedup" not in one]:
        traces.append(_points("wrong or pruned, so not timed", lost, _GREY, "x"))
    top = _top(best, records[-1])
    grid = {"gridcolor": "rgba(128,128,128,0.2)", "zeroline": False}
    ticks = list(range(1, last + 1))
    labels = [str(tick) if tick <= len(numbered) else "final" for tick in ticks]
    layout = {
        "xaxis": {"title": {"text": "trial"}, "tickvals": ticks, "ticktext": labels, **grid},
        "yaxis": {
            "title": {"text": "gain, over the original" if "original" in best else "speed, over eager's"},
            "ticksuffix": "x ",
            "range": [-0.05 * top, 1.1 * top],
            **grid,
        },
        "height": 300,
        "margin": {"l": 60, "r": 10, "t": 25, "b": 45},
        "font": {"color": _GREY},
        **TRANSPARENT,
    }
    return {"data": traces, "layout": layout}


def _top(best: Json, record: float) -> float:
    """Of the axis. For a small input the roofline is so far above that it would flatten all else."""
    rivals = {key: best["eager"] / best[key] for key in _RIVALS if key in best}
    roofline = rivals.pop("copy", 0)
    top: float = max(1, record, best["speedup"], *rivals.values())
    return max(top, roofline) if roofline <= _MAX_HEADROOM * top else top


def _line(name: str, x: list[float], y: list[float], colour: str, **style: str) -> Json:
    return {
        "type": "scatter",
        "mode": "lines",
        "name": name,
        "x": x,
        "y": y,
        "line": {"color": colour, **style},
    }


def _points(name: str, points: list[tuple[int, float, str]], colour: str, symbol: str) -> Json:
    x, y, texts = map(list, zip(*points, strict=True))
    marker = {"color": colour, "symbol": symbol, "size": 10}
    hover = {"text": [html.escape(str(text), quote=False) for text in texts], "hoverinfo": "text"}
    return {"type": "scatter", "mode": "markers", "name": name, "x": x, "y": y, "marker": marker, **hover}
