"""What another agent may ask of a workspace, given the options that the user has served it with."""

import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nbsolve import config, places, stored
from nbsolve.errors import UsageError
from nbsolve.events import Json
from nbsolve.hosts.root import Forbidden, Root
from nbsolve.packs import prompts
from nbsolve.places import PROJECT_FILE, located
from nbsolve.result import Result
from nbsolve.sandbox import Python, is_secret
from nbsolve.task import pack_check
from nbsolve.workspace import is_home

_BETWEEN_PATHS = re.compile(r"[\s,:;]+|(?<!\S)-\w")  # as in `files=a,/b flags=-I/c`


class Bounds:
    def __init__(self, folder: Path, given: Mapping[str, Any]) -> None:
        if is_home(folder):  # a client may start its servers anywhere
            raise UsageError(f"{folder} is no project's folder: give --workspace.")
        if given.get("apply"):
            raise UsageError("`nbsolve mcp` takes no --apply: its client has a tool for that.")
        self._root, python = Root(folder), Python.find(folder, given.get("python"))
        for path in (located(each) for each in given.get("hidden", ()) if not pack_check(each)):
            if path.is_file() and self._root.file(path):
                raise UsageError(f"A client could read --hidden {path}: move it out of the workspace.")
        # A check could name another interpreter, and so make that one's folders readable.
        self.defaults = {**given, "python": str(python.executable)}
        self.mode = config.load(folder, {"mode": given.get("mode")})[0].mode
        self._scope = [self.inside(path) for path in given.get("edit", ["."])]
        loaded = (*python.runtime, Path(sys.prefix), places.home(), places.configuration())
        self._loaded = [path.resolve() for path in loaded if self._root.file(path)]

    def inside(self, path: str) -> Path:
        real = self._root.inside(self._root.folder / path)
        if is_secret(real.relative_to(self._root.folder)):
            raise Forbidden(f"{path}: credentials are never read or changed.")
        return real

    def writable(self, path: str) -> Path:
        """Settings, packs, git's hooks and the environment say what runs outside the sandbox, and where keys go."""
        real = self.inside(path)
        name = self._root.file(real) or "."
        parts = [part.lower() for part in real.relative_to(self._root.folder).parts]
        is_setting = any(part.startswith(".") or part in (PROJECT_FILE, "venv") for part in parts)
        if is_setting or any(map(real.is_relative_to, self._loaded)):
            raise Forbidden(f"Only the user can change {name}.")
        if not any(map(real.is_relative_to, self._scope)):
            raise Forbidden(f"{name} is outside what the user has allowed with --edit.")
        return real

    def goal(self, text: str) -> str:
        if (called := re.match(r"\s*/(\S+)", text)) and called[1] in prompts(self._root.folder):
            raise Forbidden(f"Only the user can invoke /{called[1]}.")
        return text

    def task(self, goal: str, check: Sequence[str], edit: Sequence[str], hidden: Sequence[str]) -> Json:
        """The user's checks hold too. A hidden check of a pack may read any file, so a client has only pytest's."""
        files = [self.inside(path) for path in hidden]
        if missing := [file for file in files if not file.is_file()]:
            raise UsageError(f"There is no file {self._root.file(missing[0])}.")
        own = self.defaults.get("check", [])
        added = [spec for spec in check if spec not in own]
        if self.mode == "ask" and (added or files):
            raise Forbidden("The user approves whatever is run, so only the user's own checks can be.")
        # A pack reads its check's settings outside the sandbox.
        for _, _, settings in filter(None, map(pack_check, added)):
            for word in _BETWEEN_PATHS.split(re.sub(r"""["'\\]""", "", settings).replace("=", " ")):
                self.inside(re.sub(r"\A~", "/~", word))
        return {
            "goal": self.goal(goal),
            "check": [*own, *added],
            "hidden": [*self.defaults.get("hidden", ()), *map(str, files)],
            "edit": [str(self.writable(path)) for path in edit],
        }

    def session(self, name: str) -> Result:
        result = stored.session(name)
        if self._root.file(result.state.plan["workspace"]) is None:
            raise Forbidden(f"Session {name} belongs to another workspace.")
        return result

    def changeable(self, name: str) -> Result:
        result = self.session(name)
        for proposal in result.state.proposals:
            for change in proposal["changes"]:
                self.writable(change["path"])
        return result
