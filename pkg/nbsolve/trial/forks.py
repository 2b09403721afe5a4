"""Cheap throwaway processes. Forking is safe only on Linux."""

from __future__ import annotations

import os
import random
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

FORKS = sys.platform == "linux"

_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER = 4, 36
_MEMORY_HEADROOM = 1 << 30


def adopt_orphans() -> None:
    """Become the parent of whatever a job leaves behind, and keep jobs out of this process's memory."""
    if FORKS:
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)
        _prctl(_PR_SET_DUMPABLE, 0)


def stand_apart() -> None:
    """In a job's fork. Landlock's broker reads a call's path from this memory, which was closed to all but root."""
    if FORKS:
        os.setpgid(0, 0)
        _prctl(_PR_SET_DUMPABLE, 1)


def _prctl(option: int, value: int) -> None:
    import ctypes

    ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def reap_all() -> bool:
    """False if a process has left its job's group and lives on."""
    for _ in range(100):
        try:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.002)
        except ChildProcessError:
            return True
    return False


def forked(work: Callable[[Callable[[str], None]], object], seconds: float) -> tuple[bool, list[str]]:
    """Whether `work` returned, in a silent fork, and the lines that it sent. Each line renews its CPU time."""
    import resource

    reader, writer = os.pipe()
    seeded = random.getstate()  # a fork draws a new seed, and a test may have set its own
    child = os.fork()
    if not child:

        def send(line: str) -> None:
            os.write(writer, line.encode(errors="backslashreplace") + b"\n")
            renew()

        def renew() -> None:
            signal.setitimer(signal.ITIMER_PROF, seconds)
            signal.alarm(int(seconds * 10) + 2)  # a sleeper uses no CPU time

        try:
            for descriptor in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
            with suppress(OSError, ValueError), open("/proc/self/statm") as sizes:
                limit = int(sizes.read().split()[0]) * resource.getpagesize() + _MEMORY_HEADROOM
                resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
            random.setstate(seeded)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            renew()
            work(send)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writer)
    with open(reader, encoding="utf-8", newline="\n") as lines:
        sent = lines.read().split("\n")[:-1]
    return os.waitpid(child, 0)[1] == 0, sent
