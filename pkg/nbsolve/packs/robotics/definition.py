"""The part of a file or a notebook that defines one thing."""

import ast
import re
import symtable
from collections.abc import Iterator
from contextlib import suppress

from nbsolve.packs import first_line, is_python, lines_of, parse

_CELL = re.compile(r"^(?=# %% \[\w+\] )", re.MULTILINE)  # as the workspace shows a notebook


def definition(text: str, expression: str, is_notebook: bool) -> str:
    """`text` with each line blank that `expression` does not rest on. Raises SyntaxError."""
    statements = list(_of_cells(text)) if is_notebook else ast.parse(text).body
    needed, kept = set(_read(symtable.symtable(expression, "", "eval"))), []
    tables = {each: symtable.symtable(ast.unparse(each), "", "exec") for each in statements}
    modules = {
        each.get_name() for table in tables.values() for each in table.get_symbols() if each.is_imported()
    }
    written = {each: _written(each, table, modules) for each, table in tables.items()}
    while more := [each for each in statements if each not in kept and written[each] & (needed | {"*"})]:
        kept += more
        needed.update(name for each in more for name in _read(tables[each]))
    numbers = {line for each in kept for line in range(first_line(each), (each.end_lineno or 0) + 1)}
    return "".join(line if number in numbers else "\n" for number, line in enumerate(lines_of(text), 1))


def _of_cells(text: str) -> Iterator[ast.stmt]:
    before = 0
    for cell in _CELL.split(text):
        marker, _, source = cell.partition("\n")
        with suppress(SyntaxError):  # it has defined nothing in the kernel either
            if marker.endswith("code") and is_python(source):
                yield from ast.increment_lineno(parse(source), before + 1).body
        before += len(lines_of(cell))


def _read(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (each.get_name() for each in table.get_symbols() if each.is_referenced() and each.is_global())
    for child in table.get_children():
        yield from _read(child)


def _written(statement: ast.stmt, table: symtable.SymbolTable, modules: set[str]) -> set[str]:
    """The names that it binds or whose objects it changes, and `*` if that may be any."""
    names = {each.get_name() for each in table.get_symbols() if each.is_assigned() or each.is_imported()}
    match statement:
        case ast.ImportFrom(module="__future__") | ast.ImportFrom(names=[ast.alias(name="*")]):
            return {"*"}
        case ast.Assign(targets=[target]) | ast.AugAssign(target=target):
            return names | {_owner(target)}
        case ast.Expr(value=ast.Call(func=ast.Attribute() as method)):
            return {"*"} if ast.unparse(method).startswith("sys.path.") else {_owner(method)} - modules
    return names


def _owner(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""
