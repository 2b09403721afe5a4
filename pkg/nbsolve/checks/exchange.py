"""This end of a job. See `trial.server` for the format."""

import json
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from nbsolve.events import Json
from nbsolve.sandbox import Process
from nbsolve.sandbox.warden.tree import notice_in
from nbsolve.trial.server import REPORT, TOKEN_BYTES

MAX_OUTPUT_BYTES = 200_000_000
_MAX_REPORT_BYTES, _KEPT_BYTES = 32_000_000, 20_000
_TICK_SECONDS = 0.1


class Exchange(threading.Thread):
    """One job's request and output."""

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
        return self._text.removesuffix(self.notice).strip()

    @property
    def notice(self) -> str:
        """Of the limit at which the sandbox stopped it, if it did."""
        return notice_in(self._text) if self.status is None else ""

    def ending(self, timed_out: bool, seconds: float) -> str:
        if timed_out:
            return f"It was still running after {seconds:.0f} s (--trial-timeout sets this limit)."
        if self._size >= MAX_OUTPUT_BYTES:
            return f"It printed over {MAX_OUTPUT_BYTES // 10**6} MB."
        if self.status is None or self.status < 0:
            return self.notice or "The process was killed: it crashed, or ran out of memory."
        return "The process exited before the check had finished."

    @property
    def _text(self) -> str:
        return self._kept.decode(errors="replace").strip()
