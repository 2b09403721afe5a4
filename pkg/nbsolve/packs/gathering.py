"""The packs of one task: those that its caller brings, and then the installed ones."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from nbsolve.config import Settings
from nbsolve.errors import UsageError
from nbsolve.packs.finding import installed
from nbsolve.packs.pack import Pack
from nbsolve.tools import Tool


def tools_of(given: Sequence[Tool | Callable[..., Any]]) -> list[Tool]:
    if not isinstance(given, list | tuple):
        raise UsageError("tools is a list of functions.")
    tools = [each if isinstance(each, Tool) else Tool.of(each) for each in given]
    names = [tool.name for tool in tools]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f'Two tools are called {twice[0]}: name one with Tool.of(function, name="other").')
    return tools


def gathered(
    brought: Sequence[Pack], tools: Sequence[Tool], root: Path, settings: Settings, options: Mapping[str, Any]
) -> list[Pack]:
    """What the caller has brought must work. Its `tools` make a pack of their own, which is the first."""
    if not (isinstance(brought, list | tuple) and all(isinstance(pack, Pack) for pack in brought)):
        raise UsageError(
            'packs is a list of Packs. One with a function to fill it is Pack("name", register=f).'
        )
    own = [Pack("tools", tools)] if tools else []
    # One that is yet to be filled is filled for each task, so that its flags are that task's.
    own += [pack.for_task(root, settings.packs, options) if pack.register else pack for pack in brought]
    for pack in own:
        if problem := pack.problem():
            raise UsageError(problem)
    names = {pack.name for pack in own}
    return [*own, *(pack for pack in installed(root, settings, options) if pack.name not in names)]


def require_owners(flags: Collection[str], packs: Sequence[Pack]) -> None:
    """To ask a pack loads it, so those that every task loads are asked first."""
    by_cost = sorted(packs, key=lambda pack: not pack.is_for_all)
    for flag in flags:
        if not (owner := next((pack for pack in by_cost if pack.knows(flag)), None)):
            raise UsageError(f"{flag}: there is no such setting.")
        if owner.fault:
            raise UsageError(owner.fault)
