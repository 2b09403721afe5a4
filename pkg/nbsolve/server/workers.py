"""The worker processes. Threads tend them, since Jupyter's event loop on Windows cannot start a process."""

import asyncio
import json
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from traitlets.log import get_logger

from nbsolve.errors import Conflict, NbsolveError, UsageError
from nbsolve.events import Json
from nbsolve.installing import command_elsewhere
from nbsolve.sandbox.scratch import clear
from nbsolve.server.refusals import Busy
from nbsolve.workspace.handover import VERSION

_KILL_SECONDS = 0.6  # for a worker to stop by itself


@dataclass(frozen=True)
class Interpreter:
    command: Sequence[str]  # it may have a launcher in front
    env: Mapping[str, str]
    cwd: Path


def lacks_nbsolve(python: str) -> UsageError:
    return UsageError(
        f"The kernel's Python ({python}) has no nbsolve, or an old one: run `%{command_elsewhere()}` in a cell."
    )


class Worker:
    """It owns its folder, which holds the hand-over and its temporary files, and goes when it does."""

    def __init__(self, interpreter: Interpreter, order: Json, folder: Path) -> None:
        self._loop, self._folder, self._python = asyncio.get_running_loop(), folder, interpreter.command[0]
        self.first: asyncio.Future[Json] = self._loop.create_future()
        self.ended = asyncio.Event()
        self.newest: Json = {}
        self._process: subprocess.Popen[bytes] | None = None
        threading.Thread(target=self._tend, args=(interpreter, order), daemon=True).start()

    async def end(self, patience: float = _KILL_SECONDS) -> None:
        """Give it time to end by itself, then kill it. Its sandboxes end with it."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.ended.wait(), patience)
        if self._process and not self.ended.is_set():
            self.interrupt()  # a launcher's child outlives the kill
            self._process.kill()
            await asyncio.to_thread(self._process.wait)

    def interrupt(self) -> None:
        if self._process and self._process.stdin:
            with suppress(OSError):
                self._process.stdin.close()

    def _tend(self, interpreter: Interpreter, order: Json) -> None:
        errors, scratch = self._folder / "errors", self._folder / "tmp"
        try:
            scratch.mkdir()
            with errors.open("wb") as stderr:
                self._process = subprocess.Popen(
                    [*interpreter.command, "-m", "nbsolve.server.worker"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=stderr,
                    cwd=interpreter.cwd,
                    # With a safe path, no file of the project shadows a module.
                    env={**interpreter.env, "TMPDIR": str(scratch), "PYTHONSAFEPATH": "1"},
                    start_new_session=True,  # Ctrl+C in the server's terminal only asks whether to shut down
                )
            self._converse(self._process, order)
            failure = self._failure(self._process.returncode, errors.read_text(errors="replace").strip())
        except OSError as error:
            failure = Conflict(f"Cannot start {self._python}: {error.strerror}.")
        clear(self._folder)
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._finish, failure)

    def _converse(self, process: "subprocess.Popen[bytes]", order: Json) -> None:
        assert process.stdin and process.stdout
        with suppress(OSError, ValueError):  # one that has died says why in its errors
            process.stdin.write(json.dumps(order).encode() + b"\n")
            process.stdin.flush()
        with process.stdout:
            for line in process.stdout:
                with suppress(ValueError, TypeError, RuntimeError):  # a launcher may print too
                    self._loop.call_soon_threadsafe(self._hear, dict(json.loads(line)))
        process.wait()
        self.interrupt()

    def _failure(self, code: int, errors: str) -> NbsolveError:
        """What to say if it ended before its first message."""
        last = errors.rpartition("\n")[2][-500:]
        if "No module named" in last and "nbsolve" in last:
            return lacks_nbsolve(self._python)
        if code > 0:
            get_logger().warning("An nbsolve worker failed:\n%s", errors[-5000:])
        return NbsolveError(f"The worker ended before its task began. {last}".strip())

    def _hear(self, message: Json) -> None:
        self.newest = message
        if not self.first.done():
            self.first.set_result(message)

    def _finish(self, failure: NbsolveError) -> None:
        self.ended.set()
        if not self.first.done():
            self.first.set_exception(failure)


class Workers:
    def __init__(self, home: Path, limit: int) -> None:
        self._home, self._limit = home, limit
        self._started: list[Worker] = []

    @property
    def running(self) -> list[Worker]:
        self._started = [worker for worker in self._started if not worker.ended.is_set()]
        return self._started

    def of(self, session: str) -> Worker | None:
        return next(
            (worker for worker in reversed(self.running) if worker.newest.get("session") == session), None
        )

    def require_room(self) -> None:
        if len(self.running) >= self._limit:
            raise Busy(f"This server runs at most {self._limit} tasks at once: stop one, or wait for it.")

    async def start(self, interpreter: Interpreter, order: Json, folder: Path) -> Json:
        """The worker's first message."""
        self.require_room()
        order = {"version": VERSION, "home": str(self._home), "folder": str(folder), **order}
        self._started.append(worker := Worker(interpreter, order, folder))
        message = await worker.first
        if "problem" in message:
            raise (UsageError if message["usage"] else Conflict)(message["problem"])
        return message

    async def close(self) -> None:
        for worker in (workers := self.running):
            worker.interrupt()
        await asyncio.gather(*(worker.end(2) for worker in workers))
