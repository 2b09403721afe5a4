"""Checks, and the sandboxed trials that they run."""

import re
import shlex
from pathlib import Path

from nbsolve.checks.cell import CellGuards, CellRuns
from nbsolve.checks.commands import Command, Imports, Script
from nbsolve.checks.tests import Hidden, Pytest
from nbsolve.checks.trials import Trials
from nbsolve.checks.verdict import Call, Check, Verdict
from nbsolve.errors import UsageError

__all__ = [
    "Call",
    "CellGuards",
    "CellRuns",
    "Check",
    "Hidden",
    "Imports",
    "Trials",
    "Verdict",
    "command_check",
    "named_python",
]

_PYTHON = re.compile(r"(.*[/\\])?python[\d.]*(\.exe)?")


def command_check(command: str, root: Path) -> Check:
    """The strongest kind of check that runs this command line."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise UsageError(f"The check {command!r} cannot be read: {error}.") from None
    if not words:
        raise UsageError("--check needs a command.")
    # In the copy, a path into the project must lead to the copy.
    words = [word.replace(f"{root}/", "") if word != str(root) else "." for word in words]
    if re.search(r"[|&;<>$`*]", re.sub(r"'[^']*'|\"[^\"$`]*\"", "", command)):
        return Command(command)
    python = bool(_PYTHON.fullmatch(words[0]))
    if python and words[1:3] == ["-m", "pytest"]:
        return Pytest(command, words[3:])
    if Path(words[0]).name in ("pytest", "py.test"):
        return Pytest(command, words[1:])
    if (
        python
        and words[1:]
        and words[1].endswith(".py")
        and not Path(words[1]).is_absolute()
        and ".." not in words[1]
    ):
        if not (root / words[1]).is_file():
            raise UsageError(f"The check runs {words[1]}, and there is no such file in {root}.")
        return Script(command, words[1:])
    return Command(command)


def named_python(command: str) -> str | None:
    """The interpreter that a check names by its path, as in `.env/bin/python -m pytest`."""
    first = Path(shlex.split(command)[0])
    if len(first.parts) == 1:
        return None
    return (
        str(first)
        if _PYTHON.fullmatch(str(first))
        else str(first.with_name("python"))
        if first.name == "pytest"
        else None
    )
