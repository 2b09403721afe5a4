"""Reads a suite that is written as a folder. docs/guides/bench.md has the format."""

import os
import re
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from nbsolve.benchmark.problem import HIDDEN, Difficulty, Files, Problem, Suite, commit_id
from nbsolve.decoding import read_toml
from nbsolve.errors import UsageError
from nbsolve.events import Json
from nbsolve.places import located
from nbsolve.task import pack_check

MAX_BYTES = 256_000_000
_CACHES = {"__pycache__", ".git", ".ipynb_checkpoints", ".pytest_cache", ".ruff_cache", ".DS_Store"}

_Texts = Annotated[list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
_Count = Annotated[int, Field(ge=0, strict=True)]
_Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class _Table(BaseModel):
    """A suite may be a stranger's, so no table can name a model, an address or a sandbox."""

    model_config = ConfigDict(extra="forbid")


class _Policy(_Table):
    against: str | None = None
    gate: bool | None = None
    without: _Texts | None = None
    stages: str | None = Field(None, pattern=r"^\w+$")
    branches: _Count | None = None
    role: _Texts | None = None
    profile: str | None = None


class _Suite(_Table):
    description: str = ""
    defaults: Json = {}
    policies: dict[str, _Policy] = {}


class _Task(_Table):
    goal: str = ""
    edit: _Texts = []
    check: _Texts = []
    hidden: _Texts = []
    difficulty: Difficulty = "medium"
    fails_with: re.Pattern[str] = re.compile("")
    wrong: dict[str, re.Pattern[str]] = {}
    repository: str = ""
    commit: str = ""
    max_calls: _Count | None = None
    max_tool_calls: _Count | None = None
    timeout: _Seconds | None = None
    trial_timeout: _Seconds | None = None


_Parsed = TypeVar("_Parsed", bound=_Table)


def read_suite(folder: Path, name: str) -> Suite:
    file = folder / "suite.toml"
    suite = _parsed(_Suite, file) if file.is_file() else _Suite()
    reader = _Reader(folder.resolve())
    common = reader.files(folder / "common")
    found = sorted(folder.glob("*/task.toml"))
    if not found and (folder / "task.toml").is_file():
        raise UsageError(f"{folder} is one task: name the folder above it, with --task {name}.")
    if not found:
        raise UsageError(f"{folder} is not a suite: none of its folders has a task.toml.")
    if forgotten := [
        path.parent for path in folder.glob("*/start") if path.parent / "task.toml" not in found
    ]:
        raise UsageError(f"{min(forgotten)} has a start/, but no task.toml.")
    problems = [_problem(path, _parsed(_Task, path, suite.defaults), common, reader) for path in found]
    policies = {name: policy.model_dump(exclude_none=True) for name, policy in suite.policies.items()}
    return Suite(name, suite.description, problems, policies, folder)


def _problem(file: Path, task: _Task, common: Files, reader: "_Reader") -> Problem:
    folder = file.parent
    wrong = {path.name: reader.files(path) for path in sorted(folder.glob("wrong/*")) if path.is_dir()}
    start, reference = {**common, **reader.files(folder / "start")}, reader.files(folder / "reference")
    held_back = reader.files(folder / "hidden")
    named = {spec: spec.removeprefix(f"{HIDDEN}/") for spec in task.hidden}
    commands = [spec for spec, name in named.items() if not (name in held_back or pack_check(spec))]
    faults = {
        "there is no check and no hidden check": not (task.check or task.hidden),
        f"{HIDDEN} is only for hidden checks": any(HIDDEN in spec for spec in task.check),
        **{f"there is no hidden/{named[spec]}": bool(re.fullmatch(r"\S*\.py", spec)) for spec in commands},
        "repository and commit go together": bool(task.repository) != bool(task.commit),
        "there are no files in start/": not (start or task.commit),
        "there are no files in reference/": not reference,
        **{f"there are no files in wrong/{name}/": not wrong.get(name) for name in {**task.wrong, **wrong}},
        "no hidden check uses the files in hidden/": bool(held_back) and not task.hidden,
    }
    if fault := next((text for text, holds in faults.items() if holds), None):
        raise UsageError(f"{file}: {fault}.")
    repository = task.repository and str(located(task.repository, folder.parent))
    try:
        commit = task.commit and commit_id(repository, task.commit)
    except UsageError as error:
        raise UsageError(f"{file}: {repository} has no commit {task.commit}. {error}") from None
    limits = {"max_calls", "max_tool_calls", "timeout", "trial_timeout"}
    return Problem(
        folder.name,
        task.goal,
        difficulty=task.difficulty,
        edit=task.edit,
        check=task.check,
        hidden=[name for spec, name in named.items() if spec not in commands],
        hidden_commands=[spec.replace(HIDDEN, ".") for spec in commands],
        options=task.model_dump(include=limits, exclude_none=True),
        start=start,
        reference=reference,
        held_back=held_back,
        wrong=wrong,
        fails_with=task.fails_with.pattern,
        wrong_fails_with={name: regex.pattern for name, regex in task.wrong.items()},
        repository=repository,
        commit=commit,
    )


def _parsed(kind: type[_Parsed], file: Path, defaults: Json | None = None) -> _Parsed:
    try:
        return kind.model_validate((defaults or {}) | read_toml(file))
    except ValidationError as error:
        first = error.errors()[0]
        said = "there is no such key" if first["type"] == "extra_forbidden" else first["msg"]
        raise UsageError(f"{file}: {'.'.join(map(str, first['loc']))}: {said}.") from None


class _Reader:
    def __init__(self, root: Path) -> None:
        self._root, self._size = root, 0

    def files(self, folder: Path) -> Files:
        found = {}
        for parent, folders, names in os.walk(folder):
            folders[:] = sorted(set(folders) - _CACHES)
            links = [name for name in folders if Path(parent, name).is_symlink()]
            for path in (Path(parent, name) for name in sorted({*names, *links} - _CACHES)):
                found[path.relative_to(folder).as_posix()] = self._content(path)
        return found

    def _content(self, path: Path) -> bytes:
        if not (path.is_file() and path.resolve().is_relative_to(self._root)):
            raise UsageError(f"{path} is neither a file nor a link to a file in the suite.")
        self._size += path.stat().st_size
        if self._size > MAX_BYTES:
            raise UsageError(
                f"{self._root} holds over {MAX_BYTES // 10**6} MB: give tasks a repository and a commit."
            )
        return path.read_bytes()
