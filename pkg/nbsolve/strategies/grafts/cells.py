"""Makes a whole cell of a reply."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise, takewhile

from nbsolve.strategies.grafts.definitions import merge
from nbsolve.strategies.grafts.lines import is_diff, patched
from nbsolve.strategies.mutations.site import Definition
from nbsolve.syntax import lines_of
from nbsolve.task import Cell
from nbsolve.workspace.statements import Statement, split_at, statements


def into_cell(cell: Cell, source: str, blocks: Sequence[str]) -> str:
    """`source` is the cell as the model saw it."""
    code = max(
        blocks, key=lambda block: SequenceMatcher(None, source, block).ratio() if cell.error else len(block)
    )
    line, column = cell.failed_at  # quick fixes may have added imports above it
    ran, rest = split_at(source, (line + source.count("\n") - cell.source.count("\n"), column))
    try:
        new = statements(code)
    except SyntaxError:
        new = []
    if new and rest and not cell.error:
        return _around_check(source, rest, code, new)
    if rest and {isinstance(s.node, Definition) for s in new if not s.is_import} == {True}:
        return merge(source, code).rstrip()
    # Fewer lines than the statement that failed, or than a cell that does not parse, are a part of it.
    room = rest[0].last_line - rest[0].first_line + 1 if rest else len(lines_of(source.strip()))
    inner = not rest or not new or (hasattr(rest[0].node, "body") and not hasattr(new[-1].node, "body"))
    if is_diff(code) or (inner and len(lines_of(code)) < room):
        return (patched(source, code) or code).rstrip()
    return (_completed(source, ran, rest, code, new) if new and rest else code).rstrip()


def _completed(
    source: str, ran: Sequence[Statement], rest: Sequence[Statement], code: str, new: Sequence[Statement]
) -> str:
    """A reply that leaves out all that came before or after the failure stands for the failing part alone."""
    failing, *later = rest
    keys = {statement.key for statement in new}
    bound = {name for s in new if not s.is_import for name in s.binds} - failing.binds

    def lacks(part: Sequence[Statement]) -> bool:
        return bool(part) and not any((s.key in keys and not s.is_import) or s.binds & bound for s in part)

    lines, start = lines_of(source.rstrip() + "\n"), ""
    if lacks(ran) and not all(s.key in keys for s in ran):
        start = "".join(lines[: failing.first_line - 1])
    elif (header := re.match(r"%%.*\n", source)) and not code.startswith("%%"):
        start = header[0]
    own = [statement for statement in new if not statement.is_import]
    if lacks(later) and len(own) <= 1 + (not lacks(ran)) * sum(not s.is_import for s in ran):
        return start + code + "".join(lines[failing.last_line :])
    return start + code + _text(source, [s for s in rest if s.asserts and s.key not in keys])


def _around_check(body: str, checks: Sequence[Statement], code: str, new: Sequence[Statement]) -> str:
    """The body of `%%solve`, with the code after whatever sets it up and before whatever tests it."""
    keys = {statement.key for statement in checks}
    own = [statement for statement in new if statement.key not in keys and not statement.asserts]
    redefined = {s.node.name for s in own if isinstance(s.node, Definition)}
    kept = [s for s in checks if not (isinstance(s.node, Definition) and s.binds & redefined)]
    bound = {name for statement in own if not statement.is_import for name in statement.binds}
    setup = list(takewhile(lambda statement: not statement.asserts and not statement.reads & bound, kept))
    parts = (_text(body, setup), _text(code, own), _text(body, kept[len(setup) :]))
    return "\n\n".join(part.strip("\n") for part in parts if part)


def _text(source: str, chosen: Sequence[Statement]) -> str:
    """The statements as they were typed, each with the comments and blank lines above it."""
    lines = lines_of(source.rstrip() + "\n")
    starts = {
        s.first_line: min(earlier.last_line, s.first_line - 1) for earlier, s in pairwise(statements(source))
    }
    numbers = {number for s in chosen for number in range(starts.get(s.first_line, 0), s.last_line)}
    return "".join(lines[number] for number in sorted(numbers))
