"""Signs that code is not what its author meant. True fixes tend to remove them, and lucky ones add them."""

import ast
from itertools import pairwise

_Jump = ast.Return | ast.Break | ast.Continue | ast.Raise


def oddities(tree: ast.AST) -> int:
    """How many unused names, pointless operations and unreachable statements the code has."""
    bound: set[str] = set()
    read: set[str] = set()
    count = 0
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            (read if isinstance(node.ctx, ast.Load) else bound).add(node.id)
        elif isinstance(node, ast.arg):
            bound.add(node.arg)
        elif isinstance(node, ast.expr):
            count += _is_pointless(node)
        elif isinstance(node, ast.stmt):
            count += _is_idle(node) + _dead_ends(node)
    return count + len(bound - read - {"self", "cls", "_"})


def _is_pointless(node: ast.expr) -> bool:
    match node:
        case ast.Compare(left=left, comparators=[right]):
            return _equal(left, right) or (_is_literal(left) and _is_literal(right))
        case ast.Compare(ops=operators):  # a chain runs one way
            return all(
                any(isinstance(op, way) for op in operators) for way in (ast.Lt | ast.LtE, ast.Gt | ast.GtE)
            )
        case ast.Tuple(elts=items) | ast.Set(elts=items) if len(items) > 2:
            return any(_equal(left, right) for left, right in pairwise(items))
        case ast.BinOp(op=ast.Sub() | ast.Div() | ast.FloorDiv() | ast.Mod()) if _equal(
            node.left, node.right
        ):
            return True
        case ast.BinOp(left=ast.Constant(0), op=ast.Add() | ast.Mult()) | ast.BinOp(
            ast.Constant(1), ast.Mult()
        ):
            return True
        case ast.BinOp(
            ast.BinOp(op=ast.Add() | ast.Sub(), right=ast.Constant()), ast.Add() | ast.Sub(), right
        ):
            return _is_literal(right)
        case ast.BinOp():
            return _is_neutral(node.op, node.right)
        case ast.IfExp():
            return _is_literal(node.test) or _equal(node.body, node.orelse)
        case ast.UnaryOp(operand=ast.UnaryOp() | ast.Compare()):
            return True
        case ast.BoolOp():
            return any(_equal(left, right) for left, right in pairwise(node.values))
    return False


def _is_idle(node: ast.stmt) -> bool:
    match node:
        case ast.Assign(targets=[target]):
            return _equal(target, node.value)
        case ast.AugAssign():
            return _is_neutral(node.op, node.value)
        case ast.If():
            return _is_literal(node.test)
        case ast.For():
            return isinstance(node.body[-1], _Jump)
        case ast.While():  # nothing in the loop can change its condition
            tested = {name.id for name in ast.walk(node.test) if isinstance(name, ast.Name)}
            return bool(tested) and not tested & _touched(node)
    return False


def _touched(loop: ast.While) -> set[str]:
    names = set()
    for node in ast.walk(loop):
        match node:
            case (
                ast.Name(name, ast.Store())
                | ast.Attribute(ast.Name(name))
                | ast.Subscript(ast.Name(name), _, ast.Store() | ast.Del())
            ):
                names.add(name)
    return names


def _dead_ends(node: ast.stmt) -> int:
    blocks = (getattr(node, "body", []), getattr(node, "orelse", []))
    return sum(isinstance(statement, _Jump) for block in blocks for statement in block[:-1])


def _is_neutral(operator: ast.operator, right: ast.expr) -> bool:
    match operator, right:
        case (_, ast.Constant(0)) | (ast.Mult() | ast.Div() | ast.FloorDiv() | ast.Pow(), ast.Constant(1)):
            return True
    return False


def _is_literal(node: ast.expr) -> bool:
    return isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant)


def _equal(one: ast.expr, other: ast.expr) -> bool:
    if isinstance(one, ast.Name) and isinstance(other, ast.Name):
        return one.id == other.id
    return type(one) is type(other) and ast.dump(one) == ast.dump(other)
