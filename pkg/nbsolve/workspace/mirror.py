"""A folder that is put back into a known state before each trial."""

import os
import shutil
import stat
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from nbsolve.sandbox.scratch import remove


@dataclass(frozen=True)
class Copy:
    of: str


@dataclass(frozen=True)
class Link:
    to: str


@dataclass(frozen=True)
class Content:
    data: bytes
    mode: int = 0o644


Entry = Copy | Link | Content | None  # None is a folder


class Mirror:
    """Trials may leave anything here, links to the user's files included, so no link is ever followed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._made: dict[str, tuple[Entry, tuple[int, ...]]] = {}

    def place(self, path: Path) -> Path:
        """Where a real path lies in the mirror. Whole paths are kept, so that `../data` still means the same."""
        return self.folder.joinpath(*path.parts[1:])

    def sync(self, wanted: Mapping[str, Entry]) -> None:
        """`wanted` has every folder, and has it before its entries."""
        intact: set[str] = set()
        self._prune(str(self.folder), wanted, intact)
        for path, entry in wanted.items():
            if path not in intact:
                self._make(path, entry)

    def forget(self, path: Path) -> None:
        """Have the next sync copy this real file again."""
        self._made.pop(str(self.place(path)), None)

    def _prune(self, path: str, wanted: Mapping[str, Entry], intact: set[str]) -> None:
        try:
            status = os.lstat(path)
        except FileNotFoundError:
            return
        if stat.S_ISDIR(status.st_mode):
            if path not in wanted or wanted[path] is not None:
                remove(Path(path))
                return
            if status.st_mode & 0o700 != 0o700:
                os.chmod(path, 0o700)
            for name in os.listdir(path):
                self._prune(os.path.join(path, name), wanted, intact)
            intact.add(path)
        elif path in wanted and self._made.get(path) == (wanted[path], signature(status)):
            intact.add(path)
        else:
            os.unlink(path)

    def _make(self, path: str, entry: Entry) -> None:
        match entry:
            case None:
                os.mkdir(path)
            case Link(to):
                os.symlink(to, path)
            case Copy(of):
                try:
                    shutil.copy(of, path)
                except (FileNotFoundError, PermissionError):
                    return  # a trial finds it as missing as the user would
            case Content(data, mode):
                with open(path, "xb") as file:
                    file.write(data)
                os.chmod(path, mode)
        self._made[path] = entry, signature(os.lstat(path))


def signature(status: os.stat_result) -> tuple[int, ...]:
    # A trial can set a file's modification time back, but not its change time.
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
