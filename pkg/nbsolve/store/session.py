"""A session is an append-only log with blobs, an inbox and one writer."""

import hashlib
import json
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import filelock

from nbsolve.errors import Conflict, UsageError
from nbsolve.events import FORMAT, Event, Kind, State


class Session:
    def __init__(self, folder: Path) -> None:
        self.id = folder.name
        self._folder = folder
        self._log = folder / "log.jsonl"
        self._lock = filelock.FileLock(folder / "writer.lock")
        self.state = self._replay()

    def events(self) -> list[Event]:
        # What follows the last line end was cut short by a crash, or is being written now.
        try:
            header, *entries = map(json.loads, self._log.read_bytes().split(b"\n")[:-1])
            if header["format"] > FORMAT:
                raise UsageError(f"Session {self.id} was written by a newer nbsolve: upgrade to open it.")
            return [Event(**entry) for entry in entries]
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise UsageError(f"The log of session {self.id} is damaged: {error}") from None

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            self._lock.acquire(timeout=1)
        except filelock.Timeout:
            raise Conflict(f"Session {self.id} is still running.") from None
        try:
            with self._log.open("r+b") as log:
                log.truncate(log.read().rfind(b"\n") + 1)
            self.state = self._replay()
            yield
        finally:
            self._lock.release()

    @property
    def has_writer(self) -> bool:
        try:
            with filelock.FileLock(self._lock.lock_file, timeout=0):
                return False
        except filelock.Timeout:
            return True

    def log(self, kind: Kind, **data: Any) -> None:
        assert self._lock.is_locked
        line = json.dumps(asdict(Event(kind, time.time(), data)))
        with self._log.open("a", encoding="ascii", newline="\n") as log:
            log.write(line + "\n")
        self.state.add(Event(**json.loads(line)))

    def keep(self, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()
        _write_whole(self._folder / "blobs" / digest, content)
        return digest

    def blob(self, digest: str) -> bytes:
        return (self._folder / "blobs" / digest).read_bytes()

    def post(self, kind: Kind, **data: Any) -> None:
        """Leave a message for the session's writer, from any process."""
        name = f"{time.time_ns()}-{secrets.token_hex(4)}.json"
        _write_whole(self._folder / "inbox" / name, json.dumps([kind, data]).encode())

    def receive(self) -> list[Kind]:
        """Move the inbox's messages into the log."""
        kinds = []
        for message in sorted((self._folder / "inbox").glob("*.json")):
            kind, data = json.loads(message.read_bytes())
            self.log(kind, **data)
            message.unlink()
            kinds.append(kind)
        return kinds

    def _replay(self) -> State:
        state = State(self.id)
        for event in self.events():
            state.add(event)
        return state


class Store:
    def __init__(self, home: Path) -> None:
        self._folder = home / "sessions"

    def create(self) -> Session:
        folder = self._folder / f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(3)}"
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for part in ("", "blobs", "inbox"):
                (folder / part).mkdir(mode=0o700)
            _write_whole(folder / "log.jsonl", json.dumps({"format": FORMAT}).encode() + b"\n")
        except OSError as error:
            raise UsageError(f"Cannot keep sessions in {self._folder}: {error.strerror}.") from None
        return Session(folder)

    def open(self, name: str) -> Session:
        """`name` is a session's id, or a start or an end that only one id has."""
        found = [
            folder for folder in self._folders() if folder.name.startswith(name) or folder.name.endswith(name)
        ]
        if len(found) != 1 or not name:
            problem = "More than one session matches" if found else "There is no session"
            raise UsageError(f"{problem} {name!r}: `nbsolve sessions` lists them.")
        return _settled(Session(found[0]))

    def sessions(self) -> list[Session]:
        """Newest first. One that cannot be read is left out; `open` says why."""
        sessions = []
        for folder in self._folders():
            try:
                sessions.append(_settled(Session(folder)))
            except UsageError:
                continue
        return sorted(sessions, key=lambda session: session.state.started, reverse=True)

    def _folders(self) -> list[Path]:
        return [log.parent for log in self._folder.glob("*/log.jsonl")]


def _settled(session: Session) -> Session:
    if session.state.status == "running" and not session.has_writer:
        session.state.status, session.state.reason = "cancelled", "Its process ended before it did."
    return session


def _write_whole(path: Path, content: bytes) -> None:
    partial = path.with_suffix(".partial")
    partial.write_bytes(content)
    partial.replace(path)
