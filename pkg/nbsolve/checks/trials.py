"""Runs jobs and commands in the sandbox, each on a clean snapshot."""

import json
import os
import re
import shutil
import sys
import threading
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import platformdirs

from nbsolve.checks.exchange import Exchange
from nbsolve.checks.withheld import withheld
from nbsolve.errors import Paused
from nbsolve.events import Json
from nbsolve.sandbox import Completed, Policy, Process, Python, Sandbox, examined, native
from nbsolve.sandbox.scratch import remove, require_room
from nbsolve.sandbox.warden.tree import notice_in
from nbsolve.task import CELL, Edits, Task
from nbsolve.trial.forks import FORKS
from nbsolve.workspace import Workspace, is_home
from nbsolve.workspace.variables import Variables

_LEAVING_SECONDS = 10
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
        self._identities: list[tuple[int, int]] = []  # of the files in its rules, when it started
        self.is_confined = sandbox.name != "none" and not task.allow_network
        # A command that the server loses is run again, which is harmless only if it can reach nothing outside.
        self._serves_commands = self.is_confined and (FORKS or sandbox.foreign)

    @cached_property
    def _python(self) -> Python:
        return examined(self._given_python, self.sandbox, self.workspace.root, live=bool(self.task.cell))

    @cached_property
    def withheld(self) -> frozenset[Path]:
        return withheld(self.task, self.workspace.readable) if self.sandbox.remote else frozenset()

    def withholds(self, path: Path) -> bool:
        return not self.withheld.isdisjoint((path, *path.parents))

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
        answers = filter(None, os.environ.get("NBSOLVE_WITHHELD", "").split(os.pathsep))  # a benchmark's
        unneeded = (*_PACKAGE.glob("packs/*/suite"), *map(Path, answers), _PACKAGE / "labextension")
        root = self.workspace.root
        hide = [path for path in unneeded if not (root.is_relative_to(path) or path.is_relative_to(root))]
        hide += [*self.workspace.hidden, *self.withheld]
        return Policy(write, read, runtime, tuple(hide), self.task.allow_network, self.task.gpu)

    def beside(self, name: str) -> "Trials":
        """Trials on a copy of their own, which can run while these do."""
        return self._apart(name, self.workspace, self.sandbox, self._python)

    @cached_property
    def oracle(self) -> "Trials":
        """For a simulator or a judge: a sandbox that no candidate enters, with nbsolve's own Python."""
        oracle = self._apart("oracle", self.workspace.as_saved(), native(self.sandbox), Python.current())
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
            self._identities = self.policy.view.identities()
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
        """A job of the warm server. If that fails, as with a broken Python, commands get sandboxes of their own."""
        # A path into the project must lead to the copy.
        inside = re.escape(str(self.workspace.root)) + r"(?=[/\\\s'\"]|$)"
        command = re.sub(rf"(?<![\w/.]){inside}", lambda _: str(self.workspace.copy), command)
        env = {**self._env, "PYTHONPATH": os.pathsep.join(self._path), "PYTHONDONTWRITEBYTECODE": "1"}
        if self._serves_commands:
            order = {"line": command, "env": env, "limit": seconds, "preload": ()}
            if report := self.job("command", edits, seconds + _LEAVING_SECONDS, {}, **order).report:
                return Completed(report["code"], self.tidy(report["output"]), report["timed_out"])
            self._serves_commands = False
        argv, copy = [*_SHELL, command], self.copy(edits)
        done = self.sandbox.run(argv, self.policy, cwd=copy, env=env, seconds=seconds, tick=self.tick)
        if notice_in(done.output):
            self._clear()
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
            "copy": str(self.workspace.copy),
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

    def require_room(self) -> None:
        """After a failure, which says nothing of a candidate if something else has filled the disk."""
        try:
            require_room()
        except Paused:
            self._clear()
            require_room()

    def close(self) -> None:
        self._stop()
        if "oracle" in vars(self):
            self.oracle.close()

    def _apart(self, name: str, workspace: Workspace, sandbox: Sandbox, python: Python) -> "Trials":
        scratch = self._scratch / name
        return Trials(self.task, workspace.elsewhere(scratch / "write"), sandbox, python, scratch)

    def _stop(self) -> None:
        self.staying = ""
        if self._server:
            with self._server:
                self._server = None

    def _clear(self) -> None:
        """Free the room that trials have taken."""
        self._stop()
        for name in ("tree", ".home", ".tmp"):
            remove(self._scratch / "write" / name)

    def _snapshot(self, edits: Edits, extra: Mapping[str, bytes]) -> None:
        self.leave()
        if self._server and (
            self._server.poll() is not None or self._identities != self.policy.view.identities()
        ):
            self._stop()
        produced = self.produced.get(self.workspace.digest(edits), {}) if self.produced else {}
        self.workspace.snapshot(edits, {**produced, **extra}, self._left_out)

    @cached_property
    def _left_out(self) -> list[str]:
        names = self.workspace.entries if self.withheld else ()
        return [name for name in names if self.withholds(self.workspace.root / name)]

    def _exchange(self, job: Json, seconds: float) -> Trial:
        server = self._server
        assert server
        server.sync()
        self.staying, exchange = "", Exchange(server, json.dumps(job).encode())
        try:
            timed_out = exchange.wait(seconds, self.tick)
        finally:
            if exchange.status is None:
                server.kill()
                exchange.join(2)
                self._stop()
        server.sync()
        if exchange.notice:
            self._clear()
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
