"""`cpp:diagnostics`: clangd must find nothing in some files, or nothing new."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from nbsolve.packs import Edits, ToolError, Trials, Verdict
from nbsolve.packs.cpp import diagnostics, guards
from nbsolve.packs.cpp.builds import Build
from nbsolve.packs.cpp.clangd import examined
from nbsolve.packs.cpp.languages import HEADER, SOURCE
from nbsolve.packs.cpp.project import Project
from nbsolve.packs.cpp.toolchain import located

MAX_FILES = 200


@dataclass(kw_only=True, eq=False)
class Diagnostics(Project):
    files: tuple[str, ...] = ()
    level: Literal["error", "warning"] = "warning"
    only: Literal["all", "new"] = "all"
    ignore: tuple[str, ...] = ()
    _known: set[str] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        located("clangd")
        self.named = self.matching(self.files)
        self.preserves = self.only == "new"

    def judge(self, build: Build, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        if build.failure and not build.configured:
            return build.failure
        names = [name for name in self._files(build, trials, edits) if SOURCE.fullmatch(name)]
        if not 0 < len(names) <= MAX_FILES:
            said = f"clangd is for 1 to {MAX_FILES} C++ files, not {len(names)}: name some with files=."
            return Verdict("could not run", said)
        try:
            found = examined(build, names, trials, edits)
        except ToolError as error:
            return Verdict("could not run", str(error))
        if self.only == "new" and not edits:
            self._known = {each.id for each in found}
        allowed = {*self.ignore, *(self._known or ())}
        faults = [
            each
            for each in found
            if each.severity in ("error", self.level) and allowed.isdisjoint((each.id, each.code))
        ]
        if not faults:
            detail = (
                f"clangd finds {'nothing new' if self.preserves else 'nothing'} in {len(names)} of the files"
            )
            return Verdict("passed", detail, ("Nothing was run.",))
        return diagnostics.verdict(faults, trials, edits)

    def _files(self, build: Build, trials: Trials, edits: Edits) -> list[str]:
        """Those named, else the headers and the built sources that may change."""
        built = {name for target in build.targets.values() for name in target.sources}
        editable = dict.fromkeys([*trials.workspace.editable, *edits])
        names = (name for name in editable if name in built or HEADER.fullmatch(name))
        return self.named or [
            name
            for name in names
            if not any(guards.is_build(self.task.root / up) for up in Path(name).parents)
        ]
