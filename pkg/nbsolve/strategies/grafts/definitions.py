"""Merges a reply into Python source by name, so that nothing that it leaves out is lost."""

import ast
import re
from collections.abc import Iterator, Sequence
from textwrap import dedent, indent

from nbsolve.strategies.drafts import with_function
from nbsolve.strategies.drafts.parts import body_of, bound_by
from nbsolve.strategies.grafts.lines import into_text, is_diff, patched
from nbsolve.strategies.mutations.site import Definition, Function, definitions
from nbsolve.syntax import first_line, lines_of, parse

_Import = ast.Import | ast.ImportFrom
_Named = Definition | ast.Assign | ast.AnnAssign
_Scope = ast.Module | ast.ClassDef


def functions_of(scope: ast.AST, prefix: str = "") -> dict[str, Function]:
    """Functions and methods by qualified name, without those nested in a function."""
    found: dict[str, Function] = {}
    for node in definitions(scope):
        if isinstance(node, ast.ClassDef):
            found |= functions_of(node, f"{prefix}{node.name}.")
        else:
            found[prefix + node.name] = node
    return found


def into_module(source: str, blocks: Sequence[str], goal: str) -> list[str]:
    """The readings of a reply, the most cautious first."""
    old = _tree(source)
    parts = [block for block in blocks if (tree := _tree(block)) and _names(tree) and not is_diff(block)]
    if not old or not parts:
        code = blocks[-1]
        if old and not _tree(code) and not is_diff(code) and not patched(source, code):
            return [code]  # it cannot pass, and its trial tells the model why
        return [into_text(source, code)]
    # Beside a block of definitions, one that has none only shows how to use them.
    parts = [part for part in parts if functions_of(parse(part))] or parts
    code = max(parts, key=len)
    new = parse(code)
    lost = _names(old) - _names(new) | {name for name in _stubs(new) if name not in _stubs(old)}
    kept = {ast.dump(node) for node in old.body} & {ast.dump(node) for node in new.body}
    described = _documented(old) <= _documented(new)
    imports = all(ast.dump(node) in kept for node in old.body if isinstance(node, _Import))
    if not lost and described and imports and _acts(new) >= _acts(old):
        return [code]
    if not functions_of(new) and not _names(new) & _names(old) and (inner := patched(source, code)):
        return [inner]  # a line from inside a function
    merged = source
    for part in parts:
        merged = merge(merged, part)
    # Dropping an import may be the fix. A definition goes only if the goal names it.
    may_be_whole = _acts(new) >= _acts(old) and lost <= set(re.findall(r"[\w.]*\w", goal))
    return [text for text in (merged, code if may_be_whole else source) if text != source] or [source]


def merge(source: str, code: str) -> str:
    """`source` with each import, constant, function and class of `code` in place of its namesake, or added."""
    source = source if source.endswith("\n") or not source else source + "\n"
    for owner, node in _units(parse(code), ""):
        source = _placed(source, code, owner, node, parse(source))
    return source


def _units(scope: _Scope, owner: str) -> Iterator[tuple[str, ast.stmt]]:
    for node in scope.body:
        if isinstance(node, _Import | _Named):
            yield owner, node
        if isinstance(node, ast.ClassDef):  # once the class is there, each member takes its place in it
            yield from _units(node, f"{owner}{node.name}.")


def _placed(source: str, code: str, owner: str, node: ast.stmt, module: ast.Module) -> str:
    if isinstance(node, Function) and not owner and node.name not in (known := functions_of(module)):
        owners = [
            name for name in known if name.endswith(f".{node.name}")
        ]  # a method, offered without its class
        owner = owners[0].removesuffix(node.name) if len(owners) == 1 and _is_method(node) else ""
    scope: _Scope = module
    for name in owner.split(".")[:-1]:
        scope = next(each for each in scope.body if isinstance(each, ast.ClassDef) and each.name == name)
    if any(ast.dump(each) == ast.dump(node) for each in scope.body):
        return source
    kind = _Import if isinstance(node, _Import) else _Named
    namesakes = [each for each in scope.body if isinstance(each, kind) and _same_target(each, node)]
    # A property and its setter have one name.
    old = next(
        (each for each in namesakes if _decorators(each) == _decorators(node)),
        namesakes[0] if namesakes else None,
    )
    if old and ((isinstance(old, ast.ClassDef) and isinstance(node, ast.ClassDef)) or _is_stub(node)):
        return source
    if isinstance(old, Function) and isinstance(node, Function) and len(namesakes) == 1:
        keeps_decorators = _decorators(node) in ([], _decorators(old))
        if keeps_decorators and (text := with_function(source, owner + node.name, _text(code, node))):
            return text
    lines = lines_of(source)
    margin = re.sub(r"\S.*", "", lines[first_line(scope.body[0]) - 1], flags=re.DOTALL) if scope.body else ""
    text = indent(_text(code, node), margin)
    if old:
        return "".join([*lines[: first_line(old) - 1], text, *lines[old.end_lineno or 0 :]])
    at = _place_for(node, scope)
    gap = "" if not isinstance(node, Definition) else "\n" if owner else "\n\n"
    if lines:
        text = gap + text if at else text + gap
    return "".join([*lines[:at], text, *lines[at:]])


def _place_for(node: ast.stmt, scope: _Scope) -> int:
    """The line that something new goes after: the last of its kind that comes before its first use."""
    earlier = _Import if isinstance(node, _Import) else _Import | _Named
    at = scope.body[0].end_lineno or 0 if ast.get_docstring(scope) else 0
    for each in scope.body:
        read = {name.id for name in ast.walk(each) if isinstance(name, ast.Name)}
        if read & bound_by(node) and not (isinstance(each, Function) and isinstance(node, Function)):
            break
        if isinstance(each, earlier):
            at = each.end_lineno or at
    return at or (first_line(scope.body[0]) - 1 if scope.body else 0)


def _same_target(old: ast.stmt, new: ast.stmt) -> bool:
    return bool(bound_by(new)) and bound_by(old) <= bound_by(new) and bool(bound_by(old))


def _names(module: ast.Module) -> set[str]:
    named = (node for node in module.body if isinstance(node, _Named))
    return {*functions_of(module), *(name for node in named for name in bound_by(node))}


def _documented(module: ast.Module) -> set[str]:
    parts: dict[str, ast.Module | Function] = {"": module, **functions_of(module)}
    return {name for name, part in parts.items() if ast.get_docstring(part)}


def _stubs(module: ast.Module) -> set[str]:
    return {name for name, function in functions_of(module).items() if _is_stub(function)}


def _is_stub(node: ast.stmt) -> bool:
    """As in `def keep(): ...  # unchanged`."""
    return isinstance(node, Function) and all(ast.unparse(part) in ("...", "pass") for part in body_of(node))


def _is_method(node: Function) -> bool:
    return bool(node.decorator_list) or [arg.arg for arg in node.args.args[:1]] in (["self"], ["cls"])


def _acts(module: ast.Module) -> bool:
    """Whether it does more than define things, as a script does."""
    body = module.body[ast.get_docstring(module) is not None :]
    return not all(isinstance(node, _Import | _Named) for node in body)


def _decorators(node: ast.stmt) -> list[str]:
    return [ast.unparse(decorator) for decorator in getattr(node, "decorator_list", ())]


def _text(code: str, node: ast.stmt) -> str:
    return dedent("".join(lines_of(code)[first_line(node) - 1 : node.end_lineno]))


def _tree(code: str) -> ast.Module | None:
    try:
        return parse(code)
    except SyntaxError:
        return None
