"""Slips inside an expression: something wrong, something too many, or something left out."""

import ast
import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import combinations, pairwise

from nbsolve.strategies.mutations.site import COMMON, FAR_FETCHED, LIKELY, RARE, Edit, Site
from nbsolve.strategies.mutations.splice import ATOM, SIGN, SUM, between, binding, exchange, operand, replace

# For each operator, the ones most easily confused with it, and then others of its family.
_ORDER, _ARITHMETIC = "< <= > >= == !=", "+ - * / // % **"
OPERATORS: dict[type, tuple[str, str]] = {
    ast.Lt: ("<= >", _ORDER),
    ast.LtE: ("< >=", _ORDER),
    ast.Gt: (">= <", _ORDER),
    ast.GtE: ("> <=", _ORDER),
    ast.Eq: ("!=", _ORDER),
    ast.NotEq: ("==", _ORDER),
    ast.Is: ("is_not ==", ""),
    ast.IsNot: ("is !=", ""),
    ast.In: ("not_in", "=="),
    ast.NotIn: ("in", "!="),
    ast.Add: ("-", _ARITHMETIC),
    ast.Sub: ("+", _ARITHMETIC),
    ast.Mult: ("/ **", _ARITHMETIC),
    ast.Div: ("// *", _ARITHMETIC),
    ast.FloorDiv: ("/ %", _ARITHMETIC),
    ast.Mod: ("//", _ARITHMETIC),
    ast.Pow: ("*", _ARITHMETIC),
    ast.BitAnd: ("|", "^"),
    ast.BitOr: ("&", "^"),
    ast.BitXor: ("& |", "**"),
    ast.LShift: (">>", ""),
    ast.RShift: ("<<", ""),
    ast.And: ("or", ""),
    ast.Or: ("and", ""),
}
_SIBLINGS = (
    "min max sum len, any all, int float round abs, floor ceil round trunc, list set tuple sorted reversed, "
    "ord chr, sin cos tan, log log2 log10 exp, lower upper swapcase title capitalize, "
    "islower isupper, isalpha isdigit isalnum isspace, strip lstrip rstrip, startswith endswith, "
    "find rfind index rindex count, "
    "split rsplit, ljust rjust, append extend remove, add update discard, pop popleft, sort reverse, "
    "keys values items, union intersection difference, bisect_left bisect_right, mean median sum, "
    "argmin argmax, zeros ones, head tail, isna notna"
)


def expression_edits(site: Site, node: ast.expr) -> Iterator[Edit]:
    yield from _operators(site, node)
    yield from _orders(site, node)
    yield from _excess_items(site, node)
    yield from _groupings(site, node)
    for rewrite in (_constants, _names, _excess, _missing):
        for text, cost in rewrite(site, node):
            yield replace(site, node, text, cost)


def symbols(operator: ast.AST) -> Iterator[tuple[str, float]]:
    near, far = OPERATORS.get(type(operator), ("", ""))
    yield from ((symbol.replace("_", " "), COMMON) for symbol in near.split())
    yield from ((symbol, LIKELY) for symbol in far.split())


def _operators(site: Site, node: ast.expr) -> Iterator[Edit]:
    pairs: list[tuple[ast.AST, tuple[ast.expr, ast.expr]]] = []
    match node:
        case ast.BinOp():
            pairs = [(node.op, (node.left, node.right))]
        case ast.BoolOp():
            pairs = [(node.op, pair) for pair in pairwise(node.values)]
        case ast.Compare():
            pairs = list(zip(node.ops, pairwise([node.left, *node.comparators]), strict=True))
    for operator, (left, right) in pairs:
        for symbol, cost in symbols(operator):
            yield between(site, left, right, symbol, cost)


def _orders(site: Site, node: ast.expr) -> Iterator[Edit]:
    match node:
        case ast.BinOp(left=left, right=right) | ast.Compare(left, [ast.In() | ast.NotIn()], [right]):
            yield exchange(site, left, right, COMMON)
        case ast.IfExp():
            yield exchange(site, node.body, node.orelse, COMMON)
        case ast.Call(args=items) | ast.Tuple(elts=items) | ast.List(elts=items) if len(items) <= 5:
            yield from (exchange(site, left, right, COMMON) for left, right in combinations(items, 2))


def _groupings(site: Site, node: ast.expr) -> Iterator[Edit]:
    """Three operands in a row, bracketed the other way or without the middle one."""
    if not isinstance(node, ast.BinOp):
        return
    rows = []
    if isinstance(node.left, ast.BinOp):
        rows.append((node.left.left, node.left.op, node.left.right, node.op, node.right))
    if isinstance(node.right, ast.BinOp):
        rows.append((node.left, node.op, node.right.left, node.right.op, node.right.right))
    for left, first, middle, second, right in rows:
        a, b, c = (operand(site, part, ATOM) for part in (left, middle, right))
        one, two = _spelling(first), _spelling(second)
        regrouped = f"{a} {one} ({b} {two} {c})" if right is node.right else f"({a} {one} {b}) {two} {c}"
        yield replace(site, node, regrouped, LIKELY)
        yield replace(site, node, f"{a} {one} {c}", LIKELY)


def _spelling(operator: ast.operator) -> str:
    return ast.unparse(ast.BinOp(ast.Name("a"), operator, ast.Name("b"))).split()[1]


def _constants(site: Site, node: ast.expr) -> Iterator[tuple[str, float]]:
    match node:
        case ast.Constant(bool(value)):
            yield str(not value), COMMON
        case ast.Constant(int(value) | float(value)):
            stated = [int(digits) for digits in re.findall(r"\b\d{1,9}\b", site.docstring.split(">>>")[0])]
            others = [c for c in (0, 1, 2, *site.constants, *stated) if type(c) in (int, float)]
            yield from ((repr(other), COMMON) for other in (value + 1, value - 1))
            yield from ((repr(other), LIKELY) for other in (-value, *others))
        case ast.Constant(str(value)):
            quote = site.text(node)[-1]
            for other, cost in _strings(site, value):
                plain = quote not in other and repr(other)[1:-1] == other
                yield quote + other + quote if plain else repr(other), cost
        case ast.Constant(None):
            yield from ((empty, LIKELY) for empty in ("0", "False", "[]", '""'))
        case ast.List(elts=[]):
            yield from ((other, LIKELY) for other in ("None", "[[]]", "[0]", "[1]"))
    if isinstance(node, ast.Constant | ast.List):
        yield from ((name, LIKELY if name in site.unused else RARE) for name in site.variables)


def _strings(site: Site, value: str) -> Iterator[tuple[str, float]]:
    yield from ((word, COMMON) for word in get_close_matches(value, re.findall(r"\w+", site.docstring)))
    quoted = [found[1] for found in re.findall(r"""(["'`])(.{1,20}?)\1""", site.docstring)]
    used = [constant for constant in site.constants if isinstance(constant, str)]
    yield from ((other, LIKELY) for other in ("", " ", value.lower(), value.upper(), *used, *quoted))
    if len(value) == 1:
        yield from ((mark, LIKELY) for mark in dict.fromkeys(re.findall(r"[^\w\s]", site.docstring)))
    elif len(value) <= 20:
        yield from ((value[:i] + value[i + 1 :], LIKELY) for i in range(len(value)))


def _names(site: Site, node: ast.expr) -> Iterator[tuple[str, float]]:
    match node:
        case ast.Name(id=name) if name in site.variables:
            yield from ((other, COMMON) for other in site.variables)
            if isinstance(node.ctx, ast.Load):
                yield from ((other, RARE) for other in ("0", "1", *_terms(site)))
        case ast.Name(id=name):
            yield from ((other, COMMON) for other in _siblings(name))
        case ast.Attribute(value=owner, attr=name):
            used = [n.attr for n in site.parents if isinstance(n, ast.Attribute) and _same(n.value, owner)]
            yield from ((f"{operand(site, owner)}.{other}", COMMON) for other in (*_siblings(name), *used))
        case ast.Call() | ast.Subscript(ctx=ast.Load()) | ast.BinOp():
            yield from ((name, RARE) for name in site.variables)
            yield from ((f"-{name}", RARE) for name in site.variables)
    if isinstance(node, ast.Subscript):  # the wrong element is read or set
        others = (site.text(other) for other in site.parents if isinstance(other, ast.Subscript))
        yield from ((other, RARE) for other in dict.fromkeys(others))


def _siblings(name: str) -> list[str]:
    return [other for family in _SIBLINGS.split(",") if name in family.split() for other in family.split()]


def _same(one: ast.expr, other: ast.expr) -> bool:
    return isinstance(one, ast.Name) and isinstance(other, ast.Name) and one.id == other.id


def _terms(site: Site) -> list[str]:
    """Short expressions that the function has elsewhere: a fix often repeats one."""
    texts = (site.text(node) for node in site.parents if isinstance(node, ast.Call | ast.Subscript))
    return [text for text in dict.fromkeys(texts) if len(text) <= 20][:10]


def _excess(site: Site, node: ast.expr) -> Iterator[tuple[str, float]]:
    kept: list[ast.expr] = []
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub(), ast.Constant(1)):
            yield site.text(left), COMMON
        case ast.BinOp():
            kept = [node.left, node.right]
        case ast.UnaryOp():
            kept = [node.operand]
        case ast.IfExp():
            kept = [node.body, node.orelse]
        case ast.Subscript(ctx=ast.Load()):
            kept = [node.value]
        case ast.Call(func=ast.Attribute(value=owner)):
            kept = [owner, *node.args]
        case ast.Call():
            kept = node.args
        case ast.BoolOp():
            word = " and " if isinstance(node.op, ast.And) else " or "
            for dropped in node.values:
                rest = (operand(site, value, binding(node)) for value in node.values if value is not dropped)
                yield word.join(rest), LIKELY
    yield from ((site.text(part), LIKELY) for part in kept)


def _excess_items(site: Site, node: ast.expr) -> Iterator[Edit]:
    match node:
        case ast.Call():
            spans = sorted([*map(site.span, node.args), *map(site.span, node.keywords)])
        case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items) if len(items) <= 20:
            spans = [site.span(item) for item in items]
        case _:
            return
    for (start, end), (next_start, next_end) in pairwise(spans):
        yield Edit(start, next_start, "", LIKELY)
        yield Edit(end, next_end, "", LIKELY)


def _missing(site: Site, node: ast.expr) -> Iterator[tuple[str, float]]:
    parent = site.parents[node]
    if not _is_value(site, node):
        return
    if isinstance(node, ast.Attribute):  # a method that is named, and never called
        yield f"{site.text(node)}()", LIKELY
    if getattr(parent, "test", None) is node or isinstance(parent, ast.BoolOp) or _is_truth(node):
        yield f"not {operand(site, node, 5)}", LIKELY
        yield from _guards(site, node)
        return
    text, atom = site.text(node), operand(site, node)
    yield from ((f"{operand(site, node, SUM)} {step}", LIKELY) for step in ("+ 1", "- 1"))
    yield f"abs({text})", LIKELY if isinstance(node, ast.BinOp) else RARE
    yield f"-{operand(site, node, SIGN)}", RARE
    yield from ((f"{name}({text})", RARE) for name in ("len", "int", "str", "list", "set", "sorted", "sum"))
    yield from ((f"{atom}.{name}()", RARE) for name in ("lower", "strip"))
    yield from ((f"{atom}[{part}]", RARE) for part in ("1:", ":-1", "::-1", "0"))
    yield f"max(0, {text})", RARE
    for name in site.variables if isinstance(node, ast.Name) else site.unused:
        yield from ((f"{atom}[{part}]", FAR_FETCHED) for part in (f":{name}", f"{name}:", name))
        yield from ((f"{operand(site, node, SIGN)} {sign} {name}", FAR_FETCHED) for sign in "+-*")
    for name in site.variables if isinstance(parent, ast.Return | ast.Assign) else ():
        yield f"{name} + {operand(site, node, SUM + 1)}", FAR_FETCHED
    match node:
        case ast.Call(func=ast.Name("range"), args=[stop]):
            yield f"range(1, {site.text(stop)})", LIKELY
        case ast.Call(func=ast.Name("sorted") | ast.Attribute(attr="sort"), keywords=[]):
            yield text[:-1] + (", " if node.args else "") + "reverse=True)", LIKELY


def _guards(site: Site, node: ast.expr) -> Iterator[tuple[str, float]]:
    """The empty case, for what a condition or its branch takes apart."""
    owners = (n.value for n in ast.walk(site.parents[node]) if isinstance(n, ast.Subscript | ast.Attribute))
    for name in dict.fromkeys(n.id for n in owners if isinstance(n, ast.Name) and n.id in site.variables):
        yield f"{name} and {operand(site, node, 4)}", RARE
        yield f"not {name} or {operand(site, node, 3)}", RARE


def _is_truth(node: ast.expr) -> bool:
    return isinstance(node, ast.Compare) or isinstance(getattr(node, "op", None), ast.Not)


def _is_value(site: Site, node: ast.expr) -> bool:
    """Is it computed data, rather than a literal, a target or a function's name?"""
    parent = site.parents[node]
    if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del) or getattr(parent, "func", None) is node:
        return False
    if isinstance(node, ast.Name):
        return node.id in site.variables
    return not isinstance(node, ast.Constant | ast.Slice | ast.Starred | ast.Lambda | ast.JoinedStr)
