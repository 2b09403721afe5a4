"""Runs jobs and commands in the sandbox, each on a clean snapshot."""

import json
import os
import re
import secrets
import shutil
import sys
import threading
import time
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import platformdirs

from nbsolve.events import Json
from nbsolve.sandbox import Completed, Policy, Process, Python, Sandbox, examined, native
from nbsolve.task import CELL, Edits, Task
from nbsolve.trial.server import REPORT, TOKEN_BYTES
from nbsolve.workspace import Workspace, is_home
from nbsolve.workspace.variables import Variables

MAX_OUTPUT_BYTES = 200_000_000
_MAX_REPORT_BYTES, _KEPT_BYTES = 32_000_000, 20_000
_TICK_SECONDS, _LEAVING_SECONDS = 0.1, 10
_PACKAGE = Path(__file__).parent.parent
# Only the sandbox knows whether it has bash.
_SHELL = ("cmd", "/c") if os.name == "nt" else ("sh", "-c", 'exec "$(command -v bash || echo sh)" -c "$0"')


@dataclass(frozen=True)
class Trial:
    report: Json | None
    output: str
    ending: str  # why there is no report
    timed_out: bool
    seconds: float = 0  # by this process's clock


class Trials:
    def __init__(
        self, task: Task, workspace: Workspace, sandbox: Sandbox, python: Python, scratch: Path
    ) -> None:
        self.task, self.workspace = task, workspace
        self.tick: Callable[[], None] = lambda: None
        self.preload: dict[str, None] = {}
        self.staying = ""  # the job whose process lives on
        self.inputs = scratch / "inputs"  # trials can read this folder, and not change it
        self.variables = Variables(task.cell.namespace if task.cell else {}, self.inputs)
        self.sandbox, self._given_python, self._scratch = sandbox, python, scratch
        self.produced: dict[str, Mapping[str, bytes]] = {}  # files to add to a snapshot, by its digest
        self._server: Process | None = None

    @cached_property
    def _python(self) -> Python:
        return examined(self._given_python, self.sandbox, self.workspace.root, live=bool(self.task.cell))

    @cached_property
    def policy(self) -> Policy:
        write, inputs = self._scratch / "write", self.inputs
        for folder in (write / ".matplotlib", inputs):
            folder.mkdir(parents=True, exist_ok=True)
        # Without its list of fonts, matplotlib spends seconds on making a new one.
        cache = platformdirs.user_cache_path("matplotlib")
        for fonts in () if self.sandbox.foreign else cache.glob("fontlist*.json"):
            shutil.copy(fonts, write / ".matplotlib")
        runtime = (*self._python.runtime, _PACKAGE, inputs)
        read = (*self.workspace.readable, *self._python.editable)
        # The packs' suites hold their tasks' answers, and the browser's bundle is not worth uploading.
        unneeded = (*_PACKAGE.glob("packs/*/suite"), _PACKAGE / "labextension")
        root = self.workspace.root
        hide = [path for path in unneeded if not (root.is_relative_to(path) or path.is_relative_to(root))]
        return Policy(
            write, read, runtime, (*self.workspace.hidden, *hide), self.task.allow_network, self.task.gpu
        )

    def beside(self, name: str) -> "Trials":
        """Trials on a copy of their own, which can run while these do."""
        return self._apart(name, self.sandbox, self._python)

    @cached_property
    def oracle(self) -> "Trials":
        """For a simulator or a judge: a sandbox that no candidate enters, with nbsolve's own Python."""
        oracle = self._apart("oracle", native(self.sandbox), Python.current())
        owner = threading.current_thread()
        oracle.tick = lambda: self.tick() if threading.current_thread() is owner else None
        return oracle

    def copy(self, edits: Edits) -> Path:
        """The folder of a clean snapshot with these edits."""
        self.policy  # noqa: B018  # it makes the folders
        self._snapshot(edits, {})
        return self.workspace.copy

    def start(self, job: str) -> Process:
        """The server, which imports what this job needs while the caller goes on."""
        if not self._server:
            argv = [str(self._python.executable), "-u", str(_PACKAGE / "trial" / "__main__.py"), job]
            self._server = self.sandbox.start(argv, self.policy, cwd=self.policy.write, env=self._env)
        return self._server

    def job(
        self, name: str, edits: Edits, seconds: float, extra: Mapping[str, bytes] = {}, **order: Any
    ) -> Trial:
        """Run `nbsolve.trial.<name>`, or a pack's module by its full name, with these `extra` files.

        With `stay=True` its process lives on for `further` jobs, until anything else is run.
        """
        policy, workspace = self.policy, self.workspace
        self._snapshot(edits, extra)
        places = {
            "root": str(workspace.root),
            "copy": str(workspace.copy),
            "tree": str(policy.write / "tree"),
        }
        editable = sorted({*workspace.editable, *edits} - {CELL})
        job = {
            "job": name,
            "preload": list(self.preload),
            "path": self._path,
            "editable": editable,
            **places,
            **order,
        }
        self.start(name)
        return self._exchange(job, seconds)

    def further(self, seconds: float, **order: Any) -> Trial:
        """Another job for the process that is `staying`, with its state and its files as they are."""
        return self._exchange({"job": self.staying, "stay": True, **order}, seconds)

    def command(self, command: str, edits: Edits, seconds: float) -> Completed:
        policy = self.policy
        self._snapshot(edits, {})
        # A path into the project must lead to the copy.
        inside = re.escape(str(self.workspace.root)) + r"(?=[/\\\s'\"]|$)"
        command = re.sub(rf"(?<![\w/.]){inside}", lambda _: str(self.workspace.copy), command)
        env = {**self._env, "PYTHONPATH": os.pathsep.join(self._path), "PYTHONDONTWRITEBYTECODE": "1"}
        done = self.sandbox.run(
            [*_SHELL, command], policy, cwd=self.workspace.copy, env=env, seconds=seconds, tick=self.tick
        )
        return Completed(done.code, self.tidy(done.output), done.timed_out)

    def sieve_order(self, path: str, variants: Sequence[str], seconds: float) -> Json:
        """Variants of a file as splices, for `trial.sieve`."""
        source, splices = self.workspace.read(path, {}), []
        for variant in variants:
            start = _shared(source, variant)
            tail = _shared(source[start:][::-1], variant[start:][::-1])
            splices.append((start, len(source) - tail, variant[start : len(variant) - tail]))
        return {
            "file": str(self.workspace.copy / path),
            "source": source,
            "splices": splices,
            "seconds": seconds,
            "each": 0.05 + seconds / 200,
        }

    def tidy(self, text: str) -> str:
        """Text with the copy's paths spelt as the user would know them."""
        return text.replace(f"{self.workspace.copy}{os.sep}", "").replace(str(self.policy.write / "tree"), "")

    def leave(self) -> None:
        """End the process that is `staying`, if one is."""
        if self.staying:
            self._exchange({}, _LEAVING_SECONDS)

    def close(self) -> None:
        self._stop()
        if "oracle" in vars(self):
            self.oracle.close()

    def _apart(self, name: str, sandbox: Sandbox, python: Python) -> "Trials":
        scratch = self._scratch / name
        return Trials(self.task, self.workspace.elsewhere(scratch / "write"), sandbox, python, scratch)

    def _stop(self) -> None:
        if self._server:
            with self._server:
                self._server = None

    def _snapshot(self, edits: Edits, extra: Mapping[str, bytes]) -> None:
        self.leave()
        produced = self.produced.get(self.workspace.digest(edits), {}) if self.produced else {}
        self.workspace.snapshot(edits, {**produced, **extra})

    def _exchange(self, job: Json, seconds: float) -> Trial:
        server = self._server
        assert server
        server.sync()
        self.staying, exchange = "", _Exchange(server, json.dumps(job).encode())
        try:
            timed_out = exchange.wait(seconds, self.tick)
        finally:
            if exchange.status is None:
                server.kill()
                exchange.join(2)
                self._stop()
        server.sync()
        # Without its token, a report is not from a process that has stayed.
        ended = not timed_out and (exchange.status is not None or not job.get("stay"))
        report = exchange.report if ended else None
        if report:
            self.preload |= dict.fromkeys(report.get("imported", ()))
            self.staying = job["job"] if job.get("stay") else ""
        return Trial(
            report,
            self.tidy(exchange.output()),
            exchange.ending(timed_out, seconds),
            timed_out,
            exchange.seconds,
        )

    @property
    def _env(self) -> dict[str, str]:
        fixed = {"PYTHONHASHSEED": "0", "PYTHONIOENCODING": "utf-8:replace", "PLOTLY_RENDERER": "json"}
        programs = {"PATH": self._python.search_path} if self.sandbox.foreign else {}
        return {**fixed, **programs, "MPLCONFIGDIR": str(self.policy.write / ".matplotlib")}

    @cached_property
    def _path(self) -> list[str]:
        """Import roots in the user's own folders, with the project's led to the copy."""
        root, roots = self.workspace.root, list(self._python.editable)
        if self.task.cell:
            added = (Path(entry).resolve() for entry in sys.path)
            roots = [
                root,
                *(path for path in added if not any(map(path.is_relative_to, self._installed))),
                *roots,
            ]
        inside = {
            path: self.workspace.copy / path.relative_to(root) for path in roots if path.is_relative_to(root)
        }
        return list(
            dict.fromkeys(str(inside.get(path, path)) for path in roots if path == root or not is_home(path))
        )

    @cached_property
    def _installed(self) -> list[Path]:
        return [path.resolve() for path in Python.current().runtime]


def _shared(one: str, other: str) -> int:
    """The length of their common start."""
    return bisect_left(range(len(one)), True, key=lambda index: not other.startswith(one[: index + 1]))


class _Exchange(threading.Thread):
    """One job's request and output. See `trial.server` for the format."""

    def __init__(self, server: Process, job: bytes) -> None:
        super().__init__(daemon=True)
        self.report: Json | None = None
        self.status: int | None = None
        self.seconds = 0.0
        self._token = secrets.token_hex(TOKEN_BYTES // 2).encode()
        self._request = len(job).to_bytes(8) + job + self._token
        self._pipes: tuple[IO[bytes], IO[bytes]] = server.stdin, server.stdout
        self._kept, self._size = bytearray(), 0

    def run(self) -> None:
        stdin, stdout = self._pipes
        started = time.perf_counter()
        with suppress(OSError, ValueError):  # a server that has died says why in its output
            stdin.write(self._request)
            stdin.flush()
        while self._size < MAX_OUTPUT_BYTES and (line := stdout.readline(_MAX_REPORT_BYTES)):
            if line.startswith(self._token):
                self.seconds = time.perf_counter() - started
                self.status = int(line.split()[1])
                return
            self._size += len(line)
            if line.startswith(REPORT):
                with suppress(ValueError, TypeError, RecursionError):
                    self.report = dict(json.loads(line[len(REPORT) :]))
            else:
                self._kept += line[-_KEPT_BYTES:]
                del self._kept[_KEPT_BYTES : max(_KEPT_BYTES, len(self._kept) - _KEPT_BYTES)]

    def wait(self, seconds: float, tick: Callable[[], None]) -> bool:
        """True if the time ran out."""
        deadline = time.monotonic() + seconds
        self.start()
        while self.is_alive() and time.monotonic() < deadline:
            self.join(_TICK_SECONDS)
            tick()
        return self.is_alive()

    def output(self) -> str:
        return self._kept.decode(errors="replace").strip()

    def ending(self, timed_out: bool, seconds: float) -> str:
        if timed_out:
            return f"It was still running after {seconds:.0f} s (--trial-timeout sets this limit)."
        if self._size >= MAX_OUTPUT_BYTES:
            return f"It printed over {MAX_OUTPUT_BYTES // 10**6} MB."
        if self.status is None or self.status < 0:
            return "The process was killed: it crashed, or ran out of memory."
        return "The process exited before the check had finished."
