"""Slow pandas idioms, rewritten with no model. Each is only a candidate: the proof decides."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy

from nbsolve.packs import first_line
from nbsolve.quickfix.code import Code, Edit, Fix

_TEXT_METHODS = ("lower", "upper", "strip", "lstrip", "rstrip", "title", "startswith", "endswith", "replace")
_ARITHMETIC = ast.Add | ast.Sub | ast.Mult | ast.Div | ast.FloorDiv | ast.Mod | ast.Pow
_COLUMNS, _RECORDS = (
    "Work on whole columns, not row by row",
    "Go through plain records, not a Series for each row",
)
_MAX_BRANCHES = 8

Function = ast.Lambda | ast.FunctionDef


class _Irregular(Exception):
    """The code has no counterpart on whole columns."""


def rewrites(source: str) -> Iterator[Fix]:
    """All places at once and in their best form, and then less."""
    code = Code(source)
    calls = [call for call in code.all(ast.Call) if getattr(call.func, "attr", "") in ("apply", "map")]
    places = [[*_on_columns(code, call), *_on_records(code, call)] for call in calls]
    places += [list(_loop_on_records(code, loop)) for loop in code.all(ast.For)]
    places = [ways for ways in places if ways]
    choices = [[ways[0] for ways in places], [ways[-1] for ways in places]] if places else []
    choices += [[way] for ways in places for way in ways]
    for choice in choices:
        edits = [edit for _, edit in choice]
        note = "; ".join(dict.fromkeys(note for note, _ in choice))
        yield code.fix(note, [*_imports(code, edits), *edits])


def _imports(code: Code, edits: Sequence[Edit]) -> list[Edit]:
    imports = [node for node in code.tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    had = {alias.asname for node in imports for alias in node.names}
    wanted = [
        f"import {module} as {short}{code.newline}"
        for short, module in (("np", "numpy"), ("pd", "pandas"))
        if short not in had
        and f"{short}." not in code.text
        and any(f"{short}." in edit.text for edit in edits)
    ]
    is_head = ast.get_docstring(code.tree) is not None
    body = [node for node in code.tree.body[is_head:] if getattr(node, "module", "") != "__future__"]
    start = code.starts[first_line(body[0]) - 1]
    gap = "" if body[0] in imports else code.newline
    return [Edit(start, start, "".join(wanted) + gap)] if wanted else []


def _applied(code: Code, call: ast.Call) -> tuple[ast.expr, Function, bool] | None:
    """The table or column, the function of one argument that is applied to it, and whether that is by rows."""
    options = [(keyword.arg, getattr(keyword.value, "value", None)) for keyword in call.keywords]
    if len(call.args) != 1 or options not in ([], [("axis", 1)], [("axis", "columns")]):
        return None
    assert isinstance(call.func, ast.Attribute)
    [given], subject = call.args, call.func.value
    named = [node for node in code.all(ast.FunctionDef) if node.name == getattr(given, "id", None)]
    function = named[0] if len(named) == 1 and not named[0].decorator_list else given
    is_lookup = not any(isinstance(node, ast.Call) for node in ast.walk(subject))  # it will be repeated
    if is_lookup and isinstance(function, Function) and len(function.args.args) == 1:
        return subject, function, bool(options)
    return None


def _on_columns(code: Code, call: ast.Call) -> Iterator[tuple[str, Edit]]:
    if not (found := _applied(code, call)):
        return
    subject, function, by_rows = found
    body = [ast.Return(function.body)] if isinstance(function, ast.Lambda) else function.body
    with suppress(_Irregular):
        whole = _Columns(function.args.args[0].arg, subject, by_rows).of(_expression(body, {}, _MAX_BRANCHES))
        text, parent = ast.unparse(whole), code.parents[call]
        is_column = isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Subscript)
        if "np.where" in text and not is_column:
            text = f"pd.Series({text}, index={code.of(subject)}.index)"
        is_bare = isinstance(parent, ast.stmt) or isinstance(whole, ast.Call | ast.Subscript)
        yield _COLUMNS, code.replace(call, text if is_bare else f"({text})")


def _on_records(code: Code, call: ast.Call) -> Iterator[tuple[str, Edit]]:
    if (
        (found := _applied(code, call))
        and found[2]
        and _only_keyed(code, found[1], found[1].args.args[0].arg)
    ):
        table, function = code.of(found[0]), code.of(call.args[0])
        records = f'map({function}, {table}.to_dict("records"))'
        yield _RECORDS, code.replace(call, f"pd.Series(list({records}), index={table}.index)")


def _loop_on_records(code: Code, loop: ast.For) -> Iterator[tuple[str, Edit]]:
    match loop:
        case ast.For(
            target=ast.Tuple(elts=[_, ast.Name(id=row)]),
            iter=ast.Call(func=ast.Attribute(value=ast.Name(id=table), attr="iterrows")),
        ):
            if _only_keyed(code, loop, row):
                yield _RECORDS, code.replace(loop.iter, f'zip({table}.index, {table}.to_dict("records"))')
            else:
                yield (
                    _RECORDS,
                    code.replace(loop.iter, f"zip({table}.index, {table}.itertuples(index=False))"),
                )


def _only_keyed(code: Code, scope: ast.AST, row: str) -> bool:
    """Whether the row is never asked for an attribute, which a dict would not have."""
    uses = (node for node in ast.walk(scope) if isinstance(node, ast.Name) and node.id == row)
    return not any(isinstance(code.parents.get(use), ast.Attribute) for use in uses)


def _expression(body: Sequence[ast.stmt], known: Mapping[str, ast.expr], room: int) -> ast.expr:
    """Assignments, branches and returns as one expression."""
    match body:
        case [ast.Return(value=ast.expr() as value), *_]:
            return _inlined(value, known)
        case [ast.Expr(value=ast.Constant()), *rest]:
            return _expression(rest, known, room)
        case [ast.Assign(targets=[ast.Name(id=name)], value=value), *rest]:
            return _expression(rest, {**known, name: _inlined(value, known)}, room)
        case [ast.If(test=test, body=then, orelse=otherwise), *rest] if room:
            one, other = (_expression([*branch, *rest], known, room - 1) for branch in (then, otherwise))
            return ast.IfExp(_inlined(test, known), one, other)
    raise _Irregular


def _inlined(value: ast.expr, known: Mapping[str, ast.expr]) -> ast.expr:
    class Inliner(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return known.get(node.id, node)

    inlined: ast.expr = Inliner().visit(deepcopy(value))
    return inlined


class _Columns:
    def __init__(self, item: str, subject: ast.expr, by_rows: bool) -> None:
        self._item, self._subject, self._by_rows = item, subject, by_rows

    def of(self, node: ast.expr) -> ast.expr:
        if not any(getattr(part, "id", "") == self._item for part in ast.walk(node)):
            if any(isinstance(part, ast.Call) for part in ast.walk(node)):
                raise _Irregular  # it may give something else for each row
            return node
        match node:
            case ast.Name() if not self._by_rows:
                return self._subject
            case (
                ast.Subscript(value=ast.Name(id=name), slice=ast.Constant(value=str(key)))
                | ast.Attribute(value=ast.Name(id=name), attr=key)
            ) if self._by_rows and name == self._item:
                return ast.Subscript(self._subject, ast.Constant(key))
            case ast.BinOp(left=left, op=operator, right=right) if isinstance(operator, _ARITHMETIC):
                return ast.BinOp(self.of(left), operator, self.of(right))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return ast.UnaryOp(ast.USub(), self.of(operand))
            case ast.Compare(
                left=left, ops=[ast.In()], comparators=[ast.List() | ast.Tuple() | ast.Set() as among]
            ):
                return _call(self.of(left), "isin", among)
            case ast.Compare(
                left=left, ops=[ast.Eq() | ast.NotEq() | ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()]
            ):
                return ast.Compare(self.of(left), node.ops, list(map(self.of, node.comparators)))
            case ast.BoolOp(op=operator, values=[first, *others]) if all(map(_is_test, node.values)):
                joined = self.of(first)
                for other in others:
                    joined = ast.BinOp(
                        joined, ast.BitAnd() if isinstance(operator, ast.And) else ast.BitOr(), self.of(other)
                    )
                return joined
            case ast.IfExp(test=test, body=one, orelse=other):
                return _call(ast.Name("np"), "where", *map(self.of, (test, one, other)))
            case ast.Call(func=ast.Name(id="abs"), args=[value]):
                return ast.Call(node.func, [self.of(value)], [])
            case ast.Call(func=ast.Name(id="len"), args=[value]):
                return _call(ast.Attribute(self.of(value), "str"), "len")
            case ast.Call(func=ast.Attribute(value=value, attr=method), keywords=[]) if (
                method in _TEXT_METHODS
            ):
                return _call(ast.Attribute(self.of(value), "str"), method, *map(self.of, node.args))
        raise _Irregular


def _is_test(node: ast.expr) -> bool:
    return isinstance(node, ast.Compare) or (isinstance(node, ast.BoolOp) and all(map(_is_test, node.values)))


def _call(owner: ast.expr, method: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(owner, method), list(arguments), [])
