"""Definitions, uses and calls in Python and JavaScript, found through scopes."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from nbsolve.analysis.candidates import call_notes, guesses, last_part
from nbsolve.analysis.project import SCRIPT, Answer, Hit, Place, Project
from nbsolve.analysis.resolver import CONSTRUCTORS, Meaning, Resolver, class_body
from nbsolve.analysis.scopes import DEFAULT, WHOLE, Imported, Instance, Member, Name, Scope, Symbol, Use
from nbsolve.index import language

MAX_FILES = 200
MAX_CHARACTERS = 4_000_000  # resolved for one question: parsing takes about 70 bytes of memory for each


class Mention(NamedTuple):
    use: Use
    certain: bool


def meanings_at(resolver: Resolver, name: str, place: Place) -> list[Meaning]:
    """What a name means on a line that defines or uses it."""
    file = resolver.project.file(place.path)
    row = file.row(place)
    if not file.unit:
        return []
    name = last_part(name)
    bound = [
        (each, symbol) for symbol in file.unit.symbols if symbol.name == name for each in symbol.bindings
    ]
    here = [
        (binding, symbol) for binding, symbol in bound if binding.line == row and binding.kind != "import"
    ]
    # `set size(size)` is about the method.
    defined: list[Meaning] = [symbol for binding, symbol in here if binding.body] or [
        symbol for _, symbol in here
    ]
    uses = [use for use in file.unit.uses if use.line == row and name in (use.name, use.alias)]
    uses = [use for use in uses if use.name == name] or uses
    return defined or list(dict.fromkeys(each for use in uses for each in resolver.symbols(use.expression)))


def defined(resolver: Resolver, meanings: list[Meaning]) -> list[Hit]:
    hits = []
    for meaning in meanings:
        if isinstance(meaning, Symbol):
            file = resolver.project.file(meaning.scope.path)
            bindings = [binding for binding in meaning.bindings if binding.kind != "import"]
            rivals = sum(binding.body is not None and not binding.declares for binding in bindings)
            certain = len(meanings) == 1 and rivals < 2
            hits += [file.hit(binding.line, meaning.qualified, certain) for binding in bindings]
        elif isinstance(meaning, Imported) and (path := resolver.path(meaning)):
            hits.append(Hit(Place(path, 1), "", meaning.module, len(meanings) == 1))
    return hits


def mentions(resolver: Resolver, target: Symbol, unread: list[str]) -> Iterator[Mention]:
    """Each use of a symbol, under any name, nearest first. Files that are not resolved are added to `unread`."""
    project = resolver.project
    runs_on_call = target.scope.kind == "class" and target.name in (*CONSTRUCTORS, "__call__", "forward")
    owner = Symbol(target.scope.parent, target.scope.name) if runs_on_call and target.scope.parent else None
    names = [
        target.name,
        *([owner.name] if owner else []),
        *(["super"] if target.name == "constructor" else []),
    ]
    queue = [(path, name) for name in names for path in _files(project, name, target.scope)]
    seen: set[tuple[str, str]] = set()
    opened: dict[str, int] = {}
    for path, name in queue:  # it grows, as aliases are found
        if (path, name) in seen:
            continue
        seen.add((path, name))
        if path not in opened and sum(opened.values()) < MAX_CHARACTERS:
            opened[path] = sum(map(len, project.file(path).rows))
        if path not in opened or not (unit := project.file(path).unit):
            if name == target.name:
                unread.append(path)
            continue
        exports = unit.module.exports or {}
        if any({target, owner or target} & {*resolver.symbols(exports.get(key))} for key in (DEFAULT, WHOLE)):
            queue += [(importer, DEFAULT) for importer in _importers(resolver, path)]
        for use in (use for use in unit.uses if use.name == name):
            if (certain := _refers(resolver, use, target)) is not None:
                yield Mention(use, certain)
            if use.alias not in ("", name, DEFAULT, WHOLE) and _leads_to(resolver, use, target, owner):
                home = use.scope if use.alias in use.scope.names else unit.module
                queue += [(other, use.alias) for other in _files(project, use.alias, home)]


def _files(project: Project, name: str, home: Scope) -> list[str]:
    """Those that may use a name that is bound in `home`."""
    if home.kind in ("function", "block"):
        return [home.path]
    paths = project.mentioning(name, like=home.path)
    return sorted(paths, key=lambda path: -len(posixpath.commonpath([path, home.path])))


def calls(resolver: Resolver, caller: Symbol) -> Answer:
    file = resolver.project.file(caller.scope.path)
    bodies = {binding.body for binding in caller.bindings}
    hits: list[Hit] = []
    outside: list[str] = []
    unknown: list[str] = []
    for use in file.unit.uses if file.unit else ():
        if use.called and bodies.intersection(use.scope.chain):
            meanings = resolver.called(use.expression)
            hits += defined(resolver, meanings)
            outside += [name.removeprefix("builtins.") for m in meanings if (name := resolver.outside(m))]
            if None in meanings:
                unknown.append(f"{file.place(use.line)} {use.name}")
                hits += guesses(resolver.project, use.name)
    return Answer(hits, call_notes(outside, unknown))


def _importers(resolver: Resolver, path: str) -> list[str]:
    index = resolver.project.index
    return [
        importer
        for importer in index.paths
        if language(importer) in SCRIPT
        and any(index.modules.resolve(importer, taken) == path for taken in index.facts(importer).imports)
    ]


def _leads_to(resolver: Resolver, use: Use, target: Symbol, owner: Symbol | None) -> bool:
    """Whether the use's alias is worth searching for: it names the target, or a class that runs it."""
    values = resolver.values(use.expression) + resolver.symbols(use.expression)
    bodies = filter(None, map(class_body, values)) if owner else ()
    return target in values or any(target.scope in resolver.lineage(body) for body in bodies)


def _refers(resolver: Resolver, use: Use, target: Symbol) -> bool | None:
    """True if it certainly does, False if it may, and None if it does not."""
    named = resolver.symbols(use.expression)
    if target in named:
        return len(named) == 1
    for meanings in (resolver.called(use.expression), resolver.values(use.expression)) if use.called else ():
        if target in meanings:
            return len(meanings) == 1
    if use.name != target.name or target.scope.kind in ("function", "block"):
        return None
    if isinstance(use.expression, Name):
        return False if None in named and target.scope.kind == "module" else None
    if not isinstance(use.expression, Member):
        return None
    receivers = resolver.values(use.expression.of)
    if target.scope.kind == "module":  # only an unknown receiver can be a module
        return (
            False if None in named and any(r is None or isinstance(r, Imported) for r in receivers) else None
        )
    classes = [receiver.of for receiver in receivers if isinstance(receiver, Instance)]
    overrides = any(scope in resolver.lineage(target.scope) for scope in classes)
    shared = target.name in target.scope.fields and not any(binding.body for binding in target.bindings)
    inherits = shared and any(target.scope in resolver.lineage(scope) for scope in classes)
    return False if None in named or overrides or inherits else None
