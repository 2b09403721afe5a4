"""Writes the statements of a kernel: names, indexes, masks and expressions, each once and where it belongs."""

from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch

from ..compiler.index import Axis, Index, Lookup, Node, Quotient, Term, dense_strides, extent, walk
from ..compiler.ir import Apply, Const, Expr, Kernel, Load, Position, Reduce, Store, Within, identity
from ..compiler.naming import Names
from .syntax import AND, ATOM, COMPARISON, NOUNS, PRODUCT, SUM, TYPES, Code, combined, literal, operation
from .tiling import Span

INT32 = 2**31
LONGEST_INLINE = 56
MOST_UNROLLED = 64


@dataclass(frozen=True)
class Lanes:
    """A span's current block: the variable that holds its flat indexes, and its mask if it can overrun."""

    span: Span
    name: str
    mask: str | None


class Body:
    def __init__(self, kernel: Kernel) -> None:
        self.lines: list[str] = []
        self.depth = 1
        self.name = Names(f"{buffer.name}_ptr" for buffer in kernel.buffers)
        self.uses = Counter(child for node in kernel.nodes for child in node.children)
        self.known: ChainMap[Node, Code] = ChainMap()
        self.lanes: ChainMap[Axis, Lanes] = ChainMap()
        self.tile: Sequence[tuple[Span, str]] = ()  # each dimension of a tile, with its constexpr

    def say(self, line: str) -> None:
        self.lines.append("    " * self.depth + line)

    def let(self, stem: str, text: str) -> Code:
        self.say(f"{(name := self.name(stem))} = {text}")
        return Code(name)

    @contextmanager
    def scope(self, header: str | None = None) -> Iterator[None]:
        """What is computed inside is forgotten after."""
        before = self.known, self.lanes, self.depth, self.name
        self.known, self.lanes, self.name = (
            self.known.new_child(),
            self.lanes.new_child(),
            Names(self.name.taken),
        )
        if header:
            self.say(header)
            self.depth += 1
        yield
        if not header or "static_range" in header:  # Triton scopes a name only to a loop that is not unrolled
            before[3].taken |= self.name.taken
        self.known, self.lanes, self.depth, self.name = before

    def place(self, sizes: Sequence[tuple[str, int]]) -> list[str | None]:
        """Takes the program's id apart into named digits, the last the fastest. A digit that is always 0 is None."""
        moving = [(stem, size) for stem, size in sizes if size > 1]
        source = "tl.program_id(0)" if len(moving) < 2 else self.let("program", "tl.program_id(0)").text
        steps = dense_strides([size for _, size in moving])
        names = iter([
            self.let(stem, digit(source, step, size, first=not number)).text
            for number, ((stem, size), step) in enumerate(zip(moving, steps, strict=True))
        ])  # fmt: skip
        return [next(names) if size > 1 else None for _, size in sizes]

    def spread(self, span: Span, stem: str, block: str, start: str | None, dimension: str = "") -> None:
        """Makes the span's axes vary across a tile."""
        lanes = f"tl.arange(0, {block}){dimension}"
        if span.blocks * span.block >= INT32:
            lanes += ".to(tl.int64)"
        name = self.let(stem, f"{start} + {lanes}" if start else lanes).text
        mask = self.let(f"{stem}_ok", f"{name} < {span.size}").text if span.size % span.block else None
        self.lanes.update(dict.fromkeys(span.axes, Lanes(span, name, mask)))

    def hoist(self, roots: Iterable[Node], inner: Iterable[Axis]) -> None:
        """Computes, before a loop over `inner`, all that does not change in it."""
        seen: set[Node] = set()

        def visit(node: Node, moving: frozenset[Axis]) -> None:
            if node in seen or node in self.known or isinstance(node, Const):
                return
            seen.add(node)
            if isinstance(node, Load | Apply | Reduce) and not node.free & moving:
                self.named(node)
            else:
                for child in node.children:
                    visit(child, moving | set(node.axes) if isinstance(node, Reduce) else moving)

        for root in roots:
            visit(root, frozenset(inner))

    def named(self, node: Expr) -> Code:
        code = self.value(node)
        if not code.text.isidentifier():
            code = self.known[node] = self.let(noun(node), code.text)
        return code

    def value(self, node: Expr, typed: bool = False) -> Code:
        if isinstance(node, Const):
            return literal(node, typed)
        if node not in self.known:
            code = self.compute(node)
            worth_a_name = isinstance(node, Load) or self.uses[node] > 1 or len(code.text) > LONGEST_INLINE
            self.known[node] = (
                self.let(noun(node), code.text) if worth_a_name and not code.text.isidentifier() else code
            )
        return self.known[node]

    def compute(self, node: Expr) -> Code:
        match node:
            case Position(index):
                return Code(f"tl.cast({self.index(index).text}, tl.int64)")
            case Within(index, size):
                at = self.index(index)
                if index.low < 0 and index.high >= size and at.binds < ATOM:
                    at = self.let("at", at.text)
                tests = [f"{at.text} >= 0"] if index.low < 0 else []
                if index.high >= size:
                    tests.append(f"{at.text} < {size}")
                if not (tests and any(axis in self.lanes for axis in index.free)):  # it may be a Python int
                    return Code(
                        f"tl.cast({conjunction([Code(test, COMPARISON) for test in tests]).text}, tl.int1)"
                    )
                return conjunction([Code(test, COMPARISON) for test in tests])
            case Load(buffer):
                wide = {torch.float32, torch.int64, torch.bool}
                return Code(self.load(node) + ("" if buffer.dtype in wide else f".to({TYPES[node.kind]})"))
            case Apply(op, operands, kind):
                alone = all(isinstance(each, Const) for each in operands[op == "where" :])
                return operation(op, kind, [self.value(each, alone or op == "pow") for each in operands])
        assert isinstance(node, Reduce), "a scan is written before its users"
        return self.window(node)

    def load(self, node: Load, padded: bool = False) -> str:
        """With `padded`, lanes past the end give the fill too; otherwise nothing may depend on them."""
        masks = self.masks(node) + [self.value(guard) for guard in node.guards]
        address = self.address(node)
        if not masks:
            return f"tl.load({address})"
        mask = conjunction(masks).text
        if not any(axis in self.lanes for axis in node.offset.free) and any(
            axis in self.lanes for axis in node.free
        ):
            address += f" + tl.zeros({self.shape(node)}, tl.int32)"  # a scalar address takes no tile of masks
        if len(mask) > LONGEST_INLINE // 2:
            mask = self.let("inside", mask).text
        fill = literal(node.fill).text if node.kind != "bool" else int(node.fill.value)
        return f"tl.load({address}, mask={mask}{f', other={fill}' if padded or node.guards else ''})"

    def store(self, node: Store) -> None:
        value = self.value(node.value, typed=True).text
        if len(value) > LONGEST_INLINE // 2 and not value.isidentifier():
            value = self.let(node.buffer.name, value).text
        masks = self.masks(node.offset)
        self.say(
            f"tl.store({self.address(node)}, {value}{f', mask={conjunction(masks).text}' if masks else ''})"
        )

    def address(self, node: Load | Store) -> str:
        if not node.offset.terms and not node.offset.constant:
            return f"{node.buffer.name}_ptr"
        offset = self.index(node.offset)
        if node.offset not in self.known and (len(offset.text) > LONGEST_INLINE // 2 or offset.binds == SUM):
            offset = self.known[node.offset] = self.let("offset", offset.text)
        return f"{node.buffer.name}_ptr + {offset.text}"

    def masks(self, node: Node) -> list[Code]:
        lanes = [
            self.lanes[axis] for axis in sorted(node.free, key=lambda axis: axis.serial) if axis in self.lanes
        ]
        return [Code(mask) for mask in dict.fromkeys(each.mask for each in lanes) if mask]

    def shape(self, node: Node | None = None) -> str:
        """Of a tile; its last dimension of two is 1 for a node that does not vary along it."""
        sizes = [block for _, block in self.tile]
        if node and sizes and sizes[-1] == "COLUMNS" and not node.free & set(self.tile[-1][0].axes):
            sizes = [*sizes[:-1], "1"] if len(sizes) > 1 else []
        return f"({', '.join(sizes)}{',' if len(sizes) == 1 else ''})"

    def window(self, node: Reduce) -> Code:
        self.hoist([node.body], node.axes)
        start = literal(identity(node.op, node.kind)).text
        total = self.let(NOUNS[node.op], f"tl.full({self.shape(node)}, {start}, {TYPES[node.kind]})")
        # Unrolling a window around other windows spills registers.
        nested = [each for each in walk(node.body) if isinstance(each, Reduce) and each not in self.known]
        budget = (
            MOST_UNROLLED // extent(axis for each in nested for axis in each.axes) // (4 if nested else 1)
        )
        with ExitStack() as loops:
            for number, axis in enumerate(node.axes):
                loop = "tl.static_range" if extent(node.axes[number:]) <= budget else "range"
                tap = Names(self.name.taken)(f"tap{number}" if len(node.axes) > 1 else "tap")
                loops.enter_context(self.scope(f"for {tap} in {loop}({axis.size}):"))
                self.known[axis] = Code(self.name(tap))
            self.say(combined(node.op, node.kind, total.text, self.value(node.body)))
        return total

    def index(self, index: Index) -> Code:
        """In 32 bits, but for the terms that could overflow them."""
        if index in self.known:
            return self.known[index]
        terms = dict(index.terms)
        parts: list[tuple[Code, int, int]] = []  # a variable, its coefficient and its size
        for lanes in dict.fromkeys(
            self.lanes[term] for term in terms if isinstance(term, Axis) and term in self.lanes
        ):
            axes = lanes.span.axes
            steps = [step * index.stride(axes[-1]) for step in dense_strides([axis.size for axis in axes])]
            if steps == [index.stride(axis) for axis in axes]:
                parts.append((Code(lanes.name), steps[-1], lanes.span.size))
                terms = {term: each for term, each in terms.items() if term not in axes}
        parts += [(self.term(term), each, term.size) for term, each in terms.items()]
        parts.sort(key=lambda part: (part[1] < 0, -abs(part[1]) * part[2]))
        wide = abs(index.constant) + sum(abs(each) * size for _, each, size in parts) >= INT32
        text = ""
        for code, each, size in parts:
            if wide and (not text or abs(each) * size >= INT32):
                code = Code(f"tl.cast({code.text}, tl.int64)")
            sign = (" - " if each < 0 else " + ") if text else (f"{index.constant} - " if each < 0 else "")
            text += sign + (code.text if abs(each) == 1 else f"{code.at(PRODUCT)} * {abs(each)}")
        if not parts:
            return Code(str(index.constant))
        if index.constant and parts[0][1] > 0:
            text += f" {'-' if index.constant < 0 else '+'} {abs(index.constant)}"
        return Code(text, ATOM if text.isidentifier() else SUM if " + " in text or " - " in text else PRODUCT)

    def term(self, term: Term) -> Code:
        if term not in self.known:
            match term:
                case Quotient(dividend, divisor):
                    self.known[term] = self.let(
                        "quotient", f"{self.index(dividend).at(PRODUCT)} // {divisor}"
                    )
                case Lookup(value):
                    assert isinstance(value, Expr)
                    self.known[term] = self.named(value)
                case Axis():
                    lanes = self.lanes[term]
                    number = lanes.span.axes.index(term)
                    text = digit(
                        lanes.name, extent(lanes.span.axes[number + 1 :]), term.size, first=not number
                    )
                    self.known[term] = self.let(f"{lanes.name}{number}", text)
        return self.known[term]


def digit(flat: str, step: int, size: int, first: bool) -> str:
    return flat + (f" // {step}" if step > 1 else "") + ("" if first else f" % {size}")


def conjunction(tests: Sequence[Code]) -> Code:
    if len(tests) < 2:
        return tests[0] if tests else Code("True")
    return Code(" & ".join(test.at(AND) for test in tests), AND)


def noun(node: Expr) -> str:
    if isinstance(node, Load):
        return node.buffer.name
    match node:
        case Apply("div", (Reduce("sum"), Const())):
            return "mean"
    if node.kind == "bool":
        return "inside" if isinstance(node, Within) else "holds"
    return NOUNS.get(node.op, node.op) if isinstance(node, Apply) else "position"
