"""The one way from a user's bytes to text. A byte-order mark names the encoding, or a Python file does."""

import codecs
import os
import re
import tomllib
from pathlib import Path
from typing import Any

from nbsolve.errors import UsageError
from nbsolve.syntax import declared_encoding

_MARKED = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16le", codecs.BOM_UTF16_BE: "utf-16be"}


def plain(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decoded(content: bytes, name: str = "", errors: str = "strict") -> tuple[str, str]:
    """The text with its own line ends, and its encoding."""
    encoding = _MARKED.get(content[:2]) or _MARKED.get(content[:3]) or declared_encoding(name, content)
    return content.decode(encoding, errors).removeprefix("\ufeff"), encoding


def text_of(content: bytes, name: str = "", errors: str = "strict") -> str:
    """With `\\n` line ends. Raises ValueError, which names the cause."""
    try:
        text, encoding = decoded(content, name, errors)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not {error.encoding.upper()}, so save it as UTF-8") from None
    if name.endswith(".py") and encoding.startswith("utf-16"):
        raise ValueError("Python cannot run UTF-16, so save it as UTF-8")
    return plain(text)


def read_text(path: str | os.PathLike[str], errors: str = "strict") -> str:
    try:
        return text_of(Path(path).read_bytes(), Path(path).name, errors)
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text := read_text(path))
    except (ValueError, RecursionError) as error:
        pasted = re.search(r"(?m)^[^#'\"\n]*[\xa0\u202f\u2018\u201c\u201e]", text)
        hint = ". It has a non-breaking space or a typographic quote." if pasted else ""
        raise UsageError(f"{path} cannot be read: {error}{hint}") from None
