"""The C definitions that a kernel's code needs, and no others: that is quicker to compile and to read.

A header under include/ is a list of paragraphs that each define one name. A paragraph with `$dtype` or
`$vector` in it is a template. The first definition of a name wins, so special cases come before templates.
"""

import re
from dataclasses import asdict
from functools import cache
from importlib.resources import files
from string import Template

from .vectors import STORAGE

VECTORS = [
    {"vector": "vf", "scalar": "float", "bits": "vi", "wide": "vd"},
    {"vector": "vi", "scalar": "int32_t", "bits": "vi", "wide": "vl"},
    {"vector": "vl", "scalar": "i64", "bits": "vl", "wide": "vl"},
]
DEFINED = re.compile(r"^(?:#define (\w+)|typedef .* (\w+);|(?:INLINE|static) .*?(\w+)\((?=\w))", re.MULTILINE)


def header(name: str) -> str:
    return (files(__package__) / "include" / name).read_text(encoding="utf-8").strip()


@cache
def definitions() -> dict[str, str]:
    found: dict[str, str] = {}
    for name in ("vectors.h", "memory.h", "maths.h"):
        for paragraph in header(name).split("\n\n"):
            for fields in map(asdict, STORAGE.values()) if "$dtype" in paragraph else VECTORS:
                text = Template(paragraph).substitute(fields)
                found.setdefault("".join(DEFINED.findall(text)[0]), text)
    return found


def prelude(code: str) -> str:
    seen: set[str] = set()
    paragraphs = [header("base.h")]

    def define_names_in(text: str) -> None:
        for name in re.findall(r"\w+", re.sub(r"/\*.*?\*/", "", text)):
            if name in definitions() and name not in seen:
                seen.add(name)
                define_names_in(definitions()[name])
                paragraphs.append(definitions()[name])

    define_names_in(code)
    return "\n\n".join(paragraphs)
