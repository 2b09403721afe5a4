"""A file's text, apart from the way that it is saved."""

import codecs
import io
import re
import tokenize
from dataclasses import dataclass
from difflib import SequenceMatcher

from nbsolve.syntax import lines_of


@dataclass(frozen=True)
class TextFile:
    """Edits work on plain `\\n` text and are saved with the file's own encoding and line ends."""

    content: bytes | None  # None for a file that does not exist yet
    text: str = ""
    encoding: str = "utf-8"
    newline: str = "\n"

    @classmethod
    def decode(cls, name: str, content: bytes) -> "TextFile":
        """Raises UnicodeError or SyntaxError for what is not text."""
        if name.endswith(".py"):
            encoding, _ = tokenize.detect_encoding(io.BytesIO(content).readline)
        else:
            encoding = "utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8"
        text = content.decode(encoding)
        if "\0" in text:
            raise UnicodeError("it holds null bytes")
        # With mixed line ends, each line keeps its own.
        ends = set(re.findall(r"\r\n|\r|\n", text))
        newline = ends.pop() if len(ends) == 1 else "\n"
        return cls(content, text.replace(newline, "\n"), encoding, newline)

    def conformed(self, text: str) -> str:
        """New text for this file, in which each line that has not changed keeps its own end."""
        if "\r" not in self.text or "\r" in text:
            return text.replace(self.newline, "\n")
        old, new = lines_of(self.text), lines_of(text)
        matcher = SequenceMatcher(None, lines_of(self.text.replace("\r\n", "\n")), new, autojunk=False)
        for there, here, size in matcher.get_matching_blocks():
            new[here : here + size] = old[there : there + size]
        return "".join(new)

    def encode(self, text: str) -> bytes:
        return text.replace("\n", self.newline).encode(self.encoding)
