"""`nbsolve packs`, and the commands and flags that packs add."""

import inspect
import json
from argparse import ArgumentError, ArgumentParser, BooleanOptionalAction
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from nbsolve.agent.secrets import Secrets, discreet
from nbsolve.cli.options import COMMANDS
from nbsolve.cli.outcome import Front, Outcome
from nbsolve.errors import UsageError
from nbsolve.events import Json
from nbsolve.packs import Pack, installed
from nbsolve.packs.shelves import Shelves
from nbsolve.places import located
from nbsolve.tools.parameters import Parameters, described
from nbsolve.tools.tool import jsonable
from nbsolve.views import printable

PREFIX = "given_"  # of a command's parameters, since `command`, `json` and `pack` are the parser's own


def declare(command: str, parser: ArgumentParser) -> None:
    if command == "packs":
        parser.add_argument(
            "--workspace", metavar="DIR", help="the project's folder (default: the current one)"
        )
        return
    pack = parser.get_default("pack")
    with pack.blamed():
        parameters = Parameters(pack.commands[command].function)
        for name in parameters.schema["properties"]:
            _add_parameter(parser, parameters, name)


def _add_parameter(parser: ArgumentParser, parameters: Parameters, name: str) -> None:
    forms, said = parameters.forms(name), parameters.schema["properties"][name].get("description", "")
    form = forms[0] if len(forms) == 1 else {}
    choices = [str(each) for each in form.get("enum", ())] or None
    how: Json = {
        "help": said.replace("%", "%%"),
        "choices": choices,
        "metavar": None if choices else name.upper(),
    }
    how |= {"nargs": "+"} if form.get("type") == "array" else {}
    if name in parameters.schema.get("required", ()):
        how["metavar"] = name.upper()
        parser.add_argument(PREFIX + name, **how)
    elif form.get("type") == "boolean":
        parser.add_argument(_option(name), dest=PREFIX + name, action=BooleanOptionalAction, help=how["help"])
    else:
        parser.add_argument(_option(name), dest=PREFIX + name, **how)


@discreet()
def execute(command: str, options: dict[str, Any], front: Front) -> Outcome:
    if command == "packs":
        return _listing(located(options.get("workspace", ".")))
    from nbsolve.result import Result

    pack = options.pop("pack")
    parameters = Parameters(pack.commands[command].function)
    try:
        call = parameters.from_words({name.removeprefix(PREFIX): word for name, word in options.items()})
    except ValueError as error:
        raise UsageError(str(error)) from None
    with pack.blamed():
        given = call()
        if isinstance(given, Result):
            return Outcome.of(given, front)
        data = jsonable(given)
    text = data if isinstance(data, str) else "" if data is None else json.dumps(data, indent=2)
    return Outcome(data, printable(text))


def owners(root: str | Path = ".") -> dict[str, Pack]:
    """By the names of their commands."""
    return _owners(installed(root))


def _owners(packs: Sequence[Pack]) -> dict[str, Pack]:
    working = [pack for pack in reversed(packs) if not pack.problem()]
    return {name: pack for pack in working for name in pack.commands if name not in COMMANDS}


def summary(command: str, pack: Pack) -> str:
    said = (
        inspect.getdoc(described(pack.commands[command].function)) or f"of the {pack.name} pack"
    ).partition("\n")[0]
    return said.replace("%", "%%")


def faults() -> list[str]:
    """Of the packs that the user has added, any of which may be the one that lacks a command."""
    return [
        Secrets().hide(problem)
        for pack in installed()
        if pack.origin != "built-in" and (problem := pack.problem())
    ]


def add_flags(parser: ArgumentParser, root: str | Path) -> None:
    for pack in installed(root):
        for name, flag in () if pack.problem() else pack.flags.items():
            kind = str if flag.default is None else type(flag.default)
            how: Json = {"action": BooleanOptionalAction} if kind is bool else {"type": kind}
            with suppress(ArgumentError):  # the name is taken
                if flag.help:
                    parser.add_argument(
                        _option(name), help=f"{flag.help} ({pack.name})".replace("%", "%%"), **how
                    )


def _option(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _whose(pack: Pack | None) -> str:
    return f"the {pack.name} pack's" if pack else "nbsolve's own"


def _listing(root: Path) -> Outcome:
    if not root.is_dir():
        raise UsageError(f"The workspace {root} is not a folder.")
    packs, notes = installed(root), list[str]()
    rows: list[Json] = [
        {
            "name": pack.name,
            "origin": pack.origin,
            "description": pack.description,
            "problem": Secrets().hide(pack.problem()),
            "checks": [f"{pack.name}:{name}" for name in pack.checks],
            "tools": [tool.name for tool in pack.tools],
            "commands": list(pack.commands),
            "flags": [_option(name) for name, flag in pack.flags.items() if flag.help],
            "hooks": [moment for moment, _ in pack.hooks],
        }
        for pack in packs
    ]
    commanding = _owners(packs)
    notes += [
        f"The {pack.name} pack's command {name} is hidden by {_whose(commanding.get(name))}."
        for pack in packs
        for name in pack.commands
        if not pack.fault and commanding.get(name) is not pack
    ]
    prompts = {name: page.description for name, page in Shelves(root, packs, notes).invocable.items()}
    lines = []
    for row in rows:
        title = f"{row['name']} ({row['origin']})"
        lines.append(f"{title}: {row['description']}" if row["description"] else title)
        if row["problem"]:
            lines.append(f"  ! {row['problem']}")
        lines += [
            f"  {key}: {', '.join(items)}" for key, items in row.items() if isinstance(items, list) and items
        ]
    lines += [*(f"/{name}: {description}" for name, description in prompts.items()), *notes]
    return Outcome({"packs": rows, "prompts": prompts, "notes": notes}, printable("\n".join(lines)))
