"""Runs statements on stand-ins. Where a condition is unknown, both ways are taken and then joined."""

import ast
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial, reduce

from nbsolve.analysis.dependence import SWALLOWING
from nbsolve.analysis.python import Function, last_name
from nbsolve.analysis.shapes import indexing
from nbsolve.analysis.shapes.arithmetic import truth
from nbsolve.analysis.shapes.calls import Calls
from nbsolve.analysis.shapes.layers import Layer
from nbsolve.analysis.shapes.machine import Closure, Object, Stopped, Variables, iterated
from nbsolve.analysis.shapes.pointwise import in_place
from nbsolve.analysis.shapes.sizes import Size, Unknown
from nbsolve.analysis.shapes.values import (
    UNKNOWN,
    Fails,
    Items,
    Tensor,
    described,
    escaped,
    joined,
    tensor,
)

_LAYOUT = ("shape", "dtype", "data", "strides")
_OF_TRAINING = ("requires_grad", "grad", "training")


class Statements(Calls):
    def block(self, body: list[ast.stmt]) -> bool:
        """Whether its end can be reached."""
        for node in body:
            self.frame.line = node.lineno
            try:
                if not self._statement(node):
                    return False
            except Fails as reason:
                self.fail(str(reason))
                return False
            except Stopped:
                return False
        return True

    def assign(self, target: ast.expr, value: object) -> None:
        match target:
            case ast.Name(id=name):
                self.frame.variables[name] = value
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                for each, part in zip(targets, _unpacked(targets, value), strict=True):
                    self.assign(each.value if isinstance(each, ast.Starred) else each, part)
            case ast.Attribute(value=owner, attr=name):
                if isinstance(held := self.value(owner), Object):
                    self.set_attribute(held, name, value)
                elif isinstance(held, Tensor) and name in _LAYOUT:
                    self.reshaped.add(held)
                else:
                    escaped((held, value))
                    if name not in _OF_TRAINING:
                        self._alter_layer(owner, held)
            case ast.Subscript(value=owner, slice=key):
                held, at = self.value(owner), self.value(key)
                if isinstance(held, Tensor):
                    with suppress(Unknown):
                        self.operate(held.library, "store", lambda op: indexing.store(op, held, at, value))
                else:
                    escaped((held, value))

    def _alter_layer(self, owner: ast.expr, held: object) -> None:
        """After `layer.weight = ...` or `layer.weight.data = ...`, the sizes that it was made with say nothing."""
        if isinstance(held, Layer):
            self.reshaped.add(held)
        elif isinstance(owner, ast.Attribute):
            self._alter_layer(owner.value, self.value(owner.value))

    def _statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.Assign(targets=targets, value=value):
                self._bind(targets, self.value(value))
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._bind([target], self.value(value))
            case ast.AugAssign():
                self._bind([node.target], self._augmented(node))
            case ast.Expr(value=value):
                self.value(value)
            case ast.Return(value=value):
                self.frame.returns.append(value and self.value(value))
                self._show("returns", self.frame.returns[-1])
                self.frame.doubt += bool(self.frame.doubt)  # what follows may now be skipped
                return False
            case ast.Assert(test=test) if truth(self.value(test)) is False:
                raise Fails("the assertion is false")
            case ast.Raise(exc=error):
                name = last_name(getattr(error, "func", error or node))
                if name == "NotImplementedError":  # a subclass has the real code
                    self.frame.returns.append(UNKNOWN)
                elif self.is_sure:
                    raise Fails(f"it raises {name or 'an error'}")
                return False
            case ast.Break() | ast.Continue():
                self.frame.jumps.append(self.frame.variables)
                return False
            case ast.If(test=test, body=body, orelse=otherwise):
                if (answer := truth(self.value(test))) is None:
                    return self._branches(partial(self.block, each) for each in (body, otherwise))
                return self.block(body if answer else otherwise)
            case ast.For() | ast.While():
                return self._loop(node)
            case ast.With():
                return self._with(node)
            case ast.Try():
                return self._try(node)
            case ast.FunctionDef(name=name):
                scope = next(
                    (each.body for each in self.frame.scope.names.get(name, []) if each.node is node), None
                )
                self.frame.variables[name] = Closure(scope, outer=self.frame) if scope else UNKNOWN
            case ast.Import(names=names) | ast.ImportFrom(names=names):
                for alias in names:  # the resolver finds it from here on
                    self.frame.variables.pop(alias.asname or alias.name.partition(".")[0], None)
            case ast.ClassDef(name=name):
                self.frame.variables.pop(name, None)
            case ast.Assert() | ast.Pass() | ast.Global() | ast.Nonlocal() | ast.AnnAssign():
                pass
            case _:
                self._unmodelled(node)
        return True

    def _unmodelled(self, node: ast.AST) -> None:
        self.passed_over(node)
        for part in ast.walk(node):
            if isinstance(part, ast.MatchAs | ast.MatchStar | ast.ExceptHandler | Function) and part.name:
                self.frame.variables[part.name] = UNKNOWN
            elif isinstance(part, ast.Attribute) and not isinstance(part.ctx, ast.Load):
                with self.in_doubt(), suppress(Stopped):
                    self.assign(part, UNKNOWN)
            elif isinstance(part, ast.Return | ast.Break | ast.Continue):
                self.frame.returns.append(UNKNOWN)
                self.frame.jumps.append(self.frame.variables)
                self.frame.doubt += 1

    def _bind(self, targets: list[ast.expr], value: object) -> None:
        self.frame.line = targets[0].lineno
        for target in targets:
            self.assign(target, value)
            if not isinstance(target, ast.Subscript):
                self._show(f"{ast.unparse(target)} =", value)

    def _show(self, label: str, value: object) -> None:
        if len(self.frames) == 1:
            self.note(f"{label} {described(value)}")

    def _augmented(self, node: ast.AugAssign) -> object:
        old, other = self.value(node.target), self.value(node.value)
        if isinstance(old, Items):
            escaped((old, other))
            return old
        try:
            result = self.operator(node.op, old, other)
            if not isinstance(old, Tensor):
                return result
            if not isinstance(node.op, ast.MatMult):
                return self.operate(old.library, "store", lambda op: in_place(op, old, tensor(result)))
        except Unknown:
            pass
        return UNKNOWN

    def _branches(self, ways: Iterable[Callable[[], bool]]) -> bool:
        before, ends = self.frame.variables, []
        for way in ways:
            self.frame.variables = dict(before)
            with self.in_doubt():
                if way():
                    ends.append(self.frame.variables)
        self.frame.variables = reduce(_joined, ends) if ends else before
        return bool(ends)

    def _loop(self, node: ast.For | ast.While) -> bool:
        source = self.value(node.iter) if isinstance(node, ast.For) else UNKNOWN
        jumps = any(isinstance(each, ast.Break | ast.Continue) for each in ast.walk(node))
        try:
            items = iterated(source)
        except Unknown:
            items = None
        if items is None or jumps or isinstance(node, ast.While):
            self._any_number_of_times(node, reduce(joined, items) if items else _element(node, source))
            return self._branches([partial(self.block, node.orelse), lambda: jumps])
        for item in items:
            self.assign(node.target, item)
            if not self.block(node.body):
                return False
        return self.block(node.orelse)

    def _any_number_of_times(self, node: ast.For | ast.While, item: object) -> None:
        """Widens the variables until one more pass changes nothing. Only that pass is reported."""
        frame, lines, failures = self.frame, len(self.lines), len(self.failures)
        outer, settled = frame.jumps, 0
        while settled < 2:  # lists and attributes are not compared, and the extra pass sees what they lost
            del self.lines[lines:], self.failures[failures:]
            before, frame.jumps = frame.variables, []
            frame.variables = dict(before)
            with self.in_doubt(), suppress(Stopped):
                if isinstance(node, ast.While):
                    self.value(node.test)
                else:
                    try:
                        self.assign(node.target, item)
                    except Fails as reason:
                        raise self.fail(str(reason)) from None
                if self.block(node.body):
                    frame.jumps.append(frame.variables)
            frame.variables = reduce(_joined, frame.jumps, before)
            settled = settled + 1 if _summary(frame.variables) == _summary(before) else 0
        frame.jumps = outer

    def _with(self, node: ast.With) -> bool:
        names = [last_name(getattr(item.context_expr, "func", item.context_expr)) for item in node.items]
        for item in node.items:
            self.passed_over(item)
        if SWALLOWING.intersection(names):
            return self._try(ast.Try(node.body, [ast.ExceptHandler(body=[])], [], []))
        before, self.autocast = self.autocast, self.autocast or any("autocast" in name for name in names)
        try:
            return self.block(node.body)
        finally:
            self.autocast = before

    def _try(self, node: ast.Try) -> bool:
        def handled(handler: ast.ExceptHandler) -> bool:
            for statement in node.body:  # it ran up to some unknown point
                self.passed_over(statement)
            self.frame.variables[handler.name or ""] = UNKNOWN
            return self.block(handler.body)

        ways = [partial(self.block, node.body + node.orelse), *(partial(handled, h) for h in node.handlers)]
        goes_on = self._branches(ways) if node.handlers else ways[0]()
        if node.finalbody and (not goes_on or self.frame.returns or self.frame.jumps):
            for statement in (*node.body, *node.orelse, *node.handlers):
                self.passed_over(statement)
        return self.block(node.finalbody) and goes_on


def _joined(a: Variables, b: Variables) -> Variables:
    return {name: joined(a.get(name, UNKNOWN), b.get(name, UNKNOWN)) for name in a | b}


def _summary(variables: Variables) -> dict[str, tuple[type, str]]:
    return {name: (type(value), described(value)) for name, value in variables.items()}


def _element(node: ast.For | ast.While, source: object) -> object:
    """Any item of something whose length is unknown."""
    if isinstance(source, Tensor) and source.rank:
        return source.viewed(source.dims[1:])
    match node:
        case ast.For(iter=ast.Call(func=ast.Name(id="range"), args=[_])):
            return Size.unknown()
    return UNKNOWN


def _unpacked(targets: list[ast.expr], value: object) -> list[object]:
    try:
        items = iterated(value)
    except Unknown:
        return [UNKNOWN] * len(targets)
    star = next((at for at, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if len(items) != len(targets) if star is None else len(items) < len(targets) - 1:
        raise Fails(f"{len(items)} values cannot be unpacked into {len(targets)} names")
    if star is not None:
        end = star + len(items) - len(targets) + 1
        items[star:end] = [Items(items[star:end])]
    return items
