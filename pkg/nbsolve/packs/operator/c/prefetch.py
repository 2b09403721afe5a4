"""Which memory a loop asks for early. The CPU guesses badly where reading pauses for a pass, or jumps a row."""

from collections.abc import Iterable, Iterator

from ..compiler.index import Node, extent
from ..compiler.ir import Kernel, Load
from .layout import CACHED, Layout, lane_step
from .vectors import size_in_bytes

UNCACHED = 4 << 20  # bytes
AHEAD = 1024  # elements


def lookahead(
    kernel: Kernel, layout: Layout, sweep: int, first: Iterable[Node], own: Iterable[Node]
) -> Iterator[tuple[Load, int]]:
    """Loads, and how far past each to fetch in this pass, given the nodes of the first pass and its own."""
    rows, loops = layout.tasks + layout.loops, {*kernel.rows, *kernel.columns}
    if layout.tile and kernel.columns:
        nodes, along, steps = own, kernel.columns[-1], -(-AHEAD // layout.tile)
    elif sweep == 1 and rows and extent(kernel.columns) <= CACHED:  # this row is in the cache: get the next
        nodes, along, steps = first, rows[-1], 1
    elif layout.lanes and not kernel.columns:
        nodes, along, steps = own, layout.lanes, AHEAD
    else:
        return
    for node in nodes:
        if isinstance(node, Load) and size_in_bytes(node.buffer) >= UNCACHED and node.free <= loops:
            distance = steps * node.offset.stride(along)
            if distance and lane_step(node.offset, layout.lanes) == 1:
                yield node, distance
