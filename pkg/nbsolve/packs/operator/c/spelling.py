"""Small pieces of C syntax."""

import math
import re
from collections.abc import Iterable

from ..compiler.ir import Buffer, Const


def pointer(buffer: Buffer) -> str:
    return f"{buffer.name}_ptr"


def literal(constant: Const) -> str:
    value = constant.value
    if constant.kind == "bool":
        return "-1" if value else "0"
    if constant.kind == "int":
        return "INT64_MIN" if value == -(2**63) else str(value)
    if math.isnan(value):
        return '__builtin_nanf("")'
    return f"{value!r}f" if math.isfinite(value) else "INF" if value > 0 else "-INF"


def grouped(text: str) -> str:
    """In brackets, unless it is one name, number or call."""
    outer, count = text, 1
    while count:
        outer, count = re.subn(r"\([^()]*\)", "", outer)
    return f"({text})" if " " in outer or outer.startswith("-") else text


def total(terms: Iterable[tuple[str, int]], constant: int) -> str:
    parts = [(text if abs(factor) == 1 else f"{text} * {abs(factor)}", factor) for text, factor in terms]
    if constant or not parts:
        parts.append((str(abs(constant)), constant))
    text = " ".join(f"{'-' if sign < 0 else '+'} {part}" for part, sign in parts)
    return text[2:] if text.startswith("+") else f"-{text[2:]}"
