"""Fits the reductions in a kernel to one nest of rows and columns, or says which of them do not fit."""

from collections.abc import Iterator
from typing import cast

from .index import Axis, Index, Node, extent, flatten, unflatten, walk
from .ir import Kernel, Reduce, Scan
from .loops import normalised, substituted
from .tensors import Tensor

Fold = Reduce | Scan
SHORT_ROW = 1024  # a row this short stays in registers, so a window in it is computed once for all its passes


def folds(node: Node) -> list[Fold]:
    """The outermost reductions and scans under the node."""
    found, seen = [], set()
    pending = list(node.children)
    while pending:
        if (each := pending.pop()) not in seen:
            seen.add(each)
            if isinstance(each, Reduce | Scan):
                found.append(each)
            else:
                pending += each.children
    return found


def origin(fold: Fold) -> Tensor:
    return cast(Tensor, fold.origin)


def loops(fold: Fold) -> tuple[Axis, ...]:
    return fold.axes if isinstance(fold, Reduce) else (fold.axis,)


def along_rows(fold: Fold) -> bool:
    return isinstance(fold, Scan) or fold.role == "row"


def is_stored(fold: Fold, kernel: Kernel) -> bool:
    """Whether the kernel exists to put this very fold in memory."""
    return [(store.value, store.buffer) for store in kernel.stores] == [(fold, origin(fold).buffer)]


def rows_of(fold: Fold, kernel: Kernel) -> frozenset[Axis]:
    axes = frozenset(kernel.rows) if is_stored(fold, kernel) else fold.free
    return axes - fold.position.free if isinstance(fold, Scan) else axes


def leader(kernel: Kernel) -> Fold | None:
    """The row reduction or scan that decides what the kernel's rows are."""
    found = [fold for store in kernel.stores for fold in folds(store) if along_rows(fold)]

    def feeds(inner: Fold, outer: Fold) -> bool:
        """As a minimum over one axis feeds a softmax over another: the softmax leads, and the minimum is kept."""
        nodes = walk(outer.body) if outer.free != inner.free else ()
        return any(isinstance(node, Reduce | Scan) and node.origin is inner.origin for node in nodes)

    found = [fold for fold in found if not any(feeds(fold, other) for other in found)]
    return max(
        found,
        key=lambda fold: (extent([*rows_of(fold, kernel), *loops(fold)]), origin(fold).order),
        default=None,
    )


def misfits(kernel: Kernel) -> list[Tensor]:
    """The tensors that cannot be computed inside this kernel, or only by repeating work."""
    axes = frozenset(kernel.rows)
    lead = leader(kernel)
    rows, length = (rows_of(lead, kernel), extent(loops(lead))) if lead else (axes, 1)
    columns = axes - rows
    products = kernel.reductions("product")
    scans = any(isinstance(node, Scan) for node in kernel.nodes)

    def fits(fold: Fold, around: frozenset[Axis], inside: Fold | None) -> bool:
        if is_stored(fold, kernel):
            return True
        if extent(fold.free) > origin(fold).numel:
            return False
        if isinstance(fold, Scan):
            walks = [(term, abs(stride)) for term, stride in fold.position.terms] == [
                (each, 1) for each in columns
            ]
            in_step = isinstance(lead, Scan) and fold.position is lead.position and fold.axis.size == length
            own = len(columns) == 1 and extent(columns) == length and not fold.body.free & columns
            return not inside and walks and in_step and own and rows_of(fold, kernel) == rows
        if fold.role == "row":
            if inside and not along_rows(inside):
                return False
            return (
                not scans
                and fold.free == rows
                and extent(fold.axes) == length
                and extent(columns) in (1, length)
            )
        if fold.role == "product" and (lead or inside or fold is not products[-1]):
            return False
        passes = sum(isinstance(node, Reduce) and node.origin is fold.origin for node in kernel.nodes)
        return fold.free == around and (passes == 1 or (lead is not None and length <= SHORT_ROW))

    def search(node: Node, around: frozenset[Axis], inside: Fold | None) -> Iterator[Tensor]:
        for fold in folds(node):
            if not fits(fold, around, inside):
                yield origin(fold)
            elif fold not in searched:
                searched.add(fold)
                yield from search(fold, (rows if along_rows(fold) else around) | set(loops(fold)), fold)

    searched: set[Fold] = set()
    return [tensor for store in kernel.stores for tensor in search(store, axes, None)]


def nested(kernel: Kernel) -> Kernel:
    """Makes all the row reductions, and the stores that they are broadcast over, run over the same columns."""

    def anonymous(node: Node) -> Node:
        match node:
            case Reduce(op, axes, body, role, position):
                return Reduce(op, axes, body, role, position, None)
            case Scan(op, axis, body, position):
                return Scan(op, axis, body, position, None)
        return node

    if not (lead := leader(kernel)):
        return normalised(substituted(kernel, {}, anonymous))
    column = Axis.new(extent(loops(lead)))
    rows = tuple(axis for axis in kernel.rows if axis in rows_of(lead, kernel))
    spread = tuple(axis for axis in kernel.rows if axis not in rows)
    replaced: dict[Axis, Index] = {}
    for axes in [spread, *(loops(n) for n in kernel.nodes if isinstance(n, Reduce | Scan) and along_rows(n))]:
        replaced |= zip(axes, unflatten(Index.of(column), [axis.size for axis in axes]), strict=True)
    if isinstance(lead, Scan) and lead.position is not flatten(spread):  # a flipped scan: store backwards
        replaced[spread[0]] = Index.of(column) * -1 + (column.size - 1)
    return normalised(substituted(Kernel(rows, (column,), kernel.stores), replaced, anonymous))
