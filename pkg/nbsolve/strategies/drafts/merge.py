"""Puts a function that a model wrote into the user's file."""

import ast
import warnings
from collections.abc import Iterator

from nbsolve.strategies.drafts.parts import body_of, bound_by, free_in, head_of, signature_of, whole
from nbsolve.strategies.mutations.site import Definition, Function, Site, definitions
from nbsolve.syntax import as_python, lines_in_strings, lines_of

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
            if draft is None or not body_of(draft.function):
                return None
            merged = _merged(site, draft)
            compile(as_python(merged), "<draft>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError):  # the last two: nested too deeply
            return None
    return merged


def _draft(code: str, function: str) -> Site | None:
    code = code.replace("\r\n", "\n").rstrip() + "\n"
    first = next((line for line in lines_of(code) if line.strip()), "")
    code = _reindented(code, first.removesuffix(first.lstrip()), "")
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
    function, statements = site.function, site.module.body
    additions = _needed(site, draft)
    imports = "".join(draft.text(node) + "\n" for node in additions if isinstance(node, _Import))
    helpers = "".join(whole(draft, node) + "\n\n" for node in additions if not isinstance(node, _Import))
    methods = "".join("\n" + method for method in _new_methods(site, draft))
    top = next(node for node in statements if node.lineno <= function.lineno <= (node.end_lineno or 0))
    preamble = [node for node in statements[: statements.index(top)] if isinstance(node, _Import)]
    above = site.line_span(top)[0]
    below_imports = site.line_span(preamble[-1])[1] if preamble else above
    if imports and not preamble:
        imports += "\n\n"
    signature = signature_of(site)
    docstring = head_of(site)[len(signature) :]
    if _has_new_parameters(site, draft):
        signature = (site.indent(function) + signature_of(draft).lstrip()).replace("\n", site.newline)
    return "".join(
        (
            site.source[:below_imports],
            imports.replace("\n", site.newline),
            site.source[below_imports:above],
            helpers.replace("\n", site.newline),
            site.source[above : site.line_starts[function.lineno - 1]],
            signature + docstring,
            (_kept_imports(site, draft) + _body(site, draft) + methods).replace("\n", site.newline),
            site.source[site.line_span(function)[1] :],
        )
    )


def _has_new_parameters(site: Site, draft: Site) -> bool:
    def parameters(arguments: ast.arguments) -> list[str]:
        parts = ast.iter_child_nodes(arguments)
        return [part.arg if isinstance(part, ast.arg) else ast.dump(part) for part in parts]

    return parameters(site.function.args) != parameters(draft.function.args)


def _kept_imports(site: Site, draft: Site) -> str:
    """Those inside the user's function, where the draft relies on them as if they stood outside."""
    wanted = free_in(draft.function).difference(*map(bound_by, [*draft.module.body, *draft.function.body]))
    imports = (node for node in site.function.body if isinstance(node, _Import) and site.begins_line(node))
    return "".join(f"{site.indent(node)}{site.text(node)}\n" for node in imports if bound_by(node) & wanted)


def _body(site: Site, draft: Site) -> str:
    body, first = body_of(draft.function), site.function.body[0]
    indent = site.indent(first) if site.begins_line(first) else site.indent(site.function) + "    "
    if not draft.begins_line(body[0]):
        return "".join(f"{indent}{draft.text(statement)}\n" for statement in body)
    code = whole(draft, draft.function, decorators=False)[len(head_of(draft)) :]
    old = draft.indent(body[0])
    step, new_step = (
        old.removeprefix(draft.indent(draft.function)),
        indent.removeprefix(site.indent(site.function)),
    )
    return _reindented(code, old, indent, step, new_step)


def _reindented(code: str, old: str, new: str, step: str = "", new_step: str = "") -> str:
    """The statements at another depth, and with another `step` for each level. Strings stay as they are."""
    inside = lines_in_strings(ast.parse(f"if True:\n{code}" if old else code))
    lines = []
    for number, line in enumerate(lines_of(code), 2 if old else 1):
        text = line.lstrip(" \t")
        moves = number not in inside and text.strip() and line.startswith(old)
        deeper = line.removesuffix(text)[len(old) :]
        lines.append(new + deeper.replace(step, new_step) + text if moves else line)
    return "".join(lines)


def _needed(site: Site, draft: Site) -> list[ast.stmt]:
    """The draft's imports, helpers and constants that its function uses and the file lacks."""
    present = {name for statement in site.module.body for name in bound_by(statement)}
    offered = [
        statement
        for statement in draft.module.body
        if isinstance(statement, _Import | Definition | ast.Assign | ast.AnnAssign)
        and statement is not draft.path[0]
    ]
    kept = [draft.function] if _has_new_parameters(site, draft) else body_of(draft.function)
    wanted = free_in(draft.function) & set().union(*map(free_in, kept))
    needed: list[ast.stmt] = []
    while new := [node for node in offered if node not in needed and bound_by(node) & wanted - present]:
        needed += new
        wanted.update(*map(free_in, new))
    return [statement for statement in offered if statement in needed]


def _new_methods(site: Site, draft: Site) -> Iterator[str]:
    """The methods that the draft's method calls and the user's class lacks."""
    if len(site.path) > 1 and len(draft.path) > 1 and isinstance(site.path[-2], ast.ClassDef):
        present = {method.name for method in definitions(site.path[-2])}
        called = {node.attr for node in ast.walk(draft.path[-2]) if isinstance(node, ast.Attribute)}
        for method in definitions(draft.path[-2]):
            if method.name in called - present:
                yield _reindented(whole(draft, method), draft.indent(method), site.indent(site.function))
