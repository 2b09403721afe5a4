"""`nbsolve models` and `nbsolve usage`."""

import html
from argparse import ArgumentParser
from collections.abc import Sequence
from datetime import date, timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from nbsolve import config, places
from nbsolve.cli.outcome import Front, Outcome
from nbsolve.errors import UsageError
from nbsolve.events import Json
from nbsolve.models import offered
from nbsolve.models.ledger import GROUPS, Ledger
from nbsolve.places import located
from nbsolve.views import printable
from nbsolve.views.figure import TRANSPARENT

_DAYS, _MAX_DAYS = 30, 3660
_GREY = "#888888"


def declare(command: str, parser: ArgumentParser) -> None:
    add = parser.add_argument
    if command == "models":
        add("word", nargs="?", default="", help="list only the names that hold this")
        return
    add("--by", choices=GROUPS, help="show only this table")
    add("--days", type=int, default=_DAYS, metavar="N", help=f"how far back to look (default: {_DAYS})")
    add("--plot", metavar="FILE", help="write the plot as an HTML file")


def execute(command: str, options: dict[str, Any], front: Front) -> Outcome:
    settings, _ = config.load(Path.cwd().resolve(), {})
    return _models(options["word"], settings) if command == "models" else _usage(options, settings)


def _models(word: str, settings: config.Settings) -> Outcome:
    rows = [
        row for row in offered(settings.providers, settings.base_url) if word.lower() in row["name"].lower()
    ]
    cells = [
        [
            row["name"] + ("NAME" if row["name"].endswith(":") else ""),
            f"{row['context']:,}" if row["context"] else "",
            _price(row),
            ", ".join(row["profiles"]),
            "" if row["ready"] else row["detail"],
        ]
        for row in rows
    ]
    heads = ["model", "context", "$ a million in / out", "profiles", "to use it"]
    text = _table(heads, cells, "<>><<") if rows else f"No model's name holds {word!r}."
    return Outcome(rows, text, is_table=True)


def _price(row: Json) -> str:
    if not row["protocol"]:
        return "free"
    prices = row["input_price"], row["output_price"]
    return "unpriced" if None in prices else "{:g} / {:g}".format(*prices)


def _usage(options: Json, settings: config.Settings) -> Outcome:
    if not 0 < (days := options["days"]) <= _MAX_DAYS:
        raise UsageError(f"--days must be from 1 to {_MAX_DAYS:,}.")
    ledger, since = Ledger(places.lasting()), date.today() - timedelta(days - 1)
    tables = {group: ledger.totals(group, since=since) for group in GROUPS}
    spent, cap = ledger.this_week(), settings.weekly_cap
    report = {f"by_{group}": rows for group, rows in tables.items()}
    report_head = {"since": since.isoformat(), "this_week": spent, "weekly_cap": cap}
    parts = [
        _totals(group, rows) for group, rows in tables.items() if rows and options.get("by", group) == group
    ]
    parts = parts or [f"No model has been called since {since}."]
    if any(row["estimated"] for row in tables["model"]):
        parts.append(
            "~ is partly an estimate: a service gave no count, or a reply was lost and counts in full."
        )
    if cap is not None:
        parts.append(f"{_dollars(spent)} of the weekly cap of ${cap:g} is spent since Monday.")
    figure = _figure(ledger.totals("day", "model", since=since))
    if path := options.get("plot"):
        _write_page(figure, located(path))
        parts.append(f"The plot is in {path}.")
    drawn = figure if figure["data"] else None
    return Outcome(report_head | report, "\n\n".join(parts), figure=drawn, is_table=True)


def _totals(group: str, rows: list[Json]) -> str:
    counts = ("requests", "failed", "input_tokens", "cached_tokens", "output_tokens")
    cells = [[row[group], *(f"{row[name]:,}" for name in counts), _cost(row)] for row in rows]
    return _table([group, "requests", "failed", "tokens in", "cached", "out", "cost"], cells, "<>>>>>>")


def _cost(row: Json) -> str:
    known = "" if row["dollars"] is None else _dollars(row["dollars"])
    rest = (f" + {row['unpriced']:,} unpriced" if row["unpriced"] else "") if known else "unpriced"
    return ("~" if row["estimated"] else "") + known + rest


def _dollars(amount: float) -> str:
    return "<$0.0001" if 0 < amount < 0.0001 else f"${amount:,.{4 if 0 < amount < 1 else 2}f}"


def _table(heads: Sequence[str], cells: Sequence[Sequence[str]], aligns: str) -> str:
    widths = [max(map(len, column)) for column in zip(heads, *cells, strict=True)]
    lines = (
        "  ".join(f"{cell:{align}{width}}" for cell, align, width in zip(row, aligns, widths, strict=True))
        for row in (heads, *cells)
    )
    return printable("\n".join(line.rstrip() for line in lines))


def _figure(rows: list[Json]) -> Json:
    """Tokens a day by model, and dollars above them. An unpriced model has no bar of dollars."""
    traces: list[Json] = []
    for number, model in enumerate(sorted({row["model"] for row in rows})):
        own = [row for row in rows if row["model"] == model]
        priced = any(row["dollars"] is not None for row in own)
        bar: Json = {
            "type": "bar",
            "name": html.escape(model) + ("" if priced else " (unpriced)"),
            "legendgroup": str(number),
            "x": [row["day"] for row in own],
            "marker": {"color": f"hsl({(210 + 137 * number) % 360}, 55%, 55%)"},
        }
        traces.append(bar | {"y": [row["input_tokens"] + row["output_tokens"] for row in own]})
        if priced:
            traces.append(bar | {"y": [row["dollars"] for row in own], "yaxis": "y2", "showlegend": False})
    grid = {"gridcolor": "rgba(128,128,128,0.2)", "rangemode": "tozero"}
    days = {row["day"] for row in rows}
    has_dollars = any("yaxis" in trace for trace in traces)
    layout = {
        "barmode": "stack",
        "showlegend": True,
        "legend": {"orientation": "h", "y": -0.12},
        "xaxis": {
            "type": "date",
            "tickformat": "%b %d",
            **({"tickvals": sorted(days)} if len(days) < 8 else {}),
        },
        "yaxis": {"title": {"text": "tokens"}, "domain": [0, 0.45 if has_dollars else 1], **grid},
        "yaxis2": {"title": {"text": "dollars"}, "domain": [0.55, 1], **grid},
        "height": 420,
        "margin": {"l": 60, "r": 10, "t": 25, "b": 45},
        "font": {"color": _GREY},
        **TRANSPARENT,
    }
    return {"data": traces, "layout": layout}


def _write_page(figure: Json, path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--plot {path}: give a name that ends in .html.")
    if not find_spec("plotly"):
        raise UsageError("--plot needs plotly: run pip install plotly.")
    from plotly.io import write_html

    write_html(figure, path, validate=False)  # with its script inside, so that it opens offline
