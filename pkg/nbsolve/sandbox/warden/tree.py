"""Measures and ends a tree of processes."""

import os
import re
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from .disk import Disk

MAX_PROCESSES = 1024
_STOPPED = "The sandbox stopped the command"
_SIGKILL = 9
_SHARED = re.compile(rb"^\S+ rw.s .* /(?:dev/zero|dev/shm/|memfd:).*\n(?:.*\n)*?Pss: +(\d+)", re.MULTILINE)


def watch(memory: int, disk: Disk, is_wanted: Callable[[], bool], pause: float) -> str:
    """Wait until this process's tree breaks a limit, and say which, or until it is no longer wanted."""
    strangers: set[int] = set()
    while is_wanted():
        began = time.thread_time()
        tree = descendants(os.getpid(), strangers)
        if len(tree) > MAX_PROCESSES:
            return stopped(f"it started more than {MAX_PROCESSES} processes")
        # A count can be too high while processes that share pages come and go, so it is made again.
        if _exceeds(tree, memory) and _exceeds(descendants(os.getpid()), memory):
            return stopped(f"it used more than {memory >> 20:,} MB of memory")
        if disk.is_flooded():
            return stopped("its files took over half of the room that was left on the disk")
        # On a crowded machine, watching takes at most a tenth of a core.
        time.sleep(max(pause, 10 * (time.thread_time() - began)))
    return ""


def stopped(reason: str) -> str:
    return f"\n{_STOPPED}: {reason}.\n"


def notice_in(output: str) -> str:
    """The last line, if it says that a limit was broken."""
    last = output.rstrip().rpartition("\n")[2]
    return last if last.startswith(_STOPPED) else ""


def descendants(pid: int, strangers: set[int] | None = None) -> dict[int, int]:
    """Each one's resident bytes, by its id.

    `strangers` keeps the other processes from one call to the next, so that each is read only once.
    """
    if sys.platform != "linux":
        import psutil

        sizes = {}
        with suppress(psutil.NoSuchProcess):
            for process in psutil.Process(pid).children(recursive=True):
                with suppress(psutil.Error):
                    sizes[process.pid] = process.memory_info().rss
        return sizes
    strangers = set() if strangers is None else strangers
    present = {int(name) for name in os.listdir("/proc") if name.isdigit()}
    strangers &= present
    children: defaultdict[int, dict[int, int]] = defaultdict(dict)
    for child, parent, resident in _linux_processes(present - strangers - {pid}):
        children[parent][child] = resident
    # One whose parent ended during this look may be in the tree, so only a known line of descent counts.
    strangers.update(_below(children, {0, *strangers} & children.keys()))
    return _below(children, [pid])


def _below(children: dict[int, dict[int, int]], parents: Iterable[int]) -> dict[int, int]:
    found, pending = {}, list(parents)
    while pending:
        generation = children.pop(pending.pop(), {})
        found.update(generation)
        pending += generation
    return found


def kill_descendants(pid: int) -> None:
    for descendant in descendants(pid):
        with suppress(OSError):
            os.kill(descendant, _SIGKILL)


def _linux_processes(ids: Iterable[int]) -> Iterator[tuple[int, int, int]]:
    """Ids, parents and resident bytes. An image need not have psutil."""
    page = os.sysconf("SC_PAGE_SIZE")
    for pid in ids:
        with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
            yield pid, int(fields[1]), int(fields[21]) * page


def _exceeds(tree: dict[int, int], memory: int) -> bool:
    """Resident sizes are cheap to read but too high, so the exact count is made only when they exceed."""
    return sum(tree.values()) > memory and sum(_held(*pair) for pair in tree.items()) > memory


def _held(pid: int, resident: int) -> int:
    """Memory that the process made itself: no mapped files, and pages shared by a fork count once."""
    if sys.platform != "linux":
        return resident
    try:
        private = re.search(rb"Pss_Anon: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_bytes())
        shared = _SHARED.findall(Path(f"/proc/{pid}/smaps").read_bytes())
    except ProcessLookupError:  # it has ended, and waits to be reaped
        return 0
    except OSError:
        return resident if Path(f"/proc/{pid}").exists() else 0
    return 1024 * (int(private[1]) + sum(map(int, shared))) if private else resident
