"""The job that runs a Python file as `python FILE` would, and the one that only imports files."""

from __future__ import annotations

import ast
import importlib
import os
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from nbsolve.trial import failure
from nbsolve.trial.project import Editable
from nbsolve.trial.sieve import Sieve
from nbsolve.trial.witness import Witness, witnessed


def run(job: dict[str, Any]) -> dict[str, Any]:
    witness = Witness(job["editable"])
    sources = Editable(job["editable"])
    try:
        if "modules" in job:
            for name in job["modules"]:
                import_file(name)
            return {}
        sys.argv = job["arguments"]
        script = os.path.abspath(sys.argv[0])
        sys.path.insert(0, os.path.dirname(script))
        if "sieve" in job:
            return {"alive": _sift(job["sieve"], script)}
        with witness.watching():
            _execute(Path(script).read_bytes(), script, sources)
    except BaseException as error:
        return {
            "failures": [failure.report(error, sources)],
            "ran": {"": list(witness.ran)},
            **witness.report(),
        }
    return witness.report()


def module_name(path: str) -> str:
    """The name under which a file is imported. Its package's folder is put on the path."""
    file = Path(path).absolute()
    parts = [] if file.stem == "__init__" else [file.stem]
    folder = file.parent
    while (folder / "__init__.py").exists():
        parts.insert(0, folder.name)
        folder = folder.parent
    sys.path[:0] = [str(folder), os.getcwd()]
    return ".".join(parts)


def import_file(path: str) -> ModuleType:
    return importlib.import_module(module_name(path))


def _execute(source: str | bytes, script: str, editable: Editable) -> None:
    tree = ast.parse(source, script)
    witnessed(tree)
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = script
    try:
        exec(compile(tree, script, "exec", dont_inherit=True), vars(main))
    except SystemExit as exit:
        # The script may end itself well. The code under test may not do that for it.
        callers = {frame.filename for frame in traceback.extract_tb(exit.__traceback__)}
        if exit.code or any(editable[caller] for caller in callers - {script}):
            raise


def _sift(order: dict[str, Any], script: str) -> list[int]:
    sieve = Sieve(order)
    if os.path.abspath(order["path"]) == script:
        sieve.keep(lambda source: _execute(source, script, Editable(())))
    else:
        with suppress(Exception):
            import_file(order["path"])
        sieve.keep_swapped(lambda: _execute(Path(script).read_bytes(), script, Editable(())))
    return sieve.alive
