"""Puts the code of a reply into its target. A reply may be all of the target, or only the part that changes."""

import ast
import re
from collections.abc import Sequence
from itertools import pairwise, takewhile
from textwrap import dedent

from nbsolve.strategies.drafts import with_function
from nbsolve.strategies.mutations.site import definitions
from nbsolve.syntax import lines_of, parse
from nbsolve.task import Cell
from nbsolve.workspace.statements import Statement, split_at, statements


def functions_of(scope: ast.AST, prefix: str = "") -> dict[str, ast.FunctionDef | ast.AsyncFunctionDef]:
    """Functions and methods by qualified name, without those nested in a function."""
    found: dict[str, ast.FunctionDef | ast.AsyncFunctionDef] = {}
    for node in definitions(scope):
        if isinstance(node, ast.ClassDef):
            found |= functions_of(node, f"{prefix}{node.name}.")
        else:
            found[prefix + node.name] = node
    return found


def into_file(source: str, code: str) -> str:
    try:
        old, new = parse(source), parse(dedent(code))
    except SyntaxError:
        return code
    known = functions_of(old)
    offered = [full for name in functions_of(new) if (full := _resolved(name, list(known)))]
    whole = _defined(old) <= _defined(new) and _acts(new) >= _acts(old)
    if whole or not offered:
        return code
    merged: str | None = source
    for function in offered:
        merged = merged and with_function(merged, function, code)
    return merged or code


def into_cell(cell: Cell, source: str, code: str) -> str:
    """`source` is the cell as the model saw it."""
    try:
        new = statements(code)
    except SyntaxError:
        return code.rstrip()
    line, column = cell.failed_at  # quick fixes may have added imports above it
    ran, rest = split_at(source, (line + source.count("\n") - cell.source.count("\n"), column))
    if not new or not rest:
        return code.rstrip()
    if not cell.error:
        return _with_check(source, rest, code, new)
    keys = {statement.key for statement in new}
    bound = {name for statement in new for name in statement.binds}
    lines = lines_of(source.rstrip() + "\n")
    if _only_defines(new) and bound & {name for statement in ran for name in statement.binds}:
        return into_file(source, code).rstrip()
    # A reply that leaves out all that came before or after the failure stands for the failing part alone.
    kept = [statement for statement in ran if not statement.is_import]
    lacks_start = (
        ran and not any(s.key in keys for s in ran) and not any(s.binds & bound - rest[0].binds for s in kept)
    )
    later = rest[1:]
    lacks_end = (
        later
        and not any(s.key in keys or s.binds & bound - rest[0].binds for s in later)
        and len(new) <= len(ran) * (not lacks_start) + 1 + sum(s.is_import for s in new)
    )
    header = re.match(r"\s*%%.*\n", source)
    start = (
        "".join(lines[: rest[0].first_line - 1])
        if lacks_start
        else header[0]
        if header and "%%" not in code
        else ""
    )
    end = (
        "".join(lines[rest[0].last_line :])
        if lacks_end
        else _text(source, [s for s in rest if _is_assert(s) and s.key not in keys])
    )
    return (start + code + end).rstrip()


def _with_check(body: str, checks: Sequence[Statement], code: str, new: Sequence[Statement]) -> str:
    """The body of `%%solve`, with the code after whatever sets it up and before whatever tests it."""
    keys = {statement.key for statement in checks}
    own = [statement for statement in new if statement.key not in keys and not _is_assert(statement)]
    functions = {s.node.name for s in own if isinstance(s.node, ast.FunctionDef | ast.ClassDef)}
    kept = [
        s
        for s in checks
        if _is_assert(s) or not (isinstance(s.node, ast.FunctionDef | ast.ClassDef) and s.binds & functions)
    ]
    bound = {name for statement in own if not statement.is_import for name in statement.binds}
    setup = list(takewhile(lambda statement: not _is_assert(statement) and not statement.reads & bound, kept))
    parts = (_text(body, setup), _text(code, own), _text(body, kept[len(setup) :]))
    return "\n\n".join(part.strip("\n") for part in parts if part)


def _text(source: str, chosen: Sequence[Statement]) -> str:
    """The statements as they were typed, each with the comments and blank lines above it."""
    lines, whole = lines_of(source.rstrip() + "\n"), statements(source)
    starts = {statement.first_line: earlier.last_line for earlier, statement in pairwise(whole)}
    numbers = {
        n for s in chosen for n in range(min(starts.get(s.first_line, 0), s.first_line - 1), s.last_line)
    }
    return "".join(lines[number] for number in sorted(numbers))


def _is_assert(statement: Statement) -> bool:
    return any(isinstance(node, ast.Assert) for node in ast.walk(statement.node)) and not isinstance(
        statement.node, ast.FunctionDef | ast.ClassDef
    )


def _only_defines(new: Sequence[Statement]) -> bool:
    return all(statement.is_import or isinstance(statement.node, ast.FunctionDef) for statement in new)


def _resolved(name: str, known: Sequence[str]) -> str | None:
    """A method may be offered without its class."""
    matches = [name] if name in known else [full for full in known if full.rpartition(".")[2] == name]
    return matches[0] if len(matches) == 1 else None


def _acts(module: ast.Module) -> bool:
    """Whether it does more than define things, as a script does."""
    body = module.body[ast.get_docstring(module) is not None :]
    return any(isinstance(node, ast.Expr | ast.Assert | ast.If | ast.For | ast.With) for node in body)


def _defined(module: ast.Module) -> set[str]:
    names = {*functions_of(module), *(node.name for node in definitions(module))}
    assignments = (node for node in module.body if isinstance(node, ast.Assign | ast.AnnAssign))
    stored = (name for node in assignments for name in ast.walk(node) if isinstance(name, ast.Name))
    imports = (
        alias for node in module.body if isinstance(node, ast.Import | ast.ImportFrom) for alias in node.names
    )
    used = {node.id for node in ast.walk(module) if isinstance(node, ast.Name)}
    return (
        names
        | {name.id for name in stored if isinstance(name.ctx, ast.Store)}
        | ({a.asname or a.name for a in imports} & used)
    )
