"""A cell on its way from a kernel to a worker: JSON about it, and a copy of the variables that it may need."""

import builtins
import difflib
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from nbsolve.events import Json
from nbsolve.task import Cell
from nbsolve.trial.values import meant_by
from nbsolve.workspace.examination import examine, named_in, relevant, variables_of
from nbsolve.workspace.statements import remainder
from nbsolve.workspace.variables import Handed, Uncopyable, Variables, is_the_shells

VERSION = 1  # of all the JSON that the server, kernels and workers exchange
_MAX_GUESSED_BYTES = 200_000_000
_MAX_PATH, _MAX_COLUMNS = 1000, 1000


def pack(cell: Cell, goal: str, secrets: Sequence[str], folder: Path | None) -> Json:
    """`folder` takes the copy. A task that runs nothing needs none."""
    text = f"{cell.source}\n{goal}"
    failure = examine(cell, cell.source, cell.error) if cell.error else {}
    versions = [cell.source, *(fix for fix, _ in failure.get("fixes", ()))]
    meant = meant_by(goal, cell.namespace)
    needed = [*_needs(cell, versions), *named_in(goal, cell), *([] if cell.error else meant)]
    needed += _guesses(cell, "\n".join([goal, failure.get("diagnosis", ""), *versions]))
    return {
        "cell": {
            key: getattr(cell, key) for key in ("source", "failed_at", "filename", "id", "notebook", "typed")
        },
        "error": cell.error and _outline_of_error(cell.error),
        "failure": failure,
        "schemas": [variables_of(cell, text, examples) for examples in (False, True)],
        "secrets": secrets,
        "outlines": {
            name: _outline(value, name in needed, name in meant)
            for name, value in list(cell.namespace.items())
            if not is_the_shells(name, value)
        },
        "copy": folder and _copy(cell, needed, folder),
    }


def unpack(packed: Json) -> Cell:
    # Under names like these, the secrets are found and hidden as they would be in the kernel.
    secrets = {f"secret {number}": value for number, value in enumerate(packed["secrets"])}
    namespace = Handed(_secrets=secrets)
    namespace.update({name: _stand_in(outline) for name, outline in packed["outlines"].items()})
    namespace.failure, namespace.schemas = packed["failure"], packed["schemas"]
    if packed["copy"]:
        namespace.saved, namespace.copied, namespace.refusals = packed["copy"]
    fields = packed["cell"] | {"failed_at": tuple(packed["cell"]["failed_at"])}
    return Cell(namespace=namespace, error=packed["error"] and error_like(**packed["error"]), **fields)


def error_like(kind: str, message: str, name: str | None = None, base: str = "") -> Exception:
    """Stands for an error whose class and traceback are out of reach. `base` is its nearest built-in class."""
    parent: Any = vars(builtins).get(base or kind)
    if not (isinstance(parent, type) and issubclass(parent, Exception)) or parent is ExceptionGroup:
        parent = Exception
    made: Exception = type(kind, (parent,), {"__init__": Exception.__init__, "__str__": lambda _: message})()
    made.args, made.name = (message,), name  # type: ignore[attr-defined]
    return made


def _needs(cell: Cell, versions: Sequence[str]) -> list[str]:
    """What is left to run of these versions of the cell reads these variables."""
    names: set[str] = set()
    for source in versions:
        with suppress(SyntaxError):
            names |= remainder(cell.source, cell.failed_at, source).needs
    return sorted(names)


def _guesses(cell: Cell, text: str) -> list[str]:
    """What a fix may turn out to need, unless it is huge: what is named or misspelt, or else the newest data."""
    unknown = set(re.findall(r"[^\W\d]\w*", cell.source)) - cell.namespace.keys()
    near = [
        name for word in sorted(unknown) for name in difflib.get_close_matches(word, cell.namespace, 2, 0.8)
    ]
    guesses = []
    for name in dict.fromkeys([*relevant(cell, text), *near]):
        with suppress(Exception):  # the size may come from the user's code
            if sys.getsizeof(cell.namespace[name]) < _MAX_GUESSED_BYTES:
                guesses.append(name)
    return guesses


def _copy(cell: Cell, names: Sequence[str], folder: Path) -> tuple[Json, list[str], dict[str, str]]:
    refusals: dict[str, str] = {}
    while True:
        variables = Variables(cell.namespace, folder)
        try:
            saved = variables.export([name for name in names if name not in refusals])
            break
        except Uncopyable as refusal:
            refusals[refusal.variable] = str(refusal)
    saved["submodules"] = list(sys.modules)  # the worker picks those that a fix uses
    return saved, variables.saved or [], refusals


def _outline_of_error(error: BaseException) -> Json:
    base = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
    name = error.name if isinstance(error, NameError | AttributeError | ImportError) else None
    return {"kind": type(error).__name__, "message": "", "name": name, "base": base.__name__}


def _outline(value: Any, needed: bool, meant: bool) -> Json:
    """As much of a value as the checks outside the sandbox look at."""
    kind = type(value)
    if issubclass(kind, ModuleType):
        return {"module": value.__name__}
    if needed and issubclass(kind, str | os.PathLike) and len(str(value)) < _MAX_PATH:
        return {"text": str(value)}
    outline: Json = {"kind": kind.__name__, "from": str(kind.__module__), "callable": callable(value)}
    if meant:
        columns = getattr(value, "columns", ())[:_MAX_COLUMNS]
        outline |= {"shape": list(map(str, value.shape)), "columns": list(map(str, columns))}
    return outline


def _stand_in(outline: Json) -> object:
    if "module" in outline:
        return ModuleType(outline["module"])
    if "text" in outline:
        return outline["text"]
    members: Json = {key: tuple(outline[key]) for key in ("shape", "columns") if key in outline}
    calls = {"__call__": None} if outline["callable"] else {}
    return type(outline["kind"], (), {"__module__": outline["from"], **members, **calls})()
