"""Compares what two programs printed."""

import math
import re
from itertools import zip_longest

from nbsolve.packs import counted

_NUMBER = re.compile(r"((?<![\w.])[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\.?\d))")
_MAX_SHOWN = 200


def difference(expected: str, got: str, rtol: float, atol: float) -> str:
    """The first line that differs, and how many do. With a tolerance, numbers are compared as numbers."""
    pairs = enumerate(zip_longest(_lines(expected), _lines(got)), 1)
    wrong = [(number, one, other) for number, (one, other) in pairs if not _agree(one, other, rtol, atol)]
    if not wrong:
        return ""
    number, one, other = wrong[0]
    return (
        f"expected: {_shown(one, other)}\n     got: {_shown(other, one)}\n"
        f"The output differs in {counted(len(wrong), 'line')}, first in line {number}."
    )


def _lines(text: str) -> list[str]:
    """An editor may have added a BOM, other line ends or a last one to a saved output."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").removesuffix("\n").split("\n")


def _agree(one: str | None, other: str | None, rtol: float, atol: float) -> bool:
    if one == other or one is None or other is None or not (rtol or atol):
        return one == other
    ones, others = _NUMBER.split(one), _NUMBER.split(other)
    numbers = zip(ones[1::2], others[1::2], strict=False)
    return [text.split() for text in ones[::2]] == [text.split() for text in others[::2]] and all(
        math.isclose(float(a), float(b), rel_tol=rtol, abs_tol=atol) for a, b in numbers
    )


def _shown(line: str | None, beside: str | None) -> str:
    if line is None:
        return "no more output"
    shared = next((at for at, (a, b) in enumerate(zip(line, beside or "", strict=False)) if a != b), 0)
    start = max(0, shared - _MAX_SHOWN // 2)
    return ("..." if start else "") + repr(line[start : start + _MAX_SHOWN])
