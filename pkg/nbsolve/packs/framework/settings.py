"""What the checks' settings have in common: scripts, expressions, and the jobs that run them."""

import ast
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbsolve.packs import Edits, Json, Trials, UsageError, Verdict, denial, located, read_text, trimmed

_TARGET = re.compile(r"(?P<place>(?:[A-Za-z]:[/\\])?[^:]+?\.py|[\w.]+):(?P<expression>.+)", re.DOTALL)
_ABSENT = re.compile(r"No module named '(torch|numpy)'")


class Unfinished(Exception):
    """A job gave nothing to compare."""

    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


@dataclass(frozen=True)
class Target:
    """`FILE.py:EXPRESSION` or `MODULE:EXPRESSION`."""

    place: str
    expression: str
    source: str = ""  # of a file outside the workspace, which the sandbox cannot read

    @property
    def files(self) -> list[str]:
        return [self.place] if self.place.endswith(".py") and not self.source else []


def is_target(text: str) -> bool:
    return bool(_TARGET.fullmatch(text))


def target(setting: str, text: str, root: Path, must_exist: bool = True) -> Target:
    if not (parts := _TARGET.fullmatch(text.strip())):
        raise UsageError(f"{setting} must be FILE.py:NAME or MODULE:NAME, not {text!r}.")
    place, code = parts["place"], expression(setting, parts["expression"])
    if not place.endswith(".py"):
        return Target(place, code)
    file = located(place, root)
    inside = file.is_relative_to(root)
    if (must_exist or not inside) and not file.is_file():
        raise UsageError(f"{setting} names {place}, and there is no such file.")
    if inside:
        return Target(file.relative_to(root).as_posix(), code)
    return Target(str(file), code, _source(file))


def expression(setting: str, text: str) -> str:
    try:
        ast.parse(text.strip(), mode="eval")
    except (SyntaxError, ValueError, RecursionError):
        raise UsageError(f"{setting} has {text!r}, which is not a Python expression.") from None
    return text.strip()


def words(setting: str, line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError as error:
        raise UsageError(f"{setting} is not a command line: {str(error).lower()}.") from None


def script_line(setting: str, line: str, root: Path, anywhere: bool = False) -> Json:
    """The `arguments` that follow `python`, and the `source` of a script that is outside the workspace."""
    arguments = words(setting, line)
    if arguments and re.fullmatch(r"python[\d.]*", arguments[0]):
        del arguments[0]
    if arguments[:1] == ["-m"] and arguments[1:]:
        return {"arguments": arguments}
    if not arguments or not arguments[0].endswith(".py"):
        raise UsageError(f'{setting} must be "FILE.py ARGUMENTS" or "-m MODULE ARGUMENTS", not {line!r}.')
    file = located(arguments[0], root)
    if anywhere and file.is_file() and not file.is_relative_to(root):
        return {"arguments": [file.name, *arguments[1:]], "source": _source(file)}
    if not file.is_file() or not file.is_relative_to(root):
        raise UsageError(f"{setting} names {arguments[0]}, and the workspace has no such file.")
    return {"arguments": [file.relative_to(root).as_posix(), *arguments[1:]]}


def _source(file: Path) -> str:
    return read_text(file) + "\n"  # so that even an empty file has a source


def job(
    trials: Trials, name: str, edits: Edits, seconds: float, extra: Mapping[str, bytes] = {}, **order: Any
) -> Json:
    """The report of a module in `jobs`. If it or one of its `legs` has an error, so has the last."""
    trial = trials.job(f"{__package__}.jobs.{name}", edits, seconds, extra, **order)
    if trial.report is None:
        if absent := _ABSENT.search(trial.output):
            detail = f"The framework pack needs {absent[1]}, which the project's Python lacks: pip install torch numpy"
            raise Unfinished(Verdict("could not run", detail))
        raise Unfinished(Verdict("failed", f"{trimmed(trial.output)}\n{trial.ending}".strip()))
    legs = trial.report.get("legs", [trial.report])
    if error := legs[-1].get("error"):
        # One that exits by itself, as argparse does, has printed why.
        said = "\n".join(trial.output.splitlines()[-3:]) if re.search("SystemExit|abruptly", error) else ""
        text = trimmed(trials.tidy(f"{'The resumed run failed.' if len(legs) > 1 else ''}\n{error}\n{said}"))
        refusal = denial(trials, text) if len(legs) == 1 else None
        raise Unfinished(refusal or Verdict("failed", text))
    return trial.report
