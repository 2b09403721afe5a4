"""Writes one kernel as a C function: its rows, and inside them one pass over the columns after another."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

from ..compiler.index import Node, dense_strides, extent, walk
from ..compiler.ir import Buffer, Expr, Kernel, Reduce, Scan, Store
from .bands import write_band
from .code import Code
from .folds import Accumulator, Running
from .layout import CACHED, Layout, along_columns, frontier, price
from .prefetch import lookahead
from .schedule import Schedule
from .spelling import pointer
from .values import Values
from .vectors import STORAGE, WIDEST

BANK_EVERY = 32  # steps of a sum
COSTLY = 16  # a value of this price is kept for the next pass rather than computed again
LIGHT = 24  # a pass of up to this price waits on its accumulator, unless it has several


class KernelWriter:
    def __init__(self, kernel: Kernel, layout: Layout, schedule: Schedule) -> None:
        self.kernel, self.layout, self.schedule = kernel, layout, schedule
        self.code = Code()
        self.values = Values(kernel, layout.lanes, self.code)
        self.columns = [axis for axis in kernel.columns if axis is not layout.lanes]
        self.tile_slots = f"{layout.tile} / LANES" if layout.tile else None
        self.swept = 0  # passes over the columns so far
        self.kept: dict[Expr, str] = {}  # arrays that hold a value for each column, from one pass to the next

    def function(self, name: str, buffers: Sequence[Buffer]) -> str:
        written = {store.buffer for store in self.kernel.stores}
        for buffer in self.kernel.buffers:
            kind = f"{'const ' if buffer not in written else ''}{STORAGE[buffer.dtype].element}"
            self.code.line(f"{kind} *{pointer(buffer)} = ((void **)buffers)[{buffers.index(buffer)}];")
        with self.rows():
            self.body()
        lines = "".join(f"    {line}\n" for line in self.code.blocks[0].lines)
        return f"static void {name}(i64 first, i64 last, void *buffers) {{\n{lines}}}"

    @contextmanager
    def rows(self) -> Iterator[None]:
        layout, code = self.layout, self.code
        with ExitStack() as loops:
            if layout.tasks:
                loops.enter_context(code.block("for (i64 task = first; task < last; task++)"))
            for axis, step in zip(
                layout.tasks, dense_strides([axis.size for axis in layout.tasks]), strict=True
            ):
                text = (
                    "task"
                    + (f" / {step}" if step > 1 else "")
                    + (f" % {axis.size}" if axis is not layout.tasks[0] else "")
                )
                code.bind(axis, code.declare("i64", text, "i"))
            for axis in layout.loops:
                loops.enter_context(code.loop(axis, "i"))
            if layout.tiles and layout.lanes:
                end = f"start + {layout.tile}"
                end = f"least({end}, {layout.lanes.size})" if layout.lanes.size % layout.tile else end
                code.line(f"i64 start = {code.variable(layout.tiles)} * {layout.tile}, end = {end};")
            yield

    def body(self) -> None:
        wide = [store for store in self.kernel.stores if along_columns(self.kernel, store)]
        narrow = [store for store in self.kernel.stores if store not in wide]
        groups = self.kernel.levels
        for at, group in enumerate(groups):
            self.reduce(group, later=[*(node.body for each in groups[at + 1 :] for node in each), *wide])
        if wide:
            self.store_columns(wide)
        if narrow:
            with self.tile() if self.layout.tile else nullcontext():
                if self.layout.band:
                    write_band(self.kernel, self.layout, self.values)
                    return
                if not self.kernel.columns:
                    self.values.prefetch(lookahead(self.kernel, self.layout))
                self.values.store(narrow)

    def reduce(self, group: Sequence[Reduce], later: Sequence[Node]) -> None:
        code, lanes, across = self.code, self.layout.lanes, not self.layout.tile
        assert lanes
        bodies = [node.body for node in group]
        self.prepare(bodies)
        keeping = self.arrays_to_keep(bodies, later)
        unroll = self.unroll(bodies)
        slots = self.tile_slots or (str(unroll) if unroll > 1 else None)
        long = extent(self.kernel.columns) > BANK_EVERY * (WIDEST * unroll if across else 2)
        accumulators = [Accumulator(node, self.values.types, code, slots, long) for node in group]
        banked = [each for each in accumulators if each.banked]
        steps = code.declare("uint64_t", "0", "steps") if banked else None
        valid = f"LANE < (int)least({lanes.size} - j, LANES)" if across and lanes.size % WIDEST else None
        with self.sweep(bodies, keeping, unroll) as vectors:
            with vectors:
                for accumulator in accumulators:
                    self.values.accumulate(accumulator, valid)
            if banked:
                with code.block(f"if (++{steps} % {BANK_EVERY} == 0)"):
                    for accumulator in banked:
                        accumulator.bank()
        self.kept |= keeping
        for accumulator in accumulators:
            accumulator.settle()
            node = accumulator.node
            slot = "t" if lanes in node.free else "0"
            code.remember(node, accumulator.across_lanes() if across else accumulator.result(slot))

    def store_columns(self, stores: list[Store]) -> None:
        self.prepare(stores)
        scans = [
            Running(node, self.code, self.tile_slots) for node in walk(*stores) if isinstance(node, Scan)
        ]
        with self.sweep(stores, {}, 1) as vectors, vectors:
            for scan in scans:
                self.code.remember(scan.node, scan.advance(self.values.value(scan.node.body, scan.kind)))
            self.values.store(stores)

    @contextmanager
    def sweep(
        self, roots: Sequence[Node], keeping: dict[Expr, str], unroll: int
    ) -> Iterator[AbstractContextManager[None]]:
        """Opens the loops over the columns. It gives the innermost one, over the slots, for the caller to open."""
        code, lanes = self.code, self.layout.lanes
        assert lanes
        fetched = frontier(roots, self.kept.__contains__, self.known)
        first = walk(*(node.body for group in self.kernel.levels[:1] for node in group))
        upcoming = lookahead(self.kernel, self.layout, self.swept, first, self.pending(roots))
        cursor = code.declare("i64", "0", "n") if fetched or keeping else None

        @contextmanager
        def vectors() -> Iterator[None]:
            with self.tile() if self.layout.tile else self.slots(unroll):
                for node in fetched:
                    code.remember(node, f"{self.kept[node]}[{cursor}]")
                for node, array in keeping.items():
                    code.remember(node, value := self.values.named(node))
                    code.line(f"{array}[{cursor}] = {value};")
                self.values.prefetch(upcoming)
                yield
                if cursor:
                    code.line(f"{cursor}++;")

        with ExitStack() as loops:
            for axis in self.columns:
                loops.enter_context(code.loop(axis, "c"))
            if not self.layout.tile:
                j, step = ("j", "LANES") if unroll == 1 else ("block", f"{unroll} * LANES")
                loops.enter_context(code.block(f"for (i64 {j} = 0; {j} < {lanes.size}; {j} += {step})"))
            yield vectors()
        self.swept += 1

    @contextmanager
    def slots(self, unroll: int) -> Iterator[None]:
        code, lanes = self.code, self.layout.lanes
        assert lanes
        with code.block(f"UNROLL for (i64 t = 0; t < {unroll}; t++)") if unroll > 1 else nullcontext():
            if unroll > 1:
                code.line("i64 j = block + t * LANES;")
                if lanes.size % (unroll * WIDEST):
                    code.line(f"if (j >= {lanes.size}) continue;")
            code.bind(lanes, "j")
            yield

    @contextmanager
    def tile(self) -> Iterator[None]:
        lanes = self.layout.lanes
        assert lanes
        start, end = ("start", "end") if self.layout.tiles else (0, lanes.size)
        first, step = ("t = 0, ", "t++, ") if self.kernel.columns else ("", "")
        with self.code.block(f"for (i64 {first}j = {start}; j < {end}; {step}j += LANES)"):
            self.code.bind(lanes, "j")
            yield

    def known(self, node: Node) -> bool:
        return self.code.recall(node) is not None

    def prepare(self, roots: Sequence[Node]) -> None:
        """Computes a tile's worth of each value that the columns do not change, ahead of a pass over them."""
        if not self.layout.tile:
            return
        rows, code = frozenset(self.kernel.rows), self.code
        nodes = frontier(roots, lambda node: self.layout.lanes in node.free and node.free <= rows, self.known)
        arrays = {node: self.array(node, "row", self.tile_slots) for node in nodes}
        with self.tile() if nodes else nullcontext():
            for node, array in arrays.items():
                code.line(f"{array}[t] = {self.values.value(node)};")
        for node, array in arrays.items():
            code.remember(node, f"{array}[t]")

    def array(self, node: Expr, stem: str, length: str | None) -> str:
        name = self.code.fresh(stem)
        self.code.line(f"{self.values.types.of(node)} {name}[{length}];")
        return name

    def pending(self, roots: Sequence[Node]) -> list[Node]:
        """What a pass has to work out for each column."""
        found: dict[Node, None] = {}
        nodes = list(roots)
        while nodes:
            node = nodes.pop()
            if node not in found and node not in self.kept and along_columns(self.kernel, node):
                found[node] = None
                nodes += node.children
        return list(found)

    def cost(self, roots: Sequence[Node]) -> int:
        nodes = self.pending(roots)
        windows = sum(isinstance(node, Reduce) for node in nodes)
        return COSTLY * windows + sum(price(node, self.layout.lanes) for node in nodes)

    def unroll(self, bodies: Sequence[Node]) -> int:
        lanes, unroll = self.layout.lanes, self.schedule.unroll
        pays = lanes and lanes.size >= 4 * unroll * WIDEST and self.cost(bodies) <= LIGHT
        return unroll if pays and not self.layout.tile else 1

    def arrays_to_keep(self, bodies: Sequence[Node], later: Sequence[Node]) -> dict[Expr, str]:
        """Stack space for the costly values that this pass shares with later ones, as far as it stays in cache."""
        lanes = self.layout.lanes
        assert lanes
        everywhere, shared = {lanes, *self.kernel.columns}, set(self.pending(bodies))
        loops = {*self.kernel.rows, *self.kernel.columns}
        nodes = frontier(
            later,
            lambda node: node in shared and everywhere <= node.free <= loops and self.cost([node]) >= COSTLY,
            lambda node: node in self.kept or self.known(node),
        )
        floats = extent(self.columns) * (self.layout.tile or -(-lanes.size // WIDEST) * WIDEST)
        room = CACHED // floats - len(self.kept)
        return {node: self.array(node, "kept", f"{floats} / LANES") for node in nodes[:room]}
