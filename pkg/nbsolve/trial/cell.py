"""The job that runs the rest of a cell on copies of the kernel's variables."""

from __future__ import annotations

import ast
import base64
import inspect
import io
import linecache
import re
import sys
import warnings
from collections.abc import Callable
from contextlib import nullcontext, suppress
from types import ModuleType
from typing import Any

from nbsolve.syntax import MAGIC, lines_of, parse
from nbsolve.trial import failure, live, values
from nbsolve.trial.project import Editable
from nbsolve.trial.sieve import Sieve
from nbsolve.trial.witness import Witness, witnessed

_CELL = "<cell>"
_MAX_EFFECTS, _MAX_FIGURES = 8, 2
# These only set up the front end, show help, or install: none belongs in a trial.
_SKIPPED = re.compile(
    r"%(matplotlib|config|load_ext|reload_ext|autoreload|pip|conda|xmode)\b|!\s*(pip|conda)\b|\?|.*\?$"
)


def run(job: dict[str, Any]) -> dict[str, Any]:
    namespace = live.trial_namespace()
    try:
        live.load(job["variables"])
    except Exception as error:
        return {"unloadable": failure.headline(error)}
    shown = furnish(namespace)
    witness = Witness(Editable(job["copy"], job["editable"] or [_CELL]))
    if "sieve" in job:
        return {"alive": _sift(Sieve(job["sieve"]), job["indexes"], namespace)}

    inputs = {name: namespace[name] for name in job["reads"] if name in namespace}
    before = {name: values.Outline.of(namespace[name]) for name in job["writes"] if name in namespace}
    linecache.cache[_CELL] = (0, None, lines_of(job["source"]), _CELL)
    try:
        with witness.watching() if job["asserts"] else nullcontext():
            execute(job["source"], job["indexes"], shown.append)
    except BaseException as error:
        report = failure.report(error, Editable(job["copy"], [_CELL, *job["editable"]]), namespace)
        return {"failures": [report], "ran": {"": list(witness.ran)}, **witness.report()}

    results = {name: namespace[name] for name in job["writes"] if name in namespace}
    data = {
        name: value
        for name, value in results.items()
        if not (callable(value) or isinstance(value, ModuleType))
    }
    shown = [value for value in shown if value is not None]
    images = figures()
    tables = (values.table(value) for value in [*reversed(shown), *reversed(data.values())])
    return {
        "unset": sorted(set(job["writes"]) - set(results)),
        "effects": [
            values.effect(name, data[name], before.get(name), inputs) for name in list(data)[-_MAX_EFFECTS:]
        ],
        "table": next(filter(None, tables), None),
        "value": values.brief(shown[-1])[:500]
        if shown and not images and not values.table(shown[-1])
        else "",
        "figures": images,
        "fingerprint": values.fingerprint([data.get(name) for name in job["compared"]], images or shown),
        **witness.report(),
    }


def _sift(sieve: Sieve, indexes: list[int], namespace: dict[str, Any]) -> list[int]:
    given = dict(namespace)

    def from_the_start(source: str) -> None:
        namespace.clear()
        namespace.update(given)
        execute(source, indexes, lambda value: None)

    # `display` is left out: pickle cannot see into it, and no cell can read what it was shown.
    data = [value for name, value in given.items() if not name.startswith("__") and name != "display"]
    sieve.keep(from_the_start, data)
    return sieve.alive


def furnish(namespace: dict[str, Any]) -> list[Any]:
    """Add what a cell expects of its kernel. The list gets whatever it displays."""
    shown: list[Any] = []
    namespace.setdefault("display", lambda *objects, **_: shown.extend(objects))
    namespace.setdefault("get_ipython", _shell)
    namespace[MAGIC] = _magic
    warnings.filterwarnings("ignore", ".*non-interactive.*cannot be shown")
    return shown


def execute(source: str, indexes: list[int], show: Callable[[Any], None]) -> None:
    body = parse(source).body
    for index in indexes:
        node = body[index]
        tree: ast.Module | ast.Expression = ast.Module([node], [])
        if node is body[-1] and isinstance(node, ast.Expr):
            tree = ast.Expression(node.value)
        witnessed(tree)
        mode = "exec" if isinstance(tree, ast.Module) else "eval"
        code = compile(tree, _CELL, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        result = eval(code, live.trial_namespace())
        if code.co_flags & inspect.CO_COROUTINE:
            import asyncio

            result = asyncio.run(result)
        show(result)


def _shell() -> Any:
    from IPython.core.interactiveshell import InteractiveShell

    return InteractiveShell.instance(user_module=sys.modules["__main__"])


def _magic(line: str) -> None:
    if not _SKIPPED.match(line):
        exec(_shell().transform_cell(line), live.trial_namespace())


def figures() -> list[str]:
    pyplot = sys.modules.get("matplotlib.pyplot")
    images = []
    for figure in (
        [pyplot.figure(number) for number in pyplot.get_fignums()[-_MAX_FIGURES:]] if pyplot else ()
    ):
        image = io.BytesIO()
        with suppress(Exception):
            figure.savefig(
                image, format="png", dpi=min(64, 480 / max(figure.get_size_inches())), bbox_inches="tight"
            )
            images.append(base64.b64encode(image.getvalue()).decode())
    return images
