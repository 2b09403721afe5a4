"""Reads a cell as Python without moving any of its code."""

import ast
import re
import tokenize
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from operator import eq

MAGIC = "__magic__"  # the function that stands in for a line of IPython syntax

_WRAPPER = re.compile(r"\A\s*%%(?:time|timeit|capture|prun)\b.*")
_TIMED = re.compile(r"\s*(%time(?:it)?\s+(?:-[nrp]\s*\d+\s+|-[oqtc]\s+)*)\S")
_IPYTHON = re.compile(r"\s*(?:[%!?]|[\w, ]+=\s*[%!]|[\w.*]+\?{1,2}\s*$)")


def lines_of(source: str) -> list[str]:
    """Lines with their ends, numbered as Python numbers them: `str.splitlines` also splits at form feeds."""
    return re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", source)


def declared_encoding(name: str, content: bytes) -> str:
    """A declaration that is of no use is left for Python to report, so that the file can still be mended."""
    head = content[:4096].decode("ascii", "ignore").encode().splitlines(keepends=True)
    with suppress(SyntaxError, LookupError, UnicodeError):
        encoding, _ = tokenize.detect_encoding(iter(head if name.endswith(".py") else ()).__next__)
        if "#".encode(encoding, "replace") == b"#":
            return encoding
    return "utf-8"


def shared_start(one: Iterable[object], other: Iterable[object]) -> int:
    """How many lines or tokens they start with alike."""
    return sum(takewhile(bool, map(eq, one, other)))


def is_python(source: str) -> bool:
    """False for a cell that a magic such as `%%bash` hands to something else."""
    return not source.lstrip().startswith("%%") or bool(_WRAPPER.match(source))


def as_python(source: str) -> str:
    """The cell with its magics and shell escapes masked. All Python code keeps its line and column."""
    lines = lines_of(_WRAPPER.sub(lambda header: "\n" * header[0].count("\n"), source))
    while True:
        # Only the parser knows whether a `%` begins a magic, continues an expression or is in a string.
        try:
            ast.parse("".join(lines))
        except SyntaxError as error:
            index = (error.lineno or 0) - 1
            if 0 <= index < len(lines) and _IPYTHON.match(lines[index]):
                lines[index] = _masked(lines[index])
                continue
        return "".join(lines)


def parse(source: str) -> ast.Module:
    """The syntax tree of a cell or a file. Raises SyntaxError."""
    try:
        with suppress(SyntaxError):  # plain Python needs no masking, and so only one parse
            return ast.parse(source)
        return ast.parse(as_python(source))
    except ValueError as error:  # for half of a character, and in some versions for a null
        raise SyntaxError(str(error)) from None


def first_line(node: ast.stmt) -> int:
    """Where a statement starts, with its decorators."""
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def lines_in_strings(tree: ast.AST) -> set[int]:
    """The numbers of the lines that begin inside a string, where indentation is data."""
    strings = (node for node in ast.walk(tree) if isinstance(node, ast.Constant | ast.JoinedStr))
    return {line for node in strings for line in range(node.lineno + 1, (node.end_lineno or 0) + 1)}


def _masked(line: str) -> str:
    if timed := _TIMED.match(line):
        return line[: timed.start(1)] + "0;".ljust(len(timed[1])) + line[timed.end(1) :]
    return line.replace(line.strip(), f"{MAGIC}({line.strip()!r})", 1)
