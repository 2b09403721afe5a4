"""The job that runs the user's controller or solver, on the user's Python. It sees only what the simulator sends."""

from __future__ import annotations

import importlib
import json
import linecache
import os
import random
import sys
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any

from nbsolve.packs import describe, module_name
from nbsolve.packs.robotics.wire import ANSWER, BEGIN, Hangup, Wire


def warm() -> None:
    with suppress(ImportError):  # `run` reports it
        importlib.import_module("nbsolve.packs.robotics.binding")


def run(job: dict[str, Any]) -> dict[str, Any]:
    try:
        from nbsolve.packs.robotics.binding import Inputs, Misfit, bound
    except ImportError as error:
        return {"lacks": f"The project's Python, {sys.executable}, has no {error.name}."}

    path, _, name = job["code"].partition(":")
    inputs, before, file = Inputs(), set(sys.modules), Path(path).absolute()
    sys.path.insert(0, str(file.parent))
    module = module_name(path)
    try:
        with Wire(job) as wire:
            while True:
                kind, body = wire.receive()
                if kind == BEGIN:
                    inputs.begin(json.loads(body))
                    answer = bound(_fresh(str(file), module, before, job["text"]), name, inputs)
                else:
                    wire.send(ANSWER, answer(body))
    except Hangup:
        return {"asked": sorted(inputs.asked)}
    except Misfit as error:
        return {"error": f"{job['code'].rstrip(':')} {error}"}
    except BaseException as error:
        return {"error": describe(error, {})}


def _fresh(path: str, name: str, before: set[str], text: str | None) -> ModuleType:
    """The file, and all that it imports from the project, as if for the first time: no episode sees another.

    `text` stands in for what a notebook's file holds.
    """
    root, installed = f"{Path.cwd()}{os.sep}", (sys.prefix, sys.base_prefix)
    for each in set(sys.modules) - before:
        file = str(vars(sys.modules[each] or sys).get("__file__"))
        if file.startswith(root) and file.endswith(".py") and not file.startswith(installed):
            del sys.modules[each]
            parent, _, child = each.rpartition(".")
            if parent in sys.modules:  # or `from package import child` would find the old one
                vars(sys.modules[parent]).pop(child, None)
    random.seed(0)
    importlib.import_module("numpy.random").seed(0)

    if package := name.rpartition(".")[0]:  # first, since it may import from the file
        importlib.import_module(package)
    spec = spec_from_loader(name, SourceFileLoader(name, path))
    assert spec and spec.loader
    module = module_from_spec(spec)
    sys.modules.setdefault(name, module)
    if text is None:
        spec.loader.exec_module(module)
    else:
        linecache.cache[path] = len(text), None, text.splitlines(keepends=True), path
        exec(compile(text, path, "exec", dont_inherit=True), vars(module))
    return module
