"""Looks at live values without running any of the user's code."""

import ast
import inspect
import sys
from collections.abc import Callable
from types import FunctionType, MemberDescriptorType, MethodDescriptorType, ModuleType
from typing import Any

UNKNOWN: Any = object()
MAX_LABELS = 5_000  # more labels than this are data, not names that somebody types

_FREE_PROPERTIES = {"index", "columns", "shape", "ndim", "size", "dtype"}


def is_a(value: object, *classes: str) -> bool:
    """`isinstance` by name, as `pandas.Series` or `dict`, which imports nothing and runs no `__class__`."""
    return any(
        f"{base.__module__.partition('.')[0]}.{base.__name__}".removeprefix("builtins.") in classes
        for base in type(value).__mro__
    )


def is_integer(value: object) -> bool:
    return is_a(value, "int", "numpy.integer")


def is_number(value: object) -> bool:
    return is_integer(value) or is_a(value, "float", "numpy.floating")


def library_of(value: object) -> str:
    return type(value).__module__.partition(".")[0]


def is_array(value: object) -> bool:
    return library_of(value) in {"numpy", "pandas"} and is_a(
        value, "numpy.ndarray", "pandas.NDFrame", "pandas.Index"
    )


def is_frame(value: object) -> bool:
    return is_array(value) and is_a(value, "pandas.DataFrame")


def is_series(value: object) -> bool:
    return is_array(value) and is_a(value, "pandas.Series")


def table_of(value: Any) -> Any:
    """The data behind a group-by or a resampler. Any other value as it is."""
    return vars(value).get("obj") if is_a(value, "pandas.BaseGroupBy") else value


def loaded(dotted: str) -> Any:
    """The object of that name in a module that is already imported."""
    module, _, name = dotted.rpartition(".")
    return sys.modules.get(dotted) or (attribute(loaded(module), name) if module else UNKNOWN)


def evaluate(node: ast.AST, lookup: Callable[[ast.Name], Any]) -> Any:
    """The value of a literal, a name, or a plain attribute or item of one. Otherwise UNKNOWN."""
    match node:
        case ast.Constant(value):
            return value
        case ast.Name():
            return lookup(node)
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
            return -number
        case ast.List(items) | ast.Tuple(items):
            values = [evaluate(item, lookup) for item in items]
            return values if isinstance(node, ast.List) else tuple(values)
        case ast.Slice(lower, upper, step):
            return slice(*(part and evaluate(part, lookup) for part in (lower, upper, step)))
        case ast.Attribute(owner, name):
            return attribute(evaluate(owner, lookup), name)
        case ast.Subscript(owner, key):
            return _item(evaluate(owner, lookup), evaluate(key, lookup))
    return UNKNOWN


def attribute(owner: Any, name: str) -> Any:
    """A stored attribute, a column or an unbound method. Properties are not run."""
    if owner is UNKNOWN:
        return UNKNOWN
    if is_array(owner) and name in _FREE_PROPERTIES:
        return getattr(owner, name, UNKNOWN)
    if is_series(owner) and name == "values":
        return owner.values
    found = inspect.getattr_static(owner, name, UNKNOWN)
    if found is UNKNOWN:
        return _item(owner, name) if is_frame(owner) else UNKNOWN
    if type(found) in (staticmethod, classmethod):
        return found.__func__
    if type(found) is MemberDescriptorType and not is_a(owner, "type"):
        return getattr(owner, name, UNKNOWN)
    computed = hasattr(type(found), "__get__") and type(found) not in (FunctionType, MethodDescriptorType)
    return UNKNOWN if computed and not callable(found) else found


def attribute_names(owner: Any) -> list[str]:
    """`dir`, without the object's own `__dir__`."""
    holders = [owner, *(owner.__mro__ if is_a(owner, "type") else type(owner).__mro__)]
    names = {name for holder in holders for name in _stored(holder)}
    if type(owner) is ModuleType:
        names.update(_stored(owner).get("__all__", ()))
    return sorted(name for name in names if isinstance(name, str))


def labels(owner: Any) -> list[str]:
    """The text keys of a dict, or the text labels of a pandas index."""
    if is_a(owner, "dict"):
        keys = dict.keys(owner)
    elif is_array(owner) and is_a(owner, "pandas.Index"):
        keys = owner
    else:
        return []
    return [key for key in keys if isinstance(key, str)] if len(keys) <= MAX_LABELS else []


def _stored(holder: object) -> Any:
    try:
        return object.__getattribute__(holder, "__dict__")
    except AttributeError:
        return {}


def _item(owner: Any, key: Any) -> Any:
    try:
        if is_a(owner, "dict") and type(key) in (str, int):
            return dict.get(owner, key, UNKNOWN)
        if type(owner) in (list, tuple, str) and type(key) is int:
            return owner[key]
        if is_frame(owner) and type(key) in (str, int):
            return owner[key]
        parts = key if type(key) is tuple else (key,)
        if is_array(owner) and library_of(owner) == "numpy" and all(map(_makes_view, parts)):
            return owner[key]
    except LookupError:
        pass
    return UNKNOWN


def _makes_view(key: object) -> bool:
    parts = (key.start, key.stop, key.step) if type(key) is slice else (key,)
    return all(part is None or type(part) is int for part in parts)
