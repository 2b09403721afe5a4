"""What may come next on a command line. It is read off the one parser."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from nbsolve.cli import packs
from nbsolve.cli.options import COMMANDS, TASKS, parser_of
from nbsolve.errors import NbsolveError
from nbsolve.packs import installed, prompts


def completions(words: Sequence[str], root: str | Path = ".") -> list[str]:
    """The last of the `words` is the one that is being typed, and may be empty."""
    *before, typed = words or [""]
    with suppress(NbsolveError):
        return sorted({each for each in _offered(before, typed, root) if each.startswith(typed)})
    return []


def _offered(before: Sequence[str], typed: str, root: str | Path) -> list[str]:
    owners = {} if before[:1] and before[0] in COMMANDS else packs.owners(root)
    if not before:
        return [*COMMANDS, *owners]
    command, parser = before[0], parser_of([before[0], "--help", f"--workspace={root}"])
    options = {name: action for action in parser._actions for name in action.option_strings}
    if typed.startswith("-"):
        return list(options)
    if before[-1] in ("--check", "--hidden") or before[-1] == command == "check":
        return [
            f"{pack.name}:{name}" for pack in installed(root) if not pack.problem() for name in pack.checks
        ]
    if (option := options.get(before[-1])) and option.nargs != 0:
        return list(option.choices or ())
    words = [word for action in parser._actions if not action.option_strings for word in action.choices or ()]
    if pack := owners.get(command):
        with pack.blamed():
            words += map(str, pack.commands[command].complete())
    return words + [f"/{name}" for name in prompts(root) if command in TASKS and not before[1:]]
