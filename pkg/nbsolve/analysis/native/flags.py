"""Reads `compile_commands.json`. No command is run, and only flags that describe the language are kept."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePath

from nbsolve.decoding import text_of
from nbsolve.sandbox import is_secret

MAX_BYTES = 100_000_000

_PLACES = ("", "build/", "*/", "build/*/", "out/build/*/")
_WHOLE = re.compile(
    r"-std=(?:c|gnu)(?:\+\+)?\d\w|-O[0-3s]?|-pthread|-m(?:32|64|fma|avx\w*|s?sse[\d.]*)"
    r"|-f(?:no-)?(?:exceptions|rtti|char8_t|ms-extensions|(?:un)?signed-char)"
)
_WITH_VALUE = re.compile(r"(-isystem|-iquote|-idirafter|-include(?!-)|-[IDUx])=?(.*)", re.DOTALL)
_MACRO = re.compile(r"[A-Za-z_]\w*(?:\([\w, .]*\))?(?:=.*)?")
_LANGUAGES = {"c": "c", "c++": "c++", "cu": "cuda", "cuda": "cuda"}


class Database:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._entries: dict[str, tuple[Path, str | list[str]]] = {}
        for file in (
            file for place in _PLACES for file in sorted(root.glob(f"{place}compile_commands.json"))
        ):
            with suppress(OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
                self._entries = dict(self._read(file))
            if self._entries:
                break

    def __bool__(self) -> bool:
        return bool(self._entries)

    def flags(self, path: str) -> list[str]:
        """A file that the build does not list, such as a header, borrows those of the nearest that it does."""
        own = PurePath(path)

        def nearness(other: str) -> tuple[bool, bool, bool, int]:
            alike = own.suffix.startswith(".cu") == other.endswith(".cu")
            return (
                other == path,
                alike,
                PurePath(other).stem == own.stem,
                len(os.path.commonpath([path, other])),
            )

        source = path if path in self._entries else max(self._entries, key=nearness)
        folder, command = self._entries[source]
        compiler, *words = _split(command) or [""]
        # The last `-x` counts, so the suffix only has a say where the command has none.
        is_c = source.endswith(".c") and "++" not in compiler and own.suffix in (".c", ".h")
        language = (
            "cuda" if own.suffix.startswith(".cu") or source.endswith(".cu") else "c" if is_c else "c++"
        )
        toolkit = (
            [f"-isystem{Path(compiler).parent.parent / 'include'}"] if Path(compiler).stem == "nvcc" else []
        )
        return [f"-x{language}", *self._allowed(iter(self._expanded(words, folder)), folder), *toolkit]

    def _read(self, file: Path) -> Iterator[tuple[str, tuple[Path, str | list[str]]]]:
        for entry in json.loads(self._text(file)):
            folder = file.parent / entry["directory"]
            source = Path(os.path.realpath(folder / entry["file"]))
            if source.is_relative_to(self._root):
                command = list(map(str, entry.get("arguments", ()))) or str(entry["command"])
                yield source.relative_to(self._root).as_posix(), (folder, command)

    def _expanded(self, words: Sequence[str], folder: Path) -> Iterator[str]:
        """With the words of response files, where CMake puts nvcc's include folders."""
        for before, word in zip(["", *words], words, strict=False):
            if word.startswith("@") or before == "--options-file":
                with suppress(OSError, ValueError):
                    yield from _split(self._text(folder / word.removeprefix("@")))
            else:
                yield word

    def _allowed(self, words: Iterator[str], folder: Path) -> Iterator[str]:
        """Each value is joined to its flag, so that none can be read as a flag of its own."""
        for word in words:
            word = re.sub(r"^/(?=[IDU](?![a-z]+/))|^--(?=std)", "-", word)  # as MSVC and nvcc spell them
            if _WHOLE.fullmatch(word):
                yield word
            elif found := _WITH_VALUE.fullmatch(word):
                flag, value = found[1], found[2] or next(words, "")
                if flag in ("-D", "-U"):
                    if _MACRO.fullmatch(value):
                        yield flag + value
                elif flag == "-x":
                    if value in _LANGUAGES:
                        yield f"-x{_LANGUAGES.get(value)}"
                elif flag != "-include":
                    yield f"{flag}{folder / value}"
                elif self._is_open(folder / value):
                    yield f"--include={folder / value}"

    def _is_open(self, file: Path) -> bool:
        real = Path(os.path.realpath(file))  # `resolve` raises on a loop of links
        with suppress(OSError):
            inside = real.is_relative_to(self._root)
            return inside and real.is_file() and not is_secret(real.relative_to(self._root))
        return False

    def _text(self, file: Path) -> str:
        readable = self._is_open(file) and file.stat().st_size <= MAX_BYTES
        return text_of(file.read_bytes()) if readable else ""


def _split(command: str | list[str]) -> list[str]:
    with suppress(ValueError):
        if isinstance(command, str):
            command = shlex.split(command.replace("\\", "/") if os.name == "nt" else command)
        return [word for word in command if "\0" not in word]
    return []
