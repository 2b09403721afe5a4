"""Rewrites the sizes that a traced graph has baked into its ops, to suit operands of other sizes."""

from collections.abc import Sequence
from math import prod
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

aten = torch.ops.aten
NEAR = 8  # a position this close to an end of its dimension keeps its distance from that end


class Resizer:
    """Raises ValueError where the op would no longer mean the same."""

    def __init__(self, wanted: dict[int, int]) -> None:
        self.wanted = wanted
        self.learned: dict[int, int] = {}
        self.values: dict[fx.Node, Any] = {}

    def size(self, old: int) -> int:
        return self.learned.setdefault(old, self.wanted.get(old, old))

    def record(self, node: fx.Node, result: Any) -> None:
        self.values[node] = result
        if isinstance(result, list) and len(result) != len(node.meta["val"]):
            raise ValueError("another number of pieces")
        old, new = (next(iter(pytree.tree_leaves(each)), None) for each in (node.meta.get("val"), result))
        if isinstance(old, torch.Tensor) and isinstance(new, torch.Tensor):
            for before, after in zip(old.shape, new.shape, strict=True):
                if min(before, 2) != min(after, 2):
                    raise ValueError("a dimension has vanished or appeared")
                self.learned.setdefault(before, after)

    def arguments(self, node: Any) -> tuple[Any, ...]:
        args = list(node.args)
        if not isinstance(node.target, torch._ops.OpOverload):
            return tuple(args)
        names = [each.name for each in node.target._schema.arguments]
        operand = args[0] if args and isinstance(args[0], fx.Node) else None
        old: list[int] = list(operand.meta["val"].shape) if operand else []
        new: list[int] = list(self.values[operand].shape) if operand else []
        match node.target.overloadpacket.__name__:
            case "view" | "_unsafe_view" if names[1] == "size":
                args[1] = self.viewed(old, new, node.meta["val"].shape)
            case "expand":
                added = len(args[1]) - len(old)
                args[1] = [
                    -1 if dim >= added and old[dim - added] == size else self.size(size)
                    for dim, size in enumerate(node.meta["val"].shape)
                ]
            case "slice" if len(args) > 1:
                args[2:4] = [self.position(each, old[args[1]], new[args[1]]) for each in args[2:4]]
            case "select":
                args[2] = self.position(args[2], old[args[1]], new[args[1]])
            case "split" | "split_with_sizes":
                dim = args[2] if len(args) > 2 else 0
                args[1] = pytree.tree_map(lambda size: self.position(size, old[dim], new[dim]), args[1])
            case "native_layer_norm" | "_fused_rms_norm":
                args[1] = new[len(new) - len(args[1]) :]
            case "native_group_norm":
                args[3:7] = new[0], new[1], prod(new[2:]), groups(args[6], old[1], new[1])
            case "convolution":
                args[8] = self.convolution_groups(node.meta["val"].shape[1], *args)
            case "arange":
                args[: min(len(args), 2)] = [
                    self.size(each) if each in self.known() else each for each in args[:2]
                ]
            case "as_strided" if old != new:
                raise ValueError("its strides are for the real shape")
            case _ if "size" in names[: len(args)]:
                args[names.index("size")] = [self.size(each) for each in args[names.index("size")]]
        return tuple(args)

    def known(self) -> dict[int, int]:
        return self.wanted | self.learned

    def position(self, at: int | None, old: int, new: int) -> int | None:
        if at is None or old == new:
            return at
        if at < 0:
            return -(self.position(-at, old, new) or 1)
        if at >= old - NEAR and at > old / 2:
            return min(at, old) + new - old
        return at if at <= NEAR and at * 2 != old else at * new // old

    def viewed(self, old: Sequence[int], new: Sequence[int], target: Sequence[int]) -> list[int]:
        """Pairs off runs of dimensions with the same number of elements, and resizes each run."""
        result = list(target)
        source, run = 0, []
        for dim, size in enumerate(target):
            if size != 1:
                run.append(dim)
            end = next(
                (
                    end
                    for end in range(source + 1, len(old) + 1)
                    if prod(old[source:end]) == prod(target[each] for each in run)
                ),
                0,
            )
            if run and end:
                for each, part in zip(
                    run, self.factors([target[each] for each in run], prod(new[source:end])), strict=True
                ):
                    result[each] = part
                source, run = end, []
        return result

    def factors(self, old: list[int], total: int) -> list[int]:
        for guess in ([self.known().get(size, size) for size in old], old):
            for free in sorted(range(len(old)), key=lambda dim: -old[dim]):
                others = prod(guess[:free] + guess[free + 1 :])
                if others and total % others == 0 and total > others:
                    return [*guess[:free], total // others, *guess[free + 1 :]]
        raise ValueError("the elements do not divide among the dimensions")

    def convolution_groups(
        self, produced: int, x: fx.Node, weight: fx.Node, bias: fx.Node | None, *geometry: Any
    ) -> int:
        transposed, count = geometry[3], geometry[5]
        channels, filters = self.values[x].shape[1], self.values[weight].shape
        if count > 1 and count == x.meta["val"].shape[1]:
            count = channels
        inputs, outputs = (filters[0], filters[1] * count) if transposed else (filters[1] * count, filters[0])
        if inputs != channels or filters[0] % count or (bias and self.values[bias].shape[0] != outputs):
            raise ValueError("the channels do not match")
        if outputs // count < min(produced // geometry[5], 4):
            raise ValueError("too few channels are left for it to be a matrix product")
        return int(count)


def groups(count: int, old: int, new: int) -> int:
    if count in (1, old):
        return new if count == old else 1
    return max(each for each in range(2, min(count, new // 2) + 1) if new % each == 0)
