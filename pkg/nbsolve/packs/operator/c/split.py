"""Shares out the columns of a reduction that has too few rows to keep the threads busy, as a loss has."""

from collections.abc import Iterator

import torch

from ..compiler.index import ZERO, Axis, Index, Node, extent, flatten
from ..compiler.ir import Buffer, Expr, Kernel, Load, Reduce, Scan, Store, Within, const, identity, rewriter
from ..compiler.scalars import where
from .layout import along_columns, lay_out, passes
from .schedule import Schedule
from .vectors import WIDEST

PARTS = 8  # for each thread


def split(kernel: Kernel, schedule: Schedule, names: Iterator[str]) -> list[Kernel]:
    """Each pass becomes two kernels: one reduces parts of the columns, and one joins the parts."""
    layout = lay_out(kernel, schedule)
    tasks, threads = extent(layout.tasks), schedule.threads
    balanced = tasks >= 0.8 * threads * -(-tasks // threads)
    ordered = any(isinstance(node, Scan) for node in kernel.nodes) or any(
        node.op.startswith("arg") for node in kernel.reductions("row")
    )
    if balanced or ordered or not layout.threaded or not kernel.columns:
        return [kernel]
    outer = next((axis for axis in kernel.columns if axis.size >= threads), kernel.columns[0])
    length = part_length(outer.size, WIDEST if outer is layout.lanes else 1, PARTS * threads)
    if not 1 < length < outer.size:
        return [kernel]
    part, inner = Axis.new(-(-outer.size // length)), Axis.new(length)
    position = flatten([part, inner])
    columns = tuple(inner if axis is outer else axis for axis in kernel.columns)
    partly, wholly = flatten([part, *kernel.rows]), flatten(kernel.rows)

    def scratch(node: Expr, size: int, offset: Index) -> Load:
        dtype = torch.float32 if node.kind == "float" else torch.int64
        return Load(Buffer(next(names), (size,), (1,), dtype), offset, (), const(0, node.kind))

    kernels = []
    while groups := passes(kernel):
        partials, totals = [], []
        results: dict[Node, Node] = {}
        for node in groups[0]:
            body = rewriter({outer: position})(node.body)
            if outer.size % length:
                body = where(Within(position, outer.size), body, identity(node.op, node.kind))
            partial = scratch(node, part.size * extent(kernel.rows), partly)
            results[node] = total = scratch(node, extent(kernel.rows), wholly)
            partials.append(Store(partial.buffer, partly, Reduce(node.op, columns, body, "row", ZERO, None)))
            totals.append(Store(total.buffer, wholly, Reduce(node.op, (part,), partial, "row", ZERO, None)))
        kernels += [
            Kernel((part, *kernel.rows), columns, tuple(partials)),
            Kernel(kernel.rows, (part,), tuple(totals)),
        ]
        kernel = Kernel(kernel.rows, kernel.columns, tuple(map(rewriter(given=results), kernel.stores)))
    wide = tuple(store for store in kernel.stores if along_columns(kernel, store))
    narrow = tuple(store for store in kernel.stores if store not in wide)
    last = [Kernel(kernel.rows + kernel.columns, (), wide), Kernel(kernel.rows, (), narrow)]
    return kernels + [each for each in last if each.stores]


def part_length(size: int, multiple: int, parts: int) -> int:
    """One that divides the size, if there is one near by, since then no element needs a mask."""
    exact = (size // count for count in range(parts, 2 * parts) if size % (count * multiple) == 0)
    return next(exact, -(-size // (parts * multiple)) * multiple)
