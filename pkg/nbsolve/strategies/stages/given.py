"""Reads and validates stages, be they the user's or a model's."""

import os
import posixpath
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, fields, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from nbsolve.decoding import read_toml
from nbsolve.errors import UsageError
from nbsolve.places import located
from nbsolve.task import Stage, Task, is_within

ROLES = ("planner", "implementer", "reviewer", "specialist")
WORKERS = ("implementer", "specialist")  # the roles that can be given a part of the task
MAX_STAGES, MAX_BRANCHES = 100, 8
_MAX_NAME, _MAX_TEXT, _MAX_FILE_BYTES = 60, 8000, 1_000_000

# After the stages, the task's own checks always run: that is each method's last step.
METHODS = {
    "repair": (
        Stage("inspect", "Find the code that is involved, and say how it works.", role="specialist"),
        Stage(
            "reproduce",
            "Run the smallest command that shows the fault. Report it, its output and the cause.",
            after=("inspect",),
            role="specialist",
        ),
        Stage("repair", "Mend the cause.", after=("inspect", "reproduce")),
    )
}


def divided(task: Task, stages: Any, branches: Any, role: str | Iterable[str]) -> Task:
    """The task with these options, which are as a user gave them."""
    roles = tuple(dict.fromkeys([role] if isinstance(role, str) else role or ()))
    if unknown := [each for each in roles if each not in ROLES]:
        raise UsageError(f"--role is one of {', '.join(ROLES)}, not {unknown[0]!r}.")
    if type(branches) is not int or not 1 <= branches <= MAX_BRANCHES:
        raise UsageError(f"--branches is a number from 1 to {MAX_BRANCHES}, not {branches!r}.")
    if "planner" in roles and stages not in (None, "auto", "model"):
        raise UsageError("--role planner makes the stages, so it cannot go with --stages.")
    stages = "model" if "planner" in roles else "auto" if stages is None else stages
    task = replace(task, branches=branches, roles=roles)
    if stages in ("auto", "none", "model", *METHODS):
        return replace(task, stages=stages)
    if not task.edit:
        raise UsageError("Stages change files: name those with --edit.")
    document = _read(task.root, stages) if isinstance(stages, str | os.PathLike) else {"stages": stages}
    if not (stages := planned(document, task.edit)):
        raise UsageError("--stages names no stage.")
    # With no check of the task's own, those of its stages must all hold at the end.
    checks = task.checks or tuple(dict.fromkeys(check for stage in stages for check in stage.check))
    return replace(task, stages=stages, checks=checks)


def planned(
    document: Any, scope: Sequence[str], done: Collection[str] = (), taken: Collection[str] = ()
) -> tuple[Stage, ...]:
    """The stages of `{"stages": [...]}`, each after those that it needs. `taken` are names that were used."""
    if not isinstance(document, Mapping) or not isinstance(document.get("stages"), list | tuple):
        raise UsageError("A plan is a list of tables under the key `stages`.")
    if extra := sorted(document.keys() - {"stages"}):
        raise UsageError(f"A plan has only `stages`, and cannot set `{extra[0]}`.")
    if len(document["stages"]) > MAX_STAGES:
        raise UsageError(f"A plan has at most {MAX_STAGES} stages.")
    stages: dict[str, Stage] = {}
    for entry in document["stages"]:
        stage = _stage(asdict(entry) if isinstance(entry, Stage) else entry, scope)
        if stage.name in stages or stage.name in taken:
            raise UsageError(f"There is already a stage named {stage.name!r}.")
        stages[stage.name] = stage
    for stage in stages.values():
        if unknown := [name for name in stage.after if name not in stages and name not in done]:
            raise UsageError(
                f"Stage {stage.name!r} comes after {unknown[0]!r}, which is neither planned nor done."
            )
    return _ordered(stages)


def narrowed(paths: Iterable[str], scope: Sequence[str]) -> tuple[str, ...]:
    names = tuple(posixpath.normpath(path.replace("\\", "/")) for path in paths)
    for name in names:
        if name.partition("/")[0] in ("", "..") or not is_within(name, scope):
            raise UsageError(f"{name} is outside the write scope ({', '.join(scope)}).")
    return names


def _read(root: Path, given: str | os.PathLike[str]) -> Any:
    if not (file := next(filter(os.path.isfile, (located(given, root), located(given))), None)):
        raise UsageError(
            f"--stages is a TOML file, or auto, none, model or {', '.join(METHODS)}, not {given}."
        )
    if file.stat().st_size > _MAX_FILE_BYTES:
        raise UsageError(f"{file} is over {_MAX_FILE_BYTES // 10**6} MB.")
    return read_toml(file)


def _stage(entry: Any, scope: Sequence[str]) -> Stage:
    if not isinstance(entry, Mapping) or not (entry.get("name") and entry.get("goal")):
        raise UsageError("Each stage is a table with a `name` and a `goal`.")
    where, values = f"Stage {str(entry['name'])[:_MAX_NAME]!r}", {}
    is_list = {each.name: each.default == () for each in fields(Stage)}
    for key, value in entry.items():
        if key not in is_list:
            raise UsageError(f"{where} cannot set `{key}`: a stage has {', '.join(is_list)}.")
        texts = tuple(value) if is_list[key] and isinstance(value, list | tuple) else (value,)
        limit = _MAX_NAME if key == "name" else _MAX_TEXT
        if not all(isinstance(text, str) and len(text) <= limit for text in texts):
            raise UsageError(f"{where}: `{key}` must be text, of at most {limit:,} characters.")
        values[key] = tuple(filter(str.strip, texts)) if is_list[key] else value
    stage = Stage(**values)  # type: ignore[arg-type]
    if stage.role not in WORKERS:
        raise UsageError(f"{where}: `role` is {' or '.join(WORKERS)}.")
    if stage.role == "specialist" and (stage.edit or stage.check):
        raise UsageError(f"{where}: a specialist changes nothing, so it has no `edit` and no `check`.")
    try:
        return replace(stage, edit=narrowed(stage.edit, scope))
    except UsageError as error:
        raise UsageError(f"{where}: {error}") from None


def _ordered(stages: Mapping[str, Stage]) -> tuple[Stage, ...]:
    """As they were written, as far as what they need allows."""
    try:
        TopologicalSorter({name: stage.after for name, stage in stages.items()}).prepare()
    except CycleError as error:
        raise UsageError(f"These stages wait for each other: {' -> '.join(error.args[1])}.") from None
    pending, ordered = dict(stages), []
    while pending:
        ready = next(name for name, stage in pending.items() if pending.keys().isdisjoint(stage.after))
        ordered.append(pending.pop(ready))
    return tuple(ordered)
