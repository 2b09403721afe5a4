"""Makes the check that a `--check` asks for."""

import shlex
from collections.abc import Sequence
from difflib import get_close_matches

from nbsolve.checks import Check, command_check
from nbsolve.errors import UsageError
from nbsolve.packs.pack import Pack
from nbsolve.task import Task, pack_check
from nbsolve.tools.parameters import Parameters


def check_for(spec: str, task: Task, packs: Sequence[Pack]) -> Check:
    """`spec` is a command line, or `PACK:NAME key=value ...`."""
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
    with pack.blamed():
        parameters = Parameters(make, Task)
        try:
            check = make(**parameters.from_words(_pairs(settings), task))
        except ValueError as error:
            keys = ", ".join(parameters.schema["properties"])
            raise UsageError(
                f"The check {spec!r} takes key=value settings ({keys or 'none'}): {error}."
            ) from None
        vars(check).update(name=getattr(check, "name", spec.strip()), blamed=pack.blamed)  # it may be frozen
    return check


def _pairs(settings: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for word in shlex.split(settings):
        key, equals, value = word.partition("=")
        if not equals or (key := key.replace("-", "_")) in pairs:
            raise ValueError(f"{word!r} {'repeats a key' if equals else 'has no ='}")
        pairs[key] = value
    return pairs
