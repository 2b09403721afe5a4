"""What stays on this machine when trials run on another."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from nbsolve.errors import UsageError
from nbsolve.sandbox import is_secret
from nbsolve.sandbox.warden.ferry import MAX_FILES, TooMuch
from nbsolve.task import Task
from nbsolve.workspace.ignore import CACHES, ENVIRONMENT_SIGNS, Ignored


def withheld(task: Task, readable: Sequence[Path]) -> frozenset[Path]:
    """Caches, environments and what git ignores, which is where people keep keys and private data.

    What the task names is sent. So is all of a `--read` folder, but for what a repository in it ignores.
    """
    named = {task.root, *task.read, *(task.root / name for name in task.edit)}
    on_the_way = {folder for path in named for folder in path.parents}
    seen = 0

    def walk(folder: Path, prefix: str, rules: Ignored | None, is_ignored: bool) -> Iterator[Path]:
        nonlocal seen
        if not is_ignored and (folder == task.root or os.path.lexists(folder / ".git")):
            rules, prefix = Ignored.around(folder), ""
        rules = rules and rules.entering(folder / ".gitignore", prefix)
        for entry in _entries(folder):
            path = folder / entry.name
            # A link leads only to what is sent anyway, and to hide it would hide its target.
            if entry.is_symlink() or path in readable or is_secret(path):
                continue
            name = prefix + entry.name + ("/" if entry.is_dir() else "")
            stays = is_ignored or _is_made(entry) or bool(rules and rules.matches(name))
            if stays and path not in named and path not in on_the_way:
                yield path
            elif (seen := seen + 1) > MAX_FILES:
                raise UsageError(f"The files to upload come to {TooMuch(str(path))}.")
            elif stays and path in named:
                yield from walk(path, name, None, False)
            elif entry.is_dir():
                yield from walk(path, name, rules, stays)

    return frozenset(path for top in readable for path in walk(top, "", None, False))


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with suppress(OSError):  # it is a file, or cannot be read for an upload either
        return list(os.scandir(folder))
    return []


def _is_made(entry: os.DirEntry[str]) -> bool:
    return entry.name in CACHES or (
        entry.is_dir() and any(os.path.lexists(Path(entry.path, sign)) for sign in ENVIRONMENT_SIGNS)
    )
