"""Sorts a project's files into those that trials get a copy of, and those that they only read."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from nbsolve.errors import UsageError
from nbsolve.sandbox.credentials import is_secret, is_secret_entry
from nbsolve.workspace.ignore import CACHES, DATA, ENVIRONMENT_SIGNS, Ignored
from nbsolve.workspace.mirror import Copy, Entry, Link
from nbsolve.workspace.script import is_notebook

MAX_ENTRIES = 500_000
MAX_COPIED_BYTES = 1_000_000
_MAX_COPIED_PATH = 500  # characters, of a folder: it also bounds the depth of every walk


class LargeNotebook(Link):
    """Linked like data, for its outputs, yet source that may be searched and edited."""


def survey(root: Path, scope: Collection[str], hide: Collection[Path]) -> dict[str, Entry]:
    """Entries by POSIX path, each folder before its contents. With no scope, nothing is copied or entered."""
    if is_secret(root):
        return {}
    hidden = set(map(str, hide))

    def walk(folder: str, prefix: str, ignored: Ignored) -> Iterator[tuple[str, Entry]]:
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except PermissionError:
            return
        if any(entry.name == ".gitignore" for entry in entries):
            ignored = ignored.entering(Path(folder, ".gitignore"), prefix)
        called = Path(folder).name
        for entry in entries:
            name = prefix + entry.name
            if entry.name in CACHES or entry.path in hidden or is_secret_entry(called, entry.name):
                continue
            if not scope:
                yield name, Link(entry.path)
            elif entry.is_symlink():
                # A link within the project must lead to the copy, or a test would see the original.
                target = Path(os.path.realpath(entry.path))  # `resolve` raises for one that loops
                yield (
                    name,
                    Link(os.path.relpath(target, folder) if target.is_relative_to(root) else str(target)),
                )
            elif entry.is_dir():
                named = any(f"{path}/".startswith(f"{name}/") for path in scope)
                if named or not _is_foreign(entry, name, ignored):
                    yield name, None
                    yield from walk(entry.path, f"{name}/", ignored)
                else:
                    yield name, Link(entry.path)
            elif entry.is_file():
                link = LargeNotebook if is_notebook(name) else Link
                yield name, link(entry.path) if _is_data(entry) else Copy(entry.path)

    found: dict[str, Entry] = {}
    for name, entry in walk(str(root), "", Ignored()):
        found[name] = entry
        if len(found) > MAX_ENTRIES:
            raise UsageError(f"{root} has over {MAX_ENTRIES:,} files: list its data folders in .gitignore.")
    return found


def _is_foreign(folder: os.DirEntry[str], name: str, ignored: Ignored) -> bool:
    return (
        folder.name == "node_modules"
        or len(name) > _MAX_COPIED_PATH
        or any(Path(folder.path, sign).exists() for sign in ENVIRONMENT_SIGNS)
        or ignored.matches(f"{name}/")
    )


def _is_data(file: os.DirEntry[str]) -> bool:
    suffix = os.path.splitext(file.name)[1].lower()  # noqa: PTH122 (a Path for each is slow)
    return suffix != ".py" and (suffix in DATA or file.stat().st_size > MAX_COPIED_BYTES)
