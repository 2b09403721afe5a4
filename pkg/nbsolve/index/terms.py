"""Turns code and prose into the terms that search compares."""

import re
import sys
from functools import lru_cache
from zlib import crc32

from nbsolve.sandbox.credentials import KEYS

if sys.version_info < (3, 15):
    from Stemmer import Stemmer as stemmer
else:  # the same algorithm, in Python
    from snowballstemmer import stemmer

_BREAKS = bytes(byte if byte > 127 or chr(byte).isalnum() or byte in b"_-\n" else 32 for byte in range(256))
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # scripts with no spaces, which are compared in pairs
_PART = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z{_UNSPACED}]+|\d+)")
_MAX_WORD, _SHORTEST_KEY = 100, 19


def word_lines(source: bytes) -> list[bytes]:
    """The lines, with a space for all that is no part of a word."""
    return source.translate(_BREAKS).split(b"\n")


def terms(words: bytes) -> str:
    """Of a text from `word_lines`, with one space between two terms."""
    return "".join(map(_expand, words.split())).rstrip()


def terms_of(text: str) -> list[str]:
    return terms(text.encode(errors="replace").translate(_BREAKS)).split()


def whole_term(name: str) -> str:
    """The term that every use of an identifier leaves, or "" if it leaves none."""
    return "".join(terms_of(name)[:1])


def exact_term(name: str) -> str:
    """A term that no word gives, for a name as it is spelled."""
    return f"0x{crc32(name.encode(errors='replace')):x}"


@lru_cache(maxsize=1 << 16)
def _expand(raw: bytes) -> str:
    """`parseDates` gives `parsedates pars date `, so that both the name and its words are found."""
    word = raw.decode(errors="ignore")
    if len(word) >= _SHORTEST_KEY and (re.search(KEYS, word) or len(re.findall(r"\d[A-Za-z]", word)) > 3):
        return f"{exact_term(word)} "  # it may be a key: it can be found, but not read from the index
    if (pieces := re.findall(r"\w+", word)) != [word]:
        is_name = len(word) <= _MAX_WORD and re.fullmatch(r"-*[a-zA-Z]+(?:-[a-zA-Z]+)+", word)  # `--dry-run`
        joined = f"{''.join(pieces).lower()} " if is_name else ""
        return joined + "".join(_expand(piece.encode()) for piece in pieces)
    if not 1 < len(word) <= _MAX_WORD or word == "self":
        return ""
    parts = [(pair or part).lower() for pair, part in _PART.findall(word)]
    stems = stemmer("english").stemWords([part for part in parts if len(part) > 1])
    whole = ["".join(parts)] if len(parts) > 1 else []
    return "".join(f"{term} " for term in whole + stems)
