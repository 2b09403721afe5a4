"""Keeps libraries imported, and runs each job in a fork of itself.

A request is 8 bytes of length, the job, and a token. Everything that a job prints goes to stdout, then its report
on a line of its own, then the token. The token is read only once the job has ended, so no job can forge its end.

After a job with `stay`, its fork keeps its state, and takes the next request itself.
"""

from __future__ import annotations

import gc
import importlib
import json
import os
import signal
import sys
import traceback
from contextlib import suppress
from typing import Any, NoReturn

from nbsolve.trial import project
from nbsolve.trial.forks import FORKS, adopt_orphans, reap_all, stand_apart

TOKEN_BYTES = 32
REPORT = b"\x1enbsolve-report "

# Slow to import, and known to leave no thread or device behind that a fork would break.
_FORK_SAFE = (
    "matplotlib",
    "networkx",
    "numpy",
    "pandas",
    "scipy",
    "seaborn",
    "sklearn",
    "statsmodels",
    "sympy",
)


def serve(first: str) -> None:
    """`first` names the job to get ready for."""
    sys.dont_write_bytecode = True
    environment = _first_environment() if FORKS else {}  # while it can be read
    adopt_orphans()
    _warm({"job": first, "preload": ()})
    while job := _request(0):
        _warm(job)
        status = 0
        if job["job"] == "command":
            _send(1, sys.modules[_module(job)].run(job, environment))
        else:
            status = _in_a_fork(job)
        if not reap_all():
            return  # ending the sandbox ends them
        os.write(1, b"\n%b %d\n" % (_read(TOKEN_BYTES, 0), status))


def _first_environment() -> dict[str, str]:
    """As the sandbox gave it. Python and the libraries that it imports add to their own."""
    with open("/proc/self/environ", "rb") as file:
        pairs = [os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0") if entry]
    return {name: value for name, _, value in pairs}


def _in_a_fork(job: dict[str, Any]) -> int:
    child = os.fork() if FORKS else 0
    if not child:
        _work(job)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with suppress(ProcessLookupError):
        os.killpg(child, signal.SIGKILL)
    return status


def _warm(job: dict[str, Any]) -> None:
    known = len(sys.modules)
    gc.disable()  # imports make little garbage, and looking for it takes a quarter of their time
    module = importlib.import_module(_module(job))
    if hasattr(module, "warm"):
        module.warm()
    for name in job["preload"] if FORKS else ():
        if name.partition(".")[0] in _FORK_SAFE and name not in sys.modules:
            with suppress(Exception):
                importlib.import_module(name)
    if len(sys.modules) > known:
        gc.freeze()  # or each fork's first collection would copy every page
    gc.enable()


def _work(job: dict[str, Any]) -> NoReturn:
    channel, leave, pid = os.dup(1), os._exit, os.getpid()
    requests = os.dup(0) if job.get("stay") else -1
    try:
        stand_apart()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        project.seed()
        project.enter(job)
        while job:
            report = _report(job)
            if os.getpid() != pid:
                break
            _send(channel, report)
            if not job.get("stay"):
                break
            os.write(channel, b"\n%b 0\n" % _read(TOKEN_BYTES, requests))
            job = _request(requests)
    except BaseException:
        traceback.print_exc()
    finally:
        leave(0)


def _report(job: dict[str, Any]) -> dict[str, Any]:
    known = len(sys.modules)
    report: dict[str, Any] = sys.modules[_module(job)].run(job)
    report["imported"] = [name for name in list(sys.modules)[known:] if name.partition(".")[0] in _FORK_SAFE]
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    return report


def _send(descriptor: int, report: dict[str, Any]) -> None:
    with open(descriptor, "wb", closefd=False) as stream:
        stream.write(b"\n%b%b\n" % (REPORT, json.dumps(report).encode()))


def _request(descriptor: int) -> dict[str, Any]:
    """Empty at the end."""
    size = int.from_bytes(_read(8, descriptor), "big")
    return dict(json.loads(_read(size, descriptor) or "{}"))


def _module(job: dict[str, Any]) -> str:
    return str(job["job"]) if "." in job["job"] else f"nbsolve.trial.{job['job']}"


def _read(size: int, descriptor: int) -> bytes:
    data = b""
    while len(data) < size and (chunk := os.read(descriptor, size - len(data))):
        data += chunk
    return data
