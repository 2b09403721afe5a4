"""Finds the files to index, and says why each other path is passed over. Links are never followed."""

import os
import re
import time
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from nbsolve.errors import UsageError
from nbsolve.places import SHELVES, home
from nbsolve.sandbox.credentials import is_secret_entry
from nbsolve.workspace.ignore import CACHES, DATA, ENVIRONMENT_SIGNS, Ignored

MAX_FILES = 200_000
MAX_BYTES = 2_000_000
MAX_NOTEBOOK_BYTES = 100_000_000  # outputs are not indexed

_BINARY = {
    ".a", ".bin", ".bz2", ".class", ".db", ".dll", ".dylib", ".eot", ".exe", ".gif", ".ico", ".jar", ".mo", ".o",
    ".pdf", ".pyc", ".so", ".sqlite", ".ttf", ".webp", ".whl", ".woff", ".woff2", ".xz",
}  # fmt: skip
_GENERATED = re.compile(r".*(?:\.(?:lock|map|po|pot|svg|min\.js|min\.css)|-lock\.(?:json|yaml))")
_ODD = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029\ud800-\udfff]")
_SECOND = 10**9


class Scan(NamedTuple):
    """By POSIX path. A file whose stamp is the same need not be read again."""

    stamps: dict[str, str]  # each starts with the size
    skipped: dict[str, str]  # reasons; a folder's path ends with `/`


def scan(root: Path) -> Scan:
    found, now, own = Scan({}, {}), time.time_ns(), str(home().resolve())
    stamps, skipped = found
    pending = [(str(root), "", root.name, Ignored.around(root))]
    while pending:
        folder, prefix, called, ignored = pending.pop()
        try:
            entries = {entry.name: entry for entry in os.scandir(folder)}
        except OSError:
            skipped[prefix] = "unreadable"
            continue
        if prefix and (folder == own or not ENVIRONMENT_SIGNS.isdisjoint(entries)):
            skipped[prefix] = "environment"
            continue
        if ".gitignore" in entries:
            ignored = ignored.entering(Path(folder, ".gitignore"), prefix)
        for name, entry in entries.items():
            is_folder = entry.is_dir(follow_symlinks=False)
            path = f"{prefix}{name}/" if is_folder else prefix + name
            if reason := _refusal(called, name, is_folder):
                skipped[path] = reason
            elif (is_folder and name in SHELVES) or (
                ignored.layers and ignored.matches(path)
            ):  # a skill is read on demand, and some never by a model
                skipped[path] = "ignored"
            elif is_folder:
                pending.append((entry.path, path, name, ignored))
            elif not entry.is_file(follow_symlinks=False):
                skipped[path] = _irregularity(entry, root)
            else:
                _stamp(entry, path, now, found)
        if len(stamps) > MAX_FILES:
            raise UsageError(f"{root} has over {MAX_FILES:,} files: list its data folders in .gitignore.")
    return found


def _stamp(file: os.DirEntry[str], path: str, now: int, found: Scan) -> None:
    try:
        stat = file.stat(follow_symlinks=False)
    except OSError:
        found.skipped[path] = "unreadable"
        return
    size, modified, changed = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    if size > MAX_BYTES and not (path.endswith(".ipynb") and size <= MAX_NOTEBOOK_BYTES):
        found.skipped[path] = "huge"
        return
    # A file system's clock ticks: every few milliseconds, or every two seconds where it keeps no fractions.
    settled = now - (_SECOND // 20 if changed % _SECOND else 2 * _SECOND)
    is_settled = changed < settled and not settled <= modified <= now + 2 * _SECOND
    # Until the next tick it could change again unseen, so it gets a stamp that no later scan will give.
    found.stamps[path] = f"{size} {modified} {changed} {stat.st_ino if is_settled else -now}"


@lru_cache(maxsize=1 << 16)
def _refusal(folder: str, name: str, is_folder: bool) -> str:
    if _ODD.search(name):
        return "odd name: it cannot be written on one line"
    if is_secret_entry(folder, name):
        return "secret"
    if is_folder:
        return "environment" if name == "node_modules" else "cache" if name in CACHES else ""
    suffix = name[name.rfind(".") :].lower()
    if suffix in _BINARY or suffix in DATA:
        return "binary" if suffix in _BINARY else "data"
    return "generated" if _GENERATED.fullmatch(name) else ""


def _irregularity(entry: os.DirEntry[str], root: Path) -> str:
    if not entry.is_symlink():
        return "special: not a regular file"
    try:
        target = Path(os.path.realpath(entry.path, strict=True))
    except OSError:
        return "link: it loops or leads nowhere"
    if Path(entry.path).is_relative_to(target):
        return "link: it loops"
    return (
        "link: its target has a path of its own" if target.is_relative_to(root) else "link: it leads outside"
    )
