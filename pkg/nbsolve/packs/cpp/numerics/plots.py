"""Plotly figures, as plain data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nbsolve.packs import Json
from nbsolve.packs.cpp.numerics.comparing import Comparison
from nbsolve.packs.cpp.numerics.driver import Array

_DECADES = 6
_COLOURS = ("#4c78a8", "#f58518", "#54a24b", "#b279a2", "#9d755d", "#72b7b2", "#e45756", "#eeca3b", "#79706e")


def of_comparison(comparison: Comparison) -> list[Json]:
    return [_errors(comparison), *([_entry(comparison)] if comparison.faults else [])]


def of_paths(title: str, names: Sequence[str], baseline: Array, substituted: Array) -> Json:
    """Each array has a row for each step."""
    data = [
        {
            "y": _plain(path[:, index]),
            "name": f"{name}, {label}",
            "legendgroup": name,
            "mode": "lines",
            "line": {"color": _COLOURS[index % len(_COLOURS)], **line},
        }
        for index, name in enumerate(names)
        for label, path, line in (
            ("baseline", baseline, {"dash": "dot", "width": 4}),
            ("yours", substituted, {}),
        )
    ]
    return _figure(data, title, "step", "")


def of_times(seconds: Mapping[str, Sequence[float]]) -> Json:
    data = [
        {"type": "box", "name": name, "y": [1000 * each for each in times], "boxpoints": "all"}
        for name, times in seconds.items()
    ]
    figure = _figure(data, "Time for the whole loop, in each round", "", "ms")
    figure["layout"]["yaxis"]["rangemode"] = "tozero"
    return figure


def _errors(comparison: Comparison) -> Json:
    """A row of the map for each result. Values have a column for each method, and matrices their own."""
    names, methods = comparison.names, list(comparison.excess)
    worst = np.stack([excess.max(axis=0) for excess in comparison.excess.values()], axis=-1)
    is_matrix = len(names.columns) > 1
    shown = worst.max(axis=-1) if is_matrix else worst[:, 0]
    heatmap = {
        "type": "heatmap",
        "z": _plain(np.log10(np.clip(shown, 10.0**-_DECADES, 10.0**_DECADES)).round(2)),
        "x": list(names.columns) if is_matrix else methods,
        "y": list(names.rows),
        "zmin": -_DECADES,
        "zmax": _DECADES,
        "xgap": 1,
        "ygap": 1,
        "colorscale": [[0, "#eef4fa"], [0.5, "#9ecae1"], [0.5001, "#fdae6b"], [1, "#b30000"]],
        "colorbar": {"title": {"text": "log10 of error<br>over tolerance"}},
    }
    figure = _figure(
        [heatmap], f"Worst error against {comparison.truth.source} (orange to red is wrong)", "", ""
    )
    figure["layout"]["yaxis"]["autorange"] = "reversed"
    return figure


def _entry(comparison: Comparison) -> Json:
    row, column, methods = comparison.faults[0]
    names, where = comparison.names, comparison.threshold(comparison.excess[methods[0]][:, row, column])
    wanted = comparison.truth.numbers[:, row, column]
    along = comparison.points[:, where[0]] if where else np.where(np.isfinite(wanted), wanted, 0)
    data = [_marks(comparison.truth.source, along, wanted, symbol="circle-open", size=11)]
    data += [_marks(each, along, comparison.found[each][:, row, column], symbol="x") for each in methods]
    axis = names.inputs[where[0]] if where else "what it should be"
    return _figure(data, f"{names.entry(row, column)}, at each input", axis, "")


def _marks(name: str, x: Array, y: Array, **marker: object) -> Json:
    return {"name": name, "x": _plain(x), "y": _plain(y), "mode": "markers", "marker": marker}


def _figure(data: Sequence[Json], title: str, x: str, y: str) -> Json:
    axes = {
        "xaxis": {"title": {"text": x}, "automargin": True},
        "yaxis": {"title": {"text": y}, "automargin": True},
    }
    return {"data": data, "layout": {"title": {"text": title}, "height": 380, **axes}}


def _plain(numbers: Array) -> Any:
    """JSON has no NaN."""
    return np.where(np.isfinite(numbers), numbers, np.array(None)).tolist()
