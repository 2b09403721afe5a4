"""Splits long rows into chunks: one kernel reduces each chunk, and the next combines the chunks.

A variance and a softmax's denominator need the row's mean or maximum first. Each chunk uses its own instead, and
the combining kernel corrects for that, which is as stable and saves a pass over memory.
"""

from collections.abc import Callable, Iterator
from math import inf
from typing import Any

import torch

from .index import ZERO, Axis, Index, Lookup, Node, dense_strides, extent, flatten, walk
from .ir import Apply, Buffer, Expr, Kernel, Load, Position, Reduce, Store, Within, const, identity, rewriter
from .loops import normalised
from .scalars import Operand, apply, masked, where


def split(kernel: Kernel, length: int, name: Callable[[str], str]) -> Iterator[Kernel]:
    """The kernels that replace this one, with chunks of at most `length`. `name` makes a buffer's name unique."""
    while kernel.reductions("row"):
        chunks = Chunks(kernel, length, name)
        totals: dict[Any, Expr] = {}
        for reduction in kernel.reductions("row"):
            if total := chunks.total(reduction, totals):
                totals[reduction] = total
        yield normalised(Kernel((*kernel.rows, chunks.chunk), (chunks.step,), tuple(chunks.stores.values())))
        finished = replaced(kernel, totals)
        if len(totals) == len(kernel.reductions("row")) and not finished[0].offset.free & set(kernel.columns):
            yield normalised(Kernel(kernel.rows, (chunks.chunk,), finished))
            return
        stores = {old: kept(name(f"row_{old.op}"), kernel.rows, new) for old, new in totals.items()}
        kernel = Kernel(
            kernel.rows, kernel.columns, replaced(kernel, {old: loaded(new) for old, new in stores.items()})
        )
        used = tuple(store for store in stores.values() if store.buffer in kernel.buffers)
        yield normalised(Kernel(kernel.rows, (chunks.chunk,), used))
    yield normalised(Kernel(kernel.rows + kernel.columns, (), kernel.stores))


class Chunks:
    def __init__(self, kernel: Kernel, length: int, name: Callable[[str], str]) -> None:
        self.kernel, self.name = kernel, name
        self.size = extent(kernel.columns)
        # A length that divides the row needs no mask, and a multiple of 16 keeps the loads aligned.
        length = next((each for each in range(length, length * 3 // 4, -16) if self.size % each == 0), length)
        self.chunk, self.step = Axis.new(-(-self.size // length)), Axis.new(length)
        self.column = flatten([self.chunk, self.step])
        steps = dense_strides([axis.size for axis in kernel.columns])
        digits = {
            axis: self.column // step % axis.size if number else self.column // step
            for number, (axis, step) in enumerate(zip(kernel.columns, steps, strict=True))
        }
        self.rebased = rewriter(digits)
        self.stores: dict[Expr, Store] = {}

    def within(self, op: Any, element: Expr, position: Index = ZERO) -> Reduce:
        if self.size % self.step.size:
            element = masked((Within(self.column, self.size),), element, identity(op, element.kind))
        return Reduce(op, (self.step,), element, "row", position, None)

    def across(self, op: Any, partial: Expr, position: Index = ZERO) -> Reduce:
        return Reduce(op, (self.chunk,), partial, "row", position, None)

    def partial(self, value: Reduce) -> Load:
        if value not in self.stores:
            self.stores[value] = kept(self.name(f"chunk_{value.op}"), (*self.kernel.rows, self.chunk), value)
        return loaded(self.stores[value])

    def total(self, reduction: Reduce, totals: dict[Any, Expr]) -> Expr | None:
        """The reduction in terms of the chunks, or None if it must wait for those before it."""
        op = reduction.op
        if not inner_reductions(reduction.body):
            element = self.rebased(reduction.body)
            if not op.startswith("arg"):
                return self.across(op, self.partial(self.within(op, element)))
            found = self.partial(self.within(op, element, self.rebased(reduction.position)))
            best = self.partial(self.within(op.removeprefix("arg"), element))
            return self.across(op, best, Index.of(Lookup(found, self.size)))
        combine: Callable[[Expr, Expr], Expr]
        match op, reduction.body:
            case "sum", Apply("exp", (Apply("sub", (element, shift)),)):
                combine = self.exponentials
            case "sum", Apply("mul", (Apply("sub", (element, shift)) as left, right)) if left is right:
                combine = self.squares
            case _:
                return None
        ready = inner_reductions(shift) <= totals.keys() and not shift.free & set(self.kernel.columns)
        if not ready or inner_reductions(element) or element.kind != "float":
            return None
        return self.across("sum", combine(self.rebased(element), rewriter(given=totals)(shift)))

    def exponentials(self, element: Expr, shift: Expr) -> Expr:
        largest = self.within("max", element)
        finite = where(apply("eq", apply("abs", largest), inf), 0.0, largest)
        total = self.partial(self.within("sum", apply("exp", apply("sub", element, finite))))
        return apply("mul", total, apply("exp", apply("sub", self.partial(largest), shift)))

    def squares(self, element: Expr, centre: Expr) -> Expr:
        count: Operand = self.step.size
        if self.size % self.step.size:
            count = apply("minimum", Position(Index.of(self.chunk) * -self.step.size + self.size), count)
        total = self.within("sum", element)
        deviation = apply("sub", element, apply("div", total, count))
        spread = self.partial(self.within("sum", apply("mul", deviation, deviation)))
        drift = apply("sub", apply("div", self.partial(total), count), centre)
        return apply("add", spread, apply("mul", apply("mul", drift, drift), count))


def inner_reductions(value: Expr) -> set[Node]:
    return {node for node in walk(value) if isinstance(node, Reduce) and node.role == "row"}


def replaced(kernel: Kernel, values: dict[Any, Expr]) -> tuple[Store, ...]:
    return tuple(map(rewriter(given=values), kernel.stores))


def kept(name: str, axes: tuple[Axis, ...], value: Expr) -> Store:
    shape = tuple(axis.size for axis in axes)
    dtype = torch.float32 if value.kind == "float" else torch.int64
    return Store(Buffer(name, shape, dense_strides(shape), dtype), flatten(axes), value)


def loaded(store: Store) -> Load:
    return Load(store.buffer, store.offset, (), const(0, store.value.kind))
