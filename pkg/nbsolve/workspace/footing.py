"""The files that a task's evidence rests on, as fingerprints, so that a later look can tell what has changed."""

import hashlib
import json
import os
import shlex
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from stat import S_ISREG

from nbsolve.changes import Change
from nbsolve.errors import NbsolveError
from nbsolve.events import Json
from nbsolve.notebook import Notebook
from nbsolve.places import home
from nbsolve.task import pack_check
from nbsolve.workspace.mirror import Copy, Entry
from nbsolve.workspace.script import is_notebook
from nbsolve.workspace.survey import survey

_CODE = {".py", ".toml", ".ini", ".cfg"}
_MAX_NAMED = 1000  # files of a folder that a hidden check names


def fingerprints(root: Path, scope: Collection[str]) -> dict[str, str]:
    """Source goes by its content, and data by its size and time. Ignored folders and environments are left out."""
    return _fingerprinted(root, survey(root, scope, [home()]))


def footing_of(arguments: Json, entries: Mapping[str, Entry]) -> dict[str, str]:
    """For a task with these arguments and files. A notebook counts only if the task names it, and then by its cells.

    Jupyter saves notebooks all the time, the one that shows the result included.
    """
    root, named = Path(arguments["workspace"]), " ".join([*arguments["edit"], *arguments["check"]])
    found = _fingerprinted(root, entries)
    for name in list(filter(is_notebook, found)):
        found[name] = _current(root / name) if PurePosixPath(name).name in named else ""
    found |= {path: _of(path, by_content=True) for each in arguments["hidden"] for path in _named_by(each)}
    for path in map(Path, arguments["read"]):
        inside = path.iterdir() if path.is_dir() and not root.is_relative_to(path) else [path]
        found |= {str(each): _of(each, by_content=False) for each in inside}
    return _present(found)


def differences(footing: Mapping[str, str] | None, arguments: Json, changes: Sequence[Change]) -> list[str]:
    """The files that are not as they were checked. `changes` may all have been made by now, or none."""
    root = Path(arguments["workspace"])
    edited = {change.path.relative_to(root).as_posix(): change for change in changes}
    now = {name: _current(change.path) for name, change in edited.items()}
    unlike_before = [name for name, each in edited.items() if now[name] != _digest(each.path, each.before)]
    unlike_after = [name for name, each in edited.items() if now[name] != _digest(each.path, each.after)]
    changed = set(unlike_before if len(unlike_before) < len(unlike_after) else unlike_after)
    if footing is not None:
        hidden = list(map(Path, arguments["hidden"]))
        found = footing_of(arguments, survey(root, arguments["edit"], hidden)) if root.is_dir() else {}
        # A new report or picture is no reason for doubt, but a new module or setting may be.
        kinds = _CODE | {PurePosixPath(name).suffix for name in footing}
        names = footing.keys() | {name for name in found if PurePosixPath(name).suffix in kinds}
        changed |= {name for name in names - edited.keys() if footing.get(name) != found.get(name)}
    return sorted(changed)


def _named_by(hidden: str) -> list[str]:
    """A hidden test, or the files outside the project that the settings of a pack's hidden check name."""
    if not (check := pack_check(hidden)):
        return [hidden]
    values = (value for word in shlex.split(check[2]) for value in word.partition("=")[2].split(","))
    paths = [Path(value) for value in values if Path(value).is_absolute()]
    return [str(each) for path in paths for each in (path, *islice(path.rglob("*"), _MAX_NAMED))]


def _fingerprinted(root: Path, entries: Mapping[str, Entry]) -> dict[str, str]:
    """On plain strings: with thousands of files, making a Path of each costs more than hashing it."""
    own = f"{home()}{os.sep}"
    paths = {name: f"{root}{os.sep}{name}" for name, entry in entries.items() if entry}
    theirs = {name: path for name, path in paths.items() if not os.path.normpath(path).startswith(own)}
    return _present({name: _of(path, isinstance(entries[name], Copy)) for name, path in theirs.items()})


def _of(path: str | Path, by_content: bool) -> str:
    with suppress(OSError):
        status = os.stat(path)  # noqa: PTH116
        if S_ISREG(status.st_mode) and by_content:
            with open(path, "rb", buffering=0) as file:  # noqa: PTH123
                return _hashed(file.read())
        if S_ISREG(status.st_mode):
            return f"{status.st_size}@{status.st_mtime_ns}"
    return ""


def _current(path: Path) -> str:
    with suppress(OSError):
        return _digest(path, path.read_bytes() if path.is_file() else None)
    return ""


def _digest(path: Path, content: bytes | None) -> str:
    if content is None:
        return ""
    if is_notebook(path.name):
        with suppress(NbsolveError):
            content = json.dumps(
                [(cell.type, cell.source) for cell in Notebook.parse(content).cells]
            ).encode()
    return _hashed(content)


def _hashed(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _present(found: Mapping[str, str]) -> dict[str, str]:
    return {name: fingerprint for name, fingerprint in found.items() if fingerprint}
