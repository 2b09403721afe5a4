"""Places a reply that is a few lines, a diff, or some functions in another language than Python."""

import re
from collections import Counter
from difflib import SequenceMatcher
from textwrap import dedent, indent
from typing import TYPE_CHECKING

from nbsolve.errors import ToolError
from nbsolve.syntax import lines_of

if TYPE_CHECKING:
    from nbsolve.index import Symbol

_ALIKE = 0.6


def into_text(source: str, code: str) -> str:
    """For a file whose structure is not known. A reply that is far shorter must not stand for all of it."""
    old, new = (len(text.strip().splitlines()) for text in (source, code))
    if not is_diff(code) and (new >= old or new > max(2, old * 0.75)):
        return code
    if text := patched(source, code):
        return text
    raise ToolError("It is not clear where this goes. Reply with the whole file.")


def into_functions(path: str, source: str, code: str) -> str | None:
    """For a reply that is nothing but whole functions, each of which the file defines once."""
    lines, given = lines_of(source.rstrip("\n") + "\n"), lines_of(code)
    defined, spans, rest = _functions(path, source), {}, list(given)
    for function in _functions(path, code):
        named = [each for each in defined if f".{each.qualified}".endswith(f".{function.qualified}")]
        alike = [each for each in named if each.signature == function.signature] or named
        if len(alike) != 1 or alike[0] in spans:
            return None
        spans[alike[0]] = "".join(given[function.start - 1 : function.end])
        rest[function.start - 1 : function.end] = [""] * (function.end - function.start + 1)
    if not spans or any(line.strip() and not line.lstrip().startswith("//") for line in rest):
        return None
    for old in sorted(spans, key=lambda each: -each.start):
        first = lines[old.start - 1]
        lines[old.start - 1 : old.end] = [indent(spans[old], first.removesuffix(first.lstrip(" \t")))]
    return "".join(lines)


def _functions(path: str, text: str) -> list["Symbol"]:
    """Those that have their lines to themselves."""
    from nbsolve.index import facts

    symbols = facts(path, text).symbols
    starts = Counter(each.start for each in symbols)
    return [
        each
        for each in symbols
        if each.kind in ("function", "method") and not each.declaration and starts[each.start] == 1
    ]


def is_diff(code: str) -> bool:
    marks = [line[0] for line in lines_of(code) if line.strip()]
    return {"+", "-"} <= set(marks) <= set("+- @") or bool(re.search(r"^@@ .*@@", code, re.MULTILINE))


def patched(source: str, code: str) -> str | None:
    """The source with `code` in place of the lines that are most like it, if there clearly are such."""
    if is_diff(code):
        return _diffed(source, code)
    lines, size = lines_of(source.rstrip("\n") + "\n"), len(lines_of(code))
    windows = ["".join(lines[start : start + size]) for start in range(len(lines) - size + 1)]
    ranked = sorted(
        (SequenceMatcher(None, dedent(text), code).ratio(), at) for at, text in enumerate(windows)
    )
    if not ranked or ranked[-1][0] < _ALIKE or (len(ranked) > 1 and ranked[-2][0] == ranked[-1][0]):
        return None
    start = ranked[-1][1]
    margin = windows[start].removesuffix(windows[start].lstrip(" \t"))
    return "".join([*lines[:start], indent(code, margin), *lines[start + size :]])


def _diffed(source: str, diff: str) -> str | None:
    """Hunks are placed by their text: models get line numbers wrong."""
    source = "\n" + source.rstrip("\n") + "\n"
    body = re.sub(r"^(diff |index |--- |\+\+\+ ).*\n", "", diff, flags=re.MULTILINE)
    for hunk in filter(str.strip, re.split(r"^@@.*\n", body, flags=re.MULTILINE)):
        lines = hunk.removesuffix("\n").split("\n")
        old, new = ("".join(f"\n{line[1:]}" for line in lines if line[:1] != mark) for mark in "+-")
        if source.count(f"{old}\n") != 1:
            return None
        source = source.replace(f"{old}\n", f"{new}\n")
    return source[1:]
