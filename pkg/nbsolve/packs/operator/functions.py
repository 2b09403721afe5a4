"""Python functions: how they are called, what code they hold, and how text becomes one. This imports no torch."""

import hashlib
import inspect
import linecache
from collections.abc import Iterator
from types import CodeType
from typing import Any


def called(operator: Any) -> Any:
    """The function or bound method that does a callable's work."""
    return operator if inspect.isroutine(operator) else getattr(operator, "forward", operator.__call__)


def declared(function: Any) -> inspect.Signature | None:
    """None if it has no signature, or is behind a decorator of the user's, which may pass on other arguments."""
    layer = getattr(function, "__func__", function)
    while hasattr(layer, "__wrapped__"):
        is_torchs = getattr(layer, "__globals__", {}).get("__name__", "").startswith("torch.")
        if not (is_torchs or getattr(layer, "tuned", None) is layer):
            return None
        layer = layer.__wrapped__
    return inspect.signature(function) if inspect.isfunction(layer) else None


def codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes(constant)


def unplaced(code: CodeType) -> CodeType:
    """Equal for the same code on other lines."""
    constants = tuple(unplaced(each) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_name=code.co_qualname, co_firstlineno=1, co_linetable=b"", co_consts=constants)


def execute(text: str) -> dict[str, Any]:
    file = f"<kernel {hashlib.sha256(text.encode()).hexdigest()[:12]}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)  # Triton reads its source
    names: dict[str, Any] = {"__name__": "kernel"}
    exec(compile(text, file, "exec"), names)
    return names
