"""What the checks are made of. Whoever may edit that can pass any of them."""

import ast
import re
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from nbsolve.errors import ToolError
from nbsolve.places import PROJECT_FILE, PROJECT_FOLDER
from nbsolve.task import Task, pack_check

_CONFIGURATION = r"\.?pytest\.(ini|toml) | pyproject\.toml | tox\.ini | setup\.cfg"
_BY_NAME = re.compile(
    rf"""(.*/)?(
        (tests?|_?testing|__snapshots__)/.* | test_[^/]*\.py | [^/]*_test\.py | tests?\.py
      | conftest\.py | noxfile\.py
      | {_CONFIGURATION} | (site|user)customize\.py | [^/]*\.pth | [^/]*\.pyc | [^/]*\.(dist|egg)-info/.*
    )""",
    re.VERBOSE,
)
# Code under test, which its tests include and its build files list.
_NATIVE = re.compile(
    r".*\.(c|cc|cpp|cxx|c\+\+|cu|h|hh|hpp|hxx|h\+\+|cuh|inl|ipp|tpp|txx)(\.in)?", re.IGNORECASE
)
_OBJECTS = re.compile(r"assert|\braise\b|\bfail\(", re.IGNORECASE)
_A_CHECKER = re.compile(r"test|check|verif|valid|eval|grade|bench")


class Judges:
    def __init__(self, task: Task, names: Sequence[str], read: Callable[[str], str]) -> None:
        self._task, self._names, self._read = task, names, read
        self._active = bool(task.checks or task.has_hidden)
        commands = [check for check in task.checks if not pack_check(check)]
        words = {word for check in commands for word in re.split(r"::|[\s;&|<>=\"']+", check) if word}
        for check in commands:
            with suppress(ValueError):  # a name with a space or a quote is one word only to a shell
                words |= {word.partition("::")[0] for word in shlex.split(check)}
        spelt = {PurePosixPath(word.removeprefix(f"{task.root}/")).as_posix() for word in words}
        spelt |= {"Makefile"} if "make" in words else set()
        self._run = {name for name in names if name in spelt or name.rpartition("/")[2] in spelt}
        alone = sum(name.endswith(".py") and not _BY_NAME.fullmatch(name) for name in names) == 1
        # In `python app.py`, the script may be the thing to repair.
        self._fixed = {
            name for name in self._run if not name.endswith(".py") or (self._tests(name) and not alone)
        }
        helpers = (name for name in names if name.rpartition("/")[2] in ("testing.py", "_testing.py"))
        self._fixed |= {name for name in helpers if self._active and _OBJECTS.search(self._text(name))}

    def __contains__(self, name: str) -> bool:
        trusted = any(PurePosixPath(name).is_relative_to(path) for path in self._task.trusted)
        return self._active and (trusted or name in self._fixed or bool(_BY_NAME.fullmatch(name)))

    def is_run(self, name: str) -> bool:
        """Whether a check is this file, be it editable or not."""
        return name in self or name in self._run

    def objection(self, name: str, before: str, after: str) -> str | None:
        """Why a file that is no test still may not be changed so."""
        is_setting = {PROJECT_FILE, PROJECT_FOLDER} & set(PurePosixPath(name.lower()).parts)
        named = (path for path in self._task.edit if PROJECT_FOLDER in path or path == name)
        if is_setting and not any(map(PurePosixPath(name).is_relative_to, named)):
            return f"{name} says what nbsolve may do. Only an --edit that names it lets it change."
        if not self._active or _NATIVE.fullmatch(name):
            return None
        if not name.endswith(".py"):
            quoted = re.compile(rf"[\"'/]{re.escape(PurePosixPath(name).name)}[\"']")
            readers = (
                judge for judge in self._names if self.is_run(judge) and quoted.search(self._text(judge))
            )
            reader = None if name in self._task.edit else next(readers, None)
            return (
                reader
                and f"{name} is part of the checks, since {reader} names it. Only `--edit {name}` lets it change."
            )
        settings = (
            self._text(each) for each in self._names if re.fullmatch(_CONFIGURATION, each, re.VERBOSE)
        )
        if ">>>" in before and any("doctest" in text for text in (*self._task.checks, *settings)):
            with suppress(SyntaxError, ValueError):
                if lost := _examples(before) - _examples(after):
                    return f"The doctest `{next(iter(lost))[0].strip()}` is part of the checks, and must stay as it is."
        return None

    def _tests(self, name: str) -> bool:
        return bool(
            _A_CHECKER.search(PurePosixPath(name).stem)
            or re.search(r"^\s*assert\b", self._text(name), re.MULTILINE)
        )

    def _text(self, name: str) -> str:
        try:
            return self._read(name)
        except ToolError:
            return ""


def _examples(source: str) -> Counter[tuple[str, str]]:
    import doctest  # slow, and seldom needed

    kinds = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
    texts = (ast.get_docstring(node) or "" for node in ast.walk(ast.parse(source)) if isinstance(node, kinds))
    return Counter(
        (each.source, each.want) for text in texts for each in doctest.DocTestParser().get_examples(text)
    )
