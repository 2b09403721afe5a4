"""Writes one kernel: elementwise, over rows and columns, or around a dot."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from ..compiler.index import Axis, Node
from ..compiler.ir import Expr, Kernel, Reduce, Scan, identity
from ..compiler.naming import Names
from .body import INT32, LONGEST_INLINE, Body
from .schedule import Schedule
from .syntax import ATOM, NOUNS, TYPES, Code, combined, literal, reduction
from .tiling import DotTiles, Span, Tiles, dot_tiles, tiles

GROUP = 8  # rows of tiles that run together, and so share their operands in the L2 cache


@dataclass(frozen=True)
class Written:
    lines: list[str]
    summary: str
    programs: int
    blocks: dict[str, int]  # the constexpr parameters
    options: dict[str, int]


def write(kernel: Kernel, schedule: Schedule) -> Written:
    if dot := dot_tiles(kernel, schedule):
        return write_dot(kernel, dot, schedule)
    return Rows(kernel, tiles(kernel, schedule)).write()


def place(body: Body, outer: tuple[Axis, ...], blocks: int) -> str | None:
    """Names the program's outer axes, and gives its block's number."""
    stems = ["outer"] if len(outer) == 1 else [f"outer{number}" for number in range(len(outer))]
    *names, block = body.place([*zip(stems, [axis.size for axis in outer], strict=True), ("block", blocks)])
    body.known.update({axis: Code(str(name)) for axis, name in zip(outer, names, strict=True)})
    return block


def start_of(span: Span, number: str | None, block: str) -> str | None:
    if number and span.blocks * span.block >= INT32:
        number += ".to(tl.int64)"
    return number and f"{number} * {block}"


class Rows:
    def __init__(self, kernel: Kernel, chosen: Tiles) -> None:
        self.kernel, self.tiles, self.body = kernel, chosen, Body(kernel)
        self.columns = chosen.columns
        self.looped = self.columns.blocks > 1
        dimensions = [(chosen.rows, "ROWS" if kernel.columns else "BLOCK"), (self.columns, "COLUMNS")]
        self.body.tile = [(span, block) for span, block in dimensions if span.axes]
        self.flat = len(self.body.tile) < 2
        self.axis = "axis=0" if self.flat else "axis=1, keep_dims=True"

    def write(self) -> Written:
        body, rows = self.body, self.tiles.rows
        number = place(body, self.tiles.outer, rows.blocks)
        if rows.axes:
            block = body.tile[0][1]
            stem = "row" if self.kernel.columns else "index"
            body.spread(rows, stem, block, start_of(rows, number, block), "" if self.flat else "[:, None]")
            if self.tiles.scalar:
                index = body.lanes[rows.axes[0]].name
                body.say(
                    "# No vectors: a window's loads are unaligned, and coalesce best one element to a thread."
                )
                body.say(f"{index} = tl.max_contiguous(tl.multiple_of({index}, 1), 1)")
        if self.columns.axes and not self.looped:
            self.spread_columns(None)
        for level in self.kernel.levels:
            self.reduce(level)
        scans = [node for node in self.kernel.nodes if isinstance(node, Scan)]
        carries = {scan: self.carry(scan) for scan in scans if self.looped}
        with self.sweep(self.kernel.stores):
            for scan in scans:
                self.scan(scan, carries.get(scan))
            for store in self.kernel.stores:
                body.store(store)
        blocks = {block: span.block for span, block in body.tile}
        return Written(
            body.lines, self.summary(), self.tiles.programs, blocks, {"num_warps": self.tiles.warps}
        )

    def summary(self) -> str:
        if not self.columns.axes:
            return "elementwise" if len(self.body.tile) else "one element to a program"
        return f"over rows of {self.columns.size}, {'a block at a time' if self.looped else 'each read once'}"

    def spread_columns(self, start: str | None) -> None:
        self.body.spread(self.columns, "column", "COLUMNS", start, "" if self.flat else "[None, :]")

    @contextmanager
    def sweep(self, roots: Iterable[Node], always: bool = False) -> Iterator[None]:
        """Inside, the columns vary across the tile: a loop, unless the row fits or nothing needs one."""
        if not self.looped or not (always or any(root.free & set(self.columns.axes) for root in roots)):
            yield
            return
        self.body.hoist(roots, self.columns.axes)
        start = Names(self.body.name.taken)("start")
        with self.body.scope(f"for {start} in range(0, {self.columns.size}, COLUMNS):"):
            self.spread_columns(self.body.name(start))
            yield

    def accumulator(self, stem: str, op: str, like: Expr) -> str:
        shape = self.body.shape()
        start = literal(identity(op, like.kind)).text
        return self.body.let(stem, f"tl.full({shape}, {start}, {TYPES[like.kind]})").text

    def element(self, op: str, value: Expr, whole: bool) -> Code:
        """Lanes past the row's end must not count. With `whole`, it has the tile's full shape."""
        code = self.body.value(value, typed=True)
        if mask := self.body.lanes[self.columns.axes[0]].mask:
            code = Code(f"tl.where({mask}, {code.text}, {literal(identity(op, value.kind)).text})")
        if whole and not all(value.free & set(span.axes) for span, _ in self.body.tile):
            code = Code(f"tl.broadcast_to({code.text}, {self.body.shape()})")
        return code if len(code.text) <= LONGEST_INLINE // 2 else self.body.let("element", code.text)

    def position(self, each: Reduce) -> str:
        at = self.body.index(each.position).text
        if mask := self.body.lanes[self.columns.axes[0]].mask:
            at = f"tl.where({mask}, {at}, {each.position.high + 1})"
        return at

    def reduce(self, level: list[Reduce]) -> None:
        body = self.body
        parts: dict[Reduce, tuple[str, str]] = {}
        for each in level:
            finds = each.op.startswith("arg")
            if not self.looped:
                element = self.element(each.op, each.body, whole=True).text
                parts[each] = (
                    element,
                    f"tl.broadcast_to({self.position(each)}, {body.shape()})" if finds else "",
                )
            elif finds:
                wide = each.position.high + 1 >= INT32 or each.position.free - set(each.axes)
                nowhere = f"tl.full({body.shape()}, {each.position.high + 1}, tl.int{64 if wide else 32})"
                parts[each] = self.accumulator("best", each.op, each.body), body.let("best_at", nowhere).text
            else:
                parts[each] = self.accumulator(f"running_{NOUNS[each.op]}", each.op, each), ""
        if self.looped:
            with self.sweep([each.body for each in level], always=True):
                for each, (total, at) in parts.items():
                    step = self.element(each.op, each.body, whole=False)
                    if at:
                        position = f"{Code(self.position(each), 0).at(1)}.to({at}.dtype)"
                        body.say(f"{total}, {at} = _{each.op}({total}, {at}, {step.text}, {position})")
                    else:
                        body.say(combined(each.op, each.kind, total, step))
        for each, (total, at) in parts.items():
            if at:
                text = reduction(each.op, each.kind, f"({total}, {at})", self.axis) + "[1].to(tl.int64)"
            else:
                text = reduction(each.op, each.kind, total, self.axis)
            body.known[each] = body.let(NOUNS[each.op], text)

    def carry(self, scan: Scan) -> str:
        start = identity(scan.op, scan.kind)
        dtype = "tl.float64" if can_overflow(scan) else TYPES[scan.kind]
        return self.body.let(
            "carry", f"tl.full({self.body.shape(start)}, {literal(start).text}, {dtype})"
        ).text

    def scan(self, scan: Scan, carry: str | None) -> None:
        body = self.body
        element = self.element(scan.op, scan.body, whole=True)
        tile = f"{element.at(ATOM)}.to(tl.float64)" if can_overflow(scan) else element.text
        running = body.let("running", f"tl.cum{scan.op}({tile}, axis={int(not self.flat)})")
        if carry:
            body.say(combined(scan.op, scan.kind, running.text, Code(carry)))
            last = f"tl.arange(0, COLUMNS){'' if self.flat else '[None, :]'} == COLUMNS - 1"
            body.say(f"{carry} = tl.sum(tl.where({last}, {running.text}, 0), {self.axis})")
        body.known[scan] = Code(f"{running.text}.to(tl.float32)") if can_overflow(scan) else running


def can_overflow(scan: Scan) -> bool:
    """In fp32, a product of part of a row can overflow where no product from the row's start does."""
    return scan.op == "prod" and scan.kind == "float"


def write_dot(kernel: Kernel, dot: DotTiles, schedule: Schedule) -> Written:
    body = Body(kernel)
    body.tile = [(dot.m, "M"), (dot.n, "N")]
    number = place(body, dot.outer, dot.m.blocks * dot.n.blocks)
    down, across = (number if span.blocks > 1 else None for span in (dot.m, dot.n))
    if down and across:
        down, across = body.name("block_m"), body.name("block_n")
        grid = f"{number} // {dot.n.blocks}, {number} % {dot.n.blocks}, {dot.m.blocks}, {dot.n.blocks}"
        body.say(f"{down}, {across} = tl.swizzle2d({grid}, {GROUP})")
    body.spread(dot.m, "m", "M", start_of(dot.m, down, "M"), "[:, None]")
    body.spread(dot.n, "n", "N", start_of(dot.n, across, "N"), "[None, :]")
    total = body.known[dot.product] = body.let("product", "tl.zeros((M, N), tl.float32)")
    start = body.name("start")
    with body.scope(f"for {start} in range(0, {dot.k.size}, K):"):
        operands = []
        for load, stem, dimension in (
            (dot.left, "k_across", "[None, :]"),
            (dot.right, "k_down", "[:, None]"),
        ):
            with body.scope():
                body.spread(dot.k, stem, "K", start, dimension)
                operands.append(body.let(load.buffer.name, body.load(load, padded=True)).text)
        precision = (
            f', input_precision="{schedule.precision}"' if dot.left.buffer.dtype == torch.float32 else ""
        )
        body.say(f"{total.text} = tl.dot({', '.join(operands)}, {total.text}{precision})")
    for store in kernel.stores:
        body.store(store)
    summary = f"as a {dot.m.size} x {dot.k.size} by {dot.k.size} x {dot.n.size} product, with its epilogue"
    blocks = {"M": dot.m.block, "N": dot.n.block, "K": dot.k.block}
    return Written(
        body.lines, summary, dot.programs, blocks, {"num_warps": dot.warps, "num_stages": schedule.stages}
    )
