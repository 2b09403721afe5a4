"""Writes a kernel and its guards as one decorator, which needs nothing of nbsolve."""

import ast
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from textwrap import fill, indent
from types import FunctionType
from typing import Any

from torch import nn
from torch.utils._pytree import tree_unflatten

from nbsolve.packs.operator.compiler import Program
from nbsolve.packs.operator.delivery.guards import Guards, Unguardable, inherits
from nbsolve.packs.operator.delivery.memory import Code, index_checks, returned
from nbsolve.packs.operator.edit import Delivery

_TEMPLATE = '''\
def {decorator}(original):
    """Runs a tuned kernel on the inputs that it was proved for, and `original` on any others.

    That includes whenever a gradient is needed. Tune again after editing the original.
    """
    import warnings
    from functools import cache, wraps
    from inspect import iscode, unwrap
    from zlib import crc32

    import torch

    def build():
{kernel_text}

        return {entry}

    def fits(tensor, shape, strides, dtype):
        return (
            type(tensor) in plain
            and tensor.shape == shape
            and tensor.stride() == strides
            and tensor.dtype is dtype
            and {on_device}
            and not (tensor.requires_grad and torch.is_grad_enabled())
            and not tensor.is_neg()
        )

    def same(value, known):
        return type(value) is type(known) and value == known

    @cache
    def digest(code):
        constants = [
            digest(one) if iscode(one) else sorted(map(repr, one)) if type(one) is frozenset else one
            for one in code.co_consts
        ]
        return crc32(repr((code.co_code, constants, code.co_names, code.co_varnames)).encode())

    def own(function):
        while hasattr(function, "tuned") and function.tuned is function:
            function = function.__wrapped__
        return function

    def inherits(owner, name):
        method = getattr(owner, "__dict__", {{}}).get(name)
        return method is None or (
            method.__self__ is owner and own(method.__func__) is own(getattr(type(owner), name))
        )

    def within(index, low, size):
        least, most = torch.aminmax(index)
        return low <= least.item() and most.item() < size

    def apart(written, others):
        places = [tensor.untyped_storage().data_ptr() for tensor in (*written, *others)]
        return all(places.count(place) == 1 for place in places[: len(written)])

    def transformed():
        return (
            torch.compiler.is_compiling()
            or torch.is_autocast_enabled("{device}")
            or torch.autograd.forward_ad._current_level >= 0
            or torch._C._are_functorch_transforms_active()
            or torch._C._len_torch_dispatch_stack()
            or torch._C._is_tracing()
        )

    plain, function = (torch.Tensor, torch.nn.Parameter), unwrap(original)
    kernel, usable = None, True

    def kernel_or_original({names}):
        nonlocal kernel, usable
        try:
{reads}            proved = (
                not transformed()
                and usable
{conditions}
            )
        except Exception:  # these inputs lack something that the example had
            proved = False
        if proved:
            try:
                kernel = kernel or build()
{call}
            except Exception as error:  # no Triton or no C compiler, say
                usable = False
                warnings.warn(f"{label} runs without its kernel: {{error!r}}", stacklevel=2)
        return original({arguments})

    @wraps(original)
    def guarded({parameters}):
        return kernel_or_original({passed})

{defaults}    guarded.tuned = guarded
    return guarded
'''
_DEFAULTS = (
    "    guarded.__defaults__, guarded.__kwdefaults__ = function.__defaults__, function.__kwdefaults__\n"
)
_ON_DEVICE = {
    "cpu": "tensor.is_cpu",
    "cuda": "tensor.is_cuda and tensor.get_device() == torch.cuda.current_device()",
}
_OWN_NAMES = frozenset(
    {
        "build",
        "error",
        "fits",
        "float",
        "function",
        "isinstance",
        "kernel",
        "len",
        "list",
        "original",
        "outputs",
    }
    | {"proved", "repr", "same", "torch", "transformed", "tuple", "type", "unwrap", "usable", "warnings"}
    | {"apart", "digest", "frozenset", "id", "inherits", "map", "own", "set", "sorted", "within"}
)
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
    signature = inspect.signature(function) if isinstance(function, FunctionType) else _ANY
    names = {name: f"{name}_" if name in _OWN_NAMES else name for name in signature.parameters}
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
        *_as_traced(guards, tensors, device),
        *_apart(tensors, program),
        *index_checks(program, tensors, device),
    ]
    target = getattr(function, "__qualname__", type(function).__name__)
    label = type(receiver[0]).__name__ if receiver else getattr(function, "__name__", target)
    decorator = "tuned_" + re.sub(r"\W|(?<=[a-z])(?=[A-Z])", "_", label).strip("_").lower()
    bare = [one.replace(default=one.empty, annotation=one.empty) for one in signature.parameters.values()]
    kept = _TEMPLATE.format(
        decorator=decorator,
        label=label,
        kernel_text=_nested(text),
        entry=entry,
        device=device,
        on_device=_ON_DEVICE[device],
        parameters=str(inspect.Signature(bare))[1:-1],
        reads="".join(f"{' ' * 12}{read}\n" for read in guards.reads),
        conditions="\n".join(f"{' ' * 16}and {condition}" for condition in dict.fromkeys(conditions)),
        call=indent("\n".join(_call(tensors, program, function)), " " * 16),
        passed=", ".join(names),
        names=", ".join(names.values()),
        arguments=", ".join(_forwarded(one, names[one.name]) for one in bare),
        defaults=_DEFAULTS
        if any(one.default is not one.empty for one in signature.parameters.values())
        else "",
    )
    return Delivery(kept, decorator, target, bool(receiver))


def unbound(operator: Any) -> tuple[Any, tuple[Any, ...]]:
    """The function to decorate, and its `self` if it has one."""
    method = operator if inspect.isroutine(operator) else getattr(operator, "forward", operator.__call__)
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
    passed = list(bound.arguments)[len(receiver) :]
    bound.apply_defaults()
    read = frozenset[str]()
    while True:  # any function may be handed any object, so each object is searched for the names of all
        guards = Guards({*_OWN_NAMES, *names.values()}, *receiver or [None])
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
        *[distinct] * guards.compares_identity,
    ]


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
    return f'function.__globals__["{kind.__name__}"]({"**" if isinstance(result, dict) else "*"}{items})'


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
