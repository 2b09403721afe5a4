"""Writes a kernel and its guards as one decorator, which needs nothing of nbsolve."""

import ast
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from textwrap import fill, indent
from types import FunctionType
from typing import Any

from torch.utils._pytree import tree_unflatten

from nbsolve.packs.operator.compiler import Program
from nbsolve.packs.operator.delivery.guards import Guards, Unguardable, names_read
from nbsolve.packs.operator.edit import Delivery

_TEMPLATE = '''\
def {decorator}(original):
    """Runs a tuned kernel on the inputs that it was proved for, and `original` on any others.

    That includes whenever a gradient is needed. Tune again after editing the original.
    """
    import warnings
    from functools import wraps
    from inspect import unwrap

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

{defaults}    return guarded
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
    original, receiver = unbound(operator)
    function = inspect.unwrap(original)
    signature = inspect.signature(function) if isinstance(function, FunctionType) else _ANY
    names = {name: f"{name}_" if name in _OWN_NAMES else name for name in signature.parameters}
    guards = _guards(function, signature.bind(*receiver, *inputs, **keywords), names, len(receiver))
    tensors = [*guards.given, *(guards.found.get(id(one), "") for one in program.tensors[program.inputs :])]
    if len(tensors) != len(program.arguments) or not all(tensors):
        raise Unguardable("The code uses a tensor that is not among its arguments, attributes or globals.")
    fits = [
        f"fits({name}, {one.shape}, {one.strides}, {one.dtype})"
        for name, one in zip(tensors, program.arguments, strict=True)
    ]
    conditions = [*fits, *guards.conditions, *_apart(tensors, program)]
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


def _guards(function: Any, bound: inspect.BoundArguments, names: dict[str, str], receivers: int) -> Guards:
    guards = Guards({*_OWN_NAMES, *names.values()})
    read = names_read(function) if isinstance(function, FunctionType) else frozenset[str]()
    passed = list(bound.arguments)[receivers:]
    bound.apply_defaults()
    for parameter, value in bound.arguments.items():
        guards.visit(names[parameter], value, read, given=parameter in passed)
    if isinstance(function, FunctionType):
        guards.surroundings("function", function, read)
    return guards


def _forwarded(parameter: Parameter, name: str) -> str:
    marks = {
        Parameter.KEYWORD_ONLY: f"{parameter.name}=",
        Parameter.VAR_POSITIONAL: "*",
        Parameter.VAR_KEYWORD: "**",
    }
    return next((mark for kind, mark in marks.items() if kind is parameter.kind), "") + name


def _apart(tensors: Sequence[str], program: Program) -> list[str]:
    """An input that is updated in place must not be another one too."""
    memory = [f"{name}.untyped_storage().data_ptr()" for name in tensors[: program.inputs]]
    written = [place for place in program.mutated if place < program.inputs]
    return [f"{memory[at]} != {other}" for at in written for place, other in enumerate(memory) if place != at]


class _Code(str):
    __repr__ = str.__str__


def _call(tensors: Sequence[str], program: Program, function: Any) -> list[str]:
    listed, count = ", ".join(tensors), len(program.outputs)
    call = f"kernel({listed})" if len(listed) < 70 else f"kernel(\n{indent(fill(listed, 80), ' ' * 4)},\n)"
    leaves = [_Code("outputs" if count == 1 else f"outputs[{place}]") for place in range(count)]
    result = _spelt(tree_unflatten(leaves, program.structure), getattr(function, "__globals__", {}))
    if not program.mutated and result in ("outputs", repr(tuple(leaves)) if count > 1 else ""):
        return [f"return {call}"]
    # Autograd must learn of a write that it did not see, or it would use a stale saved tensor.
    notices = [f"torch.autograd.graph.increment_version({tensors[place]})" for place in program.mutated]
    return [f"outputs = {call}", *notices, f"return {result}"]


def _spelt(result: Any, scope: dict[str, Any]) -> str:
    kind = type(result)
    if kind is _Code:
        return str(result)
    if isinstance(result, dict):
        items = repr({key: _Code(_spelt(item, scope)) for key, item in result.items()})
    else:
        items = repr((list if kind is list else tuple)(_Code(_spelt(item, scope)) for item in result))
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
