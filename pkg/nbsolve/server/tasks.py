"""Starts and stops hosted tasks: on which interpreter, in which folder, and only inside the root."""

import asyncio
import os
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from nbsolve.errors import Conflict, UsageError
from nbsolve.events import Json
from nbsolve.hosts.root import Root
from nbsolve.server import intents, shapes
from nbsolve.server.handovers import Handovers, interpreter_in
from nbsolve.server.requests import TaskRequest
from nbsolve.server.sessions import Sessions
from nbsolve.server.workers import Interpreter, Workers

_STOP_SECONDS = 1


class Tasks:
    def __init__(self, root: Root, sessions: Sessions, workers: Workers, kernels: Any) -> None:
        self._root, self._sessions, self._workers, self._kernels = root, sessions, workers, kernels
        self._handovers = Handovers()

    async def start(self, request: TaskRequest) -> Json:
        folder = self._handovers.take(request.handover) if request.handover else self._handovers.folder()
        try:
            reply = await self._start(request, folder)
        except BaseException:
            await asyncio.to_thread(shutil.rmtree, folder, True)
            raise
        if "session" in reply:
            return {"view": await self._sessions.view(reply["session"])}
        await asyncio.to_thread(shutil.rmtree, folder, True)
        return {"plan": shapes.preview(reply["plan"])} if "plan" in reply else reply

    async def cancel(self, name: str) -> Json:
        """It returns once the session has stopped, or after a second."""
        deadline = time.monotonic() + _STOP_SECONDS
        result = await self._sessions.open(name)
        with suppress(UsageError):  # it has ended just now
            await asyncio.to_thread(result.cancel)
            if worker := self._workers.of(name):
                await worker.end()
                if (await self._sessions.view(name))["status"] == "paused":  # as a killed run reads
                    await asyncio.to_thread(result.cancel)
        return await self._sessions.wait(name, deadline - time.monotonic())

    def activity(self, name: str) -> Json | None:
        worker = self._workers.of(name)
        return worker.newest if worker else None

    async def close(self) -> None:
        await self._workers.close()
        self._handovers.close()

    async def _start(self, request: TaskRequest, folder: Path) -> Json:
        self._workers.require_room()
        notebook = self._root.path(request.notebook) if request.notebook else None
        beside = request.notebook.rpartition("/")[0] if request.notebook else request.folder
        cwd = self._root.path(beside or "")
        if not cwd.is_dir():
            raise UsageError(f"There is no folder {self._root.file(cwd)}.")
        kernel = self._kernel(request.kernel)
        if request.command in ("solve", "ask", "inspect"):
            intent = intents.new_task(request, self._root, bool(kernel))
        elif request.session:
            intent = intents.continuation(request, (await self._sessions.open(request.session)).state)
        else:
            raise UsageError(f"{request.command} needs a session.")
        if not intent.cell:
            interpreter = _interpreter_of(kernel, cwd)
        elif not kernel:
            raise Conflict("This needs the notebook's variables, and it has no running Python kernel.")
        else:
            asked = intent.cell.model_dump() | {"goal": intent.goal, "runs": intent.runs}
            asked["notebook"] = str(notebook or "")
            if not request.handover:
                return self._handovers.ask(asked)
            interpreter = await asyncio.to_thread(interpreter_in, folder, asked)
        await asyncio.to_thread(self._root.confine, intent.options, self._root.inside(interpreter.cwd))
        order = {"arguments": intent.arguments, "typed": intent.typed, "is_kernels": bool(kernel)}
        return await self._workers.start(interpreter, order, folder)

    def _kernel(self, name: str | None) -> Any:
        """Its manager, if it is a Python kernel that is still there."""
        kernel = name and name in self._kernels and self._kernels.get_kernel(name)
        return kernel if kernel and kernel.kernel_spec.language.lower().startswith("python") else None


def _interpreter_of(kernel: Any, cwd: Path) -> Interpreter:
    """From the kernel's specification, so that a busy kernel need not be asked. The server's, if that does not tell."""
    command = kernel.format_kernel_cmd() if kernel else []
    if "-m" not in command:
        return Interpreter([sys.executable], os.environ, cwd)
    added = {name: os.path.expandvars(value) for name, value in kernel.kernel_spec.env.items()}
    return Interpreter(command[: command.index("-m")], {**os.environ, **added}, cwd)
