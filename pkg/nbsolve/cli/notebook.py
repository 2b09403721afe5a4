"""`nbsolve notebook`: a notebook's cells, read or edited at once and with no session."""

import re
import sys
from argparse import ArgumentParser
from typing import Any

from nbsolve.cli.outcome import Front, Outcome
from nbsolve.decoding import text_of
from nbsolve.errors import UsageError
from nbsolve.events import Json
from nbsolve.notebook import CELL_TYPES, Notebook, NotebookCell
from nbsolve.views import printable

# The options that each action needs, and the others that it takes.
_ACTIONS = {
    "list": ((), ()),
    "read": ((), ("cell", "expect")),
    "replace": (("cell", "source"), ("expect",)),
    "insert": (("source",), ("cell", "type", "expect")),
    "delete": (("cell",), ("expect",)),
    "move": (("cell", "to"), ("expect",)),
}


def declare(command: str, parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("action", choices=_ACTIONS)
    add("file", metavar="FILE")
    add(
        "--cell",
        metavar="ID_OR_INDEX",
        help="indexes count from 0; insert goes before it, or else at the end",
    )
    add("--source", metavar="TEXT", help="the cell's new source, or - to read it from standard input")
    add("--expect", metavar="HASH", help="refuse unless the cell still has this hash, from list or read")
    add("--to", metavar="ID_OR_INDEX", help="for move: the place that the cell is to have")
    add("--type", choices=CELL_TYPES, help="for insert (default: code)")


def execute(command: str, options: dict[str, Any], front: Front) -> Outcome:
    action, file = options.pop("action"), options.pop("file")
    needed, optional = _ACTIONS[action]
    if missing := [name for name in needed if name not in options]:
        hint = " (`--source -` reads standard input)" if missing[0] == "source" else ""
        raise UsageError(f"`notebook {action}` needs --{missing[0]}{hint}.")
    if "expect" in options and "cell" not in options:
        raise UsageError("--expect is the hash of one cell, so it needs --cell.")
    if extra := [name for name in options if name not in (*needed, *optional)]:
        raise UsageError(f"`notebook {action}` takes no --{extra[0]}.")
    if "source" in options:
        options["source"] = _source(options["source"])
    notebook = Notebook.open(file)
    options |= {name: _which(notebook, options[name]) for name in ("cell", "to") if name in options}

    if action == "list":
        lines = [f"{_label(cell)}  {cell.draft.headline}" for cell in notebook.cells]
        return Outcome([*map(_json, notebook.cells)], printable("\n".join(lines)) or "It has no cells.")
    if action == "read":
        cells = [notebook.read(**options)] if "cell" in options else notebook.cells
        found = [_json(cell) | {"outputs": cell.summary} for cell in cells]
        text = "\n\n".join(_whole(cell, each["outputs"]) for cell, each in zip(cells, found, strict=True))
        return Outcome(found[0] if "cell" in options else found, printable(text))
    cell = getattr(notebook, action)(**{"cell": None, **options})
    return Outcome(_json(cell), printable(f"{action.removesuffix('e').title()}ed: {_label(cell).lstrip()}"))


def _which(notebook: Notebook, text: str) -> int | str:
    """Ids can be numbers too: nbstripout makes them so."""
    if not (number := re.fullmatch(r"(index:)?(-?[0-9]{1,18})", text)):
        return text.removeprefix("id:")
    index = int(number[2])
    named = next((cell for cell in notebook.cells if cell.id == text), None)
    if not named or named.index == index:
        return index
    if text == str(index) and 0 <= index < len(notebook.cells):
        raise UsageError(
            f"{text} is an index, and also the id of cell {named.index}: say index:{text} or id:{text}."
        )
    return text


def _source(given: str) -> str:
    try:
        if given != "-":
            return given.encode().decode()
        text = text_of(sys.stdin.buffer.read())
    except ValueError:
        raise UsageError("The new source is not UTF-8 text.") from None
    if not text:
        raise UsageError('Standard input is empty. To empty a cell, say --source "".')
    return text.removesuffix("\n")


def _label(cell: NotebookCell) -> str:
    return f"{cell.index:>3}  {cell.type:<8}  hash {cell.hash}" + (f"  id {cell.id}" if cell.id else "")


def _whole(cell: NotebookCell, outputs: str) -> str:
    return f"# %% {_label(cell).lstrip()}\n{cell.source}" + (f"\n# Outputs:\n{outputs}" if outputs else "")


def _json(cell: NotebookCell) -> Json:
    keys = ("index", "id", "type", "hash", "source", "execution_count", "tags")
    return {key: getattr(cell, key) for key in keys}
