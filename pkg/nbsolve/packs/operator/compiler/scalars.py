"""Builds scalar expressions, with their kinds agreed and the trivial ones folded away."""

from collections.abc import Iterable
from functools import reduce

from .index import Index, Lookup, Node
from .ir import COMPARISONS, LOGIC, MATH, Apply, Const, Expr, Kind, Load, Within, const, rewriter

Operand = Expr | float
KINDS: tuple[Kind, ...] = ("bool", "int", "float")


def kind_of_operand(operand: Operand) -> Kind:
    if isinstance(operand, Expr):
        return operand.kind
    return "bool" if isinstance(operand, bool) else "int" if isinstance(operand, int) else "float"


def widest(operands: Iterable[Operand]) -> Kind:
    return max(map(kind_of_operand, operands), key=KINDS.index)


def convert(operand: Operand, kind: Kind) -> Expr:
    if not isinstance(operand, Expr):
        return const(operand, kind)
    if operand.kind == kind:
        return operand
    if isinstance(operand, Const) and abs(operand.value) < 2**63:
        return const(operand.value, kind)
    return apply("ne", operand, 0) if kind == "bool" else Apply("cast", (operand,), kind)


def apply(op: str, *operands: Operand) -> Expr:
    kind = "float" if op in MATH else "bool" if op in LOGIC else widest([*operands, 0])
    converted = tuple(convert(operand, kind) for operand in operands)
    match op, converted:
        case ("mul", (Const(1), other)) | ("mul" | "div", (other, Const(1))):
            return other
        case ("add", (Const(0), other)) | ("add" | "sub", (other, Const(0))):
            return other
    return Apply(op, converted, "bool" if op in COMPARISONS else kind)


def where(condition: Operand, then: Operand, otherwise: Operand) -> Expr:
    kind = widest([then, otherwise])
    test = convert(condition, "bool")
    if isinstance(test, Const):
        return convert(then if test.value else otherwise, kind)
    return Apply("where", (test, convert(then, kind), convert(otherwise, kind)), kind)


def guarded(bounds: Iterable[tuple[Index, int]], body: Expr, otherwise: Operand) -> Expr:
    """`body` where each index is in range(size), else `otherwise`; out of range, `body` loads nothing."""
    guards = tuple(Within(index, size) for index, size in bounds if index.low < 0 or index.high >= size)
    otherwise = convert(otherwise, body.kind)
    if not guards:
        return body
    if any(guard.index.high < 0 or guard.index.low >= guard.size for guard in guards):
        return otherwise
    if (
        isinstance(body, Load)
        and isinstance(otherwise, Const)
        and (not body.guards or body.fill is otherwise)
    ):
        return Load(body.buffer, body.offset, tuple(dict.fromkeys(body.guards + guards)), otherwise)
    return masked(guards, body, otherwise)


def masked(guards: tuple[Within, ...], body: Expr, otherwise: Operand) -> Expr:
    """As `guarded`, but always by selecting, so that users with different fills share their loads."""

    def guard(node: Node) -> Node:
        if not isinstance(node, Load):
            return node
        # A load that moves with none of the guarded axes is as safe outside the bounds as inside.
        needed = tuple(each for each in guards if each.free & node.offset.free)
        return Load(node.buffer, node.offset, tuple(dict.fromkeys(node.guards + needed)), node.fill)

    tests: tuple[Expr, ...] = guards
    return where(reduce(lambda a, b: apply("and", a, b), tests), rewriter(rule=guard)(body), otherwise)


def lookup(value: Expr, size: int) -> Index:
    """Clamps, to stay in bounds. The delivered guards send an index that is out of range to eager."""
    return Index.of(Lookup(apply("minimum", apply("maximum", value, 0), size - 1), size))
