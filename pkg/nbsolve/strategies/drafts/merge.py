"""Puts a function that a model wrote into the user's file."""

import ast
import textwrap
import warnings
from collections.abc import Iterator

from nbsolve.strategies.mutations.site import Definition, Function, Site, definitions
from nbsolve.syntax import lines_of, parse

_Import = ast.Import | ast.ImportFrom


def with_function(source: str, function: str, code: str) -> str | None:
    """The file with the function's body from `code`, and whatever new imports and helpers that needs.

    The user's decorators, docstring and layout stay, as does the signature unless its parameters changed.
    None if `code` does not define the function, or does not compile.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the compiler's remarks on a draft are of no use to the user
        site = Site(source, function)
        try:
            draft = _draft(code, function)
            if draft is None:
                return None
            merged = _merged(site, draft)
            parse(merged)
        except (SyntaxError, ValueError):
            return None
    return merged


def body_of(function: Function) -> list[ast.stmt]:
    return function.body[ast.get_docstring(function) is not None :]


def head_of(site: Site) -> str:
    """From `def` to the end of the docstring, or of the signature, in whole lines."""
    function = site.function
    start = site.line_starts[function.lineno - 1]
    first, body = function.body[0], body_of(function)
    if not site.begins_line(first):
        return site.source[start : site.span(first)[0]].rstrip() + site.newline
    if not body or first is not body[0]:
        return site.source[start : site.line_span(first)[1]].rstrip("\r\n") + site.newline
    lines = lines_of(site.source[start : site.line_span(first)[0]])
    while lines[-1].strip()[:1] in ("", "#"):
        lines.pop()
    return "".join(lines)


def bound_by(statement: ast.stmt) -> set[str]:
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return {statement.name}
        case ast.Import() | ast.ImportFrom():
            return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    return {n.id for n in ast.walk(statement) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


def free_in(node: ast.AST) -> set[str]:
    """The names that the code reads but does not bind."""
    names = [name for name in ast.walk(node) if isinstance(name, ast.Name)]
    local = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    local |= {arg.arg for arg in ast.walk(node) if isinstance(arg, ast.arg)}
    return {name.id for name in names} - local


def reindented(code: str, old: str, new: str) -> str:
    """The statements at another depth. Lines inside a string stay as they are."""
    tree = ast.parse(f"if True:\n{code}" if old else code)
    strings = (node for node in ast.walk(tree) if isinstance(node, ast.Constant | ast.JoinedStr))
    inside = {line for node in strings for line in range(node.lineno + 1, (node.end_lineno or 0) + 1)}
    return "".join(
        new + line[len(old) :] if number not in inside and line.strip() and line.startswith(old) else line
        for number, line in enumerate(lines_of(code), 2 if old else 1)
    )


def _draft(code: str, function: str) -> Site | None:
    code = textwrap.dedent(code.replace("\r\n", "\n")).rstrip() + "\n"
    names = list(_qualified(ast.parse(code), ""))
    short = function.rpartition(".")[2]
    matches = [name for name in names if name == function] or [n for n in names if n.split(".")[-1] == short]
    return Site(code, matches[0]) if matches else None


def _qualified(scope: ast.AST, prefix: str) -> Iterator[str]:
    for node in {node.name: node for node in definitions(scope)}.values():
        if isinstance(node, Function):
            yield prefix + node.name
        yield from _qualified(node, f"{prefix}{node.name}.")


def _merged(site: Site, draft: Site) -> str:
    function = site.function
    additions = _needed(site, draft)
    imports = "".join(draft.text(node) + "\n" for node in additions if isinstance(node, _Import))
    helpers = "".join(_lines(draft, node) + "\n\n" for node in additions if not isinstance(node, _Import))
    top = next(n for n in site.module.body if n.lineno <= function.lineno <= (n.end_lineno or 0))
    preamble = [n for n in site.module.body[: site.module.body.index(top)] if isinstance(n, _Import)]
    above = site.line_span(top)[0]
    below_imports = site.line_span(preamble[-1])[1] if preamble else above
    if imports and not preamble:
        imports += "\n\n"
    methods = "".join("\n" + method for method in _new_methods(site, draft))
    return "".join(
        (
            site.source[:below_imports],
            imports.replace("\n", site.newline),
            site.source[below_imports:above],
            helpers.replace("\n", site.newline),
            site.source[above : site.line_starts[function.lineno - 1]],
            _head(site, draft),
            (_body(site, draft) + methods).replace("\n", site.newline),
            site.source[site.line_span(function)[1] :],
        )
    )


def _head(site: Site, draft: Site) -> str:
    head = head_of(site)
    if _parameters(site.function) == _parameters(draft.function):
        return head
    start, colon = site.line_starts[site.function.lineno - 1], draft.function.body[0]
    signature = draft.source[draft.span(draft.function)[0] : draft.span(colon)[0]].rstrip()
    docstring = head[site.line_span(site.function.body[0])[0] - start :] if site.docstring else ""
    return (site.indent(site.function) + signature + "\n").replace("\n", site.newline) + docstring


def _parameters(function: Function) -> list[str]:
    arguments = function.args
    defaults = [ast.dump(value) for value in (*arguments.defaults, *arguments.kw_defaults) if value]
    return [node.arg for node in ast.iter_child_nodes(arguments) if isinstance(node, ast.arg)] + defaults


def _body(site: Site, draft: Site) -> str:
    body, first = body_of(draft.function), site.function.body[0]
    if not body:
        raise SyntaxError("the function has no body")
    indent = site.indent(first) if site.begins_line(first) else site.indent(site.function) + "    "
    if not draft.begins_line(body[0]):
        return "".join(f"{indent}{draft.text(statement)}\n" for statement in body)
    start = draft.line_starts[draft.function.lineno - 1] + len(head_of(draft))
    code = draft.source[start : draft.line_span(draft.function)[1]]
    code = reindented(code, draft.indent(body[0]), indent)
    if "\t" not in indent:
        return code
    return "".join(_with_tabs(line) for line in lines_of(code))


def _with_tabs(line: str) -> str:
    depth = len(line) - len(line.lstrip(" \t"))
    return line[:depth].replace("    ", "\t") + line[depth:] if line.startswith("\t") else line


def _needed(site: Site, draft: Site) -> list[ast.stmt]:
    """The draft's imports, helpers and constants that its function uses and the file lacks."""
    present = {name for statement in site.module.body for name in bound_by(statement)}
    offered = [
        statement
        for statement in draft.module.body
        if isinstance(statement, _Import | Definition | ast.Assign | ast.AnnAssign)
        and statement is not draft.path[0]
    ]
    used = [*body_of(draft.function), draft.function.args]
    if _parameters(site.function) == _parameters(draft.function):
        used.pop()
    wanted = free_in(draft.function) & {
        n.id for part in used for n in ast.walk(part) if isinstance(n, ast.Name)
    }
    needed: list[ast.stmt] = []
    while new := [node for node in offered if node not in needed and bound_by(node) & wanted - present]:
        needed += new
        wanted.update(*map(free_in, new))
    return [statement for statement in offered if statement in needed]


def _new_methods(site: Site, draft: Site) -> Iterator[str]:
    if len(site.path) > 1 and len(draft.path) > 1 and isinstance(site.path[-2], ast.ClassDef):
        present = {method.name for method in definitions(site.path[-2])}
        for method in definitions(draft.path[-2]):
            if method.name not in present:
                yield reindented(_lines(draft, method), draft.indent(method), site.indent(site.function))


def _lines(site: Site, statement: ast.stmt) -> str:
    start, end = site.line_span(statement)
    return site.source[start:end]
