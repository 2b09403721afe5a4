"""Tells the type of an expression that cannot be evaluated, by finding a value of the same type."""

import ast
from typing import Any

from nbsolve.quickfix.code import name_of
from nbsolve.quickfix.failure import Failure
from nbsolve.quickfix.values import UNKNOWN, is_array, is_frame, is_series, loaded

_KEEP_TYPE = {"abs", "assign", "astype", "copy", "dropna", "fillna", "head", "sample", "sort_values", "tail"}
_MAKERS = {"DataFrame": "DataFrame", "read_csv": "DataFrame", "read_excel": "DataFrame", "Series": "Series"}


def sample(failure: Failure, node: ast.AST) -> Any:
    """A value of the node's type, or UNKNOWN. Its contents mean nothing."""
    for find in (Failure.value, _from_traceback, _from_syntax):
        if (value := find(failure, node)) is not UNKNOWN:
            return value
    return UNKNOWN


def _from_traceback(failure: Failure, node: ast.AST) -> Any:
    """The owner of the attribute that was missing, or of the method that raised."""
    member, error = failure.code.parents.get(node), failure.error
    if not isinstance(member, ast.Attribute):
        return UNKNOWN
    if isinstance(error, AttributeError) and error.name == member.attr:
        return error.obj if member in failure.suspects(ast.Attribute) else UNKNOWN
    if failure.code.call_of(member) in failure.suspects(ast.Call):
        frames = [frame for frame in failure.inner_frames if frame.f_code.co_name == member.attr]
        return frames[0].f_locals.get("self", UNKNOWN) if frames else UNKNOWN
    return UNKNOWN


def _from_syntax(failure: Failure, node: ast.AST) -> Any:
    match node:
        case ast.Dict() | ast.DictComp():
            return {}
        case ast.ListComp():
            return []
        case ast.JoinedStr() | ast.Call(ast.Name("str")):
            return ""
        case ast.Call(ast.Name("len" | "int")):
            return 0
        case ast.Call(callee) if (name := name_of(callee)) in _MAKERS:
            maker = loaded(f"pandas.{name}")
            known = maker is not UNKNOWN and failure.value(callee) is maker
            return loaded(f"pandas.{_MAKERS[name]}")(dtype=float) if known else UNKNOWN
        case ast.Call(ast.Attribute(owner, method)) if method in _KEEP_TYPE:
            return value if is_array(value := sample(failure, owner)) else UNKNOWN
        case ast.Subscript(owner, ast.Compare() | ast.List() | ast.Slice()):
            return value if is_frame(value := sample(failure, owner)) or is_series(value) else UNKNOWN
    return UNKNOWN
