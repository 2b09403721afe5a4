"""Follows names, attributes and calls into the project's own functions and classes."""

import ast
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import reduce

from nbsolve.analysis.python import Function, decorators, defaults, parameters
from nbsolve.analysis.resolver import Meaning, class_body
from nbsolve.analysis.scopes import External, Imported, Member, Name, Scope, Symbol
from nbsolve.analysis.shapes.expressions import Expressions
from nbsolve.analysis.shapes.layers import Layer
from nbsolve.analysis.shapes.machine import Chain, Closure, Frame, Method, Object, Stopped, Variables
from nbsolve.analysis.shapes.sizes import Size, Unknown
from nbsolve.analysis.shapes.values import (
    UNKNOWN,
    Items,
    Setting,
    Some,
    Tensor,
    escaped,
    joined,
    sequence,
    tensor,
)

MAX_DEPTH, MAX_FOLLOWED_STEPS = 12, 40_000
_TRANSPARENT = {"staticmethod", "property", "no_grad", "inference_mode", "compile", "override", "final"}
_RESHAPING = {"resize", "resize_", "resize_as_", "set_", "squeeze_", "unsqueeze_", "t_", "transpose_"}
_RESHAPING |= {"swapaxes_", "swapdims_", "as_strided_"}
_CONSTANTS = {"numpy.newaxis": None, "torch.newaxis": None}
_FLOATS = {
    f"{library}.{name}" for library in ("math", "numpy", "torch") for name in ("pi", "e", "inf", "nan")
}


class Calls(Expressions):
    @abstractmethod
    def block(self, body: list[ast.stmt]) -> bool: ...

    def variable(self, node: ast.Name) -> object:
        frame: Frame | None = self.frame
        while frame:
            if node.id in frame.variables:
                return UNKNOWN if node.id in frame.scope.shared else frame.variables[node.id]
            frame = frame.outer
        if node.id in self.inputs and node.id not in self.frame.scope.names:
            return self.inputs[node.id]
        return self._defined(self.resolver.symbols(Name(node.id, self.frame.scope, node.lineno)))

    def member(self, owner: object, name: str) -> object:
        match owner:
            case Tensor():
                return self.attribute(owner, name)
            case External(name=outer):
                return _outside(f"{outer}.{name}")
            case Setting() if (path := f"{owner.name}.{name}").replace(".", "").isidentifier():
                return self.inputs.get(path, Setting(Size.named(path)))
            case Object() if name in owner.attributes:
                return owner.attributes[name]
            case Object():
                return self._inherited(owner, self.resolver.lineage(owner.of), name)
            case Method(receiver=Object() as instance, name="super"):
                lineage, own = self.resolver.lineage(instance.of), self.frame.scope.parent
                return self._inherited(
                    instance, lineage[lineage.index(own) + 1 :] if own in lineage else [], name
                )
            case Items():
                return Method(owner, name)
            case (Tensor() as values, Tensor() as indices) if name in ("values", "indices"):
                return values if name == "values" else indices
            case Symbol() | Imported():
                return self._defined(self.resolver.symbols(Member(owner, name)))
        raise Unknown

    def call(self, function: object, arguments: list[object], keywords: Variables) -> object:
        if "**" in keywords:
            raise Unknown
        match function, arguments:
            case External(name="builtins.super"), _:
                return Method(next(iter(self.frame.variables.values()), None), "super")
            case External(name="builtins.setattr"), [Layer() as layer, *_]:
                self.reshaped.add(layer)
            case Layer(), _ if function in self.reshaped:
                pass
            case External(name=name), _:
                return self.library(name, arguments, keywords)
            case Method(receiver=receiver, name=name), _:
                return self._method(receiver, name, arguments, keywords)
            case Layer(forward=forward), _ if len(arguments) == function.inputs and not keywords:
                tensors = [tensor(self.uncast(each)) for each in arguments]
                return self.operate("torch", "layer", lambda op: forward(op, *tensors))
            case Chain(), [x]:
                return reduce(self._through, sequence(function), x)
            case Object(), _:
                is_module = External("torch.nn.Module") in self.resolver.lineage(function.of)
                return self.call(
                    self.member(function, "forward" if is_module else "__call__"), arguments, keywords
                )
            case Closure(), _:
                return self._follow(function, [*function.given, *arguments], keywords)
            case Symbol(), _ if body := class_body(function):
                new = Object(body)
                return self.construct(
                    new, lambda: self.call(self.member(new, "__init__"), arguments, keywords)
                )
        raise Unknown

    def construct(self, instance: Object, initialize: Callable[[], object]) -> Object:
        """Attributes that other methods set too, and lists that they may fill, are unknown afterwards."""
        before = len(self.entered)
        with suppress(Unknown):
            initialize()
        spans = [(body.path, body.node) for body in self.entered[before:] if isinstance(body.node, Function)]
        for scope in (each for each in self.resolver.lineage(instance.of) if isinstance(each, Scope)):
            own = [
                range(node.lineno, (node.end_lineno or 0) + 1) for path, node in spans if path == scope.path
            ]
            for name, bindings in scope.fields.items():
                if not all(any(binding.line in span for span in own) for binding in bindings):
                    instance.attributes[name] = UNKNOWN
        for value in instance.attributes.values():
            is_layers = (
                isinstance(value, Items)
                and value.items
                and isinstance(value.items[0], Layer | Object | Chain)
            )
            if not is_layers:
                escaped(value)
        return instance

    def run(self, frame: Frame) -> object:
        """What a function or a module returns. Raises Stopped if it never does."""
        assert isinstance(frame.scope.node, Function | ast.Module)
        self.entered.append(frame.scope)
        self.frames.append(frame)
        try:
            if self.block(frame.scope.node.body):
                frame.returns.append(None)
        finally:
            self.frames.pop()
        if not frame.returns:
            raise Stopped
        return reduce(joined, frame.returns)

    def apart(self, node: ast.expr, scope: Scope) -> object:
        """The value of a default or a global, which was worked out at some other time."""
        lines, failures = len(self.lines), len(self.failures)
        self.frames.append(Frame(scope, {}, line=node.lineno, doubt=1))
        try:
            value = self.value(node) if len(self.frames) < 2 * MAX_DEPTH else UNKNOWN
        except Stopped:
            value = UNKNOWN
        finally:
            self.frames.pop()
            del self.lines[lines:], self.failures[failures:]
        escaped(value)
        return value

    def _defined(self, meanings: list[Meaning]) -> object:
        meaning, *others = meanings
        if others or meaning is None:
            raise Unknown
        if name := self.resolver.outside(meaning):
            return _outside(name)
        if not isinstance(meaning, Symbol):
            return meaning
        binding, *others_ = [each for each in meaning.bindings if not each.declares] or meaning.bindings
        match binding.node:
            case _ if others_:
                pass
            case ast.ClassDef():
                return meaning
            case ast.FunctionDef() if binding.body:
                return Closure(binding.body)
            case ast.Assign(targets=[ast.Name()], value=value) | ast.AnnAssign(value=ast.expr() as value):
                if meaning.scope.kind == "module":
                    return self.apart(value, meaning.scope)
        raise Unknown

    def _inherited(self, instance: Object, lineage: list[Scope | External], name: str) -> object:
        for scope in lineage:
            if isinstance(scope, External):
                break
            if name in scope.names:
                found = self._defined([Symbol(scope, name)])
                if not isinstance(found, Closure) or not isinstance(found.body.node, Function):
                    return found
                marks = decorators(found.body.node)
                method = replace(found, given=() if "staticmethod" in marks else (instance,))
                return self.call(method, [], {}) if "property" in marks else method
        if name in ("register_buffer", "register_parameter", "add_module"):
            return Method(instance, name)
        raise Unknown

    def _method(self, receiver: object, name: str, arguments: list[object], keywords: Variables) -> object:
        match receiver, arguments:
            case Tensor(), _ if name in _RESHAPING:
                self.reshaped.add(receiver)
            case Tensor(), _ if name.endswith("_") and not name.endswith("__"):
                return receiver
            case Tensor(), _ if name != "where":  # whose receiver is the function's second argument
                return self.apply(receiver.library, name, [receiver, *arguments], keywords)
            case Items(items=list(items)), [item] if name == "append" and self.is_sure:
                items.append(item)
                return None
            case Object(), [str(attribute), value] if name != "super":
                self.set_attribute(receiver, attribute, value)
                return None
        raise Unknown

    def set_attribute(self, instance: Object, name: str, value: object) -> None:
        instance.attributes[name] = (
            value if self.is_sure else joined(instance.attributes.get(name, UNKNOWN), value)
        )

    def _through(self, x: object, layer: object) -> object:
        try:
            return self.call(layer, [x], {})
        except Unknown:
            return UNKNOWN

    def _follow(self, function: Closure, arguments: list[object], keywords: Variables) -> object:
        node, scope = function.body.node, function.body.parent
        if not isinstance(node, ast.FunctionDef) or not scope or len(self.frames) > MAX_DEPTH:
            raise Unknown
        if self.steps > MAX_FOLLOWED_STEPS:
            raise Unknown
        is_generator = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node))
        is_recursive = sum(frame.scope is function.body for frame in self.frames) > 1
        if is_generator or is_recursive or decorators(node) - _TRANSPARENT:
            raise Unknown
        names = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
        if len(arguments) > len(names) and not node.args.vararg:
            raise Unknown
        given = dict(zip(names, arguments, strict=False)) | keywords
        if node.args.vararg:
            given[node.args.vararg.arg] = tuple(arguments[len(names) :])
        given |= {
            name: self.apart(value, scope) for name, value in defaults(node.args).items() if name not in given
        }
        variables = {each.arg: given.pop(each.arg, UNKNOWN) for each in parameters(node.args)}
        escaped(tuple(given.values()))
        return self.run(Frame(function.body, variables, function.outer))


def _outside(name: str) -> object:
    return Some.FLOAT if name in _FLOATS else _CONSTANTS.get(name, External(name))
