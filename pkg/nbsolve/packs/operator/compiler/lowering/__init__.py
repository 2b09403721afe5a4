"""Lowers a program's graph to lazy tensors, one op at a time."""

import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from ..program import Program, Unsupported
from ..tensors import Refusal, Tensor, dense_like
from . import layout, pointwise, reductions, windows
from .registry import LOWERINGS, Site

__all__ = ["LOWERINGS", "Lowered", "layout", "lower", "pointwise", "reductions", "windows"]

DTYPES = frozenset({
    torch.float32, torch.float16, torch.bfloat16,
    torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64,
})  # fmt: skip


@dataclass(frozen=True)
class Lowered:
    outputs: list[Tensor]
    updates: list[Tensor]  # the new value of each mutated argument
    products: list[Tensor]  # the matmuls and convolutions, in order


def lower(program: Program, vendor: bool) -> Lowered:
    values: dict[fx.Node, Any] = {}
    products: list[Tensor] = []
    arguments = iter(program.arguments)
    for node in program.graph.graph.nodes:
        try:
            if node.op == "placeholder":
                buffer = next(arguments)
                check(buffer.dtype, buffer.shape)
                values[node] = Tensor(buffer.shape, buffer.dtype, None, buffer.name, buffer.strides, buffer)
            elif node.op == "get_attr":
                values[node] = layout.literal(getattr(program.graph, node.target))
            elif node.op == "call_function":
                values[node] = lower_node(node, values, vendor, products)
        except Refusal as refusal:
            op = (
                f"the argument {buffer.name}"
                if node.op == "placeholder"
                else node.meta.get("written", node.target)
            )
            raise Unsupported(str(op), str(refusal), *node.meta["source"]) from None
    results: Any = fx.map_arg(program.graph.graph.output_node().args[0], values.__getitem__)
    return Lowered(results[: len(program.outputs)], results[len(program.outputs) :], products)


def lower_node(node: Any, values: dict[fx.Node, Any], vendor: bool, products: list[Tensor]) -> Any:
    args, kwargs = fx.map_arg((node.args, node.kwargs), values.__getitem__)
    if node.target is operator.getitem:
        if isinstance(item := args[0][args[1]], Refusal):  # a result that is refused only if it is used
            raise item
        return item
    name = node.target._schema.name if isinstance(node.target, torch._ops.OpOverload) else ""
    written = node.meta.get("written", node.target)
    if name not in LOWERINGS:
        raise Refusal("it has no lowering" if written is node.target else f"{node.target} has no lowering")
    example = node.meta["val"]
    first = example if isinstance(example, torch.Tensor) else example[0]
    check(first.dtype, first.shape)
    site = Site(node, tuple(first.shape), dense_like(first), first.dtype, vendor, products)
    result = LOWERINGS[name](site, *args, **kwargs)
    if isinstance(result, Tensor):
        result.name = result.name or str(getattr(written, "__name__", name)).partition(".")[0].strip("_")
        result.strides = result.strides or site.strides
    return result


def check(dtype: torch.dtype, shape: Any) -> None:
    if dtype not in DTYPES:
        raise Refusal(f"{dtype} is not supported")
    if not all(isinstance(size, int) for size in shape):
        raise Refusal("its shape depends on the data")
