"""Finds the numbers in a controller's source that are its gains, and writes others in their place."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

# kp, KD, k_i, kp2, shoulder_kv, kp_wrist, p_gain, gains, stiffness
_NAME = re.compile(
    r"(?:^|_)(?:k_?([pdiv])s?\d*|(?:([pdi])_?)?gains?|(s)tiffness|(d)amping)(?:_|$)", re.IGNORECASE
)
_CONTAINERS = ("array", "asarray", "diag", "tensor", "float", "full", "field", "list", "tuple")


@dataclass(frozen=True)
class Gain:
    name: str
    term: str  # p, i or d
    value: float
    line: int
    span: tuple[int, int]  # in the line's UTF-8 bytes


def gains_in(source: str) -> list[Gain]:
    found = {}
    for name, value in _bindings(ast.parse(source)):
        if named := _NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", name)):
            letter = next(filter(None, named.groups()), "p").lower()
            term = {"v": "d", "s": "p"}.get(letter, letter)
            for node, number in _numbers(value):
                span = node.col_offset, node.end_col_offset or 0
                found[node.lineno, span] = Gain(name, term, number, node.lineno, span)
    return [found[place] for place in sorted(found)]


def with_gains(source: str, gains: Sequence[Gain], values: Sequence[float]) -> str:
    lines = source.encode().splitlines(keepends=True)
    for gain, value in reversed(list(zip(gains, values, strict=True))):
        if value != gain.value:
            line, (start, end) = lines[gain.line - 1], gain.span
            lines[gain.line - 1] = line[:start] + repr(value).encode() + line[end:]
    return b"".join(lines).decode()


def _bindings(tree: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """Each expression that is given a name: by an assignment, a default, a keyword or a key."""
    for node in ast.walk(tree):
        match node:
            case (
                ast.Assign(targets=[*_, target], value=value)
                | ast.AnnAssign(target=target, value=ast.expr() as value)
            ):
                yield from _assigned(target, value)
            case ast.keyword(arg=str(name), value=value):
                yield name, value
            case ast.Dict(keys=keys, values=values):
                pairs = zip(keys, values, strict=True)
                yield from ((str(key.value), each) for key, each in pairs if isinstance(key, ast.Constant))
            case ast.arguments():
                positional = zip([*node.posonlyargs, *node.args][::-1], node.defaults[::-1], strict=False)
                for parameter, default in (*positional, *zip(node.kwonlyargs, node.kw_defaults, strict=True)):
                    yield from [(parameter.arg, default)] if default else []


def _assigned(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    match target, value:
        case ((ast.Name(id=name) | ast.Attribute(attr=name)), _):
            yield name, value
        case ast.Tuple(elts=targets), ast.Tuple(elts=values):
            for pair in zip(targets, values, strict=False):
                yield from _assigned(*pair)


def _numbers(node: ast.expr) -> Iterator[tuple[ast.expr, float]]:
    """Those that scale the value, and so not a size, an index or an exponent."""
    parts: Sequence[ast.expr] = ()
    match node:
        case ast.Constant(value=int(number) | float(number)) if not isinstance(number, bool):
            yield node, number
        case ast.List(elts=elements) | ast.Tuple(elts=elements):
            parts = elements
        case ast.UnaryOp(operand=part) | ast.Lambda(body=part):
            parts = [part]
        case ast.BinOp(op=ast.Mult(), left=left, right=right):
            parts = [side for side in (left, right) if isinstance(side, ast.List | ast.Tuple)] or [
                left,
                right,
            ]
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in _CONTAINERS:
            given = [
                each.value
                for each in node.keywords
                if each.arg in ("default", "default_factory", "fill_value")
            ]
            parts = given or node.args[name == "full" :][:1]
    for part in parts:
        yield from _numbers(part)
