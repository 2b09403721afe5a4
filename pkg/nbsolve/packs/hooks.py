"""Calls the packs' hooks, and keeps their tools and sources from taking a run down."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, get_args

from nbsolve.agent.run import Run
from nbsolve.errors import PackError, ToolError, UsageError
from nbsolve.packs.pack import Moment, Pack
from nbsolve.strategies.search import Source
from nbsolve.strategies.sources import Batches
from nbsolve.task import CELL, Candidate, Edits, Origin
from nbsolve.tools import Desk, Tool

T = TypeVar("T")

MAX_OUTPUT = 50_000  # characters of a tool that is not nbsolve's own


def heard(goal: str, packs: Sequence[Pack], notes: list[str]) -> str:
    """The goal as the `input` hooks leave it."""
    for pack, hook in _hooks(packs, "input"):
        try:
            goal = _said(pack, hook, goal) or goal
        except PackError as error:
            notes.append(str(error))
    return goal


def finished(result: object, packs: Sequence[Pack]) -> Iterator[str]:
    """The faults of the `finish` hooks."""
    for pack, hook in _hooks(packs, "finish"):
        try:
            with pack.blamed():
                hook(result)
        except Exception as error:  # the session has ended, and nothing may unsettle that
            yield str(error)


def hooked(tool: Tool, packs: Sequence[Pack]) -> Tool:
    """A broken hook refuses the call, since it may be there to guard or to redact."""
    before, after = _hooks(packs, "before_tool"), _hooks(packs, "after_tool")
    owner = next((pack for pack in packs if tool in pack.tools), None)
    is_foreign = bool(owner and owner.origin != "built-in")
    mistakes = [UsageError] if is_foreign else []

    def called(call: Callable[[], str], desk: Desk) -> str:
        try:
            with _logged(desk), owner.blamed(*mistakes) if owner else nullcontext():
                output = call()
        except ToolError as error:  # a hook that redacts must see this too
            output = f"Error: {error}"
        return _cut(output) if is_foreign else output

    def around(call: Callable[[], str], desk: Desk, arguments: str) -> str:
        with _logged(desk):
            for pack, hook in before:
                if refusal := _said(pack, hook, tool.name, json.loads(arguments)):
                    raise ToolError(refusal)
            # What a tool did to the desk is gone after a resume, so it must do that again.
            if is_foreign and tool.effect != "read" and not tool.parameters.is_given_anything:
                output = desk.once(f"{tool.name} {arguments}", partial(called, call, desk))
            else:
                output = called(call, desk)
            for pack, hook in after:
                changed = _said(pack, hook, tool.name, json.loads(arguments), output)
                output = output if changed is None else changed
        return output

    return replace(tool, around=around, is_foreign=is_foreign)


def guarded(source: Source, pack: Pack) -> Source:
    """If it breaks, the search goes on with the next source."""

    def each(items: Callable[[], Iterable[Any]], taken: Callable[[Any], T], run: Run) -> Iterator[T]:
        try:
            with pack.blamed(ToolError):
                yield from map(taken, items())
        except PackError as error:
            run.session.log("remark", summary=run.secrets.hide(str(error)))

    def batches(run: Run) -> Batches:
        for batch in each(partial(source, run), _batch, run):
            yield each(batch.__iter__, partial(_in_scope, run=run), run)  # a batch may be lazy too

    return batches


def _batch(given: object) -> Iterable[Any]:
    if not isinstance(given, Iterable):
        raise TypeError(f"A source yields lists of Candidates, and gave {given!r}")
    return given


def _in_scope(given: object, run: Run) -> Candidate:
    """A Candidate can be made by hand, but must no more reach a test or leave the scope than a model's."""
    if not isinstance(given, Candidate) or given.origin not in get_args(Origin):
        raise TypeError(f'A source yields lists of Candidate(edits, "quickfix"), and gave {given!r}')
    edits: Edits = {}
    for name, text in given.edits.items():
        edits = run.workspace.edited(edits, name if name == CELL else run.workspace.name(name), text)
    return replace(given, edits=edits)


def _cut(output: str) -> str:
    over = len(output) - MAX_OUTPUT
    return f"{output[:MAX_OUTPUT]}\n[{over:,} more characters are cut]" if over > 0 else output


def _hooks(packs: Sequence[Pack], moment: Moment) -> list[tuple[Pack, Callable[..., Any]]]:
    return [(pack, hook) for pack in packs for when, hook in pack.hooks if when == moment]


def _said(pack: Pack, hook: Callable[..., Any], *arguments: Any) -> str | None:
    """A guard that returns True has meant something, so that must not count as nothing."""
    with pack.blamed():
        if (said := hook(*arguments)) and not isinstance(said, str):
            raise TypeError(f"A hook gives a text or None, not {said!r}")
    return said if isinstance(said, str) else None


@contextmanager
def _logged(desk: Desk) -> Iterator[None]:
    """A pack's fault is told to the user, and is a refusal to the model."""
    try:
        yield
    except PackError as error:
        desk.session.log("remark", summary=desk.hide(str(error)))
        raise ToolError(str(error)) from None
