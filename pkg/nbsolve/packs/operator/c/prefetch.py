"""Which memory a loop asks for early. The CPU guesses badly where reading pauses for a pass, or jumps a row."""

from collections.abc import Iterable, Iterator

from ..compiler.index import Index, Node, extent
from ..compiler.ir import Buffer, Kernel, Load
from .layout import CACHED, Layout, lane_step
from .vectors import size_in_bytes

UNCACHED = 4 << 20  # bytes
AHEAD = 1024  # elements


def lookahead(
    kernel: Kernel, layout: Layout, sweep: int = 0, first: Iterable[Node] = (), own: Iterable[Node] = ()
) -> Iterator[tuple[Buffer, Index]]:
    """What to fetch in a pass over the columns, given the nodes of the first pass and its own."""
    rows, loops = layout.tasks + layout.loops, {*kernel.rows, *kernel.columns}
    if layout.band:
        nodes, along, steps = kernel.nodes, layout.band.axis, 3 * layout.band.rows
    elif layout.lanes and not kernel.columns:
        nodes, along, steps = kernel.nodes, layout.lanes, AHEAD
    elif layout.tile:
        nodes, along, steps = list(own), kernel.columns[-1], -(-AHEAD // layout.tile)
    elif sweep == 1 and rows and extent(kernel.columns) <= CACHED:  # this row is in the cache: get the next
        nodes, along, steps = list(first), rows[-1], 1
    else:
        return
    for node in nodes:
        if isinstance(node, Load) and size_in_bytes(node.buffer) >= UNCACHED:
            distance = steps * node.offset.stride(along)
            if distance and lane_step(node.offset, layout.lanes) == 1:
                terms = [pair for pair in node.offset.terms if pair[0].free <= loops]  # a window's first tap
                yield node.buffer, Index.sum(terms, node.offset.constant + distance)
