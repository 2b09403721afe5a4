"""Writes the windows of several neighbouring rows together, as pooling and depthwise convolution need.

Unrolled, the rows ask for many of the same vectors, and the C compiler loads each once. Bounds checks would stop
it, so one check covers the whole band, and the few bands at the ends of a buffer take a plain, checked path.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from ..compiler.index import Axis, Index, walk
from ..compiler.ir import Kernel, Load, Reduce
from .folds import Accumulator
from .layout import Band, Layout, frontier, lane_step, windows
from .prefetch import lookahead
from .spelling import total
from .values import Values


def write_band(kernel: Kernel, layout: Layout, values: Values) -> None:
    band, code, stores = layout.band, values.code, list(kernel.stores)
    assert band
    start = f"{code.variable(band.count)} * {band.rows}"
    overlaps = band.axis.size % band.rows
    code.line(f"i64 top = {f'least({start}, {band.axis.size - band.rows})' if overlaps else start};")

    @contextmanager
    def rows(unrolled: bool) -> Iterator[None]:
        with code.block(f"{'UNROLL ' if unrolled else ''}for (i64 t = 0; t < {band.rows}; t++)"):
            code.bind(band.axis, code.declare("i64", "top + t", "i"))
            yield

    checks = bounds_checks(kernel, band, values)
    with code.block(f"if ({' && '.join(checks.values())})") if checks else nullcontext():
        values.checked = set(checks)
        for node in frontier(
            stores, lambda node: isinstance(node, Reduce), lambda node: band.axis not in node.free
        ):
            assert isinstance(node, Reduce)
            accumulator = Accumulator(node, values.types, code, str(band.rows))
            with values.taps(tap_order(node, band)), rows(unrolled=True):
                values.accumulate(accumulator)
            code.remember(node, accumulator.result())
        with rows(unrolled=True):
            values.prefetch(lookahead(kernel, layout))
            values.store(stores)
    if checks:
        values.checked, values.unrolled_taps = set(), 0
        with code.block("else"), rows(unrolled=False):
            values.store(stores)


def tap_order(window: Reduce, band: Band) -> list[Axis]:
    """An axis whose steps meet the next row's window goes innermost, where it is sure to be unrolled."""
    offsets = [
        node.offset for node in walk(window) if isinstance(node, Load) and node.offset.stride(band.axis)
    ]
    return sorted(
        window.axes, key=lambda axis: any(each.stride(axis) == each.stride(band.axis) for each in offsets)
    )


def bounds_checks(kernel: Kernel, band: Band, values: Values) -> dict[Load, str]:
    """For each load that may leave its buffer, a test that it does not in this band."""
    inner = {band.axis, *(axis for node in windows(kernel) for axis in node.axes)}
    checks = {}
    for load in kernel.loads:
        offset, step, size = load.offset, lane_step(load.offset, values.lanes), load.buffer.span
        if step is None or band.axis not in load.free or values.stays_inside(offset, step, size):
            continue
        fixed = Index.sum([pair for pair in offset.terms if inner.isdisjoint(pair[0].free)], 0)
        stride = offset.stride(band.axis)
        rest = offset - fixed - Index.of(band.axis) * stride + Index.of(Axis.new(band.rows)) * stride
        at = values.code.declare("i64", f"{values.scalar(fixed)} + top * {stride}", "at")
        checks[load] = f"inside({total([(at, 1)], rest.low)}, {total([(at, 1)], rest.high)}, {step}, {size})"
    return checks
