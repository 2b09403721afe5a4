"""Measures and ends a tree of processes."""

import re
import sys
from contextlib import suppress
from pathlib import Path

import psutil

_SHARED = re.compile(rb"^\S+ rw.s .* /(?:dev/zero|dev/shm/|memfd:).*\n(?:.*\n)*?Pss: +(\d+)", re.MULTILINE)


def descendants(pid: int) -> list[psutil.Process]:
    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.NoSuchProcess:
        return []


def kill_descendants(pid: int) -> None:
    for process in descendants(pid):
        with suppress(psutil.Error):
            process.kill()


def holds_more_than(limit: int, processes: list[psutil.Process]) -> bool:
    """Resident sizes are cheap to read but too high, so the exact count is made only when they exceed."""
    resident = {}
    for process in processes:
        with suppress(psutil.Error):
            resident[process.pid] = process.memory_info().rss
    return sum(resident.values()) > limit and sum(_held(*pair) for pair in resident.items()) > limit


def _held(pid: int, resident: int) -> int:
    """Memory that the process made itself: no mapped files, and pages shared by a fork count once."""
    if sys.platform != "linux":
        return resident
    try:
        private = re.search(rb"Pss_Anon: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_bytes())
        shared = _SHARED.findall(Path(f"/proc/{pid}/smaps").read_bytes())
    except OSError:
        return resident if psutil.pid_exists(pid) else 0
    return 1024 * (int(private[1]) + sum(map(int, shared))) if private else resident
