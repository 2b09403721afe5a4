"""Finds all that a trace took for granted, and writes it as conditions.

That is the arguments, and whatever the code reads of its module, its globals and its closure.
"""

import dis
import enum
import inspect
import json
import keyword
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from nbsolve.errors import NbsolveError

_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict, nn.ParameterList, nn.ParameterDict)
_STORES = ("_parameters", "_buffers", "_modules")


class Unguardable(NbsolveError):
    """No cheap test could tell when the kernel applies."""


class Guards:
    def __init__(self, taken: Iterable[str]) -> None:
        self.reads: list[str] = []  # statements that give a local name to each tensor and object
        self.conditions: list[str] = []
        self.given: list[str] = []  # the name of each tensor in the example, in order
        self.found: dict[int, str] = {}  # the name of every other tensor or object, by id
        self._taken = set(taken)

    def visit(self, path: str, value: Any, names: frozenset[str], given: bool = False) -> None:
        """Pins `value`, which the expression `path` gives. Of its attributes, only those in `names` matter."""
        if isinstance(value, Tensor) and given:
            self.given.append(self._named(path))
        elif value is None or isinstance(value, bool | torch.dtype):
            self.conditions.append(f"{path} is {value}")
        elif text := _literal(value):
            self.conditions.append(f"same({path}, {text})")
        elif isinstance(value, tuple | list | dict):
            self._items(path, value, names, given)
        elif isinstance(value, ModuleType) and _is_library(value.__name__):
            return
        elif id(value) in self.found:
            self.conditions.append(f"{path} is {self.found[id(value)]}")
        elif isinstance(value, Tensor):
            self.found[id(value)] = self._named(path)
        elif inspect.isroutine(value) or isinstance(value, type):
            self.conditions.append(f"{path}.__name__ == {_literal(value.__name__)}")
            if isinstance(value, FunctionType) and not _is_library(value.__module__):
                name = self.found[id(value)] = self._named(path)
                self.surroundings(name, value, names)
        elif _is_value(value):
            self.conditions.append(f"repr({path}) == {repr(value)!r}")
        else:
            self._object(path, value, names)

    def surroundings(self, path: str, function: FunctionType, names: frozenset[str]) -> None:
        """Pins the globals and the closure that a function reads."""
        names |= names_read(function)
        for name in sorted(_globals_read(function.__code__) & function.__globals__.keys()):
            self.visit(f'{path}.__globals__["{name}"]', function.__globals__[name], names)
        for place, cell in enumerate(function.__closure__ or ()):
            with suppress(ValueError):  # an empty cell
                self.visit(f"{path}.__closure__[{place}].cell_contents", cell.cell_contents, names)

    def _items(self, path: str, items: Any, names: frozenset[str], given: bool) -> None:
        if isinstance(items, dict):
            keys = [_literal(key) for key in items]
            if not all(keys):
                raise Unguardable(f"{path} has keys that are not plain values")
            self.conditions.append(f"list({path}.keys()) == [{', '.join(keys)}]")
        else:
            keys = [str(place) for place in range(len(items))]
            self.conditions.append(f"isinstance({path}, tuple | list) and len({path}) == {len(items)}")
        for key, item in zip(keys, items.values() if isinstance(items, dict) else items, strict=True):
            self.visit(f"{path}[{key}]", item, names, given)

    def _object(self, path: str, value: Any, names: frozenset[str]) -> None:
        name = self.found[id(value)] = self._named(path)
        self.conditions.append(f'type({name}).__name__ == "{type(value).__name__}"')
        methods = _methods(type(value), names | {"forward", "__call__"})
        names = names.union(*map(names_read, methods.values()))
        stored: set[str] = set()
        if isinstance(value, nn.Module):
            stored = self._module(name, value, names, is_root=name == path and not self.reads)
        for attribute in sorted(names - stored):
            found = inspect.getattr_static(value, attribute, self)
            if inspect.ismemberdescriptor(found):
                found = getattr(value, attribute, self)
            if attribute in methods and not _is_library(methods[attribute].__module__):
                self.surroundings(f"unwrap(type({name}).{attribute})", methods[attribute], names)
            elif found is not self and _is_state(value, attribute, found):
                self.visit(f"{name}.{attribute}", found, names)

    def _module(self, name: str, module: nn.Module, names: frozenset[str], is_root: bool) -> set[str]:
        if module._forward_hooks or module._forward_pre_hooks:
            raise Unguardable(f"{type(module).__name__} has forward hooks, which a kernel would not call")
        if not is_root:
            self.conditions.append(f"not ({name}._forward_hooks or {name}._forward_pre_hooks)")
        for store in _STORES:  # ten times quicker than by attribute
            members = getattr(module, store)
            if members and isinstance(module, _CONTAINERS):
                self.conditions.append(f"len({name}.{store}) == {len(members)}")
            for key, member in members.items():
                self.visit(f'{name}.{store}["{key}"]', member, names)
        return set(_STORES)

    def _named(self, path: str) -> str:
        if path.isidentifier():
            return path
        stem = re.sub(
            r"^(self|function)\b|\._(parameters|buffers|modules)|\.__\w+__|\.cell_contents", "", path
        )
        name = re.sub(r"\W+", "_", stem).strip("_")
        name = name if name.isidentifier() else f"layer{name}"
        while name in self._taken or keyword.iskeyword(name):
            name += "_"
        self._taken.add(name)
        self.reads.append(f"{name} = {path}")
        return name


def names_read(function: Callable[..., Any]) -> frozenset[str]:
    """Every name that the function might look up, on anything. Strings count, for `getattr`."""
    words = (word for code in _codes(function.__code__) for word in (*code.co_names, *code.co_consts))
    return frozenset(word for word in words if isinstance(word, str) and word.isidentifier())


def _globals_read(code: CodeType) -> set[str]:
    steps = (step for each in _codes(code) for step in dis.get_instructions(each))
    return {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _methods(kind: type, names: frozenset[str]) -> dict[str, FunctionType]:
    """The methods that are reached from these names. Properties and overridden ones give their names only."""
    methods: dict[str, FunctionType] = {}
    pending = set(names)
    while pending:
        name = pending.pop()
        owners = [base for base in kind.__mro__ if base is not nn.Module and name in vars(base)]
        for depth, owner in enumerate(owners):
            member = vars(owner)[name]
            key = name if not depth and not isinstance(member, property) else f"{owner.__name__}.{name}"
            member = getattr(member, "fget", None) or getattr(member, "__func__", member)
            if key not in methods and isinstance(function := inspect.unwrap(member), FunctionType):
                methods[key] = function
                pending |= names_read(function)
    return methods


def _is_state(owner: object, attribute: str, found: object) -> bool:
    is_code = attribute not in getattr(owner, "__dict__", ()) and hasattr(type(found), "__get__")
    is_ours = attribute == "forward" and inspect.ismethod(found)  # a kernel applied to this one instance
    return not (is_code or is_ours or attribute.startswith("__"))


def _is_library(module: str | None) -> bool:
    package = (module or "").partition(".")[0]
    return package in ("torch", "numpy") or (package in sys.stdlib_module_names and package != "__main__")


def _is_value(value: object) -> bool:
    kinds = enum.Enum | torch.device | torch.memory_format | slice | range | complex
    return isinstance(value, kinds) or type(value).__module__ == "numpy"


def _literal(value: object) -> str:
    """Source for a plain value, or nothing."""
    if type(value) is float and not math.isfinite(value):
        return f'float("{value}")'
    if type(value) is str:
        return json.dumps(value, ensure_ascii=False)
    if type(value) is tuple and all(type(item) is int for item in value):
        return repr(value)
    return repr(value) if type(value) in (int, float) else ""
