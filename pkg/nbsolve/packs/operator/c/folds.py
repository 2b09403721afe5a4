"""The C variables that carry a reduction or a scan through its loop."""

from ..compiler.ir import Reduce, Scan, identity
from .code import Code
from .spelling import grouped, literal
from .vectors import Types, converted

COMBINED = {
    "sum": "{old} + {new}",
    "prod": "{old} * {new}",
    "max": "maximum_{kind}({new}, {old})",
    "min": "minimum_{kind}({new}, {old})",
}


class Carried:
    """One vector, or with `slots` an array of them, which the loops index with `t`."""

    def __init__(self, code: Code, slots: str | None) -> None:
        self.code, self.slots = code, slots

    def variable(self, kind: str, stem: str, start: str) -> str:
        if not self.slots:
            return self.code.declare(kind, start, stem)
        name = self.code.fresh(stem)
        self.code.line(f"{kind} {name}[{self.slots}];")
        self.each_slot(f"{name}[t] = {start};")
        return name

    def each_slot(self, statement: str) -> None:
        if self.slots:
            unroll = "UNROLL " if self.slots.isdigit() else ""
            statement = f"{unroll}for (i64 t = 0; t < {self.slots}; t++) {statement}"
        self.code.line(statement)

    def slot(self, name: str, index: str = "t") -> str:
        return f"{name}[{index}]" if self.slots else name


class Accumulator(Carried):
    def __init__(
        self, node: Reduce, types: Types, code: Code, slots: str | None = None, long: bool = False
    ) -> None:
        super().__init__(code, slots)
        self.node, self.kind = node, "vf" if node.body.kind == "float" else "vl"
        start = f"all_{self.kind}({literal(identity(node.op, node.body.kind))})"
        self.name = self.variable(self.kind, node.op.removeprefix("arg"), start)
        self.positions, self.position_kind, self.banked = None, types.of(node), None
        if node.op.startswith("arg"):
            last = f"all_{self.position_kind}({node.position.high})"
            self.positions = self.variable(self.position_kind, node.op, last)
        if long and node.op == "sum" and self.kind == "vf":
            self.banked = self.variable("vd", "total", "(vd){0}")

    def result(self, index: str = "t") -> str:
        return self.slot(self.positions or self.name, index)

    def add(self, new: str, valid: str | None = None, index: str = "t") -> None:
        old = self.slot(self.name, index)
        form = COMBINED[self.node.op]
        self.assign(old, form.format(old=old, new=grouped(new), kind=self.kind), valid)

    def add_product(self, a: str, b: str, valid: str | None) -> None:
        self.assign(self.result(), f"fma_vf({a}, {b}, {self.result()})", valid)

    def assign(self, old: str, new: str, valid: str | None) -> None:
        self.code.line(f"{old} = where_{self.kind}({valid}, {new}, {old});" if valid else f"{old} = {new};")

    def compete(self, new: str, position: str, valid: str | None = None, index: str = "t") -> None:
        assert self.positions
        best, best_at, kind = (
            self.slot(self.name, index),
            self.slot(self.positions, index),
            self.position_kind,
        )
        at = self.code.declare(kind, position, "at")
        order = f"{best}, {new}" if self.node.op == "argmax" else f"{new}, {best}"
        wins = f"wins_{self.kind}({new}, {best}, less_{self.kind}({order}), less_{kind}({at}, {best_at}))"
        wins = self.code.declare("vi", f"{wins} & ({valid})" if valid else wins, "wins")
        self.assign(best, new, wins)
        self.code.line(f"{best_at} = where_{kind}({wins}, {at}, {best_at});")

    def bank(self) -> None:
        self.each_slot(f"bank(&{self.slot(self.banked or '')}, &{self.result()});")

    def settle(self) -> None:
        if self.banked:
            self.each_slot(
                f"{self.result()} = CONVERT({self.slot(self.banked)} + CONVERT({self.result()}, vd), vf);"
            )

    def across_lanes(self) -> str:
        """Joins the slots and then the lanes, so that every lane of the first slot has the result."""
        names = [self.name, self.positions or self.name]
        if self.slots:
            with self.code.block(f"UNROLL for (int t = 1; t < {self.slots}; t++)"):
                self.join(*map(self.slot, names))
        with self.code.block("UNROLL for (int k = 1; k < LANES; k *= 2)"):
            value, position = (self.slot(name, "0") for name in names)
            self.join(f"swap_{self.kind}({value}, k)", f"swap_{self.position_kind}({position}, k)")
        return position

    def join(self, value: str, position: str) -> None:
        if self.positions:
            self.compete(self.code.declare(self.kind, value), position, index="0")
        else:
            self.add(value, index="0")


class Running(Carried):
    """A scan's total so far. For floats it is a double, as in eager."""

    def __init__(self, node: Scan, code: Code, slots: str | None) -> None:
        super().__init__(code, slots)
        self.node = node
        self.kind, self.wide = ("vf", "vd") if node.kind == "float" else ("vl", "vl")
        self.name = self.variable(self.wide, "carry", f"({self.wide}){{0}} + {int(node.op == 'prod')}")

    def advance(self, new: str) -> str:
        if not self.slots:
            return self.code.declare(self.kind, f"running_{self.node.op}_{self.kind}(&{self.name}, {new})")
        carry, symbol = self.slot(self.name), "+" if self.node.op == "sum" else "*"
        self.code.line(f"{carry} {symbol}= {converted(new, self.kind, self.wide)};")
        return self.code.declare(self.kind, converted(carry, self.wide, self.kind))
