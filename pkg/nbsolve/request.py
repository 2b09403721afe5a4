"""What a caller has asked for, and the Task that it comes to."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from nbsolve.config import Settings
from nbsolve.errors import UsageError
from nbsolve.events import Json
from nbsolve.places import located
from nbsolve.sandbox import is_secret
from nbsolve.task import Cell, Task, pack_check

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike] | None
Texts = str | Iterable[str] | None


@dataclass(frozen=True)
class Request:
    """The options that are neither settings nor a pack's flags, as they were given."""

    workspace: PathLike | None = None
    edit: Paths = ()
    check: Texts = ()
    hidden: Paths = ()
    read: Paths = ()
    allow_network: bool = False
    select: bool = False
    stages: Any = None
    branches: int = 1
    role: str | Iterable[str] = ()
    metric: str | None = None
    maximise: bool = False
    python: str | None = None
    cell: Cell | None = None
    without: Texts = ()

    @cached_property
    def root(self) -> Path:
        if not os.path.isdir(root := located(self.workspace or ".")):
            raise UsageError(f"The workspace {self.workspace} is not a folder.")
        return root

    def task(self, goal: str, settings: Settings) -> Task:
        """Before it is divided into stages."""
        root, read_only, hidden = self.root, settings.mode == "read-only", _each(self.hidden)
        hidden_checks = tuple(each for each in hidden if isinstance(each, str) and pack_check(each))
        hidden_files = [each for each in hidden if each not in hidden_checks]
        edit = tuple(dict.fromkeys(_in_scope(root, path) for path in _each(self.edit)))
        read = tuple(_readable(root, path, "--read") for path in _each(self.read))
        if secret := next(filter(is_secret, read), None):
            raise UsageError(f"--read {secret}: credentials are never readable in the sandbox.")
        return Task(
            goal,
            root,
            edit=edit or (() if self.cell or read_only else (".",)),
            checks=_each(self.check),
            hidden=tuple(_readable(root, path, "--hidden", file=True) for path in hidden_files),
            hidden_checks=hidden_checks,
            read=read,
            allow_network=self.allow_network,
            read_only=read_only,
            asks_first=settings.mode == "ask",
            select=self.select,
            cell=self.cell,
            budget=settings.budget,
            metric=self.metric or "",
            maximise=self.maximise,
            without=_each(self.without),
        )

    def again(self, task: Task) -> Json:
        """Its part of the arguments that ask for `task` once more. A procedure adds those that it has used."""
        return {
            "workspace": str(self.root),
            "edit": task.edit,
            "hidden": [*map(str, task.hidden), *task.hidden_checks],
            "read": list(map(str, task.read)),
            "allow_network": self.allow_network,
            "select": self.select,
            "python": self.python,
            "without": task.without,
        }


def _each(given: Any) -> tuple[Any, ...]:
    return (given,) if isinstance(given, str | os.PathLike) else tuple(given or ())


def _in_scope(root: Path, path: PathLike) -> str:
    found = next(filter(os.path.exists, (located(path, root), located(path))), None)
    if not found:
        raise UsageError(
            f"--edit {path}: there is no such file or folder in {root}. To add a file, name its folder."
        )
    if not found.is_relative_to(root):
        raise UsageError(f"--edit {path} is outside the workspace {root}.")
    if is_secret(found.relative_to(root)):
        raise UsageError(f"--edit {path}: credentials are never read or changed.")
    return found.relative_to(root).as_posix()


def _readable(root: Path, path: PathLike, option: str, file: bool = False) -> Path:
    exists = os.path.isfile if file else os.path.exists
    places = (located(path), located(path, root))
    found = next((place for place in places if exists(place) and os.access(place, os.R_OK)), None)
    if not found:
        raise UsageError(f"{option} {path}: there is no such {'file' if file else 'file or folder'} to read.")
    return found
