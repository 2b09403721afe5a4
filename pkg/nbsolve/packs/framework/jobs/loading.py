"""Runs the user's scripts and expressions as Python would."""

from __future__ import annotations

import importlib
import os
import runpy
import sys
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from nbsolve.packs import describe, module_name

Data = dict[str, Any]


@cache
def root() -> str:
    """Of the private copy, with a separator at its end. It is first asked for before a script can change folder."""
    return f"{Path.cwd()}{os.sep}"


def run_script(script: Mapping[str, Any]) -> None:
    """Its `arguments` are what follows `python`. With a `source`, it runs as if it stood in the workspace."""
    arguments = script["arguments"]
    try:
        if arguments[0] == "-m":
            sys.argv = list(arguments[1:])
            sys.path.insert(0, root())
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        else:
            file = Path(root(), arguments[0])
            sys.argv = list(arguments)
            sys.path.insert(0, str(file.parent))
            main = sys.modules["__main__"] = ModuleType("__main__")
            main.__file__ = str(file)
            exec(
                compile(script.get("source") or file.read_bytes(), file, "exec", dont_inherit=True),
                vars(main),
            )
    except SystemExit as ending:
        if ending.code:
            raise


def module_of(target: Mapping[str, str]) -> ModuleType:
    """A target has a `place`, which is a file or a module, and the `source` of a file outside the workspace."""
    place = target["place"]
    sys.path.insert(0, root())
    if not target["source"]:
        return importlib.import_module(module_name(root() + place) if place.endswith(".py") else place)
    if place not in sys.modules:
        module = sys.modules[place] = ModuleType(place)
        module.__file__ = root() + Path(place).name
        exec(compile(target["source"], module.__file__, "exec", dont_inherit=True), vars(module))
    return sys.modules[place]


def evaluate(target: Mapping[str, str], **names: object) -> Any:
    return eval(target["expression"], {**vars(module_of(target)), **names})


def is_own(filename: str | None) -> bool:
    """Whether this is a file of the project, and not of a library."""
    return bool(filename and filename.startswith(root()) and "site-packages" not in filename)


def own_modules() -> dict[str, ModuleType]:
    # Through `vars`, since a lazy module may import something for any attribute.
    modules = ((name, each) for name, each in list(sys.modules.items()) if isinstance(each, ModuleType))
    return {name: each for name, each in modules if is_own(str(vars(each).get("__file__")))}


def reported(work: Callable[[], Data]) -> Data:
    try:
        return work()
    except BaseException as error:  # the user's code can raise anything
        return {"error": describe(error, {})}
