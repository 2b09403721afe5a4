"""A suite and its problems. They are plain values, so a worker needs no access to the suite's folder."""

import hashlib
import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Literal

from nbsolve.errors import UsageError
from nbsolve.events import Json
from nbsolve.phrases import last_line

Files = Mapping[str, bytes]  # by POSIX path
Difficulty = Literal["easy", "medium", "hard"]

HIDDEN = "{hidden}"
BUDGETS: Mapping[Difficulty, Json] = {
    "easy": {"max_calls": 12, "max_tool_calls": 30, "timeout": 300},
    "medium": {"max_calls": 25, "max_tool_calls": 60, "timeout": 900},
    "hard": {"max_calls": 40, "max_tool_calls": 100, "timeout": 1800},
}


@dataclass(frozen=True)
class Problem:
    id: str
    goal: str = ""
    kind: Literal["files", "cell", "kernel"] = "files"
    difficulty: Difficulty = "medium"
    edit: Sequence[str] = ()
    check: Sequence[str] = ()
    hidden: Sequence[str] = ()  # pytest files that are held back, and packs' checks
    hidden_commands: Sequence[str] = ()  # these run with what is held back laid over the workspace
    options: Json = field(default_factory=dict)  # of `solve`, over the difficulty's budget
    start: Files = field(default_factory=dict)
    reference: Files | None = None
    held_back: Files = field(default_factory=dict)  # what `{hidden}` holds
    wrong: Mapping[str, Files] = field(default_factory=dict)
    fails_with: str = ""
    wrong_fails_with: Mapping[str, str] = field(default_factory=dict)
    repository: str = ""  # with a `commit`, whose tree lies under `start`
    commit: str = ""
    image: str = ""  # a container's, whose /testbed is the start

    @property
    def has_checks(self) -> bool:
        return bool(self.check or self.hidden or self.hidden_commands)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr(self).encode(errors="replace")).hexdigest()

    def lay(self, root: Path, *layers: Files) -> None:
        """Make `root` a fresh copy of the start, with these layers over it."""
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir()
        if self.commit:
            _check_out(self.repository, self.commit, root)
        for files in (self.start, *layers):
            write(root, files)

    def hidden_checks(self, folder: Path) -> list[str]:
        """Writes what is held back into `folder`, and spells the hidden checks by it."""
        folder.mkdir(exist_ok=True)
        write(folder, self.held_back)
        return [
            str(folder / spec) if spec in self.held_back else spec.replace(HIDDEN, shlex.quote(str(folder)))
            for spec in self.hidden
        ]


@dataclass(frozen=True)
class Suite:
    name: str
    description: str
    problems: Sequence[Problem]
    policies: Mapping[str, Json] = field(default_factory=dict)
    source: Path | None = None  # the folder or file that it was read from

    def picked(self, patterns: Sequence[str]) -> list[Problem]:
        """All, or those whose id is one of these or matches it."""

        def matches(problem: Problem, pattern: str) -> bool:
            return problem.id == pattern or fnmatchcase(problem.id, pattern)

        for pattern in patterns:
            if not any(matches(problem, pattern) for problem in self.problems):
                some = ", ".join(problem.id for problem in self.problems[:3])
                raise UsageError(f"The suite {self.name} has no task {pattern}. Its ids are like {some}.")
        return [each for each in self.problems if not patterns or any(matches(each, p) for p in patterns)]


def write(root: Path, files: Files) -> None:
    for name, content in files.items():
        path = root / name
        if not path.parent.resolve().is_relative_to(root.resolve()):
            raise UsageError(f"{name} would be written outside the task's workspace.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # a commit may have a link here
        path.write_bytes(content)
        if content.startswith(b"#!"):
            path.chmod(0o755)


def output_of(program: str, *words: str | Path, env: Mapping[str, str] = {}) -> str:
    try:
        done = subprocess.run([program, *words], env={**os.environ, **env}, capture_output=True, check=True)
    except FileNotFoundError:
        raise UsageError(f"This suite needs {program}, which is not on the path.") from None
    except subprocess.CalledProcessError as error:
        said = last_line(error.stderr.decode(errors="replace"))
        raise UsageError(f"{program} failed: {said}") from None
    return os.fsdecode(done.stdout).strip()


def commit_id(repository: str, name: str) -> str:
    """A branch moves, and a result must not outlive the files that it was for."""
    words = ("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    return output_of("git", "-C", repository, *words)


def _check_out(repository: str, commit: str, root: Path) -> None:
    """The files alone: the history holds the fix. The repository is only read."""
    folder = output_of("git", "-C", repository, "rev-parse", "--absolute-git-dir")
    (index := root.with_name(f"{root.name}.index")).unlink(missing_ok=True)
    env = {"GIT_DIR": folder, "GIT_WORK_TREE": str(root), "GIT_INDEX_FILE": str(index)}
    words = ("read-tree", "--reset", "-u", "--no-sparse-checkout", "--end-of-options", commit)
    output_of(
        "git", "-C", root, "-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null", *words, env=env
    )
