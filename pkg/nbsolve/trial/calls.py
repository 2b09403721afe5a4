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
    """Define what the file defines, without the asserts and demonstrations that a script or a cell also has."""
    entry = job["entry"]
    if job["variables"]:
        namespace = live.trial_namespace()
    else:
        name = module_name(job["file"])
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = os.path.abspath(job["file"])
        module.__package__ = name.rpartition(".")[0]
        if job["file"].endswith("__init__.py"):
            module.__package__, module.__path__ = name, [os.path.dirname(module.__file__)]
        namespace = vars(module)
    for node in ast.parse(source).body:
        if isinstance(node, _DEFINITIONS):
            with suppress(Exception):
                exec(compile(ast.Module([node], []), job["file"], "exec", dont_inherit=True), namespace)
    if entry["path"] != job["file"]:
        namespace = vars(importlib.import_module(module_name(entry["path"])))
    return namespace.get(entry["function"])
