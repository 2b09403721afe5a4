"""The report's tables, in words. The terminal and the page show the same ones."""

from collections.abc import Sequence
from dataclasses import dataclass

from nbsolve.events import Json


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    rows: list[dict[str, str]]


def tables_of(arms: Sequence[Json], comparisons: Sequence[Json], left_out: Sequence[Json]) -> list[Table]:
    tables = [
        Table(
            f"Results with {', '.join(dict.fromkeys(arm['model'] for arm in arms))}",
            "Intervals are 95%, over tasks. A false claim is a fix that was offered as working and is wrong.",
            [_result(arm, arms) for arm in arms],
        ),
        Table("Spent", "In all, but for the median time.", [_spent(arm, arms) for arm in arms]),
        Table(
            "Paired gains",
            "On the same tasks and budgets, in percentage points. An interval that holds 0 shows no difference.",
            [_gain(each, arms) for each in comparisons],
        ),
        Table(
            "Kernels",
            "fast_1 is the share of problems with a verified kernel that beats eager.",
            [_kernels(arm, arms) for arm in arms if "kernels" in arm],
        ),
        Table(
            "Left out",
            "These tasks did not pass calibration.",
            [{"task": each["id"], "why": " ".join(each["faults"][0].split())[:160]} for each in left_out],
        ),
    ]
    return [table for table in tables if table.rows]


def text_of(table: Table) -> str:
    lines = [list(table.rows[0]), *(list(row.values()) for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        [table.title, *("  " + "  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)]
    )


def label(arm: Json, arms: Sequence[Json]) -> str:
    """Only what tells the arms apart."""
    varied = [part for part in ("policy", "model") if len({each[part] for each in arms}) > 1]
    return ", ".join(arm[part] for part in varied or ["policy"])


def _result(arm: Json, arms: Sequence[Json]) -> dict[str, str]:
    others = (
        f"{count} {name}" for name, count in arm["outcomes"].items() if name not in ("solved", "false claim")
    )
    if arm["rate"] is None:
        return {"arm": label(arm, arms), "outcomes": ", ".join(others)}
    return {
        "arm": label(arm, arms),
        "solved": f"{arm['solved']} of {arm['trials']}",
        "rate": "{:.0%} ({:.0%} to {:.0%})".format(arm["rate"], *arm["interval"]),
        "by a model": str(arm["solved_by"].get("model", 0)),
        "false claims": str(arm["false_claims"]),
        "the rest": ", ".join(others),
    }


def _spent(arm: Json, arms: Sequence[Json]) -> dict[str, str]:
    return {
        "arm": label(arm, arms),
        "calls": f"{arm['calls']:,}",
        "tool calls": f"{arm['tool_calls']:,}",
        "tokens": f"{sum(arm['tokens'].values()):,}",
        "per solved": _shown("{:,.0f}", arm["tokens_per_solved"]),
        "cost": _shown("${:,.3f}", arm["cost"]),
        "median time": _shown("{:.1f} s", arm["median_seconds"]),
        "over budget": str(arm["over_budget"]),
    }


def _gain(comparison: Json, arms: Sequence[Json]) -> dict[str, str]:
    points = (100 * share for share in (comparison["gain"], *comparison["interval"]))
    return {
        "arm": label(comparison, arms),
        "against": label(comparison["against"], arms),
        "gain": "{:+.0f} ({:+.0f} to {:+.0f})".format(*points),
        "tasks better": str(comparison["better"]),
        "worse": str(comparison["worse"]),
        "p": f"{comparison['p']:.2g}",
    }


def _kernels(arm: Json, arms: Sequence[Json]) -> dict[str, str]:
    found = arm["kernels"]
    return {
        "arm": label(arm, arms),
        "fast_1": _shown("{:.0%}", found["fast_1"]),
        "mean speed-up": _shown("{:.2f}x", found["mean_speedup"]),
        "keep a vendor call": str(found["keep_a_vendor_call"]),
        "spill registers": str(found["spill_registers"]),
    }


def _shown(form: str, value: float | None) -> str:
    return "-" if value is None else form.format(value)
