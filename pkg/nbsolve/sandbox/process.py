"""A sandboxed process tree, seen from outside."""

import marshal
import os
import subprocess
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any, Self, cast

from nbsolve.errors import SandboxError
from nbsolve.trial.ends import Ends

TICK_SECONDS = 0.1
PATIENCE_SECONDS = 10
_BOOT = "import sys; sys.path += sys.argv[1:]; from warden.main import main; main()"


@dataclass(frozen=True)
class Completed:
    code: int
    """The exit status, or 128 + the number of the signal that ended the command."""
    output: str
    timed_out: bool


class Process(ABC):
    """A command under a warden (see `warden`), with stderr merged into stdout."""

    stdin: IO[bytes]
    stdout: IO[bytes]

    @abstractmethod
    def poll(self) -> int | None:
        """The exit status, once the whole tree has ended."""

    @abstractmethod
    def kill(self) -> None:
        """End the whole tree, and wait until it is gone. What it wrote can still be read."""

    def sync(self) -> None:  # noqa: B027 (most commands share this machine's files)
        """Have a running command and this process see each other's changes to files."""

    @abstractmethod
    def _wait(self, seconds: float) -> None:
        """Until the tree has ended, or the time is up."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        with suppress(OSError):
            self.stdin.close()
        self.stdout.close()

    def finish(self, seconds: float, tick: Callable[[], None]) -> Completed:
        """Give no more input, and collect the output until the command ends or its time is up."""
        deadline = time.monotonic() + seconds
        with suppress(OSError):
            self.stdin.close()
        output = _Output(os.dup(self.stdout.fileno()))
        output.start()
        while self.poll() is None and (left := deadline - time.monotonic()) > 0:
            if output.is_alive():  # the warden holds the pipe to the end, so this wakes as it exits
                output.join(min(left, TICK_SECONDS))
            else:
                self._wait(min(left, TICK_SECONDS))
            tick()
        timed_out = self.poll() is None
        self.kill()
        output.join(2)  # without isolation, a process that got away may hold the pipe open
        return Completed(cast(int, self.poll()), output.ends.text(), timed_out)


class LocalProcess(Process):
    def __init__(self, orders: dict[str, Any]) -> None:
        message = marshal.dumps({**orders, "parent": os.getpid()})
        psutil = find_spec("psutil")
        assert psutil and psutil.origin
        imports = (Path(__file__).parent, Path(psutil.origin).parent.parent)
        try:
            self._warden = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _BOOT, *imports],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=Path(sys.executable).anchor,
                env={
                    name: os.environ[name] for name in ("LD_LIBRARY_PATH", "SYSTEMROOT") if name in os.environ
                },
                start_new_session=True,  # a signal to the kernel's group must not take the warden first
            )
        except OSError as error:
            raise SandboxError(f"The sandbox could not start: {error}") from error
        self.stdin = cast(IO[bytes], self._warden.stdin)
        self.stdout = cast(IO[bytes], self._warden.stdout)
        try:
            with suppress(BrokenPipeError):  # the warden's output says why it ended
                self.stdin.write(len(message).to_bytes(8) + message)
                self.stdin.flush()
        except BaseException:
            self._warden.kill()
            self.__exit__()
            raise

    def poll(self) -> int | None:
        code = self._warden.poll()
        return 128 - code if code is not None and code < 0 else code

    def kill(self) -> None:
        patience = time.monotonic() + PATIENCE_SECONDS
        while self.poll() is None:
            from nbsolve.sandbox.warden.tree import kill_descendants

            kill_descendants(self._warden.pid)
            if time.monotonic() > patience:  # the warden is stopped, or its child is stuck in the kernel
                self._warden.kill()
            self._wait(TICK_SECONDS)

    def _wait(self, seconds: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._warden.wait(seconds)


class _Output(threading.Thread):
    """Drains a pipe, and keeps both ends of what came."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(daemon=True)
        self._descriptor, self.ends = descriptor, Ends()

    def run(self) -> None:
        while chunk := os.read(self._descriptor, 1 << 16):
            self.ends.add(chunk)
        os.close(self._descriptor)
