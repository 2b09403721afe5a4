"""One job in a process of its own, which has fresh sessions and caches and never outlives whoever waits for it."""

import json
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbsolve.errors import Cancelled, NbsolveError
from nbsolve.events import Json
from nbsolve.phrases import last_line
from nbsolve.pool.gpus import one_gpu
from nbsolve.sandbox import scratch_folder
from nbsolve.sandbox.process import TICK_SECONDS
from nbsolve.sandbox.scratch import sweep

_KEPT_CHARACTERS = 300


@dataclass(frozen=True)
class Job:
    function: Callable[..., Json]  # importable by name; it is given an empty folder, and then the arguments
    arguments: tuple[Any, ...]
    seconds: float
    gpu: bool = False  # it has one to itself, if the machine has any
    withheld: Sequence[str] = ()  # paths that no sandbox of the job's may read


def run(job: Job, is_stopped: Callable[[], bool]) -> Json:
    """The function's result, or else an `error`, with `timed_out` if it was the time that ended it."""

    def pause() -> None:
        if is_stopped():
            raise Cancelled("Nobody waits for the job.")
        time.sleep(TICK_SECONDS / 4)

    with one_gpu(job.gpu, pause) as devices, scratch_folder() as scratch:
        (scratch / "job").write_bytes(pickle.dumps(job))
        with _started(scratch, devices | {"NBSOLVE_WITHHELD": os.pathsep.join(job.withheld)}) as process:
            began = time.monotonic()
            try:
                while process.poll() is None:
                    if (now := time.monotonic()) > _deadline(scratch, began + job.seconds):
                        return {"error": f"It was stopped after {now - began:.0f} s.", "timed_out": True}
                    pause()
            finally:
                if process.poll() is None:
                    _end(process)
        with suppress(OSError, ValueError):
            return dict(json.loads((scratch / "result").read_bytes()))
        said = last_line((scratch / "output").read_text("utf-8", "replace"))
        return {"error": f"Its process ended with {process.returncode}. {said[:_KEPT_CHARACTERS]}".strip()}


def serve(scratch: Path) -> None:
    """The job's own side."""
    threading.Thread(target=_follow_parent, args=(os.dup(0),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    job: Job = pickle.loads((scratch / "job").read_bytes())
    (scratch / "job").unlink()  # a trial's has its reference
    (folder := scratch / "work").mkdir()
    try:
        result = job.function(folder, *job.arguments)
    except NbsolveError as error:
        result = {"error": str(error)}
    (scratch / "result").write_text(json.dumps(result))


def allow(folder: Path, seconds: float) -> None:
    """Called by a job, with its folder: its next step has this long, in place of what was left."""
    (draft := folder.parent / "deadline.new").write_text(str(time.monotonic() + seconds))
    draft.replace(folder.parent / "deadline")


def _deadline(scratch: Path, first: float) -> float:
    return float(file.read_text()) if (file := scratch / "deadline").exists() else first


def _started(scratch: Path, variables: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    with (scratch / "output").open("wb") as output:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "nbsolve.pool", str(scratch)],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env={**os.environ, **variables, "NBSOLVE_STATE": str(scratch / "state")},
            start_new_session=True,  # or Ctrl+C would reach it, and it would report a result of sorts
        )


def _follow_parent(pipe: int) -> None:
    os.read(pipe, 1)  # nothing is ever sent, so this returns when the parent has gone, however it went
    os._exit(1)


def _end(process: "subprocess.Popen[bytes]") -> None:
    import psutil

    descendants = []
    with suppress(psutil.Error):
        descendants = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    for each in descendants:
        with suppress(psutil.Error):
            each.kill()
    process.wait()
    sweep()
