"""Temporary folders that do not outlast their owner, even one that is killed.

The owner locks NAME.lock before it makes the folder NAME. So a folder whose lock is free is an orphan.
"""

import errno
import os
import re
import secrets
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nbsolve.errors import Paused
from nbsolve.sandbox.locks import abandoned, lock_on

_LOCK = re.compile(r"nbsolve-[0-9a-f]{10}\.lock")
_LEAST_ROOM = 1 << 18
_LOCKING_SECONDS = 60  # from the making of a lock until it is surely held


@contextmanager
def scratch_folder() -> Iterator[Path]:
    sweep()
    folder = Path(tempfile.gettempdir()).resolve() / f"nbsolve-{secrets.token_hex(5)}"
    require_room()
    lock = folder.with_suffix(".lock")
    lock.touch(0o600, exist_ok=False)
    try:
        with lock_on(lock):
            folder.mkdir(0o700)
            try:
                yield folder
            finally:
                with suppress(OSError):
                    remove(folder)
    finally:
        _forget(folder)


def sweep() -> None:
    """Clear away this user's orphans."""
    temporary = Path(tempfile.gettempdir()).resolve()
    with suppress(OSError):  # some hosts let nobody list it
        for name in filter(_LOCK.fullmatch, os.listdir(temporary)):  # noqa: PTH208 (a Path for each is slow)
            with suppress(OSError):  # its owner, or another sweep, has just removed it
                _clear_if_orphaned(temporary / name)


def clear(folder: Path) -> None:
    """Remove the folder of a process that has ended, and end what its sandboxes left running."""
    _end_strays(folder)
    with suppress(OSError):
        remove(folder)


def remove(path: Path) -> None:
    """Whatever a trial has made of it: it can nest folders as deep as it likes, and shut them."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):
        _flatten(path)
        shutil.rmtree(path)


def require_room() -> None:
    """On a full disk every sandbox looks broken, and every candidate wrong. Only a write shows a quota."""
    try:
        with tempfile.TemporaryFile() as file:
            file.write(bytes(_LEAST_ROOM))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise Paused(f"{error.strerror}: make room in {tempfile.gettempdir()}, or set TMPDIR.") from None
        raise


def _clear_if_orphaned(lock: Path) -> None:
    folder, found = lock.with_suffix(""), [lock.lstat()]
    if os.path.lexists(folder):
        found.append(folder.lstat())
    elif time.time() < found[0].st_mtime + _LOCKING_SECONDS:
        return
    is_ours = os.name != "posix" or all(each.st_uid == os.getuid() for each in found)
    if is_ours and stat.S_ISREG(found[0].st_mode) and not folder.is_symlink():
        with abandoned(lock) as is_orphan:
            if is_orphan:
                clear(folder)
        if is_orphan:
            _forget(folder)


def _end_strays(folder: Path) -> None:
    """A warden ends its tree, unless it was killed too. Its commands are then known by their home folder."""
    import psutil

    def is_stray(process: psutil.Process) -> bool:
        with suppress(psutil.Error):
            return Path(process.environ().get("HOME", "")).is_relative_to(folder)
        return False

    ended: set[psutil.Process] = set()
    while strays := set(filter(is_stray, psutil.process_iter())) - ended:  # one may start another meanwhile
        for process in strays:
            with suppress(psutil.Error):
                process.kill()
        ended |= strays


def _flatten(folder: Path) -> None:
    """Move each folder that is within this one up into it, and take back the right to remove it all."""
    folder.chmod(0o700)
    pending = [folder]
    while pending:
        for entry in list(os.scandir(pending.pop())):
            is_folder = entry.is_dir(follow_symlinks=False)
            if is_folder or (os.name == "nt" and not entry.is_symlink()):
                Path(entry).chmod(0o700)
            if is_folder:
                pending.append(Path(entry).rename(folder / secrets.token_hex(8)))


def _forget(folder: Path) -> None:
    """While any of the folder is left, so is its lock, for a later sweep."""
    if not os.path.lexists(folder):
        with suppress(OSError):
            folder.with_suffix(".lock").unlink()
