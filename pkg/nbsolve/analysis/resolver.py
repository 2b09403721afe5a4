"""What an expression means: through scopes, imports, assignments, annotations and base classes."""

import builtins
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from nbsolve.analysis.project import SCRIPT, Project
from nbsolve.analysis.scopes import (
    DEFAULT,
    NOTHING,
    WHOLE,
    Expression,
    External,
    Imported,
    Instance,
    Member,
    Name,
    Result,
    Scope,
    Super,
    Symbol,
    Typed,
)
from nbsolve.index import Import, language

# One meaning is certain. None among them says that there may be others.
Meaning = Symbol | Instance | Super | Imported | External | None
CONSTRUCTORS = ("__init__", "constructor")

_T = TypeVar("_T")
_MAX_DEPTH = 40
_PLAIN_BASES = {"builtins.object", "abc.ABC", "typing.Generic", "typing.Protocol"}
_PLAIN_TYPES = {
    f"builtins.{kind.__name__}" for kind in (bool, bytes, dict, float, int, list, set, str, tuple)
}


class Resolver:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._values: dict[Symbol, list[Meaning]] = {}
        self._lineages: dict[Scope, list[Scope | External]] = {}
        self._modules: dict[Imported, str | None] = {}
        self._open: set[object] = set()  # what is being worked out, since imports and assignments can loop

    def symbols(self, expression: Expression) -> list[Meaning]:
        """What is named. Imports are followed, and assignments are not."""
        match expression:
            case Name():
                return self._named(expression)
            case Member(of=Imported() as module, name=name) if name == DEFAULT:
                return self._exported(module, name) or self.symbols(module)
            case Member(of=of, name=name):
                return _distinct(each for value in self.values(of) for each in self._member(value, name))
            case Imported() if (scope := self._module(expression)) and WHOLE in (scope.exports or ()):
                return self._exported(expression, WHOLE) or [None]
            case Result(of=of):
                return _distinct(each for value in self.values(of) for each in self._result(value))
            case Typed(classes=classes):
                return _distinct(_instance(value) for each in classes for value in self.values(each))
        return [expression]

    def values(self, expression: Expression) -> list[Meaning]:
        """What it may hold when it runs. None is left out, since it has no members to find."""
        found = (
            value
            for meaning in self.symbols(expression)
            for value in (self._held(meaning) if isinstance(meaning, Symbol) else [meaning])
        )
        meanings = _distinct(found)
        return [meaning for meaning in meanings if meaning != NOTHING] or meanings

    def called(self, expression: Expression) -> list[Meaning]:
        """What runs when it is called. A class without a constructor stands for itself."""
        found: list[Meaning] = []
        for value in self.values(expression):
            if isinstance(value, Instance):
                is_module = External("torch.nn.Module") in self.lineage(value.of)
                found += self._member(value, "forward" if is_module else "__call__")
            elif body := class_body(value) or (isinstance(value, Super) and value.of):
                owner = value if isinstance(value, Super) else Instance(body)
                made = self._member(owner, CONSTRUCTORS[language(body.path) in SCRIPT])
                found += made if made != [None] else [value if isinstance(value, Symbol) else None]
            else:
                found.append(value)
        return _distinct(found)

    def lineage(self, scope: Scope) -> list[Scope | External]:
        """A class and its bases, in the order in which Python searches them."""
        if scope not in self._lineages:
            self._lineages[scope] = [scope]
            bases = [base for expression in scope.bases if (base := self._base(expression))]
            lines: list[list[Scope | External]] = [
                self.lineage(base) if isinstance(base, Scope) else [base] for base in bases
            ]
            self._lineages[scope] = _distinct([scope, *_merged([*lines, bases])])
        return self._lineages[scope]

    def path(self, module: Imported) -> str | None:
        if module not in self._modules:
            modules = self.project.index.modules
            self._modules[module] = (
                modules.resolve(module.importer, Import(module.module, "", "", 0, "load"))
                if language(module.importer) in SCRIPT
                else modules.python(module.importer, module.module)
            )
        return self._modules[module]

    def outside(self, meaning: Meaning) -> str | None:
        """The dotted name of something that comes from a library."""
        if isinstance(meaning, Imported) and not self.path(meaning):
            return meaning.module
        return meaning.name if isinstance(meaning, External) else None

    def _base(self, expression: Expression) -> Scope | External | None:
        first, *others = self.values(expression)
        name = "" if others else self.outside(first) or ""
        return None if name in _PLAIN_BASES else (not others and class_body(first)) or External(name)

    def _named(self, name: Name) -> list[Meaning]:
        for scope in name.scope.chain:
            scope = scope.outer.get(name.name, scope)
            bindings = scope.names.get(name.name, [])
            # A class's names are seen from its own body alone, and only once they are bound.
            if scope.kind == "class" and not (
                scope is name.scope and bindings and bindings[0].line <= name.line
            ):
                continue
            if bindings:
                return self._bound(Symbol(scope, name.name)) or [None]
        is_builtin = hasattr(builtins, name.name) and language(scope.path) not in SCRIPT
        return self._starred(scope, name.name) or [External(f"builtins.{name.name}") if is_builtin else None]

    def _bound(self, symbol: Symbol) -> list[Meaning]:
        imports = [binding.value for binding in symbol.bindings if binding.kind == "import"]
        own: list[Meaning] = [symbol] if len(imports) < len(symbol.bindings) else []
        return _distinct(own + self._once(symbol, self.symbols, imports))

    def _once(self, key: object, work: Callable[[_T], Iterable[Meaning]], items: list[_T]) -> list[Meaning]:
        """The meanings of all items, or none if the question is already being asked."""
        if key in self._open or len(self._open) > _MAX_DEPTH:
            return []
        self._open.add(key)
        try:
            return _distinct(meaning for item in items for meaning in work(item))
        finally:
            self._open.remove(key)

    def _held(self, symbol: Symbol) -> list[Meaning]:
        if symbol not in self._values:
            self._values[symbol] = [None]
            self._values[symbol] = self._once(("held", symbol), self._assigned, [symbol]) or [None]
        return self._values[symbol]

    def _assigned(self, symbol: Symbol) -> Iterator[Meaning]:
        bindings = [binding for binding in symbol.bindings if binding.kind != "import"]
        declared = [binding for binding in bindings if isinstance(binding.value, Typed) and not binding.body]
        for binding in declared or [each for each in bindings if not each.declares] or bindings:
            is_definition = binding.kind in ("function", "class", "type") and not binding.is_property
            yield from [symbol] if is_definition else self.values(binding.value)

    def _result(self, value: Meaning) -> list[Meaning]:
        if body := class_body(value):
            return [Instance(body)]
        if not isinstance(value, Symbol):
            return [None]
        returns = [binding.value for binding in value.bindings if binding.kind == "function"]
        return self._once(("result", value), self.values, returns) or [None]

    def _member(self, value: Meaning, name: str) -> list[Meaning]:
        match value:
            case External(name=outer):
                return [External(f"{outer}.{name}")]
            case Imported(module=module, importer=importer):
                inner = Imported(module + ("" if module.endswith(".") else ".") + name, importer)
                if language(importer) in SCRIPT:  # a bare name may be the project's own, by a build's alias
                    return self._exported(value, name) or [None]
                return self._exported(value, name) or [
                    inner if self.path(inner) or not self.path(value) else None
                ]
        owner = value.of if isinstance(value, Instance | Super) else class_body(value)
        doubt: list[Meaning] = []
        for scope in self.lineage(owner)[isinstance(value, Super) :] if owner else ():
            if isinstance(scope, External):
                doubt = [None]  # a library's class comes first, and may have the name too
            elif name in scope.names or name in scope.fields:
                return self._bound(Symbol(scope, name)) + doubt or [None]
        return [None]

    def _module(self, module: Imported) -> Scope | None:
        unit = (path := self.path(module)) and self.project.file(path).unit
        return unit.module if unit else None

    def _exported(self, module: Imported, name: str) -> list[Meaning]:
        if not (scope := self._module(module)):
            return []
        if scope.exports is None and name in scope.names:
            return self._bound(Symbol(scope, name)) if Symbol(scope, name) not in self._open else []
        if scope.exports and name in scope.exports:
            return self._once((scope, name), self.symbols, [scope.exports[name]])
        return self._starred(scope, name)

    def _starred(self, scope: Scope, name: str) -> list[Meaning]:
        stars = [star for star in scope.stars if (source := self._module(star)) and source.offers(name)]
        return self._once((scope, "*", name), lambda star: self._exported(star, name), stars)


def class_body(meaning: Meaning) -> Scope | None:
    bindings = meaning.bindings if isinstance(meaning, Symbol) else []
    return next((binding.body for binding in reversed(bindings) if binding.kind == "class"), None)


def _instance(value: Meaning) -> Meaning:
    if body := class_body(value):
        return Instance(body)
    return value if isinstance(value, External) and (value == NOTHING or value.name in _PLAIN_TYPES) else None


def _merged(lines: list[list[Scope | External]]) -> Iterator[Scope | External]:
    """C3 linearization."""
    while lines := [line for line in lines if line]:
        heads = (line[0] for line in lines if all(line[0] not in other[1:] for other in lines))
        yield (head := next(heads, lines[0][0]))
        lines = [[scope for scope in line if scope != head] for line in lines]


def _distinct(items: Iterable[_T]) -> list[_T]:
    return list(dict.fromkeys(items))
