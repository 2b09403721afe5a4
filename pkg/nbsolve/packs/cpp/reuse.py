"""How much of an earlier build still holds for other sources. Ninja decides the rest, by times that are set here."""

import os
import re
import struct
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nbsolve.packs.cpp.languages import CMAKE, SOURCE, commands
from nbsolve.packs.cpp.shelf import Entries, Image, Shelf, Signature, signature

_OBJECTS = re.compile(r"build/(.*CMakeFiles/[^/]+\.dir/.*\.(o|gch|pch)|\.ninja_(log|deps))")
_READERS = ("file", "configure_file", "try_compile", "try_run", "execute_process", "add_custom_command")
_ABSOLUTE = re.compile(r"(?<![^\s=\"])/(?:\$.|[^\s\"$:|])+")
_DEPS_HEADER, _IS_DEPS = len(b"# ninjadeps\n") + 4, 1 << 31
_CLOCK_SLACK = 2 * 10**9


def lay_out(shelf: Shelf, image: Image, sources: Entries) -> bool:
    """Fill the work folder with these sources, and what still holds of the image. True if it is configured."""
    changed = {name for name in {*sources, *image.sources} if sources.get(name) != image.sources.get(name)}
    added = changed - image.sources.keys()
    if _is_outdated(image) or _may_be_included(shelf, image, sources, added):
        image = Image()
    now = shelf.after(image.newest)
    dated: Entries = {}
    for name, entry in sources.items():
        old = image.entries.get(name)
        is_same = old and old.undated == entry
        dated[name] = old if old and is_same else entry._replace(time=now) if entry.kind == "file" else entry
    if image.configured and _only_compilers_care(shelf, image, sources, changed):
        shelf.restore(image.entries | {name: dated[name] for name in changed})
        return True
    # CMake's cache and generated files remember the old build files, so only the objects stay.
    objects = {name for name in image.entries if _OBJECTS.fullmatch(name)}
    kept = objects | {folder.as_posix() for name in objects for folder in Path(name).parents}
    shelf.restore(dated | {name: entry for name, entry in image.entries.items() if name in kept})
    return False


def backdate(shelf: Shelf, image: Image) -> None:
    """A header that CMake has written again, just as it was, is no reason to compile again."""
    for name, entry in shelf.capture().items():
        old = image.entries.get(name)
        if old and old != entry and old.undated == entry.undated and SOURCE.fullmatch(name):
            os.utime(shelf.work / name, ns=(old.time, old.time))


def image_of(shelf: Shelf, sources: Entries, configured: bool, started: int) -> Image:
    entries = shelf.capture()
    folder, work = shelf.work / "build", f"{shelf.work}{os.sep}"
    is_file = {name for name, entry in entries.items() if entry.kind == "file"}
    opened = list(_opened(folder / ".ninja_deps")) if "build/.ninja_deps" in is_file else []
    script = shelf.text(entries["build/build.ninja"]) if "build/build.ninja" in is_file else ""
    named = (re.sub(r"\$(.)", r"\1", path) for path in set(_ABSOLUTE.findall(script)))
    outside = {}
    for path in {os.path.join(folder, each) for each in (*opened, *named)}:  # noqa: PTH118 (thousands of them)
        if path.removeprefix(work) not in is_file:
            real = os.path.realpath(path) if path.startswith(work) else path
            if not real.startswith(work) and (mark := _signature(real)):
                outside[real] = mark if mark[-1] <= started else []  # it may have been read before it changed
    included = sorted({path.rpartition("/")[2] for path in opened})
    return Image(sources, entries, outside, included, configured)


def _is_outdated(image: Image) -> bool:
    """An installed header keeps its package's date, so Ninja would not see that it is another."""
    is_ahead = image.newest > time.time_ns() + _CLOCK_SLACK
    return is_ahead or any(_signature(path) != mark for path, mark in image.outside.items())


def _may_be_included(shelf: Shelf, image: Image, sources: Entries, added: set[str]) -> bool:
    """A new file can take the place of a header further down the path, which no object's record shows."""
    names = {Path(name).name for name in added if sources[name].kind != "folder"}
    if not (names and image.entries):
        return False
    texts = (shelf.text(entry) for name, entry in sources.items() if SOURCE.fullmatch(name))
    probed = (name for text in texts for name in re.findall(r"__has_include\s*\(\s*[<\"]([^>\"]+)", text))
    return not names.isdisjoint([*image.included, *(Path(name).name for name in probed)])


def _only_compilers_care(shelf: Shelf, image: Image, sources: Entries, changed: set[str]) -> bool:
    if sources.keys() != image.sources.keys() or not all(map(SOURCE.fullmatch, changed)):
        return False
    scripts = (shelf.text(entry) for name, entry in sources.items() if changed and CMAKE.fullmatch(name))
    read = " ".join(" ".join(words) for text in scripts for words in commands(text) if words[0] in _READERS)
    return not any(Path(name).name in read for name in changed)


def _opened(log: Path) -> Iterator[str]:
    """The paths in Ninja's record of what each compiler read."""
    data, at = log.read_bytes(), _DEPS_HEADER
    while at + 4 <= len(data):
        [head] = struct.unpack_from("=I", data, at)
        size = head & ~_IS_DEPS
        if not head & _IS_DEPS:
            yield os.fsdecode(data[at + 4 : at + size].rstrip(b"\0"))  # a checksum follows
        at += 4 + size


def _signature(path: str) -> Signature | None:
    with suppress(OSError, ValueError):
        if (file := Path(path)).is_file():
            return signature(file.stat())
    return None
