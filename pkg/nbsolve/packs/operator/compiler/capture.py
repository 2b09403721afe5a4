"""Traces the user's code on fake tensors, so that nothing runs and no memory is taken."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import DataDependentOutputException, FakeTensor, FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from .decompose import WHILE_TRACING, decompose, first_line, mark_new_nodes
from .effects import without_effects
from .ir import Buffer
from .lowering import lower
from .naming import unique
from .program import Program, Unsupported
from .tensors import dense_like

READS_VALUES = "it reads a tensor's values into Python"


def capture(operator: Callable[..., Any], inputs: Sequence[Any], keywords: Mapping[str, Any] = {}) -> Program:
    """Captures `operator(*inputs, **keywords)`. Whatever is not a tensor among them becomes a constant."""
    program = record(operator, inputs, keywords)
    lower(program, vendor=False)  # refuse now, not when a back end comes to emit
    return program


def record(operator: Callable[..., Any], inputs: Sequence[Any], keywords: Mapping[str, Any] = {}) -> Program:
    """As `capture`, but its ops need have no lowering. That is enough to prove someone else's kernel."""
    leaves, layout = pytree.tree_flatten((tuple(inputs), dict(keywords)))
    examples = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    state: dict[str, torch.Tensor] = {}
    if isinstance(operator, torch.nn.Module):
        state = dict(operator.named_parameters()) | dict(operator.named_buffers())
    home = definition(operator)
    captured: list[torch.Tensor] = []
    structure = None

    def flat(*arguments: torch.Tensor) -> list[torch.Tensor]:
        nonlocal structure
        rest = iter(arguments)
        given = [next(rest) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        swapped = {name: next(rest) for name in state}
        passed = pytree.tree_unflatten(given, layout)
        with without_effects((operator, passed), home), Watcher(captured, list(rest), home):
            results, structure = pytree.tree_flatten(call(operator, swapped, *passed))
        if not results or not all(isinstance(result, torch.Tensor) for result in results):
            raise Unsupported("return", "the result must be a tensor or several", *home)
        return results

    while True:  # a trace that meets new tensors is made again, with them as arguments
        tensors = [*examples, *state.values(), *captured]
        traced = trace(flat, tensors, home)
        if len(tensors) == len(examples) + len(state) + len(captured):
            break
        if len(tensors) > len(examples) + len(state):
            raise Unsupported("a captured tensor", "it is another tensor on each call", *home)
    if trace(flat, tensors, home).code != traced.code:
        raise Unsupported("the call", "it runs other ops each time, on the same inputs", *home)
    names = [*input_names(operator, inputs, keywords), *state, *captured_names(operator, captured)]
    return assemble(traced, unique(names), tensors, len(examples), structure)


def assemble(
    traced: fx.GraphModule, names: Sequence[str], tensors: Sequence[torch.Tensor], inputs: int, structure: Any
) -> Program:
    graph, mutated = decompose(traced, fakes(tensors))
    results = [node.meta["val"] for node in traced.graph.output_node().args[0]]  # type: ignore[union-attr]
    outputs = ["out"] if len(results) == 1 else [f"out{number}" for number in range(len(results))]
    return Program(
        arguments=tuple(
            Buffer(name, tuple(each.shape), each.stride(), each.dtype)
            for name, each in zip(names, tensors, strict=True)
        ),
        outputs=tuple(
            Buffer(name, tuple(each.shape), dense_like(each), each.dtype)
            for name, each in zip(unique([*names, *outputs])[len(names) :], results, strict=True)
        ),
        mutated=mutated,
        tensors=tuple(tensors),
        inputs=inputs,
        structure=structure,
        traced=traced,
        graph=graph,
    )


def fakes(tensors: Iterable[torch.Tensor]) -> list[torch.Tensor]:
    """Always on the CPU, so that the graph holds no op that belongs to one device."""
    layouts = [(each.shape, each.stride(), each.dtype) for each in tensors]
    with FakeTensorMode(allow_non_fake_inputs=True):
        return [
            torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
            for shape, strides, dtype in layouts
        ]


def trace(flat: Callable[..., Any], tensors: Sequence[torch.Tensor], home: tuple[str, int]) -> fx.GraphModule:
    for tensor in tensors:
        if tensor.layout != torch.strided or tensor.is_nested:
            raise Unsupported("an argument", "only dense tensors are supported", *home)
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH):
        traced: fx.GraphModule = make_fx(flat, WHILE_TRACING, tracing_mode="fake")(*fakes(tensors))
    for node in traced.graph.nodes:
        node.meta.setdefault("source", home)
    return traced


def call(
    operator: Callable[..., Any],
    state: dict[str, torch.Tensor],
    inputs: tuple[Any, ...],
    keywords: dict[str, Any],
) -> Any:
    if not isinstance(operator, torch.nn.Module):
        return operator(*inputs, **keywords)
    after = dict(state)
    result = torch.func.functional_call(operator, after, inputs, keywords)
    if rebound := [name for name in state if after[name] is not state[name]]:
        reason = "a kernel can update a buffer in place, but cannot set an attribute"
        raise Unsupported(f"the assignment to {rebound[0]}", reason, *definition(operator))
    return result


class Watcher(TorchFunctionMode):
    """Notes the user's line on each op, and swaps tensors from closures and globals for arguments."""

    def __init__(
        self, captured: list[torch.Tensor], arguments: list[torch.Tensor], home: tuple[str, int]
    ) -> None:
        super().__init__()
        self.captured, self.home = captured, home
        self.stand_ins = {id(real): fake for real, fake in zip(captured, arguments, strict=True)}
        self.mode = torch._guards.detect_fake_mode()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = pytree.tree_map_only(torch.Tensor, self.stand_in, (args, kwargs or {}))
        if kwargs.get("device") is not None:
            kwargs["device"] = "cpu"
        source = user_line() or self.home
        try:
            result = func(*args, **kwargs)
        except DataDependentOutputException as error:
            raise Unsupported(func.__name__, READS_VALUES, *source) from error
        except Exception as error:
            raise Unsupported(getattr(func, "__name__", str(func)), first_line(error), *source) from error
        mark_new_nodes(source=source)
        if any(
            isinstance(each, torch.SymInt | torch.SymFloat | torch.SymBool)
            for each in pytree.tree_leaves(result)
        ):
            raise Unsupported(func.__name__, READS_VALUES, *source)
        return result

    def stand_in(self, tensor: torch.Tensor) -> torch.Tensor:
        if isinstance(tensor, FakeTensor) and tensor.fake_mode is self.mode:
            return tensor
        if id(tensor) not in self.stand_ins:
            self.captured.append(tensor)
            self.stand_ins[id(tensor)] = torch.empty_strided(
                tensor.shape, tensor.stride(), dtype=tensor.dtype, device="cpu"
            )
        return self.stand_ins[id(tensor)]


def user_line() -> tuple[str, int] | None:
    """The innermost frame between here and `capture` that is not torch's."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not call.__code__:
        file = frame.f_code.co_filename
        if file != __file__ and not Path(file).is_relative_to(torch.__path__[0]):
            return file, frame.f_lineno
        frame = frame.f_back
    return None


def function_of(operator: Callable[..., Any]) -> Any:
    return inspect.unwrap(operator.forward if isinstance(operator, torch.nn.Module) else operator)


def definition(operator: Callable[..., Any]) -> tuple[str, int]:
    code = getattr(function_of(operator), "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else ("<built-in>", 0)


def input_names(
    operator: Callable[..., Any], inputs: Sequence[Any], keywords: Mapping[str, Any]
) -> list[str]:
    code = getattr(function := function_of(operator), "__code__", None)
    declared = code.co_varnames[inspect.ismethod(function) : code.co_argcount] if code else ()
    return [
        name
        for name, each in [*zip(chain(declared, repeat("x")), inputs, strict=False), *keywords.items()]
        for leaf in pytree.tree_leaves(each)
        if isinstance(leaf, torch.Tensor)
    ]


def captured_names(operator: Callable[..., Any], captured: Sequence[torch.Tensor]) -> list[str]:
    scope = dict(getattr(operator, "__dict__", {}))
    if inspect.isfunction(function := function_of(operator)) or inspect.ismethod(function):
        variables = inspect.getclosurevars(function)
        scope |= {**variables.globals, **variables.nonlocals}
    names = {id(value): name for name, value in scope.items()}
    for prefix, value in scope.items():
        if isinstance(value, torch.nn.Module):
            members = [*value.named_parameters(prefix), *value.named_buffers(prefix)]
            names |= {id(tensor): name for name, tensor in members}
    return [names.get(id(tensor), "captured") for tensor in captured]
