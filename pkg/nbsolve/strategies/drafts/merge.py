"""Puts a function that a model wrote into the user's file."""

import ast
import warnings
from collections.abc import Iterator

from nbsolve.strategies.drafts.parts import body_of, bound_by, free_in, head_of, signature_of, whole
from nbsolve.strategies.mutations.site import Function, Site, definitions
from nbsolve.syntax import as_python, lines_in_strings, lines_of

_Import = ast.Import | ast.ImportFrom


def with_function(source: str, function: str, code: str) -> str | None:
    """The file with the function's body from `code`.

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
    function = site.function
    signature = signature_of(site)
    docstring = head_of(site)[len(signature) :]
    if _has_new_parameters(site, draft):
        signature = (site.indent(function) + signature_of(draft).lstrip()).replace("\n", site.newline)
    body = (_kept_imports(site, draft) + _body(site, draft)).replace("\n", site.newline)
    start, end = site.line_starts[function.lineno - 1], site.line_span(function)[1]
    return site.source[:start] + signature + docstring + body + site.source[end:]


def _has_new_parameters(site: Site, draft: Site) -> bool:
    def parameters(arguments: ast.arguments) -> list[str]:
        parts = ast.iter_child_nodes(arguments)
        return [part.arg if isinstance(part, ast.arg) else ast.dump(part) for part in parts]

    return parameters(site.function.args) != parameters(draft.function.args)


def _kept_imports(site: Site, draft: Site) -> str:
    """Those inside the user's function, where the draft relies on them as if they stood outside."""
    wanted = free_in(draft.function).difference(*map(bound_by, draft.function.body))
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
