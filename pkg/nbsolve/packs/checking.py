"""Makes the check that a `--check` asks for."""

import os
from collections.abc import Sequence
from difflib import get_close_matches
from functools import partial
from pathlib import Path

from nbsolve.checks import Check, command_check
from nbsolve.checks.command_lines import words_of
from nbsolve.errors import ToolError, UsageError
from nbsolve.packs.pack import Pack
from nbsolve.task import Task, pack_check
from nbsolve.tools.parameters import Parameters


def check_for(spec: str, task: Task, packs: Sequence[Pack], hidden: bool = False) -> Check:
    """`spec` is a command line, or `PACK:NAME key=value ...`. Only a pack's check can be made `hidden`."""
    if not (named := pack_check(spec)):
        return command_check(spec, task.root)
    owner, name, settings = named
    if not (pack := next((pack for pack in packs if pack.name == owner), None)):
        near = "".join(
            f" Is it {each}?" for each in get_close_matches(owner, [each.name for each in packs], 1)
        )
        raise UsageError(f"No pack has a check named {owner}:{name}.{near}")
    if problem := pack.problem() or pack.lacks(pack.check_requires.get(name, ())):
        raise UsageError(problem)
    if not (make := pack.checks.get(name)):
        known = ", ".join(pack.checks) or "none"
        raise UsageError(f"No pack has a check named {owner}:{name}. That pack has: {known}.")
    with pack.blamed(ToolError):
        parameters = Parameters(make, Task)
        try:
            check = parameters.from_words(_pairs(settings), task)()
        except (ValueError, OSError) as error:  # the second for what cannot be a file's name
            keys = ", ".join(parameters.schema["properties"])
            raise UsageError(
                f"The check {spec!r} takes key=value settings ({keys or 'none'}): {error}."
            ) from None
        if not isinstance(check, Check):
            raise TypeError(f"{name} must give a Check, not {check!r}")
        trusted = [check.trusted] if isinstance(check.trusted, str | os.PathLike) else check.trusted
        # The one place that sets a check's attributes from outside. A pack's class may be a frozen dataclass.
        vars(check).update(
            hidden=hidden or check.hidden,
            name=getattr(check, "name", spec.strip()),
            trusted=[_inner(Path(each), task.root) for each in trusted],
            blamed=partial(pack.blamed, ToolError),
        )
    return check


def _inner(path: Path, root: Path) -> str:
    """As the workspace spells it, or `a/../b` and an absolute path would guard nothing."""
    whole = Path(os.path.normpath(root / path))
    return (whole.relative_to(root) if whole.is_relative_to(root) else path).as_posix()


def _pairs(settings: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for word in words_of(settings):
        key, equals, value = word.partition("=")
        if not equals or (key := key.replace("-", "_")) in pairs:
            raise ValueError(f"{word!r} {'repeats a key' if equals else 'has no ='}")
        pairs[key] = value
    return pairs
