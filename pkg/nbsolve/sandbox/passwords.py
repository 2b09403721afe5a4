"""Finds the passwords and tokens that a text spells out, by where they stand."""

import re
from collections.abc import Iterator
from keyword import iskeyword

from nbsolve.trial.values import sounds_secret

# A line with a password has one of these, in small or capital letters. A pattern with a fixed start is the fastest.
_SIGNS = (
    rb"pass(?:w|phrase)", b"secret", b"token", b"pwd", rb"auth\b", b"credential", rb"://\S{0,300}@", b"bearer ",
    rb"key(?<=[_?&ise-]key)",
)  # fmt: skip

_IN_ADDRESSES = (
    r"://[^/\s:@]{0,100}:([^\s@/{}]{1,200})@"
    r"|(?:Bearer |(?i:password|pwd|token|api_?key|[?&]key)=)([\w.~+/-]{8,})(?=[&;'\"\s]|$)"
)
_QUOTED = r"""(?<![\w-])([\w-]{1,60})["']?\]?(?:\s*:\s*str)?\s*[:=]\s*b?(["'])([^\s"'{}]{4,500})\2"""
# As in YAML and INI files. With no digit, it is more likely the name of a variable.
_BARE = r"(?m)(?<![\w-])([\w-]{1,60})()[ \t]*[:=][ \t]*((?=\S{0,200}\d)[^\s\"'(){}\[\],]{6,200})[ \t]*\r?$"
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
        is_code = iskeyword(word) or word.lower() in _NO_VALUES  # as in `if not password: return`
        if not (is_code or sounds_secret(word)):
            yield word


def without_passwords(source: bytes) -> bytes:
    """They go from the lines that give them away, and only from those: one may also be an ordinary word."""
    lowered, kept, done = source.lower(), [], 0
    for end in sorted({hit.end() for sign in _SIGNS for hit in re.finditer(sign + b".*", lowered)}):
        start = source.rfind(b"\n", 0, end) + 1
        line = source[start:end].decode(errors="replace")
        if found := sorted(set(map(re.escape, passwords_in(line))), key=len, reverse=True):
            kept += [source[done:start], re.sub(rf"(?<!\w)(?:{'|'.join(found)})(?!\w)", "", line).encode()]
            done = end
    return b"".join([*kept, source[done:]])
