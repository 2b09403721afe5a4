"""A file's text, apart from the way that it is saved."""

import ast
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cached_property

from nbsolve.decoding import decoded, plain
from nbsolve.errors import ToolError
from nbsolve.syntax import declared_encoding, lines_of, shared_start

_MARK, _UNKNOWN = "\ufeff", "\ufffd"
_STRAY = re.compile("[\udc80-\udcff\ufffd]")  # a byte that the encoding lacks, as in a Latin-1 comment


@dataclass(frozen=True)
class TextFile:
    """Edits work on plain `\\n` text. Each line that they leave alone is saved with the bytes that it had."""

    name: str
    content: bytes | None = field(repr=False)  # None for a file that does not exist yet
    text: str = ""
    exact: str = ""  # with the file's own line ends, and each stray byte as a surrogate
    encoding: str = "utf-8"

    @classmethod
    def decode(cls, name: str, content: bytes) -> "TextFile":
        """Raises UnicodeError for what is not text."""
        exact, encoding = decoded(content, name, "surrogateescape")
        if "\0" in exact:
            raise UnicodeError("it holds null bytes")
        return cls(name, content, _legible(plain(exact)), exact, encoding)

    def conformed(self, text: str) -> str:
        """New text as this file can hold it. Raises ToolError."""
        text = text if self.content is None else plain(text)
        encoding = self._encoding_for(text)
        try:
            (text.replace(_UNKNOWN, "") if _UNKNOWN in self.text else text).encode(encoding)
        except UnicodeEncodeError as error:
            if self.name.endswith(".py") and (escaped := _escaped(text, encoding)):
                return escaped
            raise ToolError(
                f"{self.name} is saved as {encoding}, which cannot hold {error.object[error.start]!a}."
            ) from None
        is_unsure = _UNKNOWN in self.text and _UNKNOWN not in self.exact
        if is_unsure and not "".join(set(self._exactly(text)) - set(self.exact)).isascii():
            raise ToolError(
                f"{self.name} has bytes that are not {self.encoding}, shown as {_UNKNOWN}. "
                "Leave each where it is, and add only ASCII."
            )
        return text

    def encode(self, text: str) -> bytes:
        encoding, exact = self._encoding_for(text), self._exactly(text)
        if encoding != self.encoding or encoding.startswith("utf"):
            return (self._mark + exact).encode(encoding, "surrogateescape")
        # Some, such as cp932, have two spellings of one character.
        known = dict(zip(lines_of(self.exact), (self.content or b"").splitlines(keepends=True), strict=False))
        return b"".join(
            known.get(line) or line.encode(encoding, "surrogateescape") for line in lines_of(exact)
        )

    def for_diff(self, text: str) -> str:
        """With what git needs to apply a patch. It takes no lone CR for a line's end."""
        return self._mark + re.sub(r"\r(?!\n)", "\n", _legible(self._exactly(text)))

    @cached_property
    def _mark(self) -> str:
        mark = _MARK.encode(self.encoding, "ignore")
        return _MARK if mark and (self.content or b"").startswith(mark) else ""

    @cached_property
    def _newline(self) -> str:
        """The file's usual one."""
        ends = Counter(re.findall(r"\r\n|\r|\n", self.exact) if "\r" in self.exact else "\n")
        return max(ends, key=ends.__getitem__)

    def _encoding_for(self, text: str) -> str:
        """An edit may declare another."""
        return self.encoding if self._mark else declared_encoding(self.name, text.encode(errors="replace"))

    def _exactly(self, text: str) -> str:
        if self.content is None or self.exact == self.text.replace("\n", self._newline):
            return text.replace("\n", self._newline)
        old, shown, lines = lines_of(self.exact), lines_of(self.text), lines_of(text)
        # Matching is slow on lines that repeat, so it sees only what lies between the first change and the last.
        head = shared_start(shown, lines)
        tail = shared_start(shown[head:][::-1], lines[head:][::-1])
        was, now = old[head : len(old) - tail], lines[head : len(lines) - tail]
        new, matcher = old[:head], SequenceMatcher(None, shown[head : len(shown) - tail], now)
        for kind, start, end, first, last in matcher.get_opcodes():
            new += was[start:end] if kind == "equal" else self._like(was[start:end], now[first:last])
        new += old[len(old) - tail :]
        for at in range(1, len(new)):
            if new[at] == "\n" and new[at - 1].endswith("\r"):  # together they would read as one end
                new[at] = "\r\n"
        return "".join(new)

    def _like(self, old: list[str], new: list[str]) -> list[str]:
        """New lines with the ends and stray bytes of those that they replace."""
        strays = _STRAY.findall("".join(old))[::-1]
        if len(strays) == "".join(new).count(_UNKNOWN):
            new = [re.sub(_UNKNOWN, lambda _: strays.pop(), line) for line in new]
        ends = (line[len(line.rstrip("\r\n")) :] for line in old)
        return [line.replace("\n", next(ends, "") or self._newline) for line in new]


def _legible(text: str) -> str:
    return text if text.isascii() else _STRAY.sub(_UNKNOWN, text)


def _escaped(source: str, encoding: str) -> str | None:
    """With `\\u20ac` for a character that the encoding lacks, if the program is then the same."""
    escaped = source.encode(encoding, "backslashreplace").decode(encoding)
    with suppress(SyntaxError, ValueError, RecursionError):
        if ast.dump(ast.parse(escaped)) == ast.dump(ast.parse(source)):
            return escaped
    return None
