"""Requests that a small model can answer: short, and with the reply begun for it."""

import ast
import re
from collections.abc import Sequence
from inspect import cleandoc
from itertools import takewhile
from textwrap import dedent

from nbsolve.models.protocol import Message, Request
from nbsolve.strategies.agreement import Reading
from nbsolve.strategies.drafts.parts import bound_by, free_in, head_of, signature_of, whole
from nbsolve.strategies.mutations.site import Function, Site, definitions
from nbsolve.syntax import first_line, lines_of

BATCH = 4
_FENCE, _OPENING = "```", "```python\n"
_FILE_HEADER = re.compile(r"#!|coding[:=]|copyright|licen[cs]e", re.IGNORECASE)
# Characters of one helper, of all of them, and of the check's output.
_HELPER, _CONTEXT, _FAILURE = 800, 2400, 600


def draft_request(
    goal: str, source: str, function: str, failure: str, drawn: int, readings: Sequence[Reading]
) -> Request:
    """The next batch of samples, after `drawn` of them.

    Batches take turns between mending the function and writing it from its docstring, which succeed on
    different faults. Where mutants pass, the first batch only writes on from the line that they suspect.
    """
    site = Site(source, function)
    head, code = head_of(site), whole(site, site.function, decorators=False)
    trusted = _trusted(site, readings)
    if len(trusted.strip()) > len(head.strip()):
        plan = [(False, trusted), (True, head), (False, head)]
    else:
        plan = [(True, head), (False, head)]
    mends, begun = plan[drawn // BATCH % len(plan)]
    body = code[len(head) :] if code.startswith(head) else None
    description = "" if site.docstring else _description(site)  # a docstring is in the begun reply
    if mends or not (site.docstring or description):
        shown = dedent(code if body is None else signature_of(site) + body)
        text = f"This function has a bug.\n{_FENCE}python\n{shown.rstrip()}\n{_FENCE}\n"
        text += f"This test fails:\n{failure.strip()[-_FAILURE:]}\nFix the bug."
    else:
        text = f"Write the Python function `{site.function.name}`, with no comments or tests."
    if description:
        text += f"\nIt is described as:\n{description}"
    if len(goal.split()) > 3:  # more than "fix it"
        text += f"\n{goal}"
    return Request(
        (Message("user", text.replace(site.newline, "\n")),),
        max_tokens=min(max(256, len(body or code) // 2), 2048),
        samples=BATCH,
        temperature=0.8,
        start=reply_begun(site, begun).rstrip(),
        stop=(_FENCE, *_after_the_function(site, code)),
    )


def drafted_code(request: Request, reply: str) -> str:
    """What a reply to `draft_request` holds, without its fence and without the words that ended it."""
    ending = max(filter(reply.endswith, request.stop), key=len, default="")
    return reply.removeprefix(_OPENING).removesuffix(ending)


def reply_begun(site: Site, lines: str) -> str:
    """A reply as far as these first lines of the function, after what it needs from its file."""
    return f"{_OPENING}{_context(site)}{dedent(_enclosure(site) + lines)}".replace(site.newline, "\n")


def _after_the_function(site: Site, code: str) -> list[str]:
    """How the next definition would begin. Left to go on, a small model invents the rest of the module."""
    indents = (site.indent(scope).removeprefix(site.indent(site.path[0])) for scope in site.path)
    stops = (f"\n{indent}{word}" for indent in indents for word in ("def ", "async def ", "class ", "@"))
    return [stop for stop in stops if stop not in code]  # a string of its own may hold code


def _trusted(site: Site, readings: Sequence[Reading]) -> str:
    """The function's whole lines before the first that one of the most natural mutants changes."""
    mutants = [reading for reading in readings if reading.origin == "quickfix" and reading.passed]
    if not mutants:
        return ""
    cheapest = min(mutant.cost for mutant in mutants)
    versions = [site.lines, *(lines_of(m.source) for m in mutants if m.cost <= cheapest + 1)]
    shared = takewhile(lambda row: len(set(row)) == 1, zip(*versions, strict=False))
    return "".join([row[0] for row in shared][site.function.lineno - 1 :])


def _description(site: Site) -> str:
    """What else the file says of the function: the comment above it or, if it is alone, the file's prose."""
    above = reversed(site.lines[: first_line(site.function) - 1])
    comment = [line.strip() for line in takewhile(lambda line: line.lstrip().startswith("#"), above)]
    if _FILE_HEADER.search("\n".join(comment)):
        comment = []
    if comment or list(definitions(site.module)) != [site.function]:
        return "\n".join(line.lstrip("# ") for line in reversed(comment))[-_HELPER:]
    values = (statement.value for statement in site.module.body if isinstance(statement, ast.Expr))
    prose = (value.value for value in values if isinstance(value, ast.Constant))
    return next((cleandoc(text)[:_HELPER] for text in prose if isinstance(text, str)), "")


def _context(site: Site) -> str:
    """The file's imports, constants and helpers that the function uses, as far as they fit."""
    used = free_in(site.function) - {site.path[0].name}
    text = ""
    for statement in site.module.body:
        if isinstance(statement, ast.Import | ast.ImportFrom | ast.Assign | ast.AnnAssign | Function):
            code = _as_far_as_used(site, statement, used) if bound_by(statement) & used else ""
            if len(code) > _HELPER:
                code = _outline(statement)
            if code and len(text + code) <= _CONTEXT:
                text += code + "\n\n\n"
    return text


def _as_far_as_used(site: Site, statement: ast.stmt, used: set[str]) -> str:
    """A small model finds a use for every name that it sees imported."""
    if not isinstance(statement, ast.ImportFrom):
        return site.text(statement)
    names = [alias for alias in statement.names if (alias.asname or alias.name) in used]
    return ast.unparse(ast.ImportFrom(statement.module, names, statement.level))


def _outline(statement: ast.stmt) -> str:
    return (
        f"def {statement.name}({ast.unparse(statement.args)}): ..." if isinstance(statement, Function) else ""
    )


def _enclosure(site: Site) -> str:
    """The scopes around the function, with the constructor that names a method's attributes."""
    text = ""
    for scope in site.path[:-1]:
        if isinstance(scope, Function):
            text += f"{site.indent(scope)}def {scope.name}({ast.unparse(scope.args)}):\n"
            continue
        text += f"{site.indent(scope)}class {scope.name}:\n"
        for method in definitions(scope):
            if method.name == "__init__" and method not in site.path and len(site.text(method)) <= _HELPER:
                text += whole(site, method) + "\n"
    return text
