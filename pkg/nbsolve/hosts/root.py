"""A server's root folder, which nothing that it shows, reads or writes may leave."""

import os
from collections.abc import Mapping
from itertools import filterfalse
from pathlib import Path
from typing import Any

from nbsolve.errors import NbsolveError
from nbsolve.places import located
from nbsolve.task import pack_check


class Forbidden(NbsolveError):
    pass


class Root:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()

    def file(self, path: str | Path) -> str | None:
        """The contents API's name for a path, with links followed. None if it is outside."""
        real = Path(os.path.realpath(path))
        return "/".join(real.relative_to(self.folder).parts) if real.is_relative_to(self.folder) else None

    def path(self, file: str) -> Path:
        return self.inside(self.folder / file.lstrip("/"))

    def inside(self, path: str | Path) -> Path:
        if self.file(real := located(path)) is None:
            raise Forbidden(f"{path} is outside this server's root folder.")
        return real

    def confine(self, options: Mapping[str, Any], cwd: Path) -> None:
        """Refuse a task's options if a path in them leads outside, from either of the folders that it may start at."""
        workspace = self.inside(located(options.get("workspace") or ".", cwd))
        paths = [path for name in ("edit", "read") for path in options.get(name) or ()]
        paths += filterfalse(pack_check, options.get("hidden") or ())
        if isinstance(stages := options.get("stages"), str):
            paths.append(stages)  # or a word such as `auto`, which leads nowhere else
        for given in paths:
            readings = [located(given, start) for start in (workspace, cwd)]
            for reading in list(filter(os.path.lexists, readings)) or readings[:1]:
                self.inside(reading)
        self.confine_git(options.get("git"), workspace)

    def confine_git(self, record: str | None, workspace: Path) -> None:
        """A commit or a checkpoint is written to the repository, which may begin above the root."""
        top = next((each for each in (workspace, *workspace.parents) if (each / ".git").exists()), None)
        if record in ("checkpoint", "commit") and top and self.file(top / ".git") is None:
            raise Forbidden(
                f"A git {record} would write to a repository outside this server's root folder: "
                "give the task `--git off`, or use a terminal."
            )
