"""What all of the pack's checks share: the settings that say what to build, and the guards."""

import re
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path

from nbsolve.packs import Check, Edits, Task, Trials, UsageError, Verdict, located
from nbsolve.packs.cpp import clangd, guards, sanitizers
from nbsolve.packs.cpp.builds import Build, Target, built
from nbsolve.packs.cpp.languages import CMAKE
from nbsolve.packs.cpp.recipe import Preset, Recipe, program
from nbsolve.packs.cpp.running import MAX_BYTES
from nbsolve.packs.cpp.toolchain import toolchain

_MAX_OVERLAY = 1000


@dataclass(kw_only=True, eq=False)
class Project(Check):
    task: Task
    source: str = "."
    sources: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    link: tuple[str, ...] = ()
    preset: str = ""
    type: str = ""
    define: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    sanitize: tuple[sanitizers.Sanitizer, ...] = ()
    overlay: str = ""
    clean: bool = False
    _before: tuple[dict[str, Target], set[str]] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        toolchain()
        if wrong := [each for each in self.define if not re.match(r"[^\s=-][^=]*=", each)]:
            raise UsageError(f"define takes CMake's variables as NAME=VALUE, not {wrong[0]!r}.")
        flags = (*sanitizers.flags(self.sanitize), *self.flags)
        self.trusted = list(guards.judges(self.task))
        kind = self.type or ("" if self.preset else "Debug")
        self.recipe = replace(
            self._project(), files=self._overlaid(), type=kind, defines=self.define, flags=flags
        )

    def judge(self, build: Build, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        """The verdict on what was built."""
        weakness = "It was only compiled and linked: nothing was run."
        return build.failure or Verdict("passed", f"It builds with {toolchain()}", (weakness,))

    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        if objection := guards.evasion(trials, edits):
            return Verdict("failed", objection)
        if edits and self._before is None:  # a candidate is held to what the unchanged code does
            self.run(trials, {}, seconds)
        with self.build(trials, edits) as build:
            if not edits:
                self._before = build.targets if build.configured else {}, build.altered
            verdict = self._dropped(build, edits) or self.judge(build, trials, edits, seconds)
            if verdict is build.failure:
                return clangd.with_fixes(verdict, build, trials, edits)
        if not verdict.passed:
            return verdict
        edited = (name for name in edits if guards.is_test(name) or CMAKE.fullmatch(name))
        weaknesses = (
            *verdict.weaknesses,
            *(f"{name} was edited, and the check rests on it." for name in edited),
        )
        return replace(
            verdict, detail=f"{verdict.detail} (toolchain {toolchain().fingerprint})", weaknesses=weaknesses
        )

    def without(self, tests: Collection[str]) -> Check:
        fresh = copy(self)
        fresh._before = None
        return fresh

    def build(self, trials: Trials, edits: Edits) -> AbstractContextManager[Build]:
        shows = trials.policy.view.shows
        # A verdict may quote these files, and a model may have written the check.
        if not self.hidden and (unseen := [path for path in self.held_back if not shows(path)]):
            raise UsageError(f"{unseen[0]} is a secret, or is outside the workspace and needs --read.")
        if self.hidden and self.overlay and shows(self.task.root / self.overlay):
            raise UsageError(f"A model could read {self.overlay}: move it out of the workspace.")
        return built(trials, edits, self.recipe, self.wanted, self.clean)

    @property
    def wanted(self) -> Sequence[str]:
        """The targets to build. None is all."""
        return ()

    def given(self, name: str) -> bytes:
        """A file that a setting names. No candidate may change it, and it is read once, here."""
        path = located(name, self.task.root)
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{name} is not a file of at most {MAX_BYTES // 10**6} MB.")
        self.held_back = [*self.held_back, path]
        if path.is_relative_to(self.task.root):
            self.trusted = [*self.trusted, self.inside(name)]
        return path.read_bytes()

    def inside(self, name: str) -> str:
        """The workspace's own spelling of a path."""
        path = located(name, self.task.root)
        if not path.is_relative_to(self.task.root):
            raise UsageError(f"{name} is outside the workspace: give its project's folder as --workspace.")
        return path.relative_to(self.task.root).as_posix()

    def matching(self, patterns: Sequence[str]) -> list[str]:
        """Files that are there, or that the task is to write."""
        found = []
        for pattern in map(self.inside, patterns):
            if (self.task.root / pattern).is_dir():
                raise UsageError(f"{pattern} is a folder: name files, as in {Path(pattern, '*.cpp')}.")
            is_plain = (self.task.root / pattern).exists() or pattern in self.task.edit
            paths = [Path(pattern)] if is_plain else sorted(self.task.root.glob(pattern))
            if not paths:
                raise UsageError(f"No file in {self.task.root} matches {pattern}.")
            found += [self.inside(str(path)) for path in paths]
        return list(dict.fromkeys(found))

    def _project(self) -> Recipe:
        if self.sources and (self.preset or self.source != "."):
            raise UsageError("source and preset are for a CMake project, and sources is in place of one.")
        if self.sources:
            folders = [self.inside(each) for each in (".", *self.include)]
            return program(self.matching(self.sources), include=folders, link=self.link)
        if self.include or self.link:
            raise UsageError("include and link go with sources. A CMake project names its own.")
        top = self.inside(f"{self.source}/CMakeLists.txt")
        if not ((self.task.root / top).is_file() or top in self.task.edit):
            raise UsageError(
                f"There is no {top} in {self.task.root}: give source=FOLDER, or sources=a.cpp,b.cpp."
            )
        source = self.inside(self.source)
        if not self.preset:
            return Recipe(source=source)
        presets = [self.inside(str(path)) for path in (self.task.root / source).glob("CMake*Presets.json")]
        self.trusted = [*self.trusted, *presets]
        return Preset(source=source, name=self.preset)

    def _overlaid(self) -> dict[str, bytes]:
        if not self.overlay:
            return {}
        folder = self.task.root / self.overlay
        files = [path for path in sorted(folder.rglob("*")) if path.is_file()]
        if not 0 < len(files) <= _MAX_OVERLAY:
            raise UsageError(
                f"overlay is a folder of 1 to {_MAX_OVERLAY:,} files, and {self.overlay} is not."
            )
        return {path.relative_to(folder).as_posix(): self.given(str(path)) for path in files}

    def _dropped(self, build: Build, edits: Edits) -> Verdict | None:
        """Changed build files must still build all that they did, from the files as they are."""
        if not (self._before and build.configured and any(map(CMAKE.fullmatch, edits))):
            return None
        targets, altered = self._before
        still_built = {path for target in build.targets.values() for path in target.sources}
        for name, before in targets.items():
            if name not in build.targets:
                return Verdict("failed", f"The target {name} is gone, and must stay.")
            for path in sorted(set(before.sources) - set(build.targets[name].sources)):
                if path not in still_built or guards.is_driver(build.text(path)):
                    return Verdict("failed", f"{path} is no longer built into {name}, and must be.")
        if rewritten := sorted(build.altered - altered):
            return Verdict("failed", f"The build rewrites {rewritten[0]}.")
        return None


@dataclass(kw_only=True, eq=False)
class Builds(Project):
    target: tuple[str, ...] = ()

    @property
    def wanted(self) -> Sequence[str]:
        return self.target
