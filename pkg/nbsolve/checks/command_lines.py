"""Reads a `--check`. What is plainly a run of Python can be watched, and so proves more than an exit status."""

import os
import re
import shlex
from pathlib import Path

from nbsolve.checks.commands import Command, Script
from nbsolve.checks.tests import Pytest
from nbsolve.checks.verdict import Check
from nbsolve.errors import UsageError
from nbsolve.places import located

_PYTHON = re.compile(r"python[\d.]*(\.exe)?")
_CD = re.compile(r"""\s*cd\s+([\w./-]+|"[^"$`]+"|'[^']+')\s*&&""")
_QUOTED = re.compile(r"""'[^']*'|"[^"$`]*\"""")  # with nothing for a shell to expand
_ANY_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_PASTED = re.compile(r"[\xa0\u202f]|(?<![^\s=])[\u201c\u201e\u2018]|(?<!\S)[\u2013\u2014](?=[a-z-])")
_RUNNERS = (["uv", "run"], ["poetry", "run"], ["pdm", "run"], ["pipenv", "run"])


def command_check(command: str, root: Path) -> Check:
    """The strongest kind of check that runs this command line."""
    folder, env, words = _parts(command.replace(f"{root}/", "./"))
    words = [_from_root(word, root) for word in words]
    here = located(folder, root)
    if not words or not here.is_dir() or not here.is_relative_to(root):
        return Command(command)
    place, program = {"folder": folder, "env": env}, Path(words[0]).name
    python = bool(_PYTHON.fullmatch(program))
    if program in ("pytest", "py.test") or (python and words[1:3] == ["-m", "pytest"]):
        return Pytest(command, words[3 if python else 1 :], place)
    if python and words[1:2] == ["-m"] and words[2:]:
        return Script(command, words[1:], place)
    if python and words[1:] and words[1].endswith(".py") and located(words[1], here).is_relative_to(root):
        if not (here / words[1]).is_file():
            raise UsageError(f"The check runs {words[1]}, and there is no such file in {here}.")
        return Script(command, words[1:], place)
    return Command(command)


def named_python(command: str) -> str | None:
    """The interpreter that a check names by its path, as in `envs/ml/bin/python -m pytest`."""
    program = Path(*_parts(command)[2][:1])
    if len(program.parts) > 1 and program.name == "pytest":
        return str(program.with_name("python"))
    return str(program) if len(program.parts) > 1 and _PYTHON.fullmatch(program.name) else None


def words_of(line: str) -> list[str]:
    """As a shell splits them. Raises ValueError, also for what a word processor or a web page has put in."""
    if pasted := _PASTED.search(_ANY_QUOTED.sub("x", line)):
        what = "a non-breaking space" if pasted[0].isspace() else f"the typographic {pasted[0]}"
        raise ValueError(f"it has {what}, so type that again, or put it in straight quotes")
    return shlex.split(line)


def _from_root(word: str, root: Path) -> str:
    """A path in the project must lead into a trial's copy of it."""
    whole = os.path.expanduser(word) if word.startswith("~/") else word  # noqa: PTH111 (it may be no path)
    return f".{whole.removeprefix(str(root))}" if f"{whole}/".startswith(f"{root}/") else whole


def _parts(command: str) -> tuple[str, dict[str, str], list[str]]:
    """The folder, variables and words of `cd FOLDER && NAME=VALUE words`. No words if it needs a real shell."""
    cd = _CD.match(command)
    rest = command[cd.end() if cd else 0 :]
    try:
        words = words_of(rest)
    except ValueError as error:
        raise UsageError(f"The check {command!r} cannot be read: {error}.") from None
    if not words:
        raise UsageError("--check needs a command.")
    env = {}
    while words and (assignment := re.fullmatch(r"(\w+)=(.*)", words[0])):
        env[assignment[1]] = assignment[2]
        del words[0]
    if re.search(r"[|&;<>$`*\n]", _QUOTED.sub("", rest)):
        words = []
    return cd[1].strip("\"'") if cd else ".", env, words[2:] if words[:2] in _RUNNERS else words
