"""Messages between the simulator and the user's code. Only JSON and doubles cross, so neither can run the other."""

from __future__ import annotations

import os
import struct
from typing import Any

BEGIN, QUESTION, ANSWER = b"B", b"Q", b"A"
_HEAD = struct.Struct("=cI")
_MAX_BYTES = 1 << 20


class Hangup(Exception):
    pass


class Wire:
    """One end of a pair of named pipes, which the host holds open until either side has ended."""

    def __init__(self, job: dict[str, Any]) -> None:
        self._paths = job["incoming"], job["outgoing"]

    def __enter__(self) -> Wire:
        # An open that blocked would wait for ever for a side that has already ended.
        self._incoming = os.fdopen(os.open(self._paths[0], os.O_RDONLY | os.O_NONBLOCK), "rb")
        try:
            self._outgoing = os.open(self._paths[1], os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            self._incoming.close()
            raise Hangup from None
        os.set_blocking(self._incoming.fileno(), True)
        os.set_blocking(self._outgoing, True)
        return self

    def __exit__(self, *_: object) -> None:
        self._incoming.close()
        os.close(self._outgoing)

    def send(self, kind: bytes, body: bytes) -> None:
        message = _HEAD.pack(kind, len(body)) + body
        try:
            while message:
                message = message[os.write(self._outgoing, message) :]
        except BrokenPipeError:
            raise Hangup from None

    def receive(self) -> tuple[bytes, bytes]:
        if len(head := self._incoming.read(_HEAD.size)) == _HEAD.size:
            kind, size = _HEAD.unpack(head)
            if size <= _MAX_BYTES and len(body := self._incoming.read(size)) == size:
                return kind, body
        raise Hangup
