"""The little that is read from C++ and CMake as text."""

import re
from collections.abc import Iterator

SOURCE = re.compile(r".*\.(c|cc|cpp|cxx|c\+\+|cu|h|hh|hpp|hxx|h\+\+|cuh|inc|inl|ipp|tpp|txx)", re.IGNORECASE)
HEADER = re.compile(r".*\.h(h|pp|xx|\+\+)?", re.IGNORECASE)
CMAKE = re.compile(r"(.*/)?(CMakeLists\.txt|[^/]*\.cmake(\.in)?)")

_CPP_PROSE = re.compile(r"""//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')""", re.DOTALL)
_CMAKE_TOKEN = re.compile(
    r"""\#\[(=*)\[.*?\]\1\] | \#[^\n]* | \[(=*)\[.*?\]\2\] | "(?:\\.|[^"\\])*" | [()] | (?:\\.|[^\s()"\#\\])+""",
    re.DOTALL | re.VERBOSE,
)


def uncommented(source: str) -> str:
    """C++ with its continued lines joined, and without its comments."""
    return _CPP_PROSE.sub(lambda found: found[1] or " ", source.replace("\\\n", ""))


def commands(script: str) -> Iterator[tuple[str, ...]]:
    """Each command of a CMake script: its name in lower case, then its arguments as they are written."""
    words: list[str] = []
    depth = 0
    for found in _CMAKE_TOKEN.finditer(script):
        token = found[0]
        if token == "(":
            depth += 1
        elif token == ")" and depth:
            depth -= 1
            if words and not depth:
                yield tuple(words)
        elif not token.startswith("#"):
            words = [*words, token] if depth else [token.lower()]
