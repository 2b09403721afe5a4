"""The state of one trace, and the calls into libraries that it models."""

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from nbsolve.analysis.project import Place
from nbsolve.analysis.resolver import Resolver
from nbsolve.analysis.scopes import Scope
from nbsolve.analysis.shapes import creation, layers, layout, pointwise, products, sequences  # noqa: F401 (their rules)
from nbsolve.analysis.shapes.arithmetic import MAX_ITEMS
from nbsolve.analysis.shapes.registry import Op
from nbsolve.analysis.shapes.sizes import Size, Unknown
from nbsolve.analysis.shapes.values import (
    Items,
    Setting,
    Some,
    Tensor,
    constant,
    sequence,
    tensor,
)

Variables = dict[str, object]
_FLOAT_FUNCTIONS = {"builtins.float", "math.sqrt", "math.log", "math.exp", "math.pow", "math.sin", "math.cos"}
_CONTAINERS = {
    "builtins.list": Items,
    "torch.nn.ModuleList": Items,
    "builtins.tuple": tuple,
    "torch.Size": tuple,
}


class Stopped(Exception):
    """This path through the code ends in an error."""


@dataclass(frozen=True)
class Failure:
    place: Place
    reason: str
    certain: bool  # otherwise it fails if it is reached, which depends on something unknown
    callers: tuple[Place, ...]


@dataclass(eq=False)
class Frame:
    scope: Scope
    variables: Variables
    outer: "Frame | None" = None
    line: int = 0
    doubt: int = 0  # how many open questions decide whether the present statement runs
    returns: list[object] = field(default_factory=list)
    jumps: list[Variables] = field(default_factory=list)  # by `break` and `continue`


@dataclass(eq=False)
class Object:
    """An instance of one of the project's classes."""

    of: Scope
    attributes: Variables = field(default_factory=dict)


@dataclass(frozen=True)
class Closure:
    body: Scope
    given: tuple[object, ...] = ()  # `self`
    outer: Frame | None = None


@dataclass(frozen=True)
class Method:
    receiver: object
    name: str


class Chain(Items):
    """An `nn.Sequential`."""


@dataclass
class Machine:
    resolver: Resolver
    inputs: Mapping[str, object]
    frames: list[Frame] = field(default_factory=list)
    lines: list[tuple[Place, str]] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    # Changed in place, under names that are not tracked.
    reshaped: set[Tensor | layers.Layer] = field(default_factory=set)
    entered: list[Scope] = field(default_factory=list)
    autocast: bool = False

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def is_sure(self) -> bool:
        return not any(frame.doubt for frame in self.frames)

    @contextmanager
    def in_doubt(self) -> Iterator[None]:
        frame = self.frame
        frame.doubt += 1
        try:
            yield
        finally:
            frame.doubt -= 1

    def note(self, text: str) -> None:
        """On the traced function's own line, even from inside a call."""
        self.lines.append((self._place(self.frames[0]), text))

    def fail(self, reason: str) -> Stopped:
        *callers, place = map(self._place, self.frames)
        self.failures.append(Failure(place, reason, self.is_sure, tuple(callers)))
        return Stopped()

    def operate(self, library: str, name: str, work: Callable[[Op], object]) -> object:
        op = Op(library, name)
        result = work(op)
        for need in dict.fromkeys(op.needs):
            self.note(f"needs {need}")
        return self.uncast(result)

    def apply(self, library: str, name: str, arguments: Sequence[object], keywords: Variables) -> object:
        given = [
            each.size if isinstance(each, Setting) and each.is_int else self.uncast(each)
            for each in arguments
        ]
        return self.operate(library, name, lambda op: op.apply(given, keywords))

    def uncast(self, value: object) -> object:
        """Under autocast, the type of a float depends on the device."""
        if self.autocast and isinstance(value, tuple):
            return tuple(map(self.uncast, value))
        is_float = isinstance(value, Tensor) and value.library == "torch" and "float" in (value.dtype or "")
        return replace(tensor(value), dtype=None) if self.autocast and is_float else value

    def library(self, name: str, arguments: list[object], keywords: Variables) -> object:
        """Raises Unknown."""
        package, _, rest = name.partition(".")
        match name, arguments:
            case _, [items] if name in _CONTAINERS and not keywords:
                return _CONTAINERS[name](iterated(items))
            case "torch.nn.ModuleList", [] if not keywords:
                return Items()
            case "torch.nn.Sequential", _:
                return Chain(arguments)
            case "torch.from_numpy", [Tensor() as array]:
                return replace(array, library="torch")
            case "builtins.len", [Tensor(shape=(size, *_))]:
                return size
            case "builtins.len", [items]:
                return Size.of(len(sequence(items)))
            case "builtins.int", [Size() | Setting(is_int=True) as number]:
                return number
            case "builtins.range", [_, *_] if all(isinstance(each, Size) for each in arguments):
                return _range(*map(constant, arguments))
            case "builtins.enumerate", [items] if not keywords:
                return tuple((Size.of(at), each) for at, each in enumerate(iterated(items)))
            case "builtins.zip", _:
                return tuple(zip(*map(iterated, arguments), strict=False))
            case "builtins.reversed", [items]:
                return tuple(reversed(sequence(items)))
            case "builtins.min" | "builtins.max", [Size() as a, Size() as b] if a.at_least(b) or b.at_least(
                a
            ):
                return a if a.at_least(b) == (rest == "max") else b
        if name in _FLOAT_FUNCTIONS:
            return Some.FLOAT
        if package not in ("numpy", "torch"):
            raise Unknown
        return self.apply(package, rest.removeprefix("nn.").removeprefix("functional."), arguments, keywords)

    def _place(self, frame: Frame) -> Place:
        return self.resolver.project.file(frame.scope.path).place(frame.line)


def iterated(value: object) -> list[object]:
    if isinstance(value, Tensor) and value.rank:
        return list(layout.unbind(Op(value.library, "unbind"), value))
    return sequence(value)


def literal(node: ast.Constant) -> object:
    if isinstance(node.value, complex | bytes):
        raise Unknown
    return Size.of(node.value) if type(node.value) is int else node.value


def _range(first: int, stop: int | None = None, step: int = 1, *too_many: int) -> tuple[Size, ...]:
    numbers = range(first) if stop is None else range(first, stop, step or 1)
    if too_many or not step or numbers[MAX_ITEMS:]:
        raise Unknown
    return tuple(map(Size.of, numbers))
