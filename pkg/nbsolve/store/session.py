"""A session is an append-only log with blobs, an inbox and one writer."""

import hashlib
import json
import os
import secrets
import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import filelock

from nbsolve.changes import Change, apply_changes, intent_of, settle_changes
from nbsolve.errors import Conflict, NbsolveError, Paused, UsageError
from nbsolve.events import CHILD, FORMAT, Event, Json, Kind, State
from nbsolve.store import records

LOG, JOURNALS = "log.jsonl", "changing"
_LOCK = "writer.lock"
_CRASHED = "Its process ended before it did."
_A_ROLES_WORK = ("map", "request", "response", "tool", "note")


class Unsaved(Paused):
    """The disk is full, or will not be written. The log is whole up to here, so the task can be resumed."""

    def __init__(self, error: OSError) -> None:
        super().__init__(f"Its work cannot be saved: {error.strerror or error}. Mend that, and go on.")


class Session:
    def __init__(self, folder: Path) -> None:
        self.id = folder.name
        self._folder, self._log = folder, folder / LOG
        self.blobs = folder.with_name(task_of(self.id)) / "blobs"
        self._child: Session | None = None  # the one that is at work
        self._journal = folder.parent.with_name(JOURNALS) / self.id  # it is there during an Apply or an Undo
        self.state = State(self.id)
        self.position = 0  # in the log, of the first byte that `state` does not yet count
        self._sum = ""
        self._damaged: list[int] = []  # the events that fail their checksum
        self.follow()

    def events(self) -> list[Event]:
        with self._reading():
            return records.read(self._lines(0)[0], "")[0]

    def follow(self) -> list[Event]:
        """Bring `state` up to date, and return the events that are new to it."""
        known, events = self.state.events, self._catch_up()
        if self._journal.exists() and not self.has_writer:
            try:
                with self.writing():  # which settles it
                    return self.events()[known : self.state.events]
            except (NbsolveError, OSError) as error:  # the session can still be read
                self.state.remarks = [str(error)]
        if self.state.status == "running" and self.state.clock and not self.has_writer:
            events += self._catch_up()  # the writer may have finished just now
            if self.state.clock:
                self.state.status, self.state.reason = "paused", _CRASHED
        return events

    @contextmanager
    def writing(self) -> Iterator[None]:
        """The new writer first makes good what a killed one left."""
        self._catch_up()  # taking the lock would bring back the folder of a deleted session
        with writer_of(self._folder, self._lock):
            self._catch_up()
            if self._lock.lock_counter == 1:
                if self.state.clock:
                    self._append(
                        "finished", self._log.stat().st_mtime, {"status": "paused", "reason": _CRASHED}
                    )
                if self._journal.exists():
                    self._settle()
            yield

    @property
    def has_writer(self) -> bool:
        try:
            with filelock.FileLock(self._folder / _LOCK, timeout=0):
                return False
        except filelock.Timeout:
            return True

    def log(self, kind: Kind, **data: Any) -> None:
        self._append(kind, time.time(), data)
        if self._child and kind in _A_ROLES_WORK:
            self._child.log(kind, **data)

    @contextmanager
    def child(self, name: str, role: str, plan: Json) -> Iterator["Session"]:
        """The session of a role, in which `plan` overrides this one's. The caller logs how it has finished.

        Its work is logged here first, and then there: so this log alone holds the budget, and can be resumed.
        """
        if name not in self.state.roles:
            self.log("role", name=name, role=role, summary=f"The {role} starts, in a session of its own")
        folder = self._folder.with_name(self.state.children[name])
        if not (folder / LOG).exists():
            with _saving():
                folder.mkdir(mode=0o700, exist_ok=True)
                write_whole(folder / LOG, records.HEADER)
        with (child := Session(folder)).writing():
            kind: Kind = "resumed" if child.state.plan else "started"
            about = {"arguments": self.state.arguments, "plan": self.state.plan | plan}
            child.log(kind, **about, needs=self.state.needs, parent=self.id, role=role, revised=False)
            self._child = child
            try:
                yield child
            finally:
                self._child = None

    def halt(self, reason: str) -> None:
        """End a run that cannot record its own ending. If this cannot be logged either, it reads as killed."""
        try:
            self.log("finished", status="paused", reason=reason)
        except Unsaved:
            self.state.status, self.state.reason = "paused", reason

    def extended(self, kind: Kind, **data: Any) -> bytes:
        """A copy of the log with one more event."""
        line = records.line_of(Event(kind, time.time(), data), self._sum)
        return self._log.read_bytes()[: self.position] + line

    def beat(self) -> None:
        """Mark the time, so that a run which is killed is charged up to here."""
        os.utime(self._log)

    def keep(self, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()
        if not (blob := self.blobs / digest).exists():
            with _saving():
                write_whole(blob, content)
        return digest

    def blob(self, digest: str) -> bytes:
        content = (self.blobs / digest).read_bytes()
        if hashlib.sha256(content).hexdigest() != digest:
            raise UsageError(f"Session {self.id} is damaged: blob {digest[:12]} fails its hash.")
        return content

    @property
    def damage(self) -> list[str]:
        """Each record and blob that is not as it was written."""
        faults = [f"record {index + 1} fails its checksum" for index in self._damaged]
        names = os.listdir(self.blobs) if self.blobs.is_dir() else []  # noqa: PTH208 (there are thousands)
        kept = {name for name in names if "." not in name}
        for name in kept:
            with open(f"{self.blobs}/{name}", "rb", buffering=0) as blob:  # noqa: PTH123
                if hashlib.sha256(blob.read()).hexdigest() != name:
                    faults.append(f"blob {name[:12]} fails its hash")
        return faults + [f"blob {name[:12]} is missing" for name in sorted(self.state.evidence_blobs - kept)]

    def showing(self) -> AbstractContextManager[None]:
        """Around a view of the state, since a record that fails its checksum may lack anything."""
        return self._reading() if self._damaged else nullcontext()

    def require_intact(self) -> None:
        """Before it is resumed, forked or applied. Blobs are checked as they are read."""
        self._require_task()
        if self._damaged:
            raise UsageError(f"Session {self.id} is damaged: {self.damage[0]}.")

    def changes(self, held: Collection[str] = (), proposal: Json | None = None) -> list[Change]:
        """What Apply writes to files. `held` are the paths in the workspace to leave out."""
        skipped = {Path(self.state.plan["workspace"], name) for name in held}
        with self._reading():
            return [
                Change(path, self.blob(each["before"]) if each["before"] else None, self.blob(each["after"]))
                for each in (proposal or self.state.proposal or {}).get("changes", ())
                if (path := Path(each["path"])) not in skipped
            ]

    def set_applied(self, applied: bool, held: Collection[str]) -> None:
        """Apply or Undo. The files and the log change together or not at all, wherever the process ends."""
        if self._journal.exists():
            raise Conflict(
                f"The last change of session {self.id} cannot be logged yet: make room on the disk."
            )
        intent = {"applied": applied, "held": list(held)}
        if not (changes := self._intended(intent)):
            self.log("applied" if applied else "undone", held=list(held))
            return
        apply_changes(changes, self._journal, intent)
        self._conclude(applied)

    def post(self, kind: Kind, **data: Any) -> None:
        """Leave a message for the session's writer, from any process."""
        self._require_task()
        name = f"{time.time_ns()}-{secrets.token_hex(4)}.json"
        with _saving():
            (self._folder / "inbox").mkdir(mode=0o700, exist_ok=True)  # a copy may have lost an empty folder
            write_whole(self._folder / "inbox" / name, json.dumps([kind, data]).encode())

    def receive(self) -> None:
        """Move the inbox's messages into the log, each once, even if a crash came between the two steps."""
        for message in self._letters():
            if message.stem not in self.state.letters:
                kind, data = json.loads(message.read_bytes())
                self.log(kind, **data, letter=message.stem)
            message.unlink()

    @cached_property
    def _lock(self) -> filelock.BaseFileLock:
        return filelock.FileLock(self._folder / _LOCK)

    def _letters(self) -> list[Path]:
        inbox = f"{self._folder}/inbox"
        try:
            names = os.listdir(inbox)  # noqa: PTH208 (every tick looks)
        except OSError:
            return []
        return [Path(inbox, name) for name in sorted(names) if name.endswith(".json")]

    def _require_task(self) -> None:
        if role := self.state.role:
            raise UsageError(
                f"Session {self.id} is the {role} of a task: use its parent, {self.state.parent}."
            )

    def _intended(self, intent: Json) -> list[Change]:
        return [change if intent["applied"] else change.reversed() for change in self.changes(intent["held"])]

    def _conclude(self, applied: bool) -> None:
        try:
            self.log("applied" if applied else "undone")
        except Unsaved:  # the files are written, and the journal stays for the next writer to log that
            self.state.applied = applied
        else:
            self._journal.unlink()

    def _settle(self) -> None:
        intent = intent_of(self._journal)
        if not intent or intent["applied"] == self.state.logged_as_applied:
            self._journal.unlink()
        # What a front end holds was its to change, and it never heard that the rest was done.
        elif settle_changes(self._intended(intent), self._journal, may_finish=not intent["held"]):
            self._conclude(intent["applied"])
        else:
            self.state.applied = self.state.logged_as_applied
            with suppress(Unsaved):
                what = "Apply" if intent["applied"] else "Undo"
                self.log("remark", summary=f"{what} was cut short, and has been taken back.")
            self._journal.unlink()

    def _append(self, kind: Kind, when: float, data: Json) -> None:
        assert self._lock.is_locked
        with _saving(), self._log.open("r+b") as log:
            if log.seek(0, os.SEEK_END) != self.position:
                self._catch_up()  # an interrupt may have come between the last write and its reading
                log.truncate(log.seek(self.position))  # what a crash or a full disk cut short
            log.write(line := records.line_of(Event(kind, when, data), self._sum))
        with self._reading():
            self._take_in([line], self.position + len(line))

    def _catch_up(self) -> list[Event]:
        with self._reading():
            return self._take_in(*self._lines(self.position))

    def _take_in(self, lines: list[bytes], end: int) -> list[Event]:
        events, last, damaged = records.read(lines, self._sum)
        self.position, self._sum = end, last
        self._damaged += [self.state.events + index for index in damaged]
        for event in events:
            self.state.add(event)
        return events

    def _lines(self, position: int) -> tuple[list[bytes], int]:
        """What follows the last line end was cut short by a crash, or is being written now."""
        with self._log.open("rb") as log:
            log.seek(position)
            *lines, rest = log.read().split(b"\n")
            if position == 0 and json.loads(lines.pop(0))["format"] > FORMAT:
                raise UsageError(f"Session {self.id} was written by a newer nbsolve: upgrade to open it.")
            return lines, log.tell() - len(rest)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            problem = f"is damaged: {error}" if self._log.exists() else "has been deleted."
            raise UsageError(f"Session {self.id} {problem}") from None


def task_of(session: str) -> str:
    """For a role's session, its parent's id. For any other, its own."""
    parent, _, number = session.rpartition(CHILD)
    return parent if parent and number.isdecimal() else session


@contextmanager
def writer_of(folder: Path, lock: filelock.BaseFileLock | None = None) -> Iterator[None]:
    """With its own `lock`, a holder may enter again."""
    lock = lock or filelock.FileLock(folder / _LOCK)
    try:
        lock.acquire(timeout=1)
    except filelock.Timeout:
        raise Conflict(f"Session {folder.name} is still running.") from None
    except OSError as error:
        raise Unsaved(error) from None
    try:
        yield
    finally:
        lock.release()


def write_whole(path: Path, content: bytes) -> None:
    """No reader sees it half written. For nbsolve's own files: `changes.py` writes the user's."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    except OSError:
        partial.unlink(missing_ok=True)
        raise


@contextmanager
def _saving() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unsaved(error) from None
