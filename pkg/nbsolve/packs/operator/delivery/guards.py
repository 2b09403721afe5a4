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
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from nbsolve.errors import NbsolveError
from nbsolve.packs.operator.compiler.effects import is_library
from nbsolve.packs.operator.functions import codes

_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict, nn.ParameterList, nn.ParameterDict)
_STORES = ("_parameters", "_buffers", "_modules")
_CALLED = frozenset({"forward", "__call__"})
_IMPLICIT = frozenset({"__getattr__", "__getitem__", "__iter__", "__len__", "__contains__", "__bool__"})
# Libraries that read nothing outside the call. Tracing notices a draw from `random`.
_SELF_CONTAINED = frozenset({
    "torch", "numpy", "abc", "argparse", "builtins", "cmath", "collections", "contextlib", "copy", "dataclasses",
    "enum", "functools", "inspect", "itertools", "logging", "math", "numbers", "operator", "random", "re",
    "statistics", "string", "types", "typing", "warnings",
})  # fmt: skip
_READS_ANYTHING = frozenset({"open", "input", "eval", "exec", "globals", "__import__"})
_LOOKS_UP = frozenset({"getattr", "hasattr", "vars", "__dict__", "asdict", "astuple"})
_SPELT_OUT = ("numpy", "numpy.dtypes", "torch._ops")
_LARGEST_ARRAY = 1000
_DEFAULTS = ("__defaults__", "__kwdefaults__")
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


class Unguardable(NbsolveError):
    """No cheap test could tell when the kernel applies."""


class Guards:
    def __init__(self, taken: Iterable[str], root: object) -> None:
        self.reads: list[str] = []  # statements that give a local name to each tensor and object
        self.conditions: list[str] = []
        self.given: list[str] = []  # the name of each tensor in the example, in order
        self.found: dict[int, str] = {}  # the name of every other tensor or object, by id
        self.names: set[str] = set()  # all that the user's functions name
        self.compares_identity = False
        self._taken, self._root = set(taken), root
        self._objects: dict[str, Any] = {}  # by name
        self._probed: set[str] = set()  # the strings in functions that look attributes up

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
        elif isinstance(value, set | frozenset) and all(map(_literal, value)):
            self.conditions.append(f"isinstance({path}, set | frozenset)")
            self.conditions.append(f"sorted(map(repr, {path})) == {sorted(map(repr, value))}")
        elif isinstance(value, ModuleType) and is_library(value.__name__):
            _refuse_outside_state(value.__name__)
            self.conditions.append(f'{path}.__name__ == "{value.__name__}"')
        elif isinstance(value, FunctionType):
            self._function(f"own({path})", own(value), names)
        elif id(value) in self.found:
            self.conditions.append(f"{path} is {self.found[id(value)]}")
        elif isinstance(value, Tensor):
            self.found[id(value)] = self._named(path)
        elif isinstance(value, partial):
            self._parts(path, value, names, "func", "args", "keywords")
        elif inspect.ismethod(value):
            self._parts(path, value, names, "__func__", "__self__")
        elif isinstance(value, type) and not is_library(value.__module__):
            self._class(path, value, names)
        elif inspect.isroutine(value) or isinstance(value, type):
            self._routine(path, value, names)
        elif type(value).__module__ == "numpy" and hasattr(value, "tolist"):
            if value.size > _LARGEST_ARRAY:
                raise Unguardable(f"{path} is an array too large to compare at each call: make it a tensor.")
            self.conditions.append(f"repr({path}.tolist()) == {repr(value.tolist())!r}")
        elif _is_value(value):
            self.conditions.append(f"repr({path}) == {repr(value)!r}")
        elif type(value).__module__ != "logging":
            self._object(path, value, names)
        if isinstance(value, torch.device | str) and str(value).startswith(("cpu", "cuda")):
            self.names.add("cuda")

    def looked_up(self) -> Iterator[str]:
        """Code that looks attributes up may work out the name of any plain one, or ask for one that is not there."""
        for name, value in self._objects.items() if self.names & _LOOKS_UP else ():
            for attribute, found in getattr(value, "__dict__", {}).items():
                is_public = attribute.isidentifier() and attribute[0] != "_" and attribute != "training"
                if is_public and (text := _literal(found)):
                    yield f"same({name}.{attribute}, {text})"
            yield from (
                f'not hasattr({name}, "{one}")' for one in sorted(self._probed) if not hasattr(value, one)
            )

    def _parts(self, path: str, value: Any, names: frozenset[str], *parts: str) -> None:
        for part in parts:
            self.visit(f"{path}.{part}", getattr(value, part), names)

    def _routine(self, path: str, value: Any, names: frozenset[str]) -> None:
        """A library's function or class is known by its name. It may wrap, or be bound to, something of the user's."""
        self.conditions.append(f"{path}.__name__ == {_literal(value.__name__)}")
        if is_library(module := getattr(value, "__module__", None)):
            _refuse_outside_state(module or "")
            self.conditions.append(f'{path}.__module__ == "{module}"')
        elif hasattr(value, "__wrapped__"):
            self._parts(path, value, names, "__wrapped__")
        if not isinstance(getattr(value, "__self__", None), ModuleType | type | None):
            self._parts(path, value, names, "__self__")

    def _function(self, path: str, function: FunctionType, names: frozenset[str]) -> None:
        """Pins its code and defaults, and the globals, closure and attributes that it reads."""
        if id(function) in self.found:
            self.conditions.append(f"{path} is {self.found[id(function)]}")
            return
        if is_library(function.__globals__.get("__name__")):
            self._routine(path, function, names)
            return
        path = self.found[id(function)] = self._named(path)
        self.names |= (read := names_read(function))
        if read & _LOOKS_UP:
            self._probed |= read & {
                one for code in codes(function.__code__) for one in code.co_consts if type(one) is str
            }
        self.conditions.append(f"digest({path}.__code__) == {digest(function.__code__)}")
        self._parts(path, function, names, *(one for one in _DEFAULTS if getattr(function, one)))
        self._parts(path, function, names, *sorted(vars(function).keys() & {*names, "__wrapped__"}))
        steps = [step for code in codes(function.__code__) for step in dis.get_instructions(code)]
        self.compares_identity |= any(
            step.opname == "IS_OP" and last.opname != "LOAD_CONST" for last, step in pairwise(steps)
        )
        for module in (step.argval for step in steps if step.opname == "IMPORT_NAME"):
            _refuse_outside_state(module)
        for name in sorted({step.argval for step in steps if step.opname == "LOAD_GLOBAL"}):
            if name in function.__globals__:
                self.visit(f'{path}.__globals__["{name}"]', function.__globals__[name], names)
            elif name in _READS_ANYTHING:
                _refuse_outside_state(name)
        for place, cell in enumerate(function.__closure__ or ()):
            with suppress(ValueError):  # an empty cell
                self.visit(f"{path}.__closure__[{place}].cell_contents", cell.cell_contents, names)

    def _class(self, path: str, kind: type, names: frozenset[str]) -> None:
        name = self.found[id(kind)] = self._named(path)
        self.conditions.append(f'{name}.__name__ == "{kind.__name__}"')
        made = () if issubclass(kind, nn.Module) else ("__init__", "__post_init__")
        for attribute in sorted(self._methods(name, kind, names.union(made))):
            found = inspect.getattr_static(kind, attribute, self)
            if found is not self and _is_state(None, attribute, found):
                self.visit(f"{name}.{attribute}", found, names)

    def _methods(self, path: str, kind: type, names: frozenset[str]) -> frozenset[str]:
        """Pins the user's methods that these names reach, overridden ones too. Adds the names that any reads."""
        reached = set(names | _CALLED | (frozenset() if issubclass(kind, nn.Module) else _IMPLICIT))
        pending = sorted(reached)
        while pending:
            name = pending.pop()
            for depth, owner in enumerate(kind.__mro__):
                member = None if owner is nn.Module else vars(owner).get(name)
                part = next((part for part in ("fget", "__func__", "func") if hasattr(member, part)), "")
                member = getattr(member, part, member)
                if member is None or not isinstance(function := inspect.unwrap(member), FunctionType):
                    continue
                pending += sorted(names_read(function) - reached)
                reached |= names_read(function)
                for nearer, heir in enumerate(kind.__mro__[:depth]):  # an edit may add an override
                    if name not in vars(heir) and not is_library(heir.__module__):
                        self.conditions.append(f'"{name}" not in {path}.__mro__[{nearer}].__dict__')
                if not is_library(function.__globals__.get("__name__")):
                    where = f'{path}.__mro__[{depth}].__dict__["{name}"]' + (f".{part}" if part else "")
                    self.visit(where, member, names)
        return frozenset(reached)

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
        kind = type(value)
        if not all(map(_shows_its_state, kind.__mro__)):
            raise Unguardable(f"The code uses a {kind.__name__}, whose state no guard can see.")
        name = self.found[id(value)] = self._named(path)
        self._objects[name] = value
        self.conditions.append(f'type({name}).__name__ == "{kind.__name__}"')
        if is_library(kind.__module__):  # torch has several classes called Linear
            self.conditions.append(f'type({name}).__module__ == "{kind.__module__}"')
        asked, names = names, self._methods(f"type({name})", kind, names)
        stored = self._module(name, value, names) if isinstance(value, nn.Module) else set()
        for attribute in sorted(names - stored):
            found = inspect.getattr_static(value, attribute, self)
            if inspect.ismemberdescriptor(found):
                found = getattr(value, attribute, self)
            is_method = isinstance(inspect.getattr_static(kind, attribute, None), FunctionType)
            if is_method and inherits(value, attribute):
                if attribute in asked | _CALLED and not attribute.startswith("__"):
                    self.conditions.append(f'inherits({name}, "{attribute}")')
            elif found is not self and _is_state(value, attribute, found):
                self.visit(f"{name}.{attribute}", found, names)

    def _module(self, name: str, module: nn.Module, names: frozenset[str]) -> set[str]:
        if module._forward_hooks or module._forward_pre_hooks:
            raise Unguardable(f"{type(module).__name__} has forward hooks, which a kernel would not call")
        if module is not self._root:  # whose hooks run around the decorated `forward`
            self.conditions.append(f"not ({name}._forward_hooks or {name}._forward_pre_hooks)")
        for store in _STORES:  # ten times quicker than by attribute
            members = getattr(module, store)
            if members and isinstance(module, _CONTAINERS):
                self.conditions.append(f"len({name}.{store}) == {len(members)}")
            for key, member in members.items():
                self.visit(f'{name}.{store}["{key}"]', member, names)
        return {*_STORES, "_flat_weight_refs"}  # a recurrent layer's weak references to its parameters

    def _named(self, path: str) -> str:
        if path.isidentifier():
            return path
        noise = r"^self\b|\b(own|type)\(|\._(parameters|buffers|modules)|\.__\w+__(\[\d+\])?|\.cell_contents"
        stem = re.sub(noise, "", path)
        name = re.sub(r"\W+", "_", stem).strip("_")
        name = name if name.isidentifier() else f"layer{name}"
        while name in self._taken or keyword.iskeyword(name):
            name += "_"
        self._taken.add(name)
        self.reads.append(f"{name} = {path}")
        return name


def names_read(function: Callable[..., Any]) -> frozenset[str]:
    """Every name that the function might look up, on anything. Strings count, for `getattr`."""
    words = (word for code in codes(function.__code__) for word in (*code.co_names, *code.co_consts))
    return frozenset(word for word in words if isinstance(word, str) and word.isidentifier())


# The delivered text has its own copy of the next three, which must agree with these.
def digest(code: CodeType) -> int:
    constants = [
        digest(one) if type(one) is CodeType else sorted(map(repr, one)) if type(one) is frozenset else one
        for one in code.co_consts
    ]
    return zlib.crc32(repr((code.co_code, constants, code.co_names, code.co_varnames)).encode())


def own(function: Any) -> Any:
    """As it was before any kernel was applied."""
    while hasattr(function, "tuned") and function.tuned is function:
        function = function.__wrapped__
    return function


def inherits(owner: object, name: str) -> bool:
    """Whether the method is still its class's. A kernel may have been applied to this one instance."""
    if (method := getattr(owner, "__dict__", {}).get(name)) is None:
        return True
    is_bound = getattr(method, "__self__", None) is owner
    return is_bound and own(method.__func__) is own(getattr(type(owner), name))


def _refuse_outside_state(module: str) -> None:
    if module.partition(".")[0].lstrip("_") not in _SELF_CONTAINED:
        raise Unguardable(f"The code uses `{module}`, whose state no guard can see: pass the value in.")


def _shows_its_state(kind: type) -> bool:
    """A class that is written in C keeps its state out of any attribute."""
    if kind in (object, SimpleNamespace, ModuleType) or kind.__module__ == "typing":
        return True
    is_python = kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE
    package = kind.__module__.partition(".")[0]
    is_hidden = package in ("pybind11_builtins", "random") or (
        is_library(package) and package not in _SELF_CONTAINED
    )
    return is_python and not is_hidden


def _is_state(owner: object, attribute: str, found: object) -> bool:
    is_code = attribute not in getattr(owner, "__dict__", ()) and hasattr(type(found), "__get__")
    return not (is_code or attribute.startswith("__"))


def _is_value(value: object) -> bool:
    ours = torch.device | torch.memory_format | torch.layout | torch.finfo | torch.iinfo
    kinds = ours | enum.Enum | slice | range | complex | bytes
    return isinstance(value, kinds) or value is ... or type(value).__module__ in _SPELT_OUT


def _literal(value: object) -> str:
    """Source for a plain value, or nothing."""
    if type(value) is float and not math.isfinite(value):
        return f'float("{value}")'
    if type(value) is str:
        return json.dumps(value, ensure_ascii=False)
    if type(value) is tuple and all(type(item) is int for item in value):
        return repr(value)
    return repr(value) if type(value) in (int, float) else ""
