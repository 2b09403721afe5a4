"""Settles which packs a task uses, what they offer it, and which of them carries it out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from nbsolve.agent.prompts import is_small
from nbsolve.checks import Check
from nbsolve.errors import PackError, ToolError, UsageError
from nbsolve.models import Model
from nbsolve.packs.checking import check_for
from nbsolve.packs.hooks import guarded
from nbsolve.packs.pack import Pack
from nbsolve.packs.routing import code_of, routed
from nbsolve.packs.shelves import Shelves
from nbsolve.places import located
from nbsolve.strategies.procedure import Kit, Procedure
from nbsolve.strategies.search import Source
from nbsolve.task import Task, pack_check
from nbsolve.tools import Tool, built_in
from nbsolve.workspace import Workspace

_NO_ROUTE = "general", ["No pack's rules fit the checks, the goal or the code."]


def claimed(
    task: Task, packs: Sequence[Pack], model: Model | None, scratch: Path, notes: list[str]
) -> tuple[Procedure, Pack, list[Pack]]:
    """The first pack to claim the task with its procedure, and the packs that are on."""
    stages = () if isinstance(task.stages, str) else task.stages
    specs = [*task.checks, *(check for stage in stages for check in stage.check)]
    visible = [check_for(spec, task, packs) for spec in specs if pack_check(spec)]
    hidden = [check_for(spec, task, packs, hidden=True) for spec in task.hidden_checks]
    trusted = tuple(name for check in (*visible, *hidden) for name in check.trusted)
    task = replace(task, trusted=trusted, held_back=_held_back(task, hidden, specs))
    workspace = Workspace(task, scratch / "write")
    # A hidden check gives the search no hint, not even of its pack.
    routes = routed(packs, task.goal, task.checks, task.cell.source if task.cell else code_of(workspace))
    wanted = [p for p in packs if (p.is_for_all or p.name in routes) and p.name not in task.without]
    notes += filter(None, (pack.problem() for pack in wanted))
    on = [pack for pack in wanted if not pack.fault]

    shelves = Shelves(task.root, on, notes, workspace.hidden)
    capable = model and not is_small(model)  # a small one is only misled by more to read
    guidance, skill = (shelves.guidance(task), shelves.skill_tool()) if capable else ({}, None)
    kit = Kit(
        task,
        workspace,
        scratch,
        model,
        [*_tools(on, notes), *filter(None, [skill])] if capable else [],
        _sources(on),
        "\n\n".join(filter(None, [*(pack.guidance for pack in on), *guidance.values()])),
        partial(check_for, task=task, packs=packs),
        any(pack.tools for pack in on if pack.origin == "given"),
    )
    if task.without:
        _require_known(task.without, packs)
    procedure, owner = _first_claim(task, kit, on, notes)
    _explain(procedure, packs, on, routes, notes)
    _explain_texts(procedure, list(guidance), skill)
    return procedure, owner, on


def _held_back(task: Task, hidden: Sequence[Check], visible: Sequence[str]) -> tuple[Path, ...]:
    """Their files that a model could read, unless a visible check or the scope names one too."""
    named, readable = " ".join([*visible, *task.edit]), (task.root, *task.read)
    files = (located(file, task.root) for check in hidden for file in check.held_back)
    return tuple(
        file
        for file in files
        if any(map(file.is_relative_to, readable))
        and not re.search(rf"(?<![\w.-]){re.escape(file.name)}(?![\w.-])", named)
    )


def _sources(packs: Sequence[Pack]) -> dict[str, Source]:
    sources: dict[str, Source] = {}
    for pack in packs:
        for name, source in pack.sources.items():
            sources.setdefault(name, source if pack.name == "general" else guarded(source, pack))
    return sources


def _tools(packs: Sequence[Pack], notes: list[str]) -> Iterator[Tool]:
    for pack in reversed(packs):
        for tool in pack.tools:
            try:
                if pack.origin == "built-in" or tool.schema:
                    yield tool
            except UsageError as error:
                notes.append(f"The {pack.name} pack is broken: {error}")


def _require_known(names: Sequence[str], packs: Sequence[Pack]) -> None:
    tools = (*built_in(), *(tool for pack in packs for tool in pack.tools))
    sources = [name for pack in packs for name in pack.sources]
    if unknown := set(names) - {
        "skill",
        *sources,
        *(pack.name for pack in packs),
        *(tool.name for tool in tools),
    }:
        raise UsageError(
            f"--without takes a pack, a tool, or one of {', '.join(sources)}, not {min(unknown)!r}."
        )


def _first_claim(task: Task, kit: Kit, packs: Sequence[Pack], notes: list[str]) -> tuple[Procedure, Pack]:
    for pack in packs:
        try:
            with pack.blamed(ToolError):
                if pack.claim and (procedure := pack.claim(task, kit)):
                    if not isinstance(procedure, Procedure):
                        raise TypeError(f"A claim gives a Procedure or None, not {procedure!r}")
                    return procedure, pack
        except PackError as error:
            notes.append(str(error))
    raise UsageError(" ".join(["No pack takes this task, not even the general one.", *notes]))


def _explain(
    procedure: Procedure, packs: Sequence[Pack], on: Sequence[Pack], routes: dict[str, str], notes: list[str]
) -> None:
    for pack in on:
        try:
            with pack.blamed(ToolError, UsageError):
                for explain in pack.explanations:
                    explain(procedure)
        except PackError as error:
            notes.append(str(error))
    if procedure.route:
        return
    procedure.route = next(((name, [reason]) for name, reason in routes.items()), _NO_ROUTE)
    for pack in packs:
        if pack.name in routes:
            or_not = pack.fault or f"{pack.declines or 'It is off'}: the general pack takes the task."
            procedure.consider(
                f"{pack.name} pack", pack in on and not pack.declines, routes[pack.name], or_not
            )


def _explain_texts(procedure: Procedure, guidance: Sequence[str], skill: Tool | None) -> None:
    if guidance:
        sent = f"The model is sent {', '.join(guidance)}."
        procedure.consider("guidance", bool(procedure.guidance), sent, "This kind of task takes none.")
    if skill:
        offered = skill in procedure.tools
        procedure.consider("skills", offered, "The model may read them.", "They are for a model with tools.")
