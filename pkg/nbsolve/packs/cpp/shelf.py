"""Where builds are kept. A sandbox can write only `work`, which is put back into a known state before each use."""

import hashlib
import json
import os
import secrets
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from filelock import FileLock, Timeout

from nbsolve.packs import Json

MAX_BYTES, MAX_SHELVES = 8 << 30, 64

Signature = list[int]


class Entry(NamedTuple):
    kind: Literal["folder", "link", "file"]
    content: str = ""  # a link's target, or the hash of a file
    mode: int = 0
    time: int = 0  # of modification, by which Ninja tells what to rebuild

    @property
    def undated(self) -> "Entry":
        return self._replace(time=0)


Entries = dict[str, Entry]  # by POSIX path, each folder before its contents
FOLDER = Entry("folder")


@dataclass(frozen=True)
class Image:
    """The work folder as a build left it, before any test ran in it."""

    sources: Entries = field(default_factory=dict)  # what it was built from
    entries: Entries = field(default_factory=dict)
    outside: dict[str, Signature] = field(default_factory=dict)  # the other files that the build read
    included: list[str] = field(default_factory=list)  # the last part of each name that a compiler opened
    consulted: list[str] = field(default_factory=list)  # likewise of the files and folders that CMake read
    targets: list[str] = field(default_factory=list)  # that were asked for, if not all
    configured: bool = False

    @property
    def newest(self) -> int:
        return max((entry.time for entry in self.entries.values()), default=0)


class Shelf:
    def __init__(self, folder: Path) -> None:
        self.work, self._blobs, self._trash = folder / "work", folder / "blobs", folder / "trash"
        self._index = folder / "index.json"
        self.images: dict[str, Image] = {}
        self._seen: dict[str, tuple[Entry, Signature]] = {}
        for each in (self.work, self._blobs):
            each.mkdir(parents=True, exist_ok=True)
        with suppress(OSError, ValueError, TypeError, KeyError):  # a cache that cannot be read is empty
            self._load(json.loads(self._index.read_bytes()))

    def take(self, path: Path) -> Entry:
        return self._entry(path, path.lstat()).undated

    def keep(self, content: bytes) -> Entry:
        blob = self._blobs / hashlib.sha256(content).hexdigest()
        if not blob.exists():
            self._write(blob, lambda draft: draft.write_bytes(content))
        return Entry("file", blob.name, 0o644)

    def text(self, entry: Entry) -> str:
        return (self._blobs / entry.content).read_text("utf-8", "replace") if entry.kind == "file" else ""

    def restore(self, wanted: Entries) -> None:
        """Make the work folder hold exactly this. No link in it is ever followed."""
        intact = set()
        self.work.chmod(0o700)
        for name, path, status in _walk(self.work):
            entry = wanted.get(name)
            if stat.S_ISDIR(status.st_mode):
                path.chmod(0o700)
                if entry == FOLDER:
                    intact.add(name)
                else:  # at once, however deep it is
                    self._trash.mkdir(exist_ok=True)
                    path.rename(self._trash / secrets.token_hex(8))
            elif self._seen.get(name) == (entry, signature(status)):
                intact.add(name)
            else:
                path.unlink()
        _remove(self._trash)
        for name, entry in wanted.items():
            if name not in intact:
                self._make(name, entry)

    def capture(self) -> Entries:
        """Keep a copy of what is in the work folder."""
        seen = {}
        for name, path, status in _walk(self.work):
            known = self._seen.get(name)
            is_known = known and known[1] == signature(status)
            seen[name] = known if known and is_known else (self._entry(path, status), signature(status))
        self._seen = seen
        return {name: entry for name, (entry, _) in seen.items()}

    def after(self, moment: int) -> int:
        """A time that this file system, however coarse its clock, holds to be later."""
        while True:
            self._blobs.touch()
            if (now := self._blobs.stat().st_mtime_ns) > moment:
                return now
            time.sleep(0.005)

    def save(self, name: str, image: Image) -> None:
        self.images[name] = image
        index = json.dumps(
            {"images": {key: vars(each) for key, each in self.images.items()}, "seen": self._seen}
        )
        self._write(self._index, lambda draft: draft.write_text(index))
        needed = {entry.content for each in self.images.values() for entry in each.entries.values()}
        for blob in self._blobs.iterdir():
            if blob.name not in needed:
                blob.unlink()

    def _load(self, index: Json) -> None:
        def entries(rows: Json) -> Entries:
            return {name: Entry(*row) for name, row in rows.items()}

        blobs = {blob.name for blob in self._blobs.iterdir()}
        self._seen = {name: (Entry(*row), mark) for name, (row, mark) in index["seen"].items()}
        for name, kept in index["images"].items():
            image = Image(**kept | {part: entries(kept[part]) for part in ("sources", "entries")})
            if all(each.content in blobs for each in image.entries.values() if each.kind == "file"):
                self.images[name] = image

    def _entry(self, path: Path, status: os.stat_result) -> Entry:
        if stat.S_ISDIR(status.st_mode):
            return FOLDER
        if stat.S_ISLNK(status.st_mode):
            return Entry("link", str(path.readlink()))
        with path.open("rb") as file:
            blob = self._blobs / hashlib.file_digest(file, "sha256").hexdigest()
        if not blob.exists():
            self._write(blob, lambda draft: shutil.copyfile(path, draft))
        return Entry("file", blob.name, status.st_mode & 0o777, status.st_mtime_ns)

    def _make(self, name: str, entry: Entry) -> None:
        path = self.work / name
        if entry.kind == "folder":
            path.mkdir()
        elif entry.kind == "link":
            path.symlink_to(entry.content)
        else:
            shutil.copyfile(self._blobs / entry.content, path)
            path.chmod(entry.mode)
            os.utime(path, ns=(entry.time, entry.time))
        self._seen[name] = entry, signature(path.lstat())

    def _write(self, path: Path, fill: Callable[[Path], object]) -> None:
        draft = self._blobs / "draft"
        fill(draft)
        draft.replace(path)


@contextmanager
def shelf_for(home: Path, key: str, tick: Callable[[], None]) -> Iterator[Shelf]:
    """One user at a time, since a build works only at the path where it was made."""
    folder = (home / "builds").resolve()
    folder.mkdir(0o700, parents=True, exist_ok=True)
    lock = _lock(folder / key)
    while not lock.is_locked:
        tick()
        with suppress(Timeout):
            lock.acquire(timeout=0.1)
    try:
        if not (folder / key).exists():
            _make_room(folder)
        yield Shelf(folder / key)
    finally:
        lock.release()


def signature(status: os.stat_result) -> Signature:
    # A program can set a file's modification time back, but not its change time.
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _walk(folder: Path, prefix: str = "") -> Iterator[tuple[str, Path, os.stat_result]]:
    """A folder is entered only if it is still there once the caller has seen it."""
    for path in sorted(folder.iterdir()):
        status = path.lstat()
        if stat.S_IFMT(status.st_mode) not in (stat.S_IFDIR, stat.S_IFLNK, stat.S_IFREG):
            path.unlink()  # opening a pipe would wait for ever
            continue
        yield prefix + path.name, path, status
        if stat.S_ISDIR(status.st_mode) and path.exists():
            yield from _walk(path, f"{prefix}{path.name}/")


def _lock(shelf: Path) -> FileLock:
    return FileLock(shelf.with_suffix(".lock"), mode=0o600)


def _make_room(folder: Path) -> None:
    """Remove the shelves that have gone unused the longest."""
    shelves = []
    for blobs in folder.glob("*/blobs"):
        with suppress(OSError):  # another process is changing it
            size = 2 * sum(
                blob.stat().st_size for blob in blobs.iterdir()
            )  # the work folder is a second copy
            shelves.append((blobs.stat().st_mtime, size, blobs.parent))
    total = 0
    for rank, (_, size, shelf) in enumerate(sorted(shelves, reverse=True), 1):
        total += size
        if total > MAX_BYTES or rank >= MAX_SHELVES:
            with suppress(Timeout), _lock(shelf).acquire(timeout=0):
                _remove(shelf)


def _remove(folder: Path) -> None:
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
