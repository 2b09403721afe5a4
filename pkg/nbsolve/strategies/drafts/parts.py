"""The parts of a definition, as text and as names."""

import ast
import io
import tokenize

from nbsolve.strategies.mutations.site import Function, Site
from nbsolve.syntax import lines_of


def whole(site: Site, statement: ast.stmt, *, decorators: bool = True) -> str:
    """The statement in whole lines."""
    start, end = site.line_span(statement)
    return site.source[start if decorators else site.line_starts[statement.lineno - 1] : end]


def signature_of(site: Site) -> str:
    """From `def` to the colon, and any comment after it, in whole lines."""
    code = whole(site, site.function, decorators=False)
    depth = 0
    for token in tokenize.generate_tokens(io.StringIO(code, newline=None).readline):
        depth += (token.string in ("(", "[", "{")) - (token.string in (")", "]", "}"))
        if token.string == ":" and not depth:
            break
    *lines, last = lines_of(code)[: token.end[0]]
    if not site.begins_line(site.function.body[0]):
        last = last[: token.end[1]] + site.newline
    return "".join(lines) + last


def head_of(site: Site) -> str:
    """The signature and the docstring, in whole lines."""
    signature, first = signature_of(site), site.function.body[0]
    if ast.get_docstring(site.function) is None or not site.begins_line(first):
        return signature
    start = site.line_starts[site.function.lineno - 1]
    return site.source[start : site.line_span(first)[1]].rstrip("\r\n") + site.newline


def body_of(function: Function) -> list[ast.stmt]:
    return function.body[ast.get_docstring(function) is not None :]


def bound_by(statement: ast.stmt) -> set[str]:
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return {statement.name}
        case ast.Import() | ast.ImportFrom():
            return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
        case ast.If() | ast.Try():  # such as a conditional import
            inner = [node for node in ast.walk(statement) if isinstance(node, ast.stmt)][1:]
            return set().union(*map(bound_by, inner))
    return {n.id for n in ast.walk(statement) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


def free_in(node: ast.AST) -> set[str]:
    """The names that the code reads but does not bind."""
    names = [name for name in ast.walk(node) if isinstance(name, ast.Name)]
    local = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    local |= {arg.arg for arg in ast.walk(node) if isinstance(arg, ast.arg)}
    return {name.id for name in names} - local
