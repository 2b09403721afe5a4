"""Brings a kernel's loops to normal form: split until offsets are affine, ordered by stride, then merged."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from .index import Axis, Index, Node, Quotient, extent, flatten
from .ir import Kernel, Load, Reduce, Scan, Store, rewriter


def substituted(
    kernel: Kernel, axes: Mapping[Axis, Index], rule: Callable[[Any], Node] = lambda node: node
) -> Kernel:
    def loops(old: Iterable[Axis]) -> tuple[Axis, ...]:
        indexes = [axes.get(axis, Index.of(axis)) for axis in old]
        terms = [term for index in indexes for term, _ in sorted(index.terms, key=lambda pair: -pair[1])]
        return tuple(dict.fromkeys(axis for term in terms for axis in term.free))

    return Kernel(loops(kernel.rows), loops(kernel.columns), tuple(map(rewriter(axes, rule), kernel.stores)))


def refined(kernel: Kernel) -> Kernel:
    """Splits an axis in two wherever that removes a division, as with the channels of a group norm."""
    while cut := next(cuts(kernel), None):
        axis, inner = cut
        kernel = substituted(kernel, {axis: flatten([Axis.new(axis.size // inner), Axis.new(inner)])})
    return kernel


def cuts(kernel: Kernel) -> Iterator[tuple[Axis, int]]:
    scans = [node for node in kernel.nodes if isinstance(node, Scan)]
    whole = {axis for scan in scans for axis in (scan.axis, *scan.position.free)}
    for node in kernel.nodes:
        if isinstance(node, Quotient):
            for term, stride in node.dividend.terms:
                inner, rest = divmod(node.divisor, abs(stride))
                divides = not rest and 1 < inner < term.size and term.size % inner == 0
                if divides and isinstance(term, Axis) and term not in whole:
                    yield term, inner


def step(axis: Axis, accesses: Sequence[Load | Store]) -> float:
    """How far the axis moves in the largest of the accesses that it moves at all."""
    moving = [access for access in accesses if access.offset.stride(axis)]
    if not moving:
        return float("inf")
    return abs(max(moving, key=lambda access: extent(access.offset.free)).offset.stride(axis))


def ordered(kernel: Kernel) -> Kernel:
    accesses: list[Load | Store] = [*kernel.stores, *kernel.loads]
    if not kernel.columns:
        accesses = [*kernel.stores]
    rows, columns = (
        tuple(sorted(axes, key=lambda axis: -step(axis, accesses))) for axes in (kernel.rows, kernel.columns)
    )

    def over_columns(node: Node) -> Node:
        if isinstance(node, Reduce) and node.role == "row":
            return Reduce(node.op, columns, node.body, "row", node.position, None)
        return node

    return substituted(Kernel(rows, columns, kernel.stores), {}, over_columns)


def merged(kernel: Kernel) -> Kernel:
    """Joins neighbouring axes that every index walks as one."""
    while True:
        indexes = [node for node in kernel.nodes if isinstance(node, Index)]
        loops = [
            kernel.rows,
            kernel.columns,
            *(node.axes for node in kernel.nodes if isinstance(node, Reduce)),
        ]
        for outer, inner in (pair for axes in loops for pair in pairwise(axes)):
            if all(index.stride(outer) == index.stride(inner) * inner.size for index in indexes):
                joined = Index.of(Axis.new(outer.size * inner.size))
                kernel = substituted(kernel, {outer: Index.of(0), inner: joined})
                break
        else:
            return kernel


def normalised(kernel: Kernel) -> Kernel:
    return merged(ordered(refined(kernel)))
