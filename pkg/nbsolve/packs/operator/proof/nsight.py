"""Hot spots from Nsight Systems: GPU kernels by time, or else CPU functions by samples."""

import math
import shutil
import sqlite3
import subprocess
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from nbsolve.errors import UsageError

# An export has a table only if it has rows for it.
_QUERIES = {
    "CUPTI_ACTIVITY_KIND_KERNEL": """
        SELECT value, sum(end - start) AS cost, count(*), sum(end - start) / 1e9
        FROM CUPTI_ACTIVITY_KIND_KERNEL JOIN StringIds ON StringIds.id = shortName
        GROUP BY value ORDER BY cost DESC""",
    "SAMPLING_CALLCHAINS": """
        SELECT value, count(*) AS cost, count(*), NULL
        FROM SAMPLING_CALLCHAINS JOIN StringIds ON StringIds.id = symbol WHERE stackDepth = 0
        GROUP BY value ORDER BY cost DESC""",
}


@dataclass(frozen=True)
class HotSpot:
    name: str
    share: float
    count: int  # launches, or samples
    seconds: float | None  # on a GPU


def hot_spots(sqlite_path: Path | str, limit: int = 10) -> list[HotSpot]:
    try:
        with closing(sqlite3.connect(f"{Path(sqlite_path).resolve().as_uri()}?mode=ro", uri=True)) as export:
            export.execute("SELECT id, value FROM StringIds LIMIT 1")
            tables = {name for (name,) in export.execute("SELECT name FROM sqlite_master")}
            found = (export.execute(query).fetchall() for table, query in _QUERIES.items() if table in tables)
            rows: list[tuple[str, int, int, float | None]] = next(filter(None, found), [])
    except sqlite3.Error as error:
        raise UsageError(f"{sqlite_path} is not an Nsight Systems export: {error}.") from error
    total = sum(row[1] for row in rows) or 1
    return [HotSpot(name, cost / total, count, seconds) for name, cost, count, seconds in rows[:limit]]


def profile(command: Sequence[str], folder: Path, seconds: float = 300) -> Path | None:
    """Runs `command` under `nsys`, and returns the export. None where `nsys` is not installed."""
    if not (nsys := shutil.which("nsys")):
        return None
    export = folder / "profile.sqlite"
    options = [
        "--trace=cuda",
        "--sample=process-tree",
        "--cpuctxsw=none",
        "--export=sqlite",
        "--force-overwrite=true",
    ]
    argv = [
        nsys,
        "profile",
        *options,
        f"--duration={math.ceil(seconds)}",
        f"--output={export.with_suffix('')}",
    ]
    done = subprocess.run([*argv, *command], capture_output=True, text=True, errors="replace", check=False)
    if done.returncode or not export.exists():
        last = done.stderr.strip().rpartition("\n")[2]
        raise UsageError(f"The run under nsys ended with status {done.returncode}: {last}")
    return export
