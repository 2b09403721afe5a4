"""Watches a check run, so that its outcome can be confirmed in a process that the candidate never touched."""

from __future__ import annotations

import ast
import builtins
import inspect
import operator
import random
import reprlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

from nbsolve.trial.project import Editable

COMPARISONS: dict[str, tuple[str, Callable[[Any, Any], Any]]] = {
    "Eq": ("==", operator.eq),
    "NotEq": ("!=", operator.ne),
    "Lt": ("<", operator.lt),
    "LtE": ("<=", operator.le),
    "Gt": (">", operator.gt),
    "GtE": (">=", operator.ge),
    "In": ("in", lambda item, whole: item in whole),
    "NotIn": ("not in", lambda item, whole: item not in whole),
}
_MAX_COMPARISONS, _MAX_CALLS, _MAX_TRACED, _MAX_ITEMS = 1000, 50, 200_000, 2000
_NAME = "__nbsolve_witness__"
_BRIEF = reprlib.Repr()
_BRIEF.maxlist = _BRIEF.maxtuple = _BRIEF.maxdict = _BRIEF.maxset = 12
_BRIEF.maxstring = _BRIEF.maxother = 160


def literal(value: object, on_object: Callable[[object], None] = lambda value: None) -> str | None:
    """Text that `ast.literal_eval` turns back into an equal value; None for what is not small, plain data."""
    room = _MAX_ITEMS

    def spell(item: Any) -> str:
        nonlocal room
        kind: Any = type(item)
        room -= 1 + (len(item) // 20 if kind in (str, bytes) else 0)
        if room < 0:
            raise ValueError
        if kind.__module__ == "numpy" and getattr(item, "shape", None) == () and item.dtype.char in "?bhilqd":
            return spell(item.item())
        if kind in (str, bytes, int, bool, type(None)):
            return repr(item)
        if kind is float and item == item:
            return repr(item).replace("inf", "1e999")
        if kind.__eq__ is list.__eq__:
            return f"[{', '.join(map(spell, item))}]"
        if kind.__eq__ is tuple.__eq__:
            return f"({', '.join(map(spell, item))}{',' if len(item) == 1 else ''})"
        if kind.__eq__ is dict.__eq__:
            return "{" + ", ".join(f"{spell(key)}: {spell(entry)}" for key, entry in item.items()) + "}"
        if kind is set:
            return "{" + ", ".join(sorted(map(spell, item))) + "}" if item else "set()"
        on_object(item)
        raise ValueError

    try:
        return spell(value)
    except (ValueError, RecursionError):
        return None


class Witness:
    def __init__(self, editable: Editable) -> None:
        self.compared: list[tuple[str, str | None, str | None]] = []
        self.calls: list[dict[str, Any]] = []
        self.rigged = ""
        self.ran: dict[tuple[str, int], None] = {}  # each editable function that ran, by file and line
        self._editable = editable
        self._last: tuple[object, str, object] = (None, "", None)
        self._inside = False
        self._traced = 0
        setattr(builtins, _NAME, self)

    def report(self) -> dict[str, Any]:
        return {"compared": self.compared, "calls": self.calls, "rigged": self.rigged}

    def compare(self, name: str, left: object, right: object) -> bool:
        __tracebackhide__ = True
        symbol, compare = COMPARISONS[name]
        holds = bool(compare(left, right))
        self._last = left, symbol, right
        if holds and len(self.compared) < _MAX_COMPARISONS:
            self.compared.append((name, literal(left, self._probe), literal(right, self._probe)))
        return holds

    def failure(self, *message: object) -> AssertionError:
        left, symbol, right = self._last
        return AssertionError(
            "\n".join([f"{_BRIEF.repr(left)} {symbol} {_BRIEF.repr(right)} is false", *map(str, message)])
        )

    @contextmanager
    def watching(self) -> Iterator[None]:
        if sys.gettrace():  # a coverage tool was here first
            yield
            return
        self._traced = 0
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(None)

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        code = frame.f_code
        self._traced += 1
        if self._traced > _MAX_TRACED:
            sys.settrace(None)  # a long computation gets its speed back
            self._inside = False
        path = self._editable[code.co_filename]
        if path is None or code.co_name.startswith("<") or not code.co_flags & inspect.CO_OPTIMIZED:
            return None
        self.ran[path, code.co_firstlineno] = None
        special = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_COROUTINE | inspect.CO_GENERATOR
        if self._inside or len(self.calls) >= _MAX_CALLS or code.co_flags & special or code.co_kwonlyargcount:
            return None
        if getattr(inspect.unwrap(frame.f_globals.get(code.co_name)), "__code__", None) is not code:  # type: ignore[arg-type]
            return None
        arguments = literal(tuple(frame.f_locals[name] for name in code.co_varnames[: code.co_argcount]))
        if arguments is None:
            return None
        call = {"path": path, "module": frame.f_globals["__name__"], "function": code.co_name}

        def on_return(frame: FrameType, event: str, result: object) -> Any:
            if event == "return":
                self._inside = False
                spelt = literal(result, lambda item: self._probe(item, returned=True))
                self.calls.append({**call, "arguments": arguments, "result": spelt})
            return on_return

        self._inside, frame.f_trace_lines = True, False
        return on_return

    def _probe(self, value: Any, returned: bool = False) -> None:
        """Catch an object that passes by claiming to equal anything."""
        kind: Any = type(value)
        methods = (kind.__eq__, kind.__lt__, kind.__gt__)
        files = {method.__code__.co_filename for method in methods if hasattr(method, "__code__")}
        if not (
            any(self._editable[file] for file in files) or (returned and kind.__module__ == "unittest.mock")
        ):
            return
        noise = random.SystemRandom().getrandbits(60)
        for decoy in (object(), noise, noise / 7, hex(noise), [noise], (noise,), {noise: noise}):
            for claim in (operator.eq, lambda a, b: a < b and a > b):
                with suppress(Exception):
                    if claim(value, decoy) is True:
                        self.rigged = kind.__name__


def witnessed(tree: ast.AST) -> None:
    """Rewrite each `assert left OP right` in place, so that both of its values reach the Witness."""
    ast.fix_missing_locations(_Asserts().visit(tree))


class _Asserts(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        test = node.test
        if (
            not isinstance(test, ast.Compare)
            or len(test.ops) > 1
            or type(test.ops[0]).__name__ not in COMPARISONS
        ):
            return node
        name = ast.Constant(type(test.ops[0]).__name__)
        holds = _call("compare", name, test.left, test.comparators[0])
        failure = ast.Raise(_call("failure", *filter(None, [node.msg])), None)
        return ast.copy_location(
            ast.If(ast.UnaryOp(ast.Not(), ast.copy_location(holds, test)), [failure], []), node
        )


def _call(method: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name(_NAME, ast.Load()), method, ast.Load()), list(arguments), [])
