"""Arguments that come as JSON, or that a host was started with, for the one option parser."""

import os
from argparse import Action, BooleanOptionalAction, Namespace
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from nbsolve.cli import packs
from nbsolve.cli.options import COMMANDS, parse, parser_of
from nbsolve.errors import UsageError

HOSTS = ("chat", "rpc", "mcp")  # each takes over standard input and output, so none can run another
_OF_ONE_PROVIDER = ("base_url", "context", "profile")


def is_command(name: str) -> bool:
    """Whether a host can carry it out."""
    return name not in HOSTS and (name in COMMANDS or name in packs.owners())


def parse_named(command: str, named: Mapping[str, Any]) -> Namespace:
    """A name is a positional argument's, or an option's with `_` for `-`. Null is as if it were left out."""
    given = {name: value for name, value in named.items() if value is not None}
    # It has the flags of the workspace's packs only if it is shown an option that is not its own.
    flags = [_flag(name) for name in given if name not in ("goal", "id", "workspace")]
    parser = parser_of([command, *flags, f"--workspace={given.get('workspace', '.')}"])
    places = [action.dest.removeprefix("given_") for action in parser._actions if not action.option_strings]
    placed = [word for name in places if name in given for word in _texts(name, given.pop(name))]
    actions = parser._option_string_actions
    options = [
        word for name, value in given.items() for word in _option(name, value, actions.get(_flag(name)))
    ]
    return parse([command, *options, *["--"] * bool(placed), *placed])


def given_in(arguments: Namespace) -> dict[str, Any]:
    """The options that were spelt out."""
    unset = parser_of([arguments.command]).get_default
    return {
        name: value for name, value in vars(arguments).items() if name != "command" and value != unset(name)
    }


def entered(arguments: Namespace) -> dict[str, Any]:
    """Go to a host's workspace, where all paths then start. The result has its other options, for every task."""
    if "name" in (given := given_in(arguments)):
        raise UsageError("--name is for one session, so it cannot hold for every task.")
    if not (folder := Path(given.pop("workspace", ".")).expanduser()).is_dir():
        raise UsageError(f"The workspace {folder} is not a folder.")
    os.chdir(folder)
    return given


def over(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A model of another provider inherits no address, or its key would go there."""
    old = defaults.get("model", "openai-compatible")
    dropped = () if given.get("model", old).partition(":")[0] == old.partition(":")[0] else _OF_ONE_PROVIDER
    return {name: value for name, value in defaults.items() if name not in dropped} | dict(given)


def with_defaults(arguments: Namespace, defaults: Mapping[str, Any]) -> Namespace:
    """With each of the defaults that its command takes."""
    filled = over(defaults, given_in(arguments))
    return Namespace(**{name: filled.get(name, value) for name, value in vars(arguments).items()})


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _option(name: str, value: Any, action: Action | None) -> Iterator[str]:
    if not action:
        raise UsageError(f"There is no parameter {name!r}.")
    if action.nargs != 0:
        yield from (f"{_flag(name)}={text}" for text in _texts(name, value))
    elif not isinstance(value, bool):
        raise UsageError(f"{name} is true or false.")
    elif value:
        yield _flag(name)
    elif isinstance(action, BooleanOptionalAction):
        yield _flag(f"no_{name}")


def _texts(name: str, value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    if any(type(each) not in (str, int, float) or "\0" in str(each) for each in values):
        raise UsageError(f"{name} takes text or a number, with no null character.")
    return list(map(str, values))
