"""Conditions on arrays and Series, written as if they were on single values."""

import ast
import re
from collections.abc import Iterator
from itertools import pairwise

from nbsolve.quickfix.code import Code, Edit, Fix, is_atom, name_of
from nbsolve.quickfix.failure import Failure
from nbsolve.quickfix.samples import sample
from nbsolve.quickfix.values import is_array, is_series

_COMPARISONS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_TESTS = {"between", "contains", "duplicated", "endswith", "isin", "isna", "isnull", "notna", "notnull"}
_TESTS |= {"startswith", "isnan", "isfinite"}
_ELEMENTWISE = _TESTS | {"abs", "exp", "log", "sqrt", "round"}
_ERRORS = r"truth value of an? \w+|'r?(and|or)_'|'bitwise_(and|or)'|operand type\(s\) for [&|]"


def scalar_logic(failure: Failure) -> Iterator[Fix]:
    if not failure.says(_ERRORS):
        return
    code, edits = failure.code, []
    for node in failure.nearby(ast.expr):
        parent = code.parents[node]
        if not (_is_mask(failure, node) and _is_used_as_array(code, node)):
            continue
        match node:
            case ast.BoolOp(operator, operands):
                for left, right in pairwise(operands):
                    word, sign = ("and", "&") if isinstance(operator, ast.And) else ("or", "|")
                    start = _between(code, left, right, word)
                    edits.append(Edit(start, start + len(word), sign))
                edits += [edit for operand in operands for edit in _bracket(code, operand)]
            case ast.UnaryOp(ast.Not(), operand):
                start = code.start(node)
                end = len(code.text) - len(code.text[start + len("not") :].lstrip(" "))
                edits += [Edit(start, end, "~"), *_bracket(code, operand)]
            case ast.Compare(left, [ast.In() | ast.NotIn() as operator], [right]):
                negation = "~" if isinstance(operator, ast.NotIn) else ""
                edits.append(code.replace(node, f"{negation}{code.operand(left)}.isin({code.of(right)})"))
            case ast.Compare(comparators=[_, _, *_]):
                if isinstance(parent, ast.BoolOp | ast.UnaryOp) and _bracket(code, node):
                    return  # the chain's halves would bind to their neighbours, not to each other
                edits += _split_chain(code, node)
    yield code.fix("conditions on arrays take `&`, `|`, `~` and `.isin`, each comparison in brackets", edits)


def _is_used_as_array(code: Code, node: ast.expr) -> bool:
    """Tested, returned or just shown, it may be meant as one truth value, with `any` or `all`."""
    while isinstance(user := code.parents[node], ast.BoolOp | ast.UnaryOp):
        node = user
    return not isinstance(user, ast.Expr | ast.Return) and getattr(user, "test", None) is not node


def _split_chain(code: Code, chain: ast.Compare) -> list[Edit]:
    """`a > 1 & b < 2`, which Python reads as `a > (1 & b) < 2`, and `1 < a < 2`."""
    edits = code.wrap(chain, "(", ")")
    for middle in chain.comparators[:-1]:
        if _is_bitwise(middle) and isinstance(middle, ast.BinOp):
            sign = "&" if isinstance(middle.op, ast.BitAnd) else "|"
            at = _between(code, middle.left, middle.right, sign)
            before, after = len(code.text[:at].rstrip()), len(code.text) - len(code.text[at + 1 :].lstrip())
            edits += [Edit(before, before, ")"), Edit(after, after, "(")]
        elif is_atom(middle) and not any(isinstance(node, ast.Call) for node in ast.walk(middle)):
            edits += code.wrap(middle, "", f") & ({code.of(middle)}")
        else:
            return []
    return edits


def _between(code: Code, left: ast.expr, right: ast.expr, operator: str) -> int:
    gap = re.sub(r"#.*", lambda comment: " " * len(comment[0]), code.text[code.end(left) : code.start(right)])
    return code.end(left) + gap.index(operator)


def _bracket(code: Code, operand: ast.expr) -> list[Edit]:
    before, after = code.text[: code.start(operand)].rstrip(), code.text[code.end(operand) :].lstrip()
    bare = isinstance(operand, ast.Compare | ast.BinOp) and not (
        before.endswith("(") and after.startswith(")")
    )
    return code.wrap(operand, "(", ")") if bare else []


def _is_bitwise(node: ast.AST) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)


def _is_mask(failure: Failure, node: ast.expr) -> bool:
    """Whether this is meant as an array of booleans. In `df.a == 1 or 2`, the `2` is not."""
    match node:
        case ast.BoolOp(_, operands):
            return all(_is_mask(failure, operand) for operand in operands)
        case ast.BinOp(left, _, right) if _is_bitwise(node):
            return _is_mask(failure, left) and _is_mask(failure, right)
        case ast.UnaryOp(ast.Not() | ast.Invert(), operand):
            return _is_mask(failure, operand)
        case ast.Compare(left, [ast.In() | ast.NotIn()], [right]):
            return is_series(sample(failure, left)) and type(failure.value(right)) in (list, tuple)
        case ast.Compare(left, operators, others):
            elementwise = all(isinstance(operator, _COMPARISONS) for operator in operators)
            return elementwise and any(_is_array(failure, side) for side in (left, *others))
        case ast.Call(callee):
            return name_of(callee) in _TESTS and _is_array(failure, node)
    value = failure.value(node)
    return is_array(value) and getattr(getattr(value, "dtype", None), "kind", "") == "b"


def _is_array(failure: Failure, node: ast.expr) -> bool:
    match node:
        case ast.BinOp(left, _, right):
            return _is_array(failure, left) or _is_array(failure, right)
        case ast.Attribute(ast.Attribute(owner, "dt" | "str")) | ast.Call(
            ast.Attribute(ast.Attribute(owner, "dt" | "str"))
        ):
            return _is_array(failure, owner)
        case ast.Call(callee, arguments) if name_of(callee) in _ELEMENTWISE:
            return any(
                _is_array(failure, part) for part in (getattr(callee, "value", callee), *arguments[:1])
            )
    return is_array(sample(failure, node))
