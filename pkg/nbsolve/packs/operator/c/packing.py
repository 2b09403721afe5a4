"""Copies a small operand into lane order once, where a kernel would gather it again and again.

The weights of a depthwise convolution over channels-last images are the usual case.
"""

from collections.abc import Iterator
from dataclasses import replace

from ..compiler.index import Axis, Node, extent, flatten
from ..compiler.ir import Buffer, Kernel, Load, Store, rewriter
from .layout import CACHED, lane_step, lay_out
from .schedule import Schedule

REUSE = 8  # reads of each element that pay for the copy


def packed(kernel: Kernel, schedule: Schedule, names: Iterator[str]) -> list[Kernel]:
    lanes, copies = lay_out(kernel, schedule).lanes, []
    swaps: dict[Node, Node] = {}
    for load in kernel.loads:
        reused = extent({*kernel.rows, *kernel.columns} - load.free) >= REUSE
        plain = not load.guards and all(isinstance(term, Axis) for term, _ in load.offset.terms)
        if reused and plain and extent(load.free) <= CACHED and lane_step(load.offset, lanes) not in (0, 1):
            axes = tuple(sorted(load.free, key=lambda axis: (axis is lanes, axis.serial)))
            buffer = Buffer(next(names), (extent(axes),), (1,), load.buffer.dtype)
            copies.append(Kernel(axes, (), (Store(buffer, flatten(axes), load),)))
            swaps[load] = Load(buffer, flatten(axes), (), load.fill)
    return [*copies, replace(kernel, stores=tuple(map(rewriter(given=swaps), kernel.stores)))]
