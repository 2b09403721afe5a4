"""Use-def chains, and the backward slice of a line, across a project's Python functions."""

import ast
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

from nbsolve.analysis import lookup
from nbsolve.analysis.candidates import listed
from nbsolve.analysis.dependence import Access, Dependence, Step, Write, overlap, reads_of
from nbsolve.analysis.project import Answer, Hit, Place, Project
from nbsolve.analysis.python import Function, bound_arguments, expression
from nbsolve.analysis.resolver import Resolver
from nbsolve.analysis.scopes import Instance, Member, Name, Scope, Symbol
from nbsolve.errors import UsageError
from nbsolve.syntax import first_line

MAX_LINES, MAX_CALLERS = 120, 5
_MAX_NESTING = 2  # how many calls deep a change to an argument is looked for


@dataclass(frozen=True)
class _Need:
    """A step whose effect matters, and which of the things that it reads."""

    scope: Scope
    step: Step
    reads: frozenset[Access]
    hops: int  # how many more calls may be crossed
    certain: bool = True
    climbs: bool = True  # false inside a callee, whose arguments are in the slice already


def use_def(project: Project, place: Place, variable: str | None = None) -> Answer:
    """The lines that last set or changed what a line reads. Each hit's `symbol` names the variables."""
    slicer = _Slicer(project)
    found: dict[tuple[str, int], dict[str, bool]] = {}
    for start in slicer.starts(place, variable, hops=0):
        for read in sorted(start.reads):
            for need in slicer.sources(start, read):
                found.setdefault((need.scope.path, need.step.line), {})[".".join(read)] = need.certain
    hits = [project.file(path).hit(row, ", ".join(by), any(by.values())) for (path, row), by in found.items()]
    return Answer(sorted(hits, key=lambda hit: hit.place), slicer.notes)


def backward_slice(project: Project, place: Place, variable: str | None = None, depth: int = 2) -> Answer:
    """The lines that can affect a line, nearest first until there are MAX_LINES, through `depth` calls."""
    slicer = _Slicer(project)
    queue = deque(slicer.starts(place, variable, depth))
    seen = set(queue)
    hits: dict[Place, Hit] = {}
    while queue and len(hits) < MAX_LINES:
        need = queue.popleft()
        hit = slicer.hit(need)
        hits[hit.place] = hit if hit.certain else hits.get(hit.place, hit)
        for other in sorted(slicer.needs(need), key=lambda other: (other.scope.path, -other.step.line)):
            if other not in seen:
                seen.add(other)
                queue.append(other)
    cut = [f"The slice is cut at the nearest {MAX_LINES} lines."] if queue else []
    return Answer(sorted(hits.values(), key=lambda hit: hit.place), slicer.notes + cut)


class _Slicer:
    def __init__(self, project: Project) -> None:
        self._project, self._resolver = project, Resolver(project)
        self._flows: dict[Scope, Dependence | None] = {}
        self._callers: dict[Symbol, list[lookup.Mention]] = {}
        self._unknown: dict[str, list[str]] = {}
        self._nesting = 0

    @property
    def notes(self) -> list[str]:
        return [f"{title}: {listed(sorted(items), 12, ', ')}" for title, items in self._unknown.items()]

    def starts(self, place: Place, variable: str | None, hops: int) -> list[_Need]:
        row = self._project.file(place.path).row(place)
        scopes = [scope for scope in self._project.python(place.path).scopes if _holds(scope.node, row)]
        for scope in reversed(scopes):
            if steps := self._steps_at(scope, row):
                wanted = tuple(variable.split(".")) if variable else ()
                reads = {step: frozenset(r for r in step.reads if overlap(r, wanted)) for step in steps}
                if variable and not any(reads.values()):
                    raise UsageError(f"{place} does not read {variable}.")
                return [_Need(scope, step, own, hops) for step, own in reads.items() if own or not variable]
        raise UsageError(f"There is no statement at {place}.")

    def hit(self, need: _Need) -> Hit:
        file, node = self._project.file(need.scope.path), need.step.node
        hit = file.hit(need.step.line, need.scope.qualified, need.certain)
        is_wrapped = (
            isinstance(node, ast.stmt) and node.end_lineno != node.lineno and not hasattr(node, "body")
        )
        return replace(hit, code=ast.unparse(node).partition("\n")[0]) if is_wrapped else hit

    def needs(self, need: _Need) -> Iterator[_Need]:
        step = need.step
        yield from (_on(need, need.scope, control) for control in step.controls)
        for read in need.reads:
            yield from self.sources(need, read)
        if isinstance(step.node, ast.arg) and need.climbs:
            yield from self._arguments(need, step.node.arg)
        for call in step.calls if need.hops and need.reads == step.reads else ():
            for body, certain in self._bodies(call, need.scope):
                inner = replace(need, hops=need.hops - 1, certain=need.certain and certain, climbs=False)
                yield from (_on(inner, body, each) for each in self._outcomes(body))

    def sources(self, need: _Need, read: Access) -> Iterator[_Need]:
        """The steps that give one variable its value."""
        writes = [write for write in need.step.reaching if overlap(write.access, read)]
        yield from (
            _on(need, need.scope, each.step, each.certain)
            for each in writes
            if _is_data(each.step, need.scope)
        )
        name = Name(read[0], need.scope, need.step.line)
        named = self._resolver.symbols(name)
        if named == [None] and not writes:
            self._unknown.setdefault("Not defined in the project", []).append(read[0])
        is_as_given = all(write.access != read[:2] or not write.replaces for write in writes)
        if read[1:] and (is_as_given or any(isinstance(write.step.node, ast.arg) for write in writes)):
            named = named + self._resolver.symbols(Member(name, read[1]))
        for symbol in named:
            if isinstance(symbol, Symbol) and symbol.scope is not need.scope:
                yield from self._elsewhere(need, symbol)

    def _elsewhere(self, need: _Need, symbol: Symbol) -> list[_Need]:
        """A global, a closure's variable or an attribute: any write in its file may have been the last."""
        if all(binding.body for binding in symbol.bindings):
            return []
        uses = self._project.python(symbol.scope.path).uses
        scopes = dict.fromkeys([symbol.scope, *(use.scope for use in uses if use.name == symbol.name)])
        found = {
            write.step: (scope, write.certain)
            for scope in scopes
            if (flow := self._flow(scope))
            for write in flow.writes
            if _is_data(write.step, scope) and self._is(scope, write.access, symbol)
        }
        return [_on(need, scope, step, sure and len(found) == 1) for step, (scope, sure) in found.items()]

    def _is(self, scope: Scope, written: Access, symbol: Symbol) -> bool:
        if symbol.name not in written[:2]:
            return False
        name = Name(written[0], scope, sys.maxsize)
        return symbol in self._resolver.symbols(
            name if symbol.name == name.name else Member(name, symbol.name)
        )

    def _outcomes(self, body: Scope) -> list[Step]:
        """What a function returns, and what it changes for its caller."""
        if not (flow := self._flow(body)):
            return []
        results = [step for step in flow.steps.values() if _gives(step.node)]
        return results + [write.step for write in flow.writes if write.certain and _escapes(body, write)]

    def _arguments(self, need: _Need, parameter: str) -> Iterator[_Need]:
        scope = need.scope
        if not scope.parent:
            return
        callers = self._callers_of(Symbol(scope.parent, scope.name)) if need.hops else []
        if not callers or len(callers) > MAX_CALLERS:
            self._unknown.setdefault("Callers not followed", []).append(f"{scope.qualified}({parameter})")
        for use, certain in callers[:MAX_CALLERS]:
            home = next(outer for outer in use.scope.chain if _holds(outer.node, use.line))
            step = next((each for each in self._steps_at(home, use.line) if use.node in each.calls), None)
            if use.node and step:
                packed = [each for each in (*use.node.args, *use.node.keywords) if _is_packed(each)]
                if given := self._given(use.node, use.scope, scope).get(parameter, packed):
                    reads = frozenset[Access]().union(*map(reads_of, given)) & step.reads
                    yield _Need(home, step, reads, need.hops - 1, need.certain and certain)

    def _callers_of(self, function: Symbol) -> list[lookup.Mention]:
        if function not in self._callers:
            found = [each for each in lookup.mentions(self._resolver, function, []) if each.use.node]
            self._callers[function] = sorted(found, key=lambda each: not each.certain)
        return self._callers[function]

    def _given(self, call: ast.Call, scope: Scope, body: Scope) -> dict[str, list[ast.expr]]:
        assert isinstance(body.node, Function)
        receivers = self._resolver.values(expression(getattr(call.func, "value", None), scope))
        first = next(iter(body.names), "")
        on_class = isinstance(call.func, ast.Attribute) and call.func.attr == body.name
        is_unbound = on_class and all(isinstance(each, Symbol) for each in receivers)
        has_self = _is_self(body, first) and not (
            is_unbound and isinstance(body.names[first][0].value, Instance)
        )
        given = bound_arguments(body.node.args, call, skip=has_self)
        return given | ({first: [getattr(call.func, "value", call.func)]} if has_self and on_class else {})

    def _bodies(self, call: ast.Call, scope: Scope) -> Iterator[tuple[Scope, bool]]:
        meanings = self._resolver.called(expression(call.func, scope))
        for meaning in meanings:
            for binding in meaning.bindings if isinstance(meaning, Symbol) else ():
                if binding.body and binding.kind == "function" and not binding.declares:
                    yield binding.body, len(meanings) == 1

    def _flow(self, scope: Scope) -> Dependence | None:
        """None while it is being worked out, as in recursion."""
        if scope not in self._flows and isinstance(scope.node, Function | ast.Module | ast.ClassDef):
            self._flows[scope] = None
            self._nesting += 1
            self._flows[scope] = Dependence(scope.node, lambda call: self._changed(call, scope))
            self._nesting -= 1
        return self._flows.get(scope)

    def _changed(self, call: ast.Call, scope: Scope) -> Iterator[ast.expr]:
        """The arguments and the globals that the project's own function is seen to change."""
        for body, _ in self._bodies(call, scope) if self._nesting <= _MAX_NESTING else ():
            flow, given = self._flow(body), self._given(call, scope, body)
            for write in flow.writes if flow else ():
                name, *attributes = write.access
                if write.certain and _escapes(body, write):
                    is_shared = name not in body.names and body.path == scope.path
                    for target in given.get(name, [ast.Name(name)] if is_shared else []):
                        yield ast.Attribute(target, attributes[0]) if attributes else target

    def _steps_at(self, scope: Scope, row: int) -> list[Step]:
        """A line may hold several, as `if a: b` does."""
        flow = self._flow(scope)
        return [s for s in flow.steps.values() if s.line <= row <= _end(s.node)] if flow else []


def _on(need: _Need, scope: Scope, step: Step, certain: bool = True) -> _Need:
    return replace(
        need, scope=scope, step=step, reads=frozenset(step.reads), certain=need.certain and certain
    )


def _end(node: ast.AST) -> int:
    """The last line of a statement, or of the head of a compound one."""
    body = getattr(node, "body", None) or [case.pattern for case in getattr(node, "cases", ())]
    return (
        max(body[0].lineno - 1, getattr(node, "lineno", body[0].lineno))
        if body
        else getattr(node, "end_lineno", 0)
    )


def _holds(node: ast.AST | None, row: int) -> bool:
    if isinstance(node, Function | ast.ClassDef):
        return first_line(node) <= row <= (node.end_lineno or 0)
    return isinstance(node, ast.Module)


def _gives(node: ast.AST) -> bool:
    value = getattr(node, "value", None)
    return (isinstance(node, ast.Return) and value is not None) or isinstance(
        value, ast.Yield | ast.YieldFrom
    )


def _escapes(body: Scope, write: Write) -> bool:
    """Whether a function's write can be seen by its caller."""
    bindings = body.names.get(write.access[0], [])
    return not bindings or (bindings[0].kind == "parameter" and not write.replaces)


def _is_data(step: Step, scope: Scope) -> bool:
    if isinstance(step.node, ast.arg):
        return not _is_self(scope, step.node.arg)
    return not isinstance(step.node, ast.Import | ast.ImportFrom | Function | ast.ClassDef)


def _is_packed(argument: ast.AST) -> bool:
    return isinstance(argument, ast.Starred) or (isinstance(argument, ast.keyword) and not argument.arg)


def _is_self(body: Scope, name: str) -> bool:
    return any(isinstance(binding.value, Instance | Symbol) for binding in body.names.get(name, [])[:1])
