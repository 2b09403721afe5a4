"""Finds the passwords and tokens that a text spells out, by where they stand."""

import re
from collections.abc import Iterator

from nbsolve.trial.values import sounds_secret

# Each line that has one has one of these, in small or capital letters.
_SIGNS = rb"passw|passph|secret|token|pwd|auth|key|credential|://|bearer"

_IN_ADDRESSES = (
    r"://[^/\s:@]{0,100}:([^\s@/{}]{1,200})@"
    r"|(?:Bearer |(?i:password|pwd|token|api_?key|[?&]key)=)([\w.~+/-]{8,})(?=[&;'\"\s]|$)"
)
_QUOTED = r"""(?<![\w-])([\w-]{1,60})["']?\]?(?:\s*:\s*str)?\s*[:=]\s*b?(["'])([^\s"'{}]{4,500})\2"""
# As in YAML and INI files. With no digit, it is more likely the name of a variable.
_BARE = r"(?m)(?<![\w-])([\w-]{1,60})()[ \t]*[:=][ \t]*((?=\S*\d)[^\s\"'(){}\[\],]{6,200})[ \t]*\r?$"
# But code seldom has a lone word there, unless it is a type or the line is in a function.
_WORD = (
    r"(?m)(?:^[\w.-]{0,40}(?i:pass(?:word|wd|phrase))[ \t]*=|(?i:pass(?:word|wd|phrase)):[ \t]|PASSWORD=)"
    r"[ \t]*([A-Za-z][a-z]{5,60})[ \t]*\r?$"
)
_NO_VALUES = ("string", "object", "boolean", "required", "optional", "unknown", "undefined")


def passwords_in(text: str) -> Iterator[str]:
    for password, token in re.findall(_IN_ADDRESSES, text):
        if password or any(map(str.isdigit, token)):  # or `token=next_token` would be one
            yield password or token
    for name, _, value in re.findall(_QUOTED, text) + re.findall(_BARE, text):
        if sounds_secret(name.replace("-", "_")):
            yield value
    for word in re.findall(_WORD, text):
        if word.lower() not in _NO_VALUES and not sounds_secret(word):
            yield word


def without_passwords(source: bytes) -> bytes:
    """They go from the lines that give them away, and only from those: one may also be an ordinary word."""
    kept, done = [], 0
    for sign in re.finditer(rb"(?:%b).*" % _SIGNS, source.lower()):
        start = source.rfind(b"\n", 0, sign.start()) + 1
        line = source[start : sign.end()].decode(errors="replace")
        if found := sorted(map(re.escape, passwords_in(line)), key=len, reverse=True):
            kept += [source[done:start], re.sub(rf"(?<!\w)(?:{'|'.join(found)})(?!\w)", "", line).encode()]
            done = sign.end()
    return b"".join([*kept, source[done:]])
