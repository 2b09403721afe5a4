"""Ops that make, move or pick elements, and do no arithmetic on them."""

from collections.abc import Sequence
from typing import Any

import torch

from ..index import Index, dense_strides, strided
from ..ir import Expr, Position, Within, kind_of
from ..scalars import Operand, apply, convert, guarded, lookup, where
from ..tensors import Point, Refusal, Tensor, dense_like, reshaped
from .registry import Site, lowers

LONGEST_LITERAL = 16


def moved(at: Point, dim: int, index: Index) -> Point:
    dim %= len(at)
    return (*at[:dim], index, *at[dim + 1 :])


def literal(tensor: torch.Tensor) -> Tensor:
    """A `torch.tensor(...)` in the user's code."""
    if tensor.numel() > LONGEST_LITERAL:
        raise Refusal(f"a literal of over {LONGEST_LITERAL} elements must be made outside the function")
    values = tensor.flatten().tolist()

    def body(at: Point) -> Operand:
        position = Position(strided(at, dense_strides(tensor.shape)))
        result: Operand = values[0]
        for number, value in enumerate(values[1:], 1):
            result = where(apply("eq", position, number), value, result)
        return result

    return Tensor(tuple(tensor.shape), tensor.dtype, body, "literal")


@lowers("view _unsafe_view squeeze unsqueeze clone alias detach lift_fresh lift_fresh_copy")
def reshape(site: Site, x: Tensor, *arguments: Any, **_: Any) -> Tensor:
    if site.dtype != x.dtype:
        raise Refusal("viewing a tensor as another dtype is not supported")
    return site.tensor(x.__getitem__) if site.shape == x.shape else reshaped(x, site.shape)


@lowers("as_strided")
def as_strided(site: Site, x: Tensor, _: Any, strides: Sequence[int], offset: int | None = None) -> Tensor:
    example = site.node.all_input_nodes[0].meta["val"]
    steps = dense_like(example)
    start = 0 if offset is None else offset - example.storage_offset()
    dense = all(size < 2 or a == b for size, a, b in zip(x.shape, steps, example.stride(), strict=True))
    last = start + sum((size - 1) * stride for size, stride in zip(site.shape, strides, strict=True))
    if x.numel and not (dense and start >= 0 and last < x.numel):
        raise Refusal("it reaches memory that is not its operand's")

    def body(at: Point) -> Expr:
        flat = strided(at, strides) + start
        return x[(flat // max(step, 1) % size for step, size in zip(steps, x.shape, strict=True))]

    return site.tensor(body)


@lowers("expand")
def expand(site: Site, x: Tensor, *_: Any, **__: Any) -> Tensor:
    return site.tensor(x.broadcast)


@lowers("copy")
def copy(site: Site, _: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    return site.tensor(source.broadcast)


@lowers("permute")
def permute(site: Site, x: Tensor, dims: Sequence[int]) -> Tensor:
    order = [dim % len(dims) for dim in dims]
    return site.tensor(lambda at: x[(at[order.index(dim)] for dim in range(len(order)))])


@lowers("slice")
def slice_of(
    site: Site, x: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Tensor:
    first = range(x.shape[dim])[start:end].start
    return site.tensor(lambda at: x[moved(at, dim, at[dim] * step + first)])


@lowers("select")
def select(site: Site, x: Tensor, dim: int, index: int) -> Tensor:
    dim %= len(x.shape)
    return site.tensor(lambda at: x[(*at[:dim], Index.of(index % x.shape[dim]), *at[dim:])])


@lowers("split_with_sizes")
def split(site: Site, x: Tensor, sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    def piece(start: int, size: int) -> Tensor:
        shape = list(x.shape)
        shape[dim] = size
        return Tensor(tuple(shape), x.dtype, lambda at: x[moved(at, dim, at[dim] + start)], "piece")

    return [piece(sum(sizes[:number]), size) for number, size in enumerate(sizes)]


@lowers("flip")
def flip(site: Site, x: Tensor, dims: Sequence[int]) -> Tensor:
    flipped = {dim % max(len(x.shape), 1) for dim in dims}
    return site.tensor(
        lambda at: x[
            (each * -1 + (x.shape[dim] - 1) if dim in flipped else each for dim, each in enumerate(at))
        ]
    )


@lowers("roll")
def roll(site: Site, x: Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> Tensor:
    source = x if dims else reshaped(x, [x.numel])

    def body(at: Point) -> Expr:
        for shift, dim in zip(shifts, dims or [0], strict=True):
            at = moved(at, dim, (at[dim] - shift) % source.shape[dim])
        return source[at]

    return reshaped(Tensor(source.shape, x.dtype, body), site.shape)


@lowers("repeat")
def repeat(site: Site, x: Tensor, _: Sequence[int]) -> Tensor:
    added = len(site.shape) - len(x.shape)
    return site.tensor(lambda at: x[(each % size for each, size in zip(at[added:], x.shape, strict=True))])


@lowers("cat")
def cat(site: Site, parts: Sequence[Tensor], dim: int = 0) -> Tensor:
    def body(at: Point) -> Operand:
        result: Operand = 0
        start = 0
        for part in (part for part in parts if part.numel):
            index = at[dim] - start
            value = convert(part[moved(at, dim, index)], kind_of(site.dtype))
            result = guarded([(index, part.shape[dim])], value, result)
            start += part.shape[dim]
        return result

    return site.tensor(body)


@lowers("slice_scatter")
def slice_scatter(
    site: Site, x: Tensor, part: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Tensor:
    first = range(x.shape[dim])[start:end].start

    def body(at: Point) -> Expr:
        index = at[dim] - first
        bounds = [(index // step, part.shape[dim]), (index % step, 1)]
        return guarded(bounds, convert(part[moved(at, dim, index // step)], kind_of(site.dtype)), x[at])

    return site.tensor(body)


@lowers("select_scatter")
def select_scatter(site: Site, x: Tensor, part: Tensor, dim: int, index: int) -> Tensor:
    dim %= len(x.shape)
    return site.tensor(
        lambda at: where(Within(at[dim] - index % x.shape[dim], 1), part[at[:dim] + at[dim + 1 :]], x[at])
    )


@lowers("constant_pad_nd")
def pad(site: Site, x: Tensor, widths: Sequence[int], value: float = 0) -> Tensor:
    before = [0] * (len(x.shape) - len(widths) // 2) + list(widths[-2::-2])

    def body(at: Point) -> Expr:
        inner = [each - width for each, width in zip(at, before, strict=True)]
        return guarded(zip(inner, x.shape, strict=True), x[inner], value)

    return site.tensor(body)


@lowers("gather")
def gather(site: Site, x: Tensor, dim: int, index: Tensor, sparse_grad: bool = False) -> Tensor:
    return site.tensor(lambda at: x[moved(at, dim, lookup(index[at], x.shape[dim])) if at else ()])


@lowers("index_select")
def index_select(site: Site, x: Tensor, dim: int, index: Tensor) -> Tensor:
    return site.tensor(
        lambda at: x[moved(at, dim, lookup(index.broadcast((at[dim],)), x.shape[dim])) if at else ()]
    )


@lowers("index _unsafe_index")
def index(site: Site, x: Tensor, indexes: Sequence[Tensor | None]) -> Tensor:
    """The index tensors' dimensions take the place of those that they index if these are adjacent, else come first."""
    given = {dim: each for dim, each in enumerate(indexes) if each}
    if any(each.dtype in (torch.bool, torch.uint8) for each in given.values()):
        raise Refusal("its shape depends on the data")
    first = min(given) if max(given) - min(given) < len(given) else 0
    last = first + max(len(each.shape) for each in given.values())

    def picked(at: Point, dim: int) -> Index:
        value = given[dim].broadcast(at[first:last])
        return lookup(where(apply("lt", value, 0), apply("add", value, x.shape[dim]), value), x.shape[dim])

    def body(at: Point) -> Expr:
        others = iter(at[:first] + at[last:])
        return x[[picked(at, dim) if dim in given else next(others) for dim in range(len(x.shape))]]

    return site.tensor(body)


@lowers("embedding")
def embedding(site: Site, table: Tensor, index: Tensor, *_: Any) -> Tensor:
    return site.tensor(lambda at: table[lookup(index[at[:-1]], table.shape[0]), at[-1]])


@lowers("full full_like")
def full(site: Site, _: Any, value: float, **__: Any) -> Tensor:
    return scalar(site, value)


@lowers("scalar_tensor")
def scalar(site: Site, value: float, **_: Any) -> Tensor:
    rounded = torch.tensor(value, device="cpu", dtype=torch.float64 if isinstance(value, float) else None)
    return site.tensor(lambda at: rounded.to(site.dtype).item())


@lowers("empty empty_strided empty_permuted")
def empty(site: Site, *_: Any, **__: Any) -> Tensor:
    return scalar(site, 0)


@lowers("arange")
def arange(site: Site, *limits: float, **_: Any) -> Tensor:
    start, step = limits[0] if len(limits) > 1 else 0, limits[2] if len(limits) > 2 else 1
    return site.tensor(lambda at: apply("add", apply("mul", Position(at[0]), step), start))
