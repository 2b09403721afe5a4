"""Hot spots from Nsight Systems: GPU kernels by time, or else CPU functions by samples."""

import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from nbsolve.errors import UsageError
from nbsolve.packs.operator.compiler import Buffer
from nbsolve.phrases import last_line

_SECONDS, _SPOTS = 0.5, 5
_OPTIONS = {"cpu": ("--trace=none", "--sample=process-tree"), "cuda": ("--trace=cuda", "--sample=none")}
# It ends with the loop, so the end of a profile has none of the imports and compiling.
_DRIVER = """\
import os, time
import torch
from profiled import {entry} as kernel

torch.set_num_threads({threads})
draw = lambda dtype: torch.rand if dtype.is_floating_point else torch.zeros
made = lambda size, dtype: draw(dtype)(size, dtype=dtype, device="{device}")
tensors = [made(size, dtype).as_strided(shape, strides) for size, dtype, shape, strides in {layouts}]
with torch.no_grad():
    kernel(*tensors)
    end = time.monotonic() + {seconds}
    while time.monotonic() < end:
        kernel(*tensors)
        torch.{device}.synchronize()
{leave}
"""
# An export has a table only if it has rows for it.
_QUERIES = {
    "CUPTI_ACTIVITY_KIND_KERNEL": """
        SELECT value, sum(end - start) AS cost
        FROM CUPTI_ACTIVITY_KIND_KERNEL JOIN StringIds ON StringIds.id = shortName
        WHERE end > (SELECT max(end) FROM CUPTI_ACTIVITY_KIND_KERNEL) - :last
        GROUP BY value ORDER BY cost DESC""",
    "SAMPLING_CALLCHAINS": """
        SELECT value, count(*) AS cost
        FROM SAMPLING_CALLCHAINS JOIN COMPOSITE_EVENTS USING (id) JOIN StringIds ON StringIds.id = symbol
        WHERE stackDepth = 0 AND start > (SELECT max(start) FROM COMPOSITE_EVENTS) - :last
        GROUP BY value ORDER BY cost DESC""",
}


@dataclass(frozen=True)
class HotSpot:
    name: str
    share: float


def profile(
    nsys: str, text: str, entry: str, arguments: Sequence[Buffer], device: str, threads: int
) -> list[HotSpot]:
    """Calls the kernel over and over in a new process under `nsys`."""
    layouts = [(one.span, one.dtype, one.shape, one.strides) for one in arguments]
    # CUDA's records are written out by an orderly exit. On a CPU, that exit would be sampled too.
    leave = "os._exit(0)" if device == "cpu" else ""
    driver = _DRIVER.format(
        entry=entry, threads=threads, device=device, layouts=layouts, seconds=_SECONDS * 1.5, leave=leave
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "profiled.py").write_text(text, encoding="utf-8")
        Path(folder, "driver.py").write_text(driver, encoding="utf-8")
        options = [*_OPTIONS[device], "--cpuctxsw=none", "--export=sqlite", "--output=profile"]
        command = [nsys, "profile", *options, sys.executable, "driver.py"]
        done = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, errors="replace", check=False
        )
        if done.returncode or not (export := Path(folder, "profile.sqlite")).exists():
            last = last_line(done.stderr.strip() or done.stdout)
            raise UsageError(f"nsys ended with status {done.returncode}: {last}")
        return hot_spots(export, _SECONDS)


def hot_spots(path: Path, seconds: float) -> list[HotSpot]:
    """Of the last `seconds` of a SQLite export."""
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as export:
            export.execute("SELECT id, value FROM StringIds LIMIT 1")
            tables = {name for (name,) in export.execute("SELECT name FROM sqlite_master")}
            queries = (query for table, query in _QUERIES.items() if table in tables)
            found = (export.execute(query, {"last": seconds * 1e9}).fetchall() for query in queries)
            rows: list[tuple[str, int]] = next(filter(None, found), [])
    except sqlite3.Error as error:
        raise UsageError(f"{path.name} is not an Nsight Systems export: {error}.") from error
    total = sum(cost for _, cost in rows) or 1
    return [HotSpot(name[:80], cost / total) for name, cost in rows[:_SPOTS]]
