"""Carries changes to files between two machines. Both ends run this, and neither follows a link.

A change is `[kind, path, ...]`, in JSON: a folder, a link with its target, a file with its mode, time and
packed content, or something that is gone.
"""

import base64
import os
import shutil
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

MAX_BYTES, MAX_FILES = 200_000_000, 100_000

Change = list[Any]
Listing = dict[str, os.stat_result]


class TooMuch(Exception):
    def __init__(self, where: str) -> None:
        super().__init__(f"over {MAX_BYTES // 10**6} MB or {MAX_FILES:,} files, with {where}")


def listing(roots: Iterable[str], is_wanted: Callable[[str], bool] = lambda path: True) -> Listing:
    """Folders, links and plain files, parents first. It stops as soon as they are too much."""
    found: Listing = {}
    pending, size = list(roots), 0
    while pending:
        path = pending.pop()
        if path in found:
            continue
        with suppress(OSError):  # it has just gone, or a trial could not read it here either
            status = os.lstat(path)
            if stat.S_ISDIR(status.st_mode):
                pending += filter(is_wanted, (os.path.join(path, name) for name in os.listdir(path)))
            elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                size += status.st_size
            else:
                continue
            found[path] = status
        if size > MAX_BYTES or len(found) > MAX_FILES:
            raise TooMuch(path)
    return dict(sorted(found.items()))


class Ferry:
    """One end. It remembers each path as it was when both ends last agreed on it."""

    def __init__(self) -> None:
        self._agreed: dict[str, tuple[int, ...]] = {}

    def changes(self, now: Listing, censor: Callable[[bytes], bytes] = bytes) -> Iterator[Change]:
        for path in sorted(self._agreed.keys() - now.keys(), reverse=True):
            del self._agreed[path]
            yield ["gone", path]
        for path, status in now.items():
            if self._agreed.get(path) != _stamp(status):
                with suppress(OSError):
                    change = _packed(path, status, censor)
                    self._agreed[path] = _stamp(status)
                    yield change

    def apply(self, change: Change, room: int, hand_over: Callable[[str], None] = lambda path: None) -> int:
        """The bytes that it took of `room`. `hand_over` may give what was made an owner or a mode."""
        kind, path, *rest = change
        if os.path.realpath(parent := os.path.dirname(path)) != parent:
            return 0  # a link has taken its folder's place
        self._agreed.pop(path, None)
        is_folder = os.path.isdir(path) and not os.path.islink(path)
        if is_folder and kind != "folder":
            shutil.rmtree(path)
            self._agreed = {at: it for at, it in self._agreed.items() if not at.startswith(path + os.sep)}
        elif os.path.lexists(path) and not is_folder:
            os.unlink(path)
        if kind == "gone":
            return 0
        os.makedirs(path if kind == "folder" else parent, exist_ok=True)
        if kind == "link":
            os.symlink(rest[0], path)
        size = _unpack(path, room, *rest) if kind == "file" else 0
        hand_over(path)
        self._agreed[path] = _stamp(os.lstat(path))
        return size


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(status.st_mode):
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _packed(path: str, status: os.stat_result, censor: Callable[[bytes], bytes]) -> Change:
    if stat.S_ISDIR(status.st_mode):
        return ["folder", path]
    if stat.S_ISLNK(status.st_mode):
        return ["link", path, os.readlink(path)]
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        packed = zlib.compress(censor(file.read(status.st_size)), 1)
    return ["file", path, status.st_mode, status.st_mtime_ns, base64.b64encode(packed).decode()]


def _unpack(path: str, room: int, mode: int, time: int, packed: str) -> int:
    content = zlib.decompressobj().decompress(base64.b64decode(packed), room + 1)
    if len(content) > room:
        raise TooMuch(path)
    with open(path, "xb") as file:
        file.write(content)
    os.chmod(path, mode & 0o777 | stat.S_IRUSR)
    os.utime(path, ns=(time, time))
    return len(content)
