"""Reads and replaces one definition in a text."""

import re
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from nbsolve.analysis.candidates import ambiguous
from nbsolve.analysis.project import SCRIPT, UNPARSABLE, Hit, Place
from nbsolve.errors import UsageError
from nbsolve.index import Symbol, facts, language, tree
from nbsolve.syntax import lines_of, parse
from nbsolve.task import CELL

if TYPE_CHECKING:
    from tree_sitter import Node

_STRINGS = ("string", "template_string", "raw_string_literal", "string_literal")
_DEFINING = ("expression_statement", "export_statement", "type_alias_statement")
_BESIDE = ("comment", "decorator", "identifier", "type_identifier")  # what may stand next to a definition


def find_symbol(path: str, text: str, name: str, line: int | None = None, cell: int | None = None) -> Symbol:
    """Its `start` and `end` take in its decorators. A definition is preferred to its overloads or prototype."""
    name = name.strip().replace("::", ".")
    every = facts("cell.py" if path == CELL else path, text).symbols
    named = [each for each in every if f".{each.qualified}".endswith(f".{name}")]
    found = [each for each in named if cell in (None, each.cell)]
    if line is not None:
        found = [each for each in found if each.start <= line <= each.end]
        found = [each for each in found if each.line == line] or found
    found = [each for each in found if each.qualified == name] or found
    # `typedef struct { ... } name;` defines one name twice.
    found = list({(each.qualified, each.cell, each.end): each for each in reversed(found)}.values())
    bodies = [each for each in found if not each.declaration]
    if len(bodies) == 1 and len({each.qualified for each in found}) == 1:
        return bodies[0]
    if len(found) > 1:
        raise ambiguous(
            name, [Hit(Place(path, s.line, s.cell), s.signature, s.qualified, False) for s in found]
        )
    if not found:
        raise UsageError(f"{path} does not define {name}{' there' if named else ''}.")
    return found[0]


def symbol_source(source: str, symbol: Symbol) -> str:
    """`source` is the text that the symbol's lines count in: its file's, or its cell's."""
    return "".join(lines_of(source)[symbol.start - 1 : symbol.end])


def replace_symbol(path: str, source: str, symbol: Symbol, code: str) -> str:
    """`source` with `code` in place of the symbol's lines, at its indentation. Nothing else changes."""
    grammar = (symbol.cell is None and language(path)) or "python"
    lines, old = lines_of(source), symbol_source(source, symbol)
    if _shares_lines(grammar, source, symbol):
        raise UsageError(f"{symbol.qualified} shares a line with other code, so it cannot be replaced whole.")
    new = _indented(grammar, code, _margin(old))
    if new and old.lstrip().startswith("@") and not re.search(rf"^{_margin(old)}@", new, re.MULTILINE):
        raise UsageError(f"{symbol.qualified} has decorators, which the new text must include.")
    ending = old[len(old.rstrip("\r\n")) :] if new else ""
    result = "".join([*lines[: symbol.start - 1], new, ending, *lines[symbol.end :]])
    if (problem := _problem(grammar, result)) and not _problem(grammar, source):
        raise UsageError(f"With this in place of {symbol.qualified}, the code would not parse: {problem}")
    if grammar in SCRIPT and _root(grammar, result).has_error and not _root(grammar, source).has_error:
        raise UsageError(f"With this in place of {symbol.qualified}, the code would not parse.")
    if grammar == "python" and (harmed := _neighbours(source, symbol, result)):
        raise UsageError(f"The new text would run into {harmed[0]}: give whole definitions, evenly indented.")
    return result


def _neighbours(source: str, symbol: Symbol, result: str) -> list[str]:
    """The later Python definitions that get another owner or another decorator."""
    shift = len(lines_of(result)) - len(lines_of(source))
    after = {(each.qualified, each.start - shift) for each in facts("a.py", result).symbols}
    later = (each for each in facts("a.py", source).symbols if each.start > symbol.end)
    return [
        each.qualified
        for each in later
        if each.kind != "variable" and (each.qualified, each.start) not in after
    ]


def _root(grammar: str, text: str) -> "Node":
    return tree(grammar, re.sub(r"\r\n?", "\n", text).encode(errors="replace")).root_node


def _shares_lines(grammar: str, source: str, symbol: Symbol) -> bool:
    """Whether its lines hold a second statement or definition, or part of the one around it."""
    path = {"python": "a.py", "javascript": "a.js", "typescript": "a.ts", "cuda": "a.cu"}.get(
        grammar, f"a.{grammar}"
    )
    for other in facts(path, source).symbols:
        is_own = (
            f"{other.qualified}.".startswith(f"{symbol.qualified}.")
            or other.kind == "variable" != symbol.kind
        )
        is_around = other.line < symbol.start and other.end >= symbol.end + (grammar != "python")
        if other.line <= symbol.end and symbol.start <= other.end and not (is_own or is_around):
            return True
    inside, pending = 0, [_root(grammar, source)]
    while pending:
        for node in pending.pop().named_children:
            first, last = node.start_point[0] + 1, node.end_point[0] + (node.end_point[1] > 0)
            if symbol.start <= first and last <= symbol.end and node.type != "block":
                if node.type.endswith(("_statement", "_clause")) and node.type not in _DEFINING:
                    return True
                inside += node.type not in _BESIDE
            elif first <= symbol.end and symbol.start <= last:
                pending.append(node)
    return inside > 1


def _margin(text: str) -> str:
    return text[: len(text) - len(text.lstrip(" \t"))]


def _indented(grammar: str, code: str, margin: str) -> str:
    code = re.sub(r"\A(?:[ \t]*\r?\n)+", "", code).rstrip()
    own, kept = _margin(code), set(_in_strings(grammar, code))
    return "".join(
        line if number in kept or not line.strip() or not line.startswith(own) else margin + line[len(own) :]
        for number, line in enumerate(lines_of(code), 1)
    )


def _in_strings(grammar: str, code: str) -> Iterator[int]:
    """The lines that begin inside a string, where indentation is data. A docstring's moves with its code."""
    pending = [_root(grammar, code)]
    while pending:
        parent = pending.pop()
        for node in parent.children:
            if node.type not in _STRINGS:
                pending.append(node)
            elif parent.type != "expression_statement":
                yield from range(node.start_point[0] + 2, node.end_point[0] + 2)


def _problem(grammar: str, text: str) -> str:
    if grammar != "python":  # any macro can look like an error, so only a lost brace counts
        is_lost = text.count("{") != text.count("}") and _root(grammar, text).has_error
        return "its braces do not match." if is_lost else ""
    try:
        with warnings.catch_warnings(action="ignore"):
            parse(text)
    except UNPARSABLE as error:
        return str(error)
    return ""
