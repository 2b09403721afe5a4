"""Builds a snapshot with CMake and Ninja, in the sandbox and outside the source tree.

A shelf keeps two images. `base` comes only from the user's own files, and every build starts from it.
`last` is the newest candidate's, and serves only for the very same sources. Both are taken before any test runs.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from nbsolve.packs import Edits, Json, Process, Trials, UsageError, Verdict, denial, home, lasting, trimmed
from nbsolve.packs.cpp import diagnostics, reuse, sanitizers
from nbsolve.packs.cpp.languages import CMAKE
from nbsolve.packs.cpp.recipe import Recipe
from nbsolve.packs.cpp.running import Argv, Ran, Runner
from nbsolve.packs.cpp.shelf import FOLDER, Entries, Image, Shelf, shelf_for
from nbsolve.packs.cpp.snapshots import files_of
from nbsolve.packs.cpp.toolchain import toolchain

BUILD_SECONDS = 900
_OWN = ("hook.cmake", "witness.c")
_API = ".cmake/api/v1"
_SETTINGS = ("CMAKE_EXPORT_COMPILE_COMMANDS=ON", "CMAKE_POLICY_VERSION_MINIMUM=3.5")
_CMAKE_ERROR = re.compile(r"^CMake Error.*(?:\n(?: .*)?$)*", re.MULTILINE)
_DOWNLOAD = re.compile(r"Failed to clone repository|Each download failed|file DOWNLOAD cannot")
_NO_HEADER = re.compile(r"(.*): No such file or directory|'(.*)' file not found")
_LINKED = ("EXECUTABLE", "SHARED_LIBRARY", "MODULE_LIBRARY")


@dataclass(frozen=True)
class Target:
    kind: str  # EXECUTABLE, STATIC_LIBRARY and so on
    file: Path | None
    sources: tuple[str, ...]
    includes: tuple[str, ...]
    asserts: bool  # or NDEBUG is defined


class Build:
    """It holds its shelf, and so is good only inside its `with` block."""

    def __init__(self, trials: Trials, edits: Edits | None, recipe: Recipe, shelf: Shelf) -> None:
        """With None for `edits`, the recipe's files are all the sources."""
        self._trials, self._edits, self._recipe, self._shelf = trials, edits, recipe, shelf
        self.folder = shelf.work / "build"
        self.tree = shelf.work.joinpath("tree", *(() if edits is None else trials.task.root.parts[1:]))
        self.runner = Runner(trials, shelf.work, recipe.read, has_project=edits is not None)
        self.failure: Verdict | None = None
        self.diagnostics: list[diagnostics.Diagnostic] = []  # warnings only of what had to be compiled
        self.configured = False
        self.compiled = 0
        self.altered: set[str] = set()  # the workspace's files that the build itself changed

    @cached_property
    def targets(self) -> dict[str, Target]:
        """As CMake's file API describes them."""
        return dict(self._described())

    @property
    def executables(self) -> dict[str, Path]:
        return {
            name: each.file for name, each in self.targets.items() if each.kind == "EXECUTABLE" and each.file
        }

    @property
    def is_witnessed(self) -> bool:
        """Whether its programs note that their main() has returned."""
        return (self.folder / "nbsolve_witness.o").exists()

    @property
    def on_build_files(self) -> Literal["failed", "could not run"]:
        """The outcome of a fault in the build files, which is the user's unless the task may change them."""
        can_change = self._edits or any(map(CMAKE.fullmatch, self._trials.task.edit))
        return "failed" if can_change else "could not run"

    def run(
        self, target: str, arguments: Argv, seconds: float, stdin: str | bytes = "", cwd: Path | None = None
    ) -> Ran:
        return self.runner.run([self.executables[target], *arguments], cwd or self.folder, seconds, stdin)

    def start(self, target: str, arguments: Argv = ()) -> Process:
        return self.runner.start([self.executables[target], *arguments], self.folder)

    def read(self, name: str) -> bytes:
        return self.runner.read(self.folder / name)

    def text(self, name: str) -> str:
        """A source, as it was built."""
        return self.runner.read(self.tree / name).decode(errors="replace")

    def tidy(self, text: str) -> str:
        """Text with the workspace's paths relative, and the same in every session."""
        for folder, spelt in ((self.tree, ""), (self.folder, "<build>/"), (self._shelf.work / "tree", "/")):
            text = text.replace(f"{folder}/", spelt)
        return text.replace(str(self.tree), ".").replace(str(self.folder), "<build>")

    def make(self, targets: Sequence[str], clean: bool) -> None:
        shelf, sources = self._shelf, self._sources()
        last = shelf.images.get("last", Image())
        start = Image() if clean else last if last.sources == sources else shelf.images.get("base", Image())
        self.configured = reuse.lay_out(shelf, start, sources)
        started = shelf.after(0)
        consulted = start.consulted if self.configured else self._configure(start, sources)
        if self.configured:
            if list(targets) != start.targets:
                self._unlink_programs()
            self._compile(targets)
        try:
            image = reuse.image_of(shelf, sources, started)
        except (PermissionError, RecursionError) as error:
            self.failure = Verdict("failed", f"The build left files that cannot be read: {error}")
            return
        now = {name: entry.undated for name, entry in image.entries.items()}
        self.altered = {
            self.tidy(str(shelf.work / name)) for name in sources if now.get(name) != sources[name]
        }
        is_users = not self._trials.workspace.joined(self._edits or {}) or self._edits is None
        image = replace(image, consulted=consulted, targets=list(targets), configured=self.configured)
        shelf.save("base" if is_users else "last", image)

    def _described(self) -> Iterator[tuple[str, Target]]:
        for path in sorted((self.folder / _API / "reply").glob("target-*.json")):
            with suppress(ValueError, KeyError, TypeError):
                target: Json = json.loads(self.runner.read(path))
                groups = target.get("compileGroups", ())
                files = [self.folder / each["path"] for each in target.get("artifacts", ())]
                sources = (self.tidy(str(self._source / each["path"])) for each in target.get("sources", ()))
                includes = (self.tidy(each["path"]) for group in groups for each in group.get("includes", ()))
                asserts = bool("NDEBUG" not in (flags := json.dumps(groups)) or "-UNDEBUG" in flags)
                file = next(iter(files), None)
                yield target["name"], Target(target["type"], file, tuple(sources), tuple(includes), asserts)

    def _unlink_programs(self) -> None:
        """Ninja leaves alone what it is not asked for, and a test could run that, though it is out of date."""
        for _, target in self._described():
            if target.kind in _LINKED and target.file:
                self.runner.remove(target.file)

    @property
    def _source(self) -> Path:
        return self._shelf.work / "nbsolve" if self._recipe.project else self.tree / self._recipe.source

    def _sources(self) -> Entries:
        shelf, recipe, sources = self._shelf, self._recipe, {}
        inner = self.tree.relative_to(shelf.work)
        if self._edits is not None:
            sources = {name: shelf.take(path) for name, path in files_of(self._trials, self._edits)}
        files: dict[str, str | bytes] = {
            **{f"nbsolve/{name}": Path(__file__).with_name(name).read_bytes() for name in _OWN},
            "nbsolve/CMakeLists.txt": recipe.project,
            f"build/{_API}/query/codemodel-v2": "",
            **{(inner / name).as_posix(): content for name, content in recipe.files.items()},
        }
        for name, content in files.items():
            for folder in reversed(Path(name).parents[:-1]):
                if sources.setdefault(folder.as_posix(), FOLDER) != FOLDER:
                    raise UsageError(f"{self.tidy(str(shelf.work / folder))} is a link or an ignored folder.")
            sources[name] = shelf.keep(content.encode() if isinstance(content, str) else content)
        return sources

    def _configure(self, start: Image, sources: Entries) -> list[str]:
        """Gives the names that CMake consulted."""
        tools, hook = toolchain(), self._shelf.work / "nbsolve" / _OWN[0]
        own = (
            f"CMAKE_MAKE_PROGRAM={tools.ninja}",
            f"CMAKE_PROJECT_INCLUDE={hook}",
            f"NBSOLVE_TREE={self.tree}",
        )
        trace = self.runner.new_file()
        options = [*(f"-D{each}" for each in (*_SETTINGS, *own)), *self._recipe.options]
        options += reuse.tracing(sources, trace)
        ran = self._tool([tools.cmake, "-GNinja", "-S", self._source, "-B", self.folder, *options])
        consulted = reuse.consulted(self.runner.read(trace))
        self.runner.remove(trace)
        reuse.redate(self._shelf, start, sources)
        self.configured = ran.succeeded
        if not self.configured:
            self.failure = self._unconfigured(ran)
        return consulted

    def _unconfigured(self, ran: Ran) -> Verdict:
        output = self.tidy(ran.stderr)
        errors = trimmed("\n".join(_CMAKE_ERROR.findall(output)) or output).replace("\n\n", "\n")
        if _DOWNLOAD.search(output) and not self._trials.task.allow_network:
            said = "CMake downloads a dependency, and the sandbox denies that without --allow-network."
            return Verdict("failed" if self._edits else "could not run", said)
        lacks_source = "Cannot find source file" in errors  # which the task may be to write
        named = [os.path.join(self._recipe.source, each) for each in _paths(errors)]  # noqa: PTH118
        return denial(self._trials, output, named) or Verdict(
            "failed" if lacks_source else self.on_build_files,
            f"{errors}\nCMake could not configure the project. {ran.ending if ran.timed_out else ''}".strip(),
        )

    def _compile(self, targets: Sequence[str]) -> None:
        trials, edits = self._trials, self._edits or {}
        ran = self._tool([toolchain().ninja, "-C", self.folder, "-k0", "--", *targets])
        output = self.tidy(ran.stdout + ran.stderr)
        self.compiled = len(re.findall(r"^\[\d+/\d+\] Building ", output, re.MULTILINE))
        self.diagnostics = diagnostics.identified(diagnostics.parsed(output), trials, edits)
        if ran.succeeded:
            return
        if unknown := re.search(r"^ninja: error: (unknown target .*)", output, re.MULTILINE):
            self.failure = Verdict(self.on_build_files, f"The project has an {unknown[1]}")
        elif broken := sanitizers.breakdown(output):
            self.failure = broken
        elif errors := [each for each in self.diagnostics if each.severity == "error"]:
            unseen = None if edits else denial(trials, "", self._sought(errors))
            self.failure = unseen or diagnostics.verdict(errors, trials, edits)
        else:
            said = trimmed(re.sub(r"(?m)^(\[\d+/\d+\] |ninja: Entering ).*\n", "", output))
            lacking = re.findall(r"ninja: error: '(.*?)', needed by", said)
            self.failure = denial(trials, said, lacking) or Verdict(
                "failed", f"{said}\nThe build failed. {ran.ending}"
            )

    def _sought(self, errors: Sequence[diagnostics.Diagnostic]) -> Iterator[str]:
        """Where this machine has a header that the compiler did not find."""
        root = self._trials.task.root
        for error in errors:
            if lacking := _NO_HEADER.fullmatch(error.message):
                header = lacking[1] or lacking[2]
                folders = {folder for target in self.targets.values() for folder in target.includes}
                yield from (folder for folder in sorted(folders) if os.path.isfile(root / folder / header))  # noqa: PTH113
                yield str(Path(error.path).parent / header)

    def _tool(self, argv: Argv) -> Ran:
        seconds = max(BUILD_SECONDS, self._trials.task.budget.trial_seconds or 0)
        # CMake retries a failed connection for 80 s, but gives up at once on a proxy that is no address.
        offline = {} if self._trials.task.allow_network else {"ALL_PROXY": "no network"}
        return self.runner.run(
            argv, self._shelf.work, seconds, env={"LC_ALL": "C", **offline, **_search_path()}
        )


@contextmanager
def built(
    trials: Trials, edits: Edits, recipe: Recipe, targets: Sequence[str] = (), clean: bool = False
) -> Iterator[Build]:
    """The workspace with these edits: all of it, or only some targets."""
    task = trials.task
    with shelf_for(home(), _key(recipe, task.root, task.read, task.allow_network), trials.tick) as shelf:
        build = Build(trials, edits, recipe, shelf)
        build.make(targets, clean)
        yield build


def prebuilt(trials: Trials, recipe: Recipe) -> Path:
    """The folder of a build that has no code of the user's in it, and so serves every workspace."""
    with shelf_for(lasting(), _key(recipe), trials.tick) as shelf:
        build = Build(trials, None, recipe, shelf)
        build.make((), clean=False)
    if build.failure:
        raise UsageError(f"A dependency does not build with {toolchain()}:\n{build.failure.detail}")
    return build.folder


def _paths(message: str) -> list[str]:
    """Those that CMake quotes, or gives on a line of their own."""
    return [
        "".join(each) for each in re.findall(r'"([^"\n]*/[^"\n]*)"|^    (\S*/.*)$', message, re.MULTILINE)
    ]


def _search_path() -> Mapping[str, str]:
    """ROS and package managers announce their libraries by it."""
    return {"CMAKE_PREFIX_PATH": os.environ.get("CMAKE_PREFIX_PATH", "")}


def _key(*parts: object) -> str:
    described = repr((toolchain().fingerprint, _search_path(), parts))
    return hashlib.sha256(described.encode(errors="replace")).hexdigest()[:16]
