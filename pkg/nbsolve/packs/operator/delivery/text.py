"""Writes a kernel and its guards as one decorator, which needs nothing of nbsolve."""

import ast
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from inspect import Parameter
from textwrap import fill, indent
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_unflatten

from nbsolve.packs.operator.compiler import Program
from nbsolve.packs.operator.compiler.naming import snake_case
from nbsolve.packs.operator.delivery.guards import Guards, Unguardable, inherits
from nbsolve.packs.operator.delivery.memory import Code, index_checks, returned
from nbsolve.packs.operator.delivery.template import HELPERS, ON_DEVICE, OWN_NAMES, TEMPLATE
from nbsolve.packs.operator.edit import Delivery
from nbsolve.packs.operator.functions import called, declared

_ANY = inspect.Signature(
    [Parameter("args", Parameter.VAR_POSITIONAL), Parameter("kwargs", Parameter.VAR_KEYWORD)]
)


def deliver(
    text: str,
    entry: str,
    program: Program,
    operator: Callable[..., Any],
    inputs: Sequence[Any],
    device: str,
    keywords: Mapping[str, Any] = {},
) -> Delivery:
    """`text` defines the kernel `entry`, for `device` ("cpu" or "cuda") and the program of `operator(*inputs)`."""
    if isinstance(operator, nn.Module):
        _refuse_other_entries(operator)
    original, receiver = unbound(operator)
    function = inspect.unwrap(original)
    signature = declared(original) or _ANY
    names = {name: f"{name}_" if name in OWN_NAMES else name for name in signature.parameters}
    guards = _guards(original, signature.bind(*receiver, *inputs, **keywords), names, receiver)
    tensors = [*guards.given, *(guards.found.get(id(one), "") for one in program.tensors[program.inputs :])]
    if len(tensors) != len(program.arguments) or not all(tensors):
        raise Unguardable("The code uses a tensor that is not among its arguments, attributes or globals.")
    fits = [
        f"fits({name}, {one.shape}, {one.strides}, {one.dtype})"
        for name, one in zip(tensors, program.arguments, strict=True)
    ]
    conditions = [
        *fits,
        *guards.conditions,
        *guards.looked_up(),
        *_as_traced(guards, tensors, device),
        *_apart(tensors, program),
        *index_checks(program, tensors, device),
    ]
    target = getattr(function, "__qualname__", type(function).__name__)
    label = type(receiver[0]).__name__ if receiver else getattr(function, "__name__", target)
    decorator = f"tuned_{snake_case(label)}"
    bare = [
        one.replace(default=one.empty if one.default is one.empty else Code("_omitted"), annotation=one.empty)
        for one in signature.parameters.values()
    ]
    kept = TEMPLATE.format(
        decorator=decorator,
        label=label,
        kernel_text=_nested(text),
        entry=entry,
        device=device,
        default_dtype=torch.get_default_dtype(),
        helpers="".join(
            text
            for name, text in HELPERS.items()
            if any(one.lstrip("(").startswith(f"{name}(") for one in conditions)
        ),
        on_device=ON_DEVICE[device],
        parameters=str(inspect.Signature(bare))[1:-1],
        reads="".join(f"{' ' * 12}{read}\n" for read in guards.reads),
        conditions="\n".join(f"{' ' * 16}and {condition}" for condition in dict.fromkeys(conditions)),
        call=indent("\n".join(_call(tensors, program, function)), " " * 16),
        passed=", ".join(names),
        names=", ".join(names.values()),
        arguments=", ".join(_forwarded(one, names[one.name]) for one in bare),
        defaults=indent("".join(_defaults(signature)), " " * 8),
    )
    return Delivery(kept, decorator, target, bool(receiver))


def unbound(operator: Any) -> tuple[Any, tuple[Any, ...]]:
    """The function to decorate, and its `self` if it has one."""
    method = called(operator)
    return (method.__func__, (method.__self__,)) if inspect.ismethod(method) else (operator, ())


def _refuse_other_entries(module: nn.Module) -> None:
    """The trace is of the whole call, and the kernel takes the place of the class's `forward`."""
    name = type(module).__name__
    if type(module).__call__ is not nn.Module.__call__:
        raise Unguardable(f"{name} overrides __call__: tune its `forward`, or a function that calls it.")
    if not inherits(module, "forward"):
        raise Unguardable(f"This {name}'s `forward` was replaced: tune a function that calls it.")


def _guards(
    original: Any, bound: inspect.BoundArguments, names: dict[str, str], receiver: tuple[Any, ...]
) -> Guards:
    passed = list(bound.arguments)
    bound.apply_defaults()
    read = frozenset[str]()
    while True:  # any function may be handed any object, so each object is searched for the names of all
        guards = Guards({*OWN_NAMES, *names.values()}, *receiver or [None])
        for parameter, value in bound.arguments.items():
            guards.visit(names[parameter], value, read, given=parameter in passed)
        guards.visit("original", original, read)
        if guards.names <= read:
            return guards
        read |= guards.names


def _as_traced(guards: Guards, tensors: Sequence[str], device: str) -> list[str]:
    """A trace runs on distinct CPU tensors, without gradients. That matters to code that asks."""
    named = guards.names
    asks_device = named & {"is_cuda", "is_cpu", "get_device"} or (
        "device" in named and named & {"type", "cuda", "cpu", "str"}
    )
    if asks_device and device != "cpu":
        raise Unguardable("The code asks which device it is on, and is traced on the CPU: remove that test.")
    if "one_hot" in named:  # its trace is a comparison, with no index left to check
        raise Unguardable("A kernel cannot check the labels of one_hot: compare them with an arange.")
    modes = sorted(named & {"is_grad_enabled", "is_inference_mode_enabled"})
    distinct = f"len(set(map(id, [{', '.join(tensors)}]))) == {len(tensors)}"
    return [
        *(f"not torch.{mode}()" for mode in modes),
        *(f"not {name}.requires_grad" for name in tensors if "requires_grad" in named),
        *([distinct] if guards.compares_identity else []),
    ]


def _defaults(signature: inspect.Signature) -> Iterator[str]:
    """Looked up at each call, since a function's defaults can be changed."""
    optional = [one for one in signature.parameters.values() if one.default is not one.empty]
    by_place = [one.name for one in optional if one.kind is not one.KEYWORD_ONLY]
    for one in optional:
        where = (
            f"__defaults__[{by_place.index(one.name) - len(by_place)}]"
            if one.name in by_place
            else f'__kwdefaults__["{one.name}"]'
        )
        yield f"if {one.name} is _omitted:\n    {one.name} = _unwrapped.{where}\n"


def _forwarded(parameter: Parameter, name: str) -> str:
    marks = {
        Parameter.KEYWORD_ONLY: f"{parameter.name}=",
        Parameter.VAR_POSITIONAL: "*",
        Parameter.VAR_KEYWORD: "**",
    }
    return next((mark for kind, mark in marks.items() if kind is parameter.kind), "") + name


def _apart(tensors: Sequence[str], program: Program) -> list[str]:
    """A tensor that is updated in place must share its memory with no other."""
    written = [tensors[place] for place in program.mutated]
    others = [name for place, name in enumerate(tensors) if place not in program.mutated]
    return [f"apart([{', '.join(written)}], [{', '.join(others)}])"] if written else []


def _call(tensors: Sequence[str], program: Program, function: Any) -> list[str]:
    listed, count = ", ".join(tensors), len(program.outputs)
    call = f"kernel({listed})" if len(listed) < 70 else f"kernel(\n{indent(fill(listed, 80), ' ' * 4)},\n)"
    leaves = returned(program, tensors)
    result = _spelt(tree_unflatten(leaves, program.structure), getattr(function, "__globals__", {}))
    as_given = "outputs" if count == 1 else f"({', '.join(f'outputs[{place}]' for place in range(count))})"
    if not program.mutated and result == as_given:
        return [f"return {call}"]
    # Autograd must learn of a write that it did not see, or it would use a stale saved tensor.
    notices = [f"torch.autograd.graph.increment_version({tensors[place]})" for place in program.mutated]
    return [f"outputs = {call}", *notices, f"return {result}"]


def _spelt(result: Any, scope: dict[str, Any]) -> str:
    kind = type(result)
    if kind is Code:
        return str(result)
    if isinstance(result, dict):
        items = repr({key: Code(_spelt(item, scope)) for key, item in result.items()})
    else:
        items = repr((list if kind is list else tuple)(Code(_spelt(item, scope)) for item in result))
    if kind in (tuple, list, dict):
        return items
    if kind.__module__ == "torch.return_types":
        return f"torch.return_types.{kind.__name__}({items})"
    if scope.get(kind.__name__) is not kind:
        raise Unguardable(
            f"The result is a {kind.__name__}, which is not a global of the code that returns it."
        )
    return f'_unwrapped.__globals__["{kind.__name__}"]({"**" if isinstance(result, dict) else "*"}{items})'


def _nested(text: str) -> str:
    """A module as the body of a function, so that two kernels in one file share no names."""
    lines, verbatim = text.rstrip().split("\n"), set[int]()
    nodes = list(ast.walk(ast.parse(text)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.Constant | ast.JoinedStr) and node not in docstrings:
            verbatim.update(range(node.lineno, node.end_lineno or 0))  # the rest of a string of several lines
        elif isinstance(node, ast.Global):
            lines[node.lineno - 1] = re.sub(r"\bglobal\b", "nonlocal", lines[node.lineno - 1], count=1)
        elif isinstance(node, ast.ImportFrom) and node.module == "__future__":
            lines[node.lineno - 1] = ""
    return "\n".join(line if at in verbatim or not line else " " * 8 + line for at, line in enumerate(lines))
