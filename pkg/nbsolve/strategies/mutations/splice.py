"""Edits that put new text in an expression's place, with no more brackets than it needs."""

import ast
import re
from functools import lru_cache

from nbsolve.strategies.mutations.site import Edit, Located, Site

# fmt: off
_BINDING: dict[type, int] = {  # how tightly each construct holds its operands
    ast.NamedExpr: 0, ast.Yield: 0, ast.YieldFrom: 0, ast.Lambda: 1, ast.IfExp: 2, ast.comprehension: 2,
    ast.Or: 3, ast.And: 4, ast.Not: 5, ast.Compare: 6, ast.BitOr: 7, ast.BitXor: 8, ast.BitAnd: 9,
    ast.LShift: 10, ast.RShift: 10, ast.Add: 11, ast.Sub: 11,
    ast.Mult: 12, ast.Div: 12, ast.FloorDiv: 12, ast.Mod: 12, ast.MatMult: 12,
    ast.USub: 13, ast.UAdd: 13, ast.Invert: 13, ast.Pow: 14, ast.Await: 15, ast.Starred: 15,
}
# fmt: on
SUM, SIGN, ATOM = 11, 13, 16


def binding(node: ast.AST) -> int:
    kind = node.op if isinstance(node, ast.BinOp | ast.BoolOp | ast.UnaryOp) else node
    return _BINDING.get(type(kind), ATOM)


def operand(site: Site, node: ast.expr, needs: int = ATOM) -> str:
    """The node's text, fit for a place that `needs` so tight a binding."""
    return _bracketed(site.text(node), needs)


def replace(site: Site, node: ast.expr, text: str, cost: float) -> Edit:
    start, end = site.span(node)
    if isinstance(node, ast.GeneratorExp):  # its brackets may be those of a call
        return Edit(start, end, f"({text})", cost)
    return Edit(start, end, text if _enclosed(site, node) else _bracketed(text, _needs(site, node)), cost)


def exchange(site: Site, left: Located, right: Located, cost: float) -> Edit:
    (start, gap), (middle, end) = site.span(left), site.span(right)
    first, second = site.text(right), site.text(left)
    if isinstance(left, ast.expr) and isinstance(right, ast.expr):
        first, second = replace(site, left, first, cost).text, replace(site, right, second, cost).text
    return Edit(start, end, first + site.source[gap:middle] + second, cost)


def between(site: Site, left: Located, right: Located, symbol: str, cost: float) -> Edit:
    """Another operator between two operands."""
    start, end = site.span(left)[1], site.span(right)[0]
    found = re.match(r"(?:[\s()\\]|#.*)*((?:is|not)\s+(?:not|in)\b|\w+|[^\s\w()]+)", site.source[start:end])
    assert found
    if symbol[0].isalpha() and not found[1][0].isalpha():
        symbol = symbol if found[0][0].isspace() else f" {symbol} "
    return Edit(start + found.start(1), start + found.end(1), symbol, cost)


def _needs(site: Site, node: ast.expr) -> int:
    match parent := site.parents[node]:
        case ast.Attribute(value=head) | ast.Subscript(value=head) | ast.Call(func=head) if head is node:
            return ATOM
        case ast.BinOp(left=left, op=op) if left is node and not isinstance(op, ast.Pow):
            return binding(parent)
    return binding(parent) + 1 if binding(parent) < ATOM else 0


def _enclosed(site: Site, node: ast.expr) -> bool:
    start, end = site.span(node)
    return site.source[start - 1] == "(" and site.source[end : end + 1] == ")"


@lru_cache(maxsize=1024)
def _bracketed(text: str, needs: int) -> str:
    try:
        tree = ast.parse(text, mode="eval").body
    except SyntaxError:  # it runs over several lines, or is starred
        return text if text.startswith("*") else f"({text})"
    bare = tree.col_offset == 0
    loose = binding(tree) < needs or (needs and isinstance(tree, ast.Tuple) and text[0] != "(")
    return f"({text})" if bare and loose else text
