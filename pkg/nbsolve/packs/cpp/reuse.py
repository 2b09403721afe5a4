"""How much of an earlier build still holds for other sources. Ninja decides the rest, by times that are set here."""

import json
import os
import re
import struct
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nbsolve.packs.cpp.languages import CMAKE, SOURCE
from nbsolve.packs.cpp.shelf import Entries, Image, Shelf, Signature, signature

_OBJECTS = re.compile(r"build/(.*CMakeFiles/[^/]+\.dir/.*\.(o|gch|pch)|\.ninja_(log|deps))")
_READER = re.compile(
    r"file (READ|STRINGS|COPY|INSTALL|GENERATE|ARCHIVE|SIZE|MD5|SHA)|configure_file|try_(compile|run)"
    r"|execute_process|add_custom_command|(set|list APPEND) CMAKE_REQUIRED_INCLUDES",
    re.IGNORECASE,
)
_ABSOLUTE = re.compile(r"(?<![^\s=\"])/(?:\$.|[^\s\"$:|])+")
_DEPS_HEADER, _IS_DEPS = len(b"# ninjadeps\n") + 4, 1 << 31
_CLOCK_SLACK = 2 * 10**9


def lay_out(shelf: Shelf, image: Image, sources: Entries) -> bool:
    """Fill the work folder with these sources, and what still holds of the image. True if it is configured."""
    changed = {name for name in {*sources, *image.sources} if sources.get(name) != image.sources.get(name)}
    added = changed - image.sources.keys()
    # Ninja goes by the date of what a link leads to, which may be older than what it led to before.
    is_relinked = any(sources[name].kind == "link" for name in changed & sources.keys())
    if is_relinked or _is_outdated(image) or _may_be_included(shelf, image, sources, added):
        image = Image()
    now = shelf.after(image.newest)
    dated: Entries = {}
    for name, entry in sources.items():
        old = image.entries.get(name)
        is_same = old and old.undated == entry
        dated[name] = old if old and is_same else entry._replace(time=now) if entry.kind == "file" else entry
    if image.configured and _only_compilers_care(image, sources, changed):
        shelf.restore(image.entries | {name: dated[name] for name in changed})
        return True
    # CMake's cache and generated files remember the old build files, so only the objects stay.
    objects = {name for name in image.entries if _OBJECTS.fullmatch(name)}
    kept = objects | {folder.as_posix() for name in objects for folder in Path(name).parents}
    shelf.restore(dated | {name: entry for name, entry in image.entries.items() if name in kept})
    return False


def redate(shelf: Shelf, image: Image, sources: Entries) -> None:
    """Date what CMake has just written by its content. It may be as it was, or a copy with an old date."""
    now = shelf.after(image.newest)
    for name, entry in shelf.capture().items():
        old = image.entries.get(name)
        if entry.kind != "file" or entry == old or _OBJECTS.fullmatch(name):
            continue
        is_included = Path(name).name in image.included
        if old and (is_included or SOURCE.fullmatch(name)):
            moment = old.time if old.undated == entry.undated else now
            os.utime(shelf.work / name, ns=(moment, moment))
        elif is_included and name not in sources:  # it may hide another header
            (shelf.work / "build/.ninja_deps").unlink(missing_ok=True)


def tracing(sources: Entries, trace: Path) -> list[str]:
    """CMake's options to list the project's own commands, with their variables expanded."""
    scripts = sorted({Path(name).name for name in sources if CMAKE.fullmatch(name)})
    options = ["--trace-expand", "--trace-format=json-v1", f"--trace-redirect={trace}"]
    return [*options, *(f"--trace-source={name}" for name in scripts)]


def consulted(trace: bytes) -> list[str]:
    """The last part of each path that a traced command may have read. An empty one stands for any."""
    names = set()
    try:
        for step in map(json.loads, trace.splitlines()[1:]):
            if _READER.match(" ".join([step["cmd"], *step["args"][:2]])):
                words = [word for each in step["args"] for word in each.split(";") if word]
                pairs = zip(["", *words], words, strict=False)
                given = (word for key, word in pairs if key not in ("DESTINATION", "WORKING_DIRECTORY"))
                names |= {Path(word.rpartition("=")[2] or word).name for word in given}
    except (ValueError, KeyError, TypeError):  # it was too long to read to its end
        return [""]
    return sorted(names)


def image_of(shelf: Shelf, sources: Entries, started: int) -> Image:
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
    return Image(sources, entries, outside, included)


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


def _only_compilers_care(image: Image, sources: Entries, changed: set[str]) -> bool:
    if sources.keys() != image.sources.keys() or not all(map(SOURCE.fullmatch, changed)):
        return False
    return {part for name in changed for part in ("", *Path(name).parts)}.isdisjoint(image.consulted)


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
