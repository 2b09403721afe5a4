"""The job that runs a shell line, as a sandbox of its own would. It needs Linux.

No code of the user's runs in its process, so the server does it without a fork.
"""

from __future__ import annotations

import os
import select
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from nbsolve.trial.ends import Ends

_PIPE_BYTES = 1 << 20  # the most that a pipe holds


def run(job: dict[str, Any], environment: dict[str, str]) -> dict[str, Any]:
    env, output = {**environment, **job["env"]}, Ends()
    deadline = time.monotonic() + job["limit"]
    with _pipe() as (reading, writing), _woken_by_children() as woken:
        child = subprocess.Popen(
            [shutil.which("bash", path=env.get("PATH")) or "sh", "-c", job["line"]],
            stdin=subprocess.DEVNULL,
            stdout=writing,
            stderr=writing,
            cwd=job["copy"],
            env=env,
            start_new_session=True,
        )
        while (code := _reap(child.pid)) is None and (left := deadline - time.monotonic()) > 0:
            ready = select.select([reading, woken], [], [], left)[0]
            if woken in ready:
                os.read(woken, 1 << 16)
            if reading in ready:
                output.add(os.read(reading, 1 << 16))
        with suppress(ProcessLookupError):  # the server deals with what has left the group
            os.killpg(child.pid, signal.SIGKILL)
        with suppress(BlockingIOError):
            output.add(os.read(reading, _PIPE_BYTES))
    child.returncode = child.wait() if code is None else code
    status = 128 - child.returncode if child.returncode < 0 else child.returncode
    return {"code": status, "output": output.text(), "timed_out": code is None}


def _reap(child: int) -> int | None:
    """Its exit code, if it has ended. Orphans are reaped too, or a script would find them still there."""
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == child:
            return os.waitstatus_to_exitcode(ended[1])
    return None


@contextmanager
def _pipe() -> Iterator[tuple[int, int]]:
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    with open(reading, "rb", 0), open(writing, "wb", 0):
        yield reading, writing


@contextmanager
def _woken_by_children() -> Iterator[int]:
    """A descriptor that can be read once a child has ended."""
    with _pipe() as (woken, waking):
        os.set_blocking(waking, False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(waking, warn_on_full_buffer=False)
        try:
            yield woken
        finally:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
