"""The same maths on small shapes, for an interpreter or an fp64 reference that cannot afford the real ones.

Equal sizes stay equal. The largest is cut again and again, for as long as the graph still runs.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import torch
from torch import fx

from .capture import assemble, trace
from .decompose import mark_new_nodes
from .ir import Buffer
from .program import Program
from .resizing import Resizer, aten

BUDGET = 20_000  # elements in the largest tensor: enough to cross the edge of any tile


def shrink(program: Program, budget: int = BUDGET) -> Program:
    """A size that the graph does not allow to change is kept, so the result can still be over the budget."""
    convolutions = program.traced.graph.find_nodes(op="call_function", target=aten.convolution.default)
    windows = {size for node in convolutions for size in node.args[1].meta["val"].shape[2:]}
    sizes = {
        size: size
        for buffer in program.arguments
        for size in buffer.shape
        if size > 3 and size not in windows
    }
    unsettled = set(sizes)
    best = None
    work = max(cost(node, node.meta.get("val"), node.args) for node in program.traced.graph.nodes)
    while unsettled and work > budget:
        size = max(unsettled, key=lambda each: (sizes[each], each))
        alone = [{size: smaller} for smaller in cuts(sizes[size], work / budget, taken=set(sizes.values()))]
        for change in alone + halvings(size, sizes):
            if trial := Trial.of(program, sizes | change):
                sizes, best, work = sizes | change, trial, trial.work
                break
        else:
            unsettled.remove(size)
    if not best:
        return program
    tensors = [best.argument(node) for node in program.traced.graph.find_nodes(op="placeholder")]
    steps = best.steps

    def small(*arguments: torch.Tensor) -> Any:
        values = dict(zip(program.traced.graph.find_nodes(op="placeholder"), arguments, strict=True))
        for node in program.traced.graph.nodes:
            if node in steps:
                args, kwargs = fx.map_arg((steps[node], node.kwargs), values.__getitem__)
                values[node] = node.target(*args, **kwargs)
                mark_new_nodes(source=node.meta["source"])
            elif node.op == "get_attr":
                values[node] = getattr(program.traced, node.target)
        return fx.map_arg(program.traced.graph.output_node().args[0], values.__getitem__)

    traced = trace(small, tensors, program.traced.graph.output_node().meta["source"])
    return assemble(
        traced, [each.name for each in program.arguments], tensors, program.inputs, program.structure
    )


def cuts(size: int, excess: float, taken: set[int]) -> list[int]:
    """Odd sizes first, since they end inside a tile; and ones that no other dimension has, so that a mix-up shows."""
    target = max(int(size / min(max(excess**0.5, 1.1), max(size**0.35, 1.4))), 3)
    near = sorted(range(target, target + 4), key=lambda each: (each in taken, each % 2 == 0))
    rounder = [-(-target // step) * step for step in (8, 16, 64)]
    return [each for each in dict.fromkeys([*near, *rounder, size // 2, size - 1]) if 3 <= each < size]


def halvings(size: int, sizes: dict[int, int]) -> list[dict[int, int]]:
    """For sizes that must stay in proportion, as channels and channels in a group must: with one other, then all."""
    halves = {old: new // 2 for old, new in sizes.items() if new % 2 == 0 and new > 4}
    related = [old for old in halves if old != size and max(old, size) % min(old, size) == 0]
    groups = [[size, other] for other in related] + ([[size, *related]] if len(related) > 1 else [])
    return [{old: halves[old] for old in group} for group in groups] if size in halves else []


def cost(node: fx.Node, result: Any, args: Sequence[Any]) -> float:
    """The node's elements, counting extra for the steps of a window."""
    result = result[0] if isinstance(result, tuple | list) and result else result
    if not isinstance(result, torch.Tensor):
        return 0
    steps = 1.0
    if node.target is aten.convolution.default:
        weight = node.all_input_nodes[1].meta["val"]
        steps = prod(weight.shape[2:]) / (4 if weight.shape[1] == 1 else 32)
    elif "pool" in str(node.target) and "adaptive" not in str(node.target):
        steps = prod(args[1]) / 4
    return result.numel() * max(steps, 1)


class Trial(Resizer):
    """A run of the graph on meta tensors of other sizes."""

    def __init__(self, program: Program, sizes: dict[int, int]) -> None:
        super().__init__(sizes)
        self.buffers = dict(
            zip(program.traced.graph.find_nodes(op="placeholder"), program.arguments, strict=True)
        )
        self.steps: dict[fx.Node, tuple[Any, ...]] = {}
        self.work = 0.0

    @staticmethod
    def of(program: Program, sizes: dict[int, int]) -> "Trial | None":
        trial = Trial(program, sizes)
        try:
            for node in program.traced.graph.nodes:
                if node.op == "get_attr":
                    trial.values[node] = getattr(program.traced, node.target).to("meta")
                elif node.op == "call_function":
                    trial.run(node)
        except (RuntimeError, ValueError, IndexError, AssertionError):  # torch's ways to refuse a shape
            return None
        return trial

    def argument(self, node: fx.Node) -> Any:
        """Made on first use, so that a weight can take the size of the activation that it meets."""
        if node not in self.values:
            buffer = self.buffers[node]
            shape = [self.size(size) for size in buffer.shape]
            self.values[node] = torch.empty_strided(
                shape, strides_like(buffer, shape), dtype=buffer.dtype, device="meta"
            )
            self.work = max(self.work, prod(shape))
        return self.values[node]

    def run(self, node: Any) -> None:
        for operand in node.all_input_nodes:
            self.argument(operand)
        self.steps[node] = self.arguments(node)
        args, kwargs = fx.map_arg((self.steps[node], node.kwargs), self.values.__getitem__)
        on_meta = {key: "meta" if key == "device" else value for key, value in kwargs.items()}
        self.record(node, node.target(*args, **on_meta))
        self.work = max(self.work, cost(node, self.values[node], args))


def strides_like(buffer: Buffer, shape: Sequence[int]) -> list[int]:
    """Keeps the order of the dimensions, the broadcasts, and a gap wherever there was one."""
    strides = [0] * len(shape)
    old = new = 1
    for dim in sorted(range(len(shape)), key=lambda dim: (buffer.strides[dim], -dim)):
        if buffer.shape[dim] == 1:
            strides[dim] = new
        elif buffer.strides[dim]:
            strides[dim] = new + (buffer.strides[dim] > old)
            old, new = buffer.strides[dim] * buffer.shape[dim], strides[dim] * max(shape[dim], 1)
    return strides
