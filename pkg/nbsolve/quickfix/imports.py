"""Reads a source's imports, and adds to them."""

import ast
import re
from collections.abc import Mapping
from types import ModuleType

from nbsolve.quickfix.code import Code, Edit
from nbsolve.quickfix.failure import Failure, bound_in
from nbsolve.quickfix.tables import table
from nbsolve.quickfix.values import is_a, loaded

_HEADER = re.compile(r"\s*%%|#!|#.*coding[:=]")


def import_statement(dotted: str, name: str) -> str:
    """The statement that binds `name` to the module or the member `dotted`."""
    module, _, last = dotted.rpartition(".")
    if last == name:
        return f"from {module} import {name}" if module else f"import {name}"
    if not module or table("imports")["aliases"].get(name) == dotted:
        return f"import {dotted} as {name}"
    return f"from {module} import {last} as {name}"


def add_import(code: Code, statement: str, before: ast.AST) -> Edit:
    """Puts the statement after the first run of imports if that precedes `before`, else at the top."""
    body = code.tree.body
    user = next(index for index, top in enumerate(body) if top in (before, *code.ancestors(before)))
    imports = [isinstance(top, ast.Import | ast.ImportFrom) for top in body[:user]] + [False]
    if any(imports):
        line = body[imports.index(False, imports.index(True)) - 1].end_lineno or 0
    elif ast.get_docstring(code.tree) is not None:
        line = body[0].end_lineno or 0
    else:
        line = max((n for n, text in enumerate(code.lines[:2], 1) if _HEADER.match(text)), default=0)
    if line >= body[user].lineno:  # statements joined by semicolons
        return Edit(code.start(body[user]), code.start(body[user]), statement + "; ")
    return Edit(code.starts[line], code.starts[line], statement + code.newline)


def imported_names(failure: Failure) -> Mapping[str, str]:
    """The dotted name behind each live module and each name that the source imports."""
    names = {
        name: vars(value).get("__name__", "")
        for name, value in list(failure.namespace.items())
        if issubclass(type(value), ModuleType) and not name.startswith("_")
    }
    for plain in failure.code.all(ast.Import):
        for alias in plain.names:
            top = alias.name.partition(".")[0]
            names[alias.asname or top] = alias.name if alias.asname else top
    for statement in failure.code.all(ast.ImportFrom):
        if not statement.level:
            names |= {a.asname or a.name: f"{statement.module}.{a.name}" for a in statement.names}
    return names


def dotted_name(node: ast.AST, names: Mapping[str, str]) -> str:
    """`numpy.linalg.norm` for `np.linalg.norm`. Empty for what does not start at an import."""
    if isinstance(node, ast.Attribute):
        owner = dotted_name(node.value, names)
        if is_a(module := loaded(owner), "module") and vars(module)["__name__"].startswith(
            owner.split(".")[0]
        ):
            owner = vars(module)["__name__"]  # `plt.cm` is `matplotlib.cm`
        return f"{owner}.{node.attr}" if owner else ""
    return names.get(node.id, "") if isinstance(node, ast.Name) else ""


def spell(failure: Failure, dotted: str, site: ast.AST) -> tuple[str, list[Edit]]:
    """How to write a dotted name at `site`: through the user's imports if possible, else with a new one."""
    if dotted.startswith("builtins."):
        return dotted.removeprefix("builtins."), []
    code = failure.code
    line = getattr(site, "lineno", 0)
    later = {alias.asname or alias.name for alias in code.all(ast.alias) if alias.lineno > line}
    known = [
        name + dotted.removeprefix(target)
        for name, target in imported_names(failure).items()
        if f"{dotted}.".startswith(f"{target}.") and (name in failure.namespace or name not in later)
    ]
    if known:
        return min(known, key=lambda text: text.count(".")), []
    module, _, last = dotted.rpartition(".")
    if last in failure.namespace and failure.namespace[last] is loaded(dotted):
        return last, []
    known_imports = table("imports")
    options = [
        (alias + dotted.removeprefix(home), f"import {home} as {alias}")
        for alias, home in known_imports["aliases"].items()
        if alias in known_imports["unmistakable"] and f"{dotted}.".startswith(f"{home}.")
    ]
    options += [(dotted, f"import {module or last}"), (last, import_statement(dotted, last))]
    taken = {*failure.namespace, *bound_in(code.tree)}
    for text, statement in options:
        if text.partition(".")[0] not in taken:
            return text, [add_import(code, statement, site)]
    raise LookupError(f"every name for {dotted} is taken")
