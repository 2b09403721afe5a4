"""Calls the packs' hooks, and keeps their tools and sources from taking a run down."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from nbsolve.agent.run import Run
from nbsolve.errors import PackError, ToolError
from nbsolve.packs.pack import Moment, Pack
from nbsolve.strategies.search import Source
from nbsolve.task import Candidate
from nbsolve.tools import Desk, Tool


def heard(goal: str, packs: Sequence[Pack], notes: list[str]) -> str:
    """The goal as the `input` hooks leave it."""
    for hook in _hooks(packs, "input"):
        try:
            goal = hook(goal) or goal
        except PackError as error:
            notes.append(str(error))
    return goal


def finished(result: object, packs: Sequence[Pack]) -> Iterator[str]:
    """The faults of the `finish` hooks."""
    for hook in _hooks(packs, "finish"):
        try:
            hook(result)
        except Exception as error:  # the session has ended, and nothing may unsettle that
            yield str(error)


def hooked(tool: Tool, packs: Sequence[Pack]) -> Tool:
    """A broken hook refuses the call, since it may be there to guard or to redact."""
    before, after = _hooks(packs, "before_tool"), _hooks(packs, "after_tool")
    owner = next((pack for pack in packs if tool in pack.tools), None)

    def around(call: Callable[[], str], desk: Desk, arguments: str) -> str:
        try:
            for hook in before:
                if refusal := hook(tool.name, json.loads(arguments)):
                    raise ToolError(refusal)
            output = _blaming(owner, call) if owner else call()
            for hook in after:
                changed = hook(tool.name, json.loads(arguments), output)
                output = output if changed is None else changed
        except PackError as error:
            desk.session.log("remark", summary=desk.hide(str(error)))
            raise ToolError(str(error)) from None
        return output

    return replace(tool, around=around)


def guarded(source: Source, pack: Pack) -> Source:
    """If it breaks, the search goes on with the next source."""

    def each(items: Callable[[], Iterable[Any]], kind: type, run: Run) -> Iterator[Any]:
        try:
            with pack.blamed():
                for item in items():
                    if not isinstance(item, kind):
                        raise TypeError(f"A source yields lists of Candidates, and gave {item!r}")
                    yield item
        except PackError as error:
            run.session.log("remark", summary=run.secrets.hide(str(error)))

    # A batch may be lazy too.
    return lambda run: (
        each(batch.__iter__, Candidate, run) for batch in each(partial(source, run), Iterable, run)
    )


def _hooks(packs: Sequence[Pack], moment: Moment) -> list[Callable[..., str | None]]:
    return [partial(_text, pack, hook) for pack in packs for when, hook in pack.hooks if when == moment]


def _text(pack: Pack, hook: Callable[..., Any], *arguments: Any) -> str | None:
    said = _blaming(pack, partial(hook, *arguments))
    return said if isinstance(said, str) else None


def _blaming(pack: Pack, call: Callable[[], Any]) -> Any:
    with pack.blamed():
        return call()
