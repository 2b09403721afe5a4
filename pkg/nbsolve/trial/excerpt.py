"""The function in which a file's variants differ. It is compiled alone, so a long file costs no more."""

from __future__ import annotations
import __future__

import ast
from collections.abc import Iterator, Sequence
from itertools import accumulate
from types import CodeType

from nbsolve.syntax import first_line, lines_of


class Excerpt:
    """The whole file, unless one function or method holds every splice."""

    def __init__(self, file: str, source: str, splices: Sequence[tuple[int, int, str]]) -> None:
        self._file, self._module = file, compile(source, file, "exec", dont_inherit=True)
        lines = lines_of(source)
        offsets = [0, *accumulate(map(len, lines))]
        middle = sorted(start for start, _, _ in splices)[len(splices) // 2]
        self._header, self._lines, self._before, self._after = "", range(len(lines) + 1), 0, 0
        for header, span in _functions(ast.parse(source).body, lines, ""):
            start, end = offsets[span.start - 1], offsets[span.stop - 1]
            if start <= middle <= end and all(_is_within(source, each, start, end) for each in splices):
                self._header, self._lines, self._before, self._after = header, span, start, len(source) - end

    def originals(self) -> list[CodeType]:
        return [code for code in _codes(self._module) if code.co_firstlineno in self._lines]

    def codes_in(self, variant: str) -> list[CodeType]:
        text = self._header + variant[self._before : len(variant) - self._after]
        flags = self._module.co_flags & __future__.annotations.compiler_flag
        return list(_codes(compile(text, self._file, "exec", flags, dont_inherit=True)))


def _is_within(source: str, splice: tuple[int, int, str], start: int, end: int) -> bool:
    """A splice at the very end may be spelt as reaching into the next line's indent."""
    first, last, text = splice
    return start <= first and (last <= end or (source[start:first] + text).endswith(source[end:last]))


def _functions(body: Sequence[ast.stmt], lines: Sequence[str], header: str) -> Iterator[tuple[str, range]]:
    """Each one's lines, after those of its classes: private names and `super()` depend on them."""
    for node in body:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            yield header, range(first_line(node), (node.end_lineno or node.lineno) + 1)
        elif isinstance(node, ast.ClassDef):
            indent = lines[node.lineno - 1][: node.col_offset]
            yield from _functions(node.body, lines, f"{header}{indent}class {node.name}:\n")


def _codes(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _codes(constant)
