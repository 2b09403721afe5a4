"""Slips in whole statements: one too many, one left out, or one in the wrong place."""

import ast
from collections.abc import Iterator

from nbsolve.strategies.mutations.expressions import symbols
from nbsolve.strategies.mutations.site import COMMON, FAR_FETCHED, LIKELY, RARE, Definition, Edit, Site
from nbsolve.strategies.mutations.splice import between, exchange
from nbsolve.syntax import lines_in_strings, lines_of

_Block = ast.If | ast.For | ast.While


def statement_edits(site: Site, node: ast.stmt) -> Iterator[Edit]:
    yield from _wrong(site, node)
    if site.begins_line(node) and not site.text(node).startswith("elif"):
        yield from _excess(site, node)
        yield from _misplaced(site, node)
        yield from _missing(site, node)


def _wrong(site: Site, node: ast.stmt) -> Iterator[Edit]:
    start, end = site.span(node)
    match node:
        case ast.AugAssign():
            for symbol, cost in (*symbols(node.op), ("", LIKELY)):
                yield between(site, node.target, node.value, f"{symbol}=", cost)
        case ast.Assign(targets=[target]):
            yield from (between(site, target, node.value, symbol, LIKELY) for symbol in ("+=", "-="))
            kept = f"({site.text(target)}, {site.text(node.value)})"
            yield from (Edit(*site.span(node.value), best + kept, RARE) for best in ("max", "min"))
        case ast.Break() | ast.Continue():
            yield from (Edit(start, end, word, COMMON) for word in ("break", "continue"))
        case ast.Expr(value=ast.Call() as call):
            yield Edit(start, start, "return ", LIKELY)
            if isinstance(call.func, ast.Attribute):  # the result of `text.strip()` was thrown away
                yield Edit(start, start, f"{site.text(call.func.value)} = ", LIKELY)
        case ast.If() if site.text(node).startswith("if"):
            yield Edit(start, start + len("if"), "while", LIKELY)
            yield Edit(start, start, "el", LIKELY)
        case ast.If():
            yield Edit(start, start + len("el"), "", LIKELY)
        case ast.While():
            yield Edit(start, start + len("while"), "if", LIKELY)


def _excess(site: Site, node: ast.stmt) -> Iterator[Edit]:
    if not _is_removable(node):
        return
    before = _previous(site, node)
    if before in site.parents and _is_removable(before):
        yield Edit(site.line_span(before)[0], site.line_span(node)[1], "", RARE)
    yield Edit(*site.line_span(node), "", RARE if isinstance(node, _Block) else LIKELY)
    if isinstance(node, ast.If) and not node.orelse and site.begins_line(node.body[0]):
        yield Edit(*site.line_span(node), _moved(site, node.body, site.indent(node)), RARE)


def _is_removable(node: ast.stmt) -> bool:
    return not any(isinstance(part, ast.Raise | ast.Assert | Definition) for part in ast.walk(node))


def _block(site: Site, node: ast.stmt) -> list[ast.stmt]:
    fields = ast.iter_fields(site.parents[node])
    return next(value for _, value in fields if isinstance(value, list) and node in value)


def _previous(site: Site, node: ast.stmt) -> ast.stmt | None:
    block = _block(site, node)
    return None if node is block[0] else block[block.index(node) - 1]


def _misplaced(site: Site, node: ast.stmt) -> Iterator[Edit]:
    parent, before = site.parents[node], _previous(site, node)
    if before in site.parents:
        yield exchange(site, before, node, LIKELY)
    if isinstance(before, _Block):
        yield Edit(*site.line_span(node), _moved(site, [node], site.indent(before.body[0])), LIKELY)
    if isinstance(parent, _Block) and before and node is _block(site, node)[-1]:
        yield Edit(*site.line_span(node), _moved(site, [node], site.indent(parent)), LIKELY)


def _missing(site: Site, node: ast.stmt) -> Iterator[Edit]:
    start, end = site.line_span(node)
    if isinstance(node, ast.While):  # a loop that never advances
        tested = (name.id for name in ast.walk(node.test) if isinstance(name, ast.Name))
        for name in dict.fromkeys(name for name in tested if name in site.variables):
            for step in ("+= 1", "-= 1"):
                yield Edit(end, end, f"{site.indent(node.body[0])}{name} {step}{site.newline}", LIKELY)
    if isinstance(loop := site.parents[node], ast.For | ast.While):  # a variable that is never updated
        for name in _never_set_in(site, loop):
            for other in site.variables:
                yield Edit(end, end, f"{site.indent(node)}{name} = {other}{site.newline}", FAR_FETCHED)
    if isinstance(node, ast.If) and isinstance(site.parents[node], ast.For | ast.While):
        yield Edit(end, end, f"{site.indent(node.body[0])}break{site.newline}", RARE)
    if isinstance(node, ast.Expr | ast.AugAssign):  # it should depend on a value that nothing reads
        indent = site.indent(node)
        body = _moved(site, [node], indent + ("\t" if "\t" in indent else "    "))
        for name in site.unused:
            for other in site.variables:
                for symbol in ("==", "!="):
                    yield Edit(start, end, f"{indent}if {other} {symbol} {name}:{site.newline}{body}", RARE)


def _never_set_in(site: Site, loop: ast.stmt) -> list[str]:
    """The variables that begin as a constant, which is how one starts that a loop should carry along."""
    begun = [
        node.targets[0].id
        for node in site.parents
        if isinstance(node, ast.Assign)
        and isinstance(node.targets[0], ast.Name)
        and isinstance(node.value, ast.Constant)
        and node.lineno < loop.lineno
    ]
    updated = {n.id for n in ast.walk(loop) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return [name for name in dict.fromkeys(begun) if name not in updated]


def _moved(site: Site, block: list[ast.stmt], indent: str) -> str:
    """The statements' lines at another depth."""
    old, inside = site.indent(block[0]), set().union(*map(lines_in_strings, block))
    lines = lines_of(site.source[site.line_span(block[0])[0] : site.line_span(block[-1])[1]])
    return "".join(
        indent + line[len(old) :] if line.startswith(old) and number not in inside else line
        for number, line in enumerate(lines, (block[-1].end_lineno or 0) - len(lines) + 1)
    )
