"""Arguments that come as JSON, or that a host was started with, for the one option parser."""

import json
import os
from argparse import Action, BooleanOptionalAction, Namespace, _AppendAction
from collections.abc import Mapping
from typing import Any

from nbsolve.cli import packs
from nbsolve.cli.options import COMMANDS, parser_of
from nbsolve.errors import UsageError
from nbsolve.places import located

HOSTS = ("chat", "rpc", "mcp")  # each takes over standard input and output, so none can run another
OF_ONE_PROVIDER = ("base_url", "context", "profile")


def is_command(name: str) -> bool:
    """Whether a host can carry it out."""
    return name not in HOSTS and (name in COMMANDS or name in packs.owners())


def parse_named(command: str, named: Mapping[str, Any]) -> Namespace:
    """A name is a positional argument's, or an option's with `_` for `-`. Null is as if it were left out."""
    given = {name: value for name, value in named.items() if value is not None}
    # It has the flags of the workspace's packs only if it is shown an option that is not its own.
    flags = [f"--{name.replace('_', '-')}" for name in given if name not in ("goal", "id", "workspace")]
    workspace = _text("workspace", given.get("workspace", "."))
    # Values go past the parser's words, where `--` or a leading dash would mean something else.
    parser = parser_of([command, *flags, f"--workspace={workspace}"])
    actions = [each for each in parser._actions if each.dest != "help"]
    known = {name: action for action in actions for name in _names(action)}
    if unknown := given.keys() - known:
        raise UsageError(f"There is no parameter {min(unknown)!r}: {command} takes {', '.join(known)}.")
    values = {known[name].dest: _value(name, value, known[name]) for name, value in given.items()}
    for name, action in known.items():
        if action.required and action.nargs != "*" and values.get(action.dest) is None:
            raise UsageError(f"{command} needs the parameter {name!r}.")
    defaults = {"pack": parser.get_default("pack")} | {each.dest: each.default for each in actions}
    arguments = Namespace(command=command, **defaults | values)
    if "goal" in arguments:
        arguments.goal = " ".join(arguments.goal or ())
    return arguments


def given_in(arguments: Namespace) -> dict[str, Any]:
    """The options that were spelt out."""
    unset = parser_of([arguments.command]).get_default
    return {
        name: value for name, value in vars(arguments).items() if name != "command" and value != unset(name)
    }


def lasting(arguments: Namespace) -> dict[str, Any]:
    """The same, where they are to hold for every task."""
    if "name" in (given := given_in(arguments)):
        raise UsageError("--name is for one session, so it cannot hold for every task.")
    return given


def entered(arguments: Namespace) -> dict[str, Any]:
    """Go to a host's workspace, where all paths then start. The result has its other options, for every task."""
    given = lasting(arguments)
    if not (folder := located(given.pop("workspace", "."))).is_dir():
        raise UsageError(f"The workspace {folder} is not a folder.")
    os.chdir(folder)
    return given


def over(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A model of another provider inherits no address, or its key would go there."""
    old = defaults.get("model", "openai-compatible")
    dropped = () if given.get("model", old).partition(":")[0] == old.partition(":")[0] else OF_ONE_PROVIDER
    return {name: value for name, value in defaults.items() if name not in dropped} | dict(given)


def with_defaults(arguments: Namespace, defaults: Mapping[str, Any]) -> Namespace:
    """With each of the defaults that its command takes."""
    filled = over(defaults, given_in(arguments))
    return Namespace(**{name: filled.get(name, value) for name, value in vars(arguments).items()})


def _names(action: Action) -> list[str]:
    flags = action.option_strings[: 1 if isinstance(action, BooleanOptionalAction) else None]
    return [flag.lstrip("-").replace("-", "_") for flag in flags] or [action.dest.removeprefix(packs.PREFIX)]


def _value(name: str, value: Any, action: Action) -> Any:
    if action.dest.startswith(packs.PREFIX):
        return value  # its annotation checks it
    if action.nargs == 0:
        if not isinstance(value, bool):
            raise UsageError(f"{name} is true or false.")
        return value if action.const is None else value == action.const
    if action.nargs in ("*", "+") or isinstance(action, _AppendAction):
        return [_one(name, each, action) for each in (value if isinstance(value, list) else [value])] or None
    return _one(name, value, action)


def _one(name: str, value: Any, action: Action) -> Any:
    text = _text(name, value)
    if action.choices and text not in action.choices:
        raise UsageError(f"{name} is one of {', '.join(action.choices)}.")
    try:
        return action.type(text) if callable(action.type) else text
    except ValueError:
        raise UsageError(f"{name} cannot be {json.dumps(value)[:80]}.") from None


def _text(name: str, value: Any) -> str:
    if type(value) not in (str, int, float) or "\0" in str(value):
        raise UsageError(f"A value of {name} is one text or number, with no null character.")
    return str(value)
