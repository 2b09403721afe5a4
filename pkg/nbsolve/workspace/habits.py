"""A model writes in its own way, whatever the file's. These put back what it had no reason to change."""

import re
from contextlib import suppress
from itertools import takewhile

from nbsolve.syntax import lines_in_strings, lines_of, parse

_SPACED = re.compile(r"^ +(?=[^\s*])", re.MULTILINE)  # a star continues a comment in C
_TABBED = re.compile(r"^\t+(?=\S)", re.MULTILINE)
_DIRECTIVES = (re.compile("#!"), re.compile(r".*coding[:=]"))


def indented_like(source: str, code: str) -> str:
    """With tabs, if the source has them. The insides of strings stay as they are."""
    if len(_TABBED.findall(source)) <= len(_SPACED.findall(source)) or _TABBED.search(code):
        return code
    lines, verbatim = lines_of(code), set[int]()
    with suppress(SyntaxError, ValueError):
        verbatim = lines_in_strings(parse(f"if 1:\n{code}" if code.startswith(" ") else f"\n{code}"))
    margins = {
        at: len(margin[0])
        for at, line in enumerate(lines)
        if at + 2 not in verbatim and (margin := _SPACED.match(line))
    }
    step = min(margins.values(), default=1)
    for at, width in margins.items():
        lines[at] = "\t" * (width // step) + " " * (width % step) + lines[at][width:]
    return "".join(lines)


def headed_like(source: str, module: str) -> str:
    """With the comments that open a Python file: its `#!` line, its encoding, its licence."""
    old, new = _heading(source), _heading(module)
    rest = module.removeprefix("".join(new))
    if not "".join(new).strip():
        return "".join(old) + rest
    for directive in _DIRECTIVES:
        if not any(map(directive.match, new[:2])):
            at = int(new[0].startswith("#!"))
            new[at:at] = filter(directive.match, old[:2])
    return "".join(new) + rest


def ended_like(source: str, text: str) -> str:
    """With as many line ends at its close as the source has, which may be none."""
    body = source.rstrip("\n")
    return text.rstrip("\n") + source[len(body) :] if body and text.strip() else text


def _heading(module: str) -> list[str]:
    return list(takewhile(lambda line: line.lstrip()[:1] in ("#", ""), lines_of(module)))
