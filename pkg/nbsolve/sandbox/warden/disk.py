"""Keeps a command from filling the disk, on which the user's own work may be waiting to be saved."""

import os
import sys
import time

_AMPLE = 2 << 30, 100_000  # bytes and files: with this much free, a command may write what it likes
_BLOCK = 512


class Disk:
    """The one under a command's writable folder."""

    def __init__(self, folder: str) -> None:
        self._folder, self._started = folder, time.time() - 0.01  # files are dated by a coarser clock
        self._at_first = self._free()

    def is_flooded(self) -> bool:
        """Whether it runs short, and the command has taken more of it than is left."""
        free = self._free()
        short = [
            index for index, ample in enumerate(_AMPLE) if free[index] < min(ample, self._at_first[index] / 2)
        ]
        written = self._written() if short else ()  # another program may have taken the room
        return any(written[index] > free[index] for index in short)

    def _free(self) -> tuple[int, int]:
        if sys.platform != "win32":
            status = os.statvfs(self._folder)
            return status.f_bavail * status.f_frsize, status.f_favail
        return _AMPLE

    def _written(self) -> tuple[int, int]:
        from contextlib import suppress

        size, files, pending = 0, 0, [self._folder]
        while pending:
            with suppress(OSError), os.scandir(pending.pop()) as entries:
                for entry in entries:
                    with suppress(OSError):
                        if (status := entry.stat(follow_symlinks=False)).st_ctime > self._started:
                            size, files = size + status.st_blocks * _BLOCK, files + 1
                        if entry.is_dir(follow_symlinks=False):
                            pending.append(entry.path)
        return size, files
