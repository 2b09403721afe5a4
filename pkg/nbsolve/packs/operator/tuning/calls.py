"""Finds an operator and its inputs in what the user typed."""

import ast
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

from nbsolve.packs import Task, UsageError
from nbsolve.packs.operator.tuning.request import Request

_SPEED = re.compile(
    r"\b(speed\w*|faster|accelerate|optimi[sz]e|(?<!fine[- ])tune|fuse|kernels?|triton"
    r"|(cuda|gpu|fused|custom) op(erator)?s?)\b(?!_)",
    re.I,
)
_REPAIR = re.compile(r"^\W*(please )?(fix|repair|mend|debug|correct|plot|time|test|explain)\b", re.I)
_TRITON = re.compile(r"\b(triton|cuda|gpu)\b", re.I)
# A goal is prose, and `inspect` runs nothing: a call in it may only look things up.
_LOOKUPS = (
    ast.Name,
    ast.Attribute,
    ast.Constant,
    ast.Tuple,
    ast.List,
    ast.UnaryOp,
    ast.USub,
    ast.Load,
    ast.keyword,
)


@dataclass(frozen=True)
class Call:
    operator: Any
    inputs: tuple[Any, ...]
    keywords: dict[str, Any]
    variable: str  # empty unless the callee can be assigned to


def evaluated(text: str, namespace: Mapping[str, object]) -> Call:
    """Evaluates a call's callee and arguments, and not the call."""
    try:
        call = ast.parse(text.strip(), mode="eval").body
    except SyntaxError as error:
        raise UsageError(f"{text} is not a call: {error.msg}.") from None
    if not isinstance(call, ast.Call):
        raise UsageError(f"Give a call with example inputs, as in %tune {text}(x).")
    gather = ast.parse("lambda operator, /, *inputs, **keywords: (operator, inputs, keywords)", mode="eval")
    gathered = ast.Expression(ast.Call(gather.body, [call.func, *call.args], call.keywords))
    try:
        operator, inputs, keywords = eval(
            compile(ast.fix_missing_locations(gathered), "<call>", "eval"), dict(namespace)
        )
    except Exception as error:
        raise UsageError(f"{text}: {type(error).__name__}: {error}") from None
    nodes = list(ast.walk(call.func))
    is_lookup = all(isinstance(node, (*_LOOKUPS, ast.Subscript)) for node in nodes)
    # A module's function, such as F.gelu, is not ours to replace.
    in_module = any(isinstance(namespace.get(getattr(node, "id", "")), ModuleType) for node in nodes)
    return Call(operator, inputs, keywords, ast.unparse(call.func) if is_lookup and not in_module else "")


def request_in(task: Task) -> Request | None:
    """For `solve`: the operator that a goal about speed names. Checks of the user's own need the general pack."""
    if task.read_only or task.checks or task.has_hidden or (task.cell and task.cell.source):
        return None
    if _REPAIR.search(task.goal) or not _SPEED.search(task.goal):
        return None
    backend = "triton" if _TRITON.search(task.goal) else "auto"
    for text in _calls_in(task.goal) if task.cell else ():
        assert task.cell
        with suppress(UsageError):
            call = evaluated(text, task.cell.namespace)
            request = Request.of(call.operator, call.inputs, call.keywords, backend, variable=call.variable)
            return replace(request, reason=f"The goal is about the speed of {text}, which takes tensors.")
    if len(task.edit) == 1 and (file := task.root / task.edit[0]).suffix == ".py":
        with suppress(UsageError):
            reason = f"The goal is about speed, and {file.name} defines a model and its inputs."
            return replace(Request.of(file, backend=backend), reason=reason)
    return None


def _calls_in(goal: str) -> Iterator[str]:
    """The outermost ones."""
    place = 0
    while start := re.compile(r"[^\W\d][\w.]*\(").search(goal, place):
        place = start.end()
        for end in re.compile(r"\)").finditer(goal, start.end()):
            with suppress(SyntaxError, ValueError):
                call, *parts = ast.walk(ast.parse(text := goal[start.start() : end.end()], mode="eval").body)
                if isinstance(call, ast.Call) and all(isinstance(part, _LOOKUPS) for part in parts):
                    yield text
                place = end.end()
                break
