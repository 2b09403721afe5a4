"""The job that calls one function on given inputs, once for each version of a file, away from any check."""

from __future__ import annotations

import ast
import functools
import hashlib
import importlib
import os
import random
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType
from typing import Any

from nbsolve.trial import live
from nbsolve.trial.forks import forked
from nbsolve.trial.script import module_name
from nbsolve.trial.witness import literal

_MAX_TIMEOUTS, _MAX_SHOWN, _LOAD_SECONDS = 3, 200, 10
_DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef, ast.Assign, ast.AnnAssign, ast.Try)


def run(job: dict[str, Any]) -> dict[str, Any]:
    if job["as_pytest"]:
        os.environ["PYTEST_CURRENT_TEST"], sys.argv = "test (call)", ["pytest"]
    else:
        for name in [name for name in sys.modules if "pytest" in name or name.startswith("pluggy")]:
            del sys.modules[name]
    if job["variables"]:
        live.load(job["variables"])
    return {"outputs": [_outputs(job, source) for source in job["sources"]]}


def _outputs(job: dict[str, Any], source: str) -> list[str]:
    inputs, timeouts = job["inputs"], 0
    outputs: list[str] = []
    while len(outputs) < len(inputs) and timeouts < _MAX_TIMEOUTS:
        finished, sent = forked(functools.partial(_call, job, source, inputs[len(outputs) :]), job["each"])
        outputs += sent[1:] if finished else [*sent[1:], "!Timeout"]
        timeouts += not finished
    return (outputs + ["!Timeout"] * len(inputs))[: len(inputs)]


def _call(job: dict[str, Any], source: str, inputs: list[str], send: Callable[[str], None]) -> None:
    import signal

    signal.setitimer(signal.ITIMER_PROF, _LOAD_SECONDS)
    signal.alarm(_LOAD_SECONDS)
    function = _load(job, source)
    send("")
    for arguments in inputs:
        random.seed(0)
        try:
            result = function(*ast.literal_eval(arguments))
            text = literal(result) or f"<{type(result).__name__}>"
        except BaseException as error:
            text = f"!{type(error).__name__}"
        send(shortened(text))


def shortened(text: str) -> str:
    if len(text) <= _MAX_SHOWN:
        return text
    return f"{text[:_MAX_SHOWN]}... ({hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]})"


def _load(job: dict[str, Any], source: str) -> Any:
    entry, file = job["entry"], job["file"]
    if job["variables"]:
        _define(source, file, namespace := live.trial_namespace())
    else:
        namespace = vars(_Version(file, source).imported())
    if entry["path"] != file:
        namespace = vars(importlib.import_module(module_name(entry["path"])))
    return namespace.get(entry["function"])


def _define(source: str, file: str, namespace: dict[str, Any]) -> None:
    """What the file defines, without the asserts and demonstrations that a script or a cell also has."""
    for node in ast.parse(source).body:
        if isinstance(node, _DEFINITIONS):
            with suppress(Exception):
                exec(compile(ast.Module([node], []), file, "exec", dont_inherit=True), namespace)


class _Version(SourceFileLoader):
    """Stands in for one module in Python's own order of imports, since its package may import from it."""

    def __init__(self, file: str, source: str) -> None:
        super().__init__(module_name(file), os.path.abspath(file))
        self._file, self._source = file, source

    def imported(self) -> ModuleType:
        sys.modules.pop(self.name, None)
        sys.meta_path.insert(0, self)
        try:
            return importlib.import_module(self.name)
        except Exception:  # its package cannot be imported, and it may not need that
            module = sys.modules[self.name] = module_from_spec(self.find_spec(self.name))
            self.exec_module(module)
            return module

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        return spec_from_file_location(name, self.path, loader=self) if name == self.name else None

    def exec_module(self, module: ModuleType) -> None:
        _define(self._source, self._file, vars(module))
