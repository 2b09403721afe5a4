"""A command in a container or on another machine, seen from here. `warden.guest` is the other end."""

import base64
import io
import json
import os
import select
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Protocol, cast

from nbsolve.errors import SandboxError
from nbsolve.sandbox.cargo import Cargo
from nbsolve.sandbox.process import PATIENCE_SECONDS, TICK_SECONDS, Process
from nbsolve.sandbox.warden.ferry import MAX_BYTES, TooMuch
from nbsolve.sandbox.warden.guest import MARK
from nbsolve.sandbox.warden.tree import stopped

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

# The guest's modules come first on its input, so an image needs nothing of nbsolve's.
BOOT = """
import json, sys
if sys.version_info < (3, 9): sys.exit("its python3 is older than 3.9")
for name, source in json.loads(sys.stdin.buffer.readline()):
    module = sys.modules["warden." + name] = type(sys)(name)
    module.__package__ = "warden"
    exec(source, vars(module))
module.main()
"""
_MODULES = ("disk", "tree", "posix", "ferry", "guest")
_BATCH_BYTES = 1 << 20
_START_SECONDS, _SYNC_SECONDS = 120, 600
_KILLED = 137
_GARBLED = (ArithmeticError, LookupError, OSError, RecursionError, TooMuch, TypeError, ValueError, zlib.error)


class Channel(Protocol):
    """The input and output of a Python that runs `BOOT`."""

    def send(self, data: bytes) -> None: ...

    def __iter__(self) -> Iterator[bytes]: ...

    def close(self) -> None:
        """Remove the container or machine, and wait until it is gone. It may be called again."""


class GuestProcess(Process):
    def __init__(self, channel: Channel, orders: dict[str, Any], cargo: Cargo | None = None) -> None:
        """With no `cargo`, the guest has this machine's files mounted."""
        self._channel, self._cargo = channel, cargo
        self._sending, self._code = threading.Lock(), cast(int | None, None)
        self._ready, self._is_ending = False, False
        self._answered, self._ended = threading.Event(), threading.Event()
        self._remarks = b""  # the engine's own words, which say why it has failed
        reading, self._printing = os.pipe()
        os.set_blocking(self._printing, False)
        self.stdin, self.stdout = cast(IO[bytes], _Input(self)), os.fdopen(reading, "rb")
        threading.Thread(target=self._listen, daemon=True).start()
        try:
            self._send([_modules()])
            self._answered.wait(_START_SECONDS)
            if not self._ready:
                said = self._remarks.decode(errors="replace").strip().rpartition("\n")[2]
                raise SandboxError(f"The sandbox could not start: {said or 'it gave no answer'}")
            self._send(chain([["orders", orders]], cargo.outgoing() if cargo else (), [["start"]]))
        except BaseException:
            channel.close()
            self.__exit__()
            raise

    def poll(self) -> int | None:
        return self._code if self._ended.is_set() else None

    def kill(self) -> None:
        self._is_ending = True
        try:
            self._send([["kill"]])
            self._wait(PATIENCE_SECONDS)
        finally:
            self._channel.close()
        self._wait(PATIENCE_SECONDS)

    def sync(self) -> None:
        self._answered.clear()
        if self._cargo and self._code is None:
            self._send(chain(self._cargo.outgoing(), [["sync"]]))
            if not self._answered.wait(_SYNC_SECONDS):
                raise SandboxError("The sandbox does not answer.")

    def _wait(self, seconds: float) -> None:
        self._ended.wait(seconds)

    def _type(self, data: bytes) -> None:
        self._send([["input", base64.b64encode(self._cargo.censor(data) if self._cargo else data).decode()]])

    def _send(self, requests: Iterable[list[Any]]) -> None:
        with self._sending, suppress(OSError):  # the listener learns why the guest has gone
            batch = bytearray()
            for request in requests if self._code is None else ():
                batch += json.dumps(request).encode() + b"\n"
                while len(batch) > _BATCH_BYTES:
                    self._channel.send(bytes(batch[:_BATCH_BYTES]))
                    del batch[:_BATCH_BYTES]
            if batch:
                self._channel.send(bytes(batch))

    def _listen(self) -> None:
        code = None
        try:
            code = self._follow()
        except _GARBLED as error:
            self._remarks += (
                stopped(str(error)).encode(errors="replace") if self._ready else str(error).encode()
            )
        else:
            if self._ready and not self._is_ending:
                self._remarks += stopped("its container or machine has gone").encode()
        finally:
            self._code = _KILLED if code is None else code
            try:
                self._print(self._remarks if code is None else b"")
                self._channel.close()
            finally:
                self._ended.set()
                self._answered.set()
                os.close(self._printing)

    def _follow(self) -> int | None:
        """The exit status, if the guest lives to tell it."""
        for line in _lines(self._channel):
            remark, marked, reply = line.partition(MARK.encode())
            self._remarks = (self._remarks + remark)[-2000:]
            match json.loads(reply) if marked else None:
                case ["output", data]:
                    self._print(base64.b64decode(data))
                case ["exit", code]:
                    return int(code)
                case ["ready" | "synced"]:
                    self._ready, self._remarks = True, b""
                    self._answered.set()
                case [*change] if self._cargo:
                    self._cargo.receive(change)
        return None

    def _print(self, data: bytes) -> None:
        """A reader may hold a command up, but not its end."""
        with suppress(BrokenPipeError):
            waiting = select.poll()
            waiting.register(self._printing, select.POLLOUT)
            while data and (
                waiting.poll(0 if self._is_ending else TICK_SECONDS * 1000) or not self._is_ending
            ):
                with suppress(BlockingIOError):
                    data = data[os.write(self._printing, data) :]


class _Input(io.RawIOBase):
    def __init__(self, process: GuestProcess) -> None:
        self._type = process._type

    def writable(self) -> bool:
        return True

    def write(self, data: "ReadableBuffer") -> int:
        if self.closed:
            raise ValueError("write to closed file")
        if whole := bytes(data):
            self._type(whole)
        return len(whole)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._type(b"")


@cache
def _modules() -> list[Any]:
    return [[name, (Path(__file__).parent / "warden" / f"{name}.py").read_text("utf-8")] for name in _MODULES]


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    line = bytearray()
    for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield bytes(line + end + b"\n")
            line.clear()
        line += rest
        if len(line) > 2 * MAX_BYTES:
            raise TooMuch("one line of its answer")
    yield bytes(line.partition(MARK.encode())[0])
