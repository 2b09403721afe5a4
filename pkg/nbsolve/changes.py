"""The only code that writes to the user's files."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

from nbsolve.errors import Conflict
from nbsolve.events import Json
from nbsolve.places import home

# A journal's first byte. It is changed in place, which takes no room on a full disk.
_STAGING, _WRITING, _REVERTING = b"S", b"W", b"R"


@dataclass(frozen=True)
class Change:
    path: Path
    before: bytes | None  # None where there is no file
    after: bytes | None

    def reversed(self) -> "Change":
        return Change(self.path, self.after, self.before)


def apply_changes(changes: Sequence[Change], journal: Path | None = None, intent: Json | None = None) -> None:
    """Make all of the changes or none.

    With a `journal`, that also holds if the process is killed: see `settle_changes`. It keeps the caller's
    `intent`, and after a success it stays until the caller has recorded that and removed it.
    """
    with _turn():
        try:
            for change in changes:
                _require_writable(change)
        except OSError as error:
            raise _refusal(error.filename, error) from None
        missing = {str(folder) for each in changes for folder in each.path.parents if not folder.exists()}
        record = {"intent": intent, "token": secrets.token_hex(4), "folders": sorted(missing, reverse=True)}
        _Transaction(changes, journal, record, _STAGING).run()


def intent_of(journal: Path) -> Json | None:
    """None if the journal was cut short, and so no file has been touched."""
    try:
        return dict(json.loads(journal.read_bytes()[1:])["intent"])
    except ValueError:
        return None


def settle_changes(changes: Sequence[Change], journal: Path, may_finish: bool) -> bool:
    """Finish what a killed `apply_changes` began, or else take it back. The result is whether it is finished.

    Either way, a file that the user has changed since stays as it is.
    """
    with _turn():
        content = journal.read_bytes()
        transaction = _Transaction(changes, journal, json.loads(content[1:]), content[:1])
        with suppress(OSError):
            if may_finish and transaction.finish():
                return True
        transaction.revert()
        return False


def holds(path: Path, content: bytes | None) -> bool:
    """In small steps: for a large notebook, a second copy in memory costs more than the edit."""
    if path.resolve() != path:
        return False
    if content is None:
        return not os.path.lexists(path)
    if not path.is_file():
        return False
    with path.open("rb") as file:
        while step := file.read(2**16):
            if not content.startswith(step, file.tell() - len(step)):
                return False
        return file.tell() == len(content)


class _Transaction:
    """Each new text is staged beside its file before any file changes, so a full disk is met in time."""

    def __init__(self, changes: Sequence[Change], journal: Path | None, record: Json, phase: bytes) -> None:
        self._journal, self._record, self._phase = journal, record, phase
        self._staged = {
            change.path.with_name(f".{change.path.name[:40]}.{record['token']}-{number}.nbsolve"): change
            for number, change in enumerate(changes)
            if change.after != change.before
        }

    def run(self) -> None:
        place = self._journal  # a failed write names no file
        try:
            if self._journal:
                self._journal.parent.mkdir(mode=0o700, exist_ok=True)
                self._journal.write_bytes(_STAGING + json.dumps(self._record).encode())
            for staged, change in self._staged.items():
                place = change.path
                _stage(staged, change)
            self._enter(_WRITING)
            for staged, change in self._staged.items():
                place = change.path
                _place(staged, change)
        except BaseException as error:
            self.revert()
            if self._journal:
                self._journal.unlink(missing_ok=True)
            if isinstance(error, OSError):
                raise _refusal(place, error) from None
            raise

    def finish(self) -> bool:
        if self._phase != _WRITING or not all(map(self._can_finish, self._staged)):
            return False
        for staged, change in self._staged.items():
            if holds(change.path, change.after):
                staged.unlink(missing_ok=True)
            elif staged.exists():
                if not holds(staged, change.after):
                    _stage(staged, change)
                _place(staged, change)
        return True

    def revert(self) -> None:
        try:
            written = []
            if self._phase != _STAGING:
                self._enter(_REVERTING)
                written = [
                    staged
                    for staged, change in self._staged.items()
                    if holds(change.path, change.after) or _is_torn(staged, change)
                ]
            for staged in self._staged.keys() - written:  # first, to make room
                if staged.exists():
                    staged.unlink()
            for staged in written:
                _stage(staged, back := self._staged[staged].reversed())
                _place(staged, back)
        except OSError as error:
            raise Conflict(
                f"A change to the files was cut short, and cannot be taken back yet: {error}. "
                "Mend that, and run `nbsolve sessions`."
            ) from None
        for folder in self._record["folders"]:
            with suppress(OSError):  # the user has put something in it
                Path(folder).rmdir()

    def _can_finish(self, staged: Path) -> bool:
        change = self._staged[staged]
        if not staged.exists():  # it was written, so what it holds now builds on that, unless it was put back
            return not holds(change.path, change.before)
        return (
            holds(change.path, change.before) or holds(change.path, change.after) or _is_torn(staged, change)
        )

    def _enter(self, phase: bytes) -> None:
        if self._journal:
            with self._journal.open("r+b") as journal:
                journal.write(phase)
        self._phase = phase


@contextmanager
def _turn() -> Iterator[None]:
    """Writers take turns, so none comes between another's look and its write."""
    from filelock import FileLock

    home().mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(home() / "changes.lock"):
        yield


def _require_writable(change: Change) -> None:
    path = change.path
    if not holds(path, change.before):
        raise Conflict(f"{path} has changed since it was read, so nothing was written.")
    if change.before is not None and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise Conflict(f"{path} is read-only, so nothing was written.")


def _refusal(place: Path | None, error: OSError) -> Conflict:
    return Conflict(f"Cannot write {place or 'the files'}: {error.strerror}. Nothing was changed.")


def _stage(staged: Path, change: Change) -> None:
    staged.parent.mkdir(parents=True, exist_ok=True)
    staged.touch(0o600 if change.path.exists() else 0o666)  # a private file is never open to others
    staged.write_bytes(change.after or b"")


def _place(staged: Path, change: Change) -> None:
    """The staged file goes last, so while it is there, the change may not be made."""
    path = change.path
    if change.after is None:
        path.unlink()
    elif path.exists() and _is_shared(staged, path):
        staged.write_bytes(b"")  # for room
        _overwrite(path, change.after)
    else:
        if path.exists():
            shutil.copymode(path, staged)
        staged.replace(path)
    staged.unlink(missing_ok=True)


def _overwrite(path: Path, content: bytes) -> None:
    """It grows before any of it changes, and gives up no room that another program could take meanwhile."""
    size, view = path.stat().st_size, memoryview(content)
    try:
        with path.open("ab") as file:
            file.write(view[size:])
    except OSError:
        os.truncate(path, size)
        raise
    with path.open("r+b") as file:
        file.write(view[:size])
        file.truncate(len(content))


def _is_shared(staged: Path, path: Path) -> bool:
    """Whether only writing in place keeps its links and its owner."""
    old, new = path.stat(), staged.stat()
    return (old.st_nlink, old.st_uid, old.st_gid) != (1, new.st_uid, new.st_gid)


def _is_torn(staged: Path, change: Change) -> bool:
    """Whether a write in place was cut short."""
    path = change.path
    if not (staged.exists() and path.is_file() and path.resolve() == path and _is_shared(staged, path)):
        return False
    held = path.read_bytes()
    columns = islice(zip_longest(held, change.before or b"", change.after or b""), len(held))
    return held != change.before and all(byte in either for byte, *either in columns)
