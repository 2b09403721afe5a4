"""Where a kernel is put by Apply: in the file that defines the operator, or else in a new cell."""

import inspect
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from nbsolve.errors import Conflict, ToolError
from nbsolve.packs import CELL, Edits, Json, Python
from nbsolve.packs.operator.edit import Delivery, insert
from nbsolve.packs.operator.functions import codes, unplaced
from nbsolve.packs.operator.tuning.request import Request
from nbsolve.workspace import Workspace


def home_of(request: Request, workspace: Workspace) -> str | None:
    """The workspace's file that holds the operator, just as it is in memory. From now on, Apply watches it."""
    function = inspect.unwrap(getattr(request.operator, "forward", request.operator))  # type: ignore[arg-type]
    code: Any = getattr(function, "__code__", None)
    if not (file := request.file or (code and Path(code.co_filename))):
        return None
    if any(file.is_relative_to(folder) for folder in Python.current().runtime):
        return None
    with suppress(ToolError, SyntaxError, ValueError):
        source = workspace.read(name := workspace.name(str(file)), {})
        # Its lines may have moved, as when an earlier kernel was applied to this file.
        if request.file or unplaced(code) in codes(
            unplaced(compile(source, file, "exec", dont_inherit=True))
        ):
            return None if code and getattr(function, "__globals__", None) is _namespace() else name
    return None


def placed(request: Request, workspace: Workspace, home: str | None, delivered: Json) -> Edits:
    delivery = Delivery(**delivered)
    if home:
        with suppress(Conflict):  # a lambda, or a method that is inherited
            return {home: insert(workspace.read(home, {}), delivery)}
    names = (name for name, value in _namespace().items() if value is request.operator and name[0] != "_")
    variable = "" if request.file else request.variable or next(names, "")
    if variable and not delivery.target.endswith(".__call__"):  # Python looks that up on the class alone
        return {CELL: insert("", delivery, variable)}
    return {CELL: f"{delivery.text}\n\n# Decorate {delivery.target} with @{delivery.decorator}.\n"}


def beyond_the_cell(request: Request, delivered: Json) -> str:
    """A cell wraps one name or one object. This says how the rest of a model gets the kernel too."""
    delivery, operator = Delivery(**delivered), request.operator
    if request.variable and delivery.target.endswith(".forward") and not inspect.isroutine(operator):
        whom, first, place = f"every {type(operator).__name__}", "", f"type({request.variable}).forward"
    elif inspect.isfunction(operator) and _is_imported(operator):
        module = operator.__module__
        whom, first, place = (
            f"its callers in {module}",
            f"import {module} as _module; ",
            f"_module.{operator.__name__}",
        )
    else:
        return ""
    return f"To give the kernel to {whom}, run this after the cell: `{first}{place} = {delivery.decorator}({place})`."


def _is_imported(function: Any) -> bool:
    module = function.__module__ or "__main__"
    is_named = getattr(sys.modules.get(module), function.__name__, None) is function
    return is_named and module.partition(".")[0] not in ("__main__", "torch")


def _namespace() -> dict[str, object]:
    shell = (ipython := sys.modules.get("IPython")) and ipython.get_ipython()
    return shell.user_ns if shell else {}
