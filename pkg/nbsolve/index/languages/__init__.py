"""The languages that are parsed. Any other text is only searched."""

import re
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from nbsolve.index.languages.c import CPP
from nbsolve.index.languages.python import PYTHON
from nbsolve.index.languages.script import TSX, TYPESCRIPT

if TYPE_CHECKING:
    from tree_sitter import Language, Query, Tree

GRAMMARS = {
    "python": PYTHON,
    "notebook": PYTHON,
    "c": CPP,
    "cpp": CPP,
    "cuda": CPP,
    "javascript": TSX,
    "typescript": TYPESCRIPT,
    "tsx": TSX,
}
_SUFFIXES = {
    **dict.fromkeys(("py", "pyi", "pyw"), "python"),
    **dict.fromkeys(("h", "cc", "cpp", "cxx", "c++", "hh", "hpp", "hxx", "inl", "ipp", "tpp"), "cpp"),
    **dict.fromkeys(("cu", "cuh"), "cuda"),
    **dict.fromkeys(("js", "jsx", "mjs", "cjs"), "javascript"),
    **dict.fromkeys(("ts", "mts", "cts"), "typescript"),
    "c": "c",
    "ipynb": "notebook",
    "tsx": "tsx",
}


def language(path: str) -> str | None:
    _, dot, suffix = path.rpartition(".")
    return _SUFFIXES.get(suffix.lower()) if dot else None


def tree(language: str, source: bytes) -> "Tree":
    from tree_sitter import Parser

    for noise in GRAMMARS[language].noise:
        source = re.sub(noise, lambda found: found[1] + b" " * len(found[2]), source)
    return Parser(_load(language)).parse(source)


@cache
def identifiers(language: str) -> "Query":
    from tree_sitter import Query

    return Query(_load(language), GRAMMARS[language].identifiers)


@cache
def _load(language: str) -> "Language":
    from tree_sitter import Language

    return Language(resolve_name(GRAMMARS[language].loader)())
