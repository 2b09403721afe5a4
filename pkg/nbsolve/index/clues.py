"""What a request points at: the frames of a traceback, a failing test, and named files, folders and symbols."""

import re
from collections import defaultdict
from collections.abc import Iterator

from nbsolve.index.index import Index
from nbsolve.index.records import Symbol
from nbsolve.index.roles import role
from nbsolve.index.wording import title_of

_MAX_NAMES, _MAX_HOMES, _MAX_TESTS, _MAX_STEPS = 30, 12, 3, 20

_PLACE = re.compile(
    r"""File\ "(?P<quoted>[^"\n]+)",\ line\ (?P<quoted_line>\d{1,9})
      | (?<![\w./~@+-]) (?P<path>[\w~@+-]*[./][\w./~@+-]*)
        (?: (?:[:(]|,\ line\ )(?P<line>\d{1,9}) | (?P<unnumbered>::|\ in\ [\w<>]+\() )?""",
    re.VERBOSE,
)
_INNERMOST_FIRST = re.compile(r"(?m)^[ \t]*(?:at |#\d+ ).*:\d")  # as in JavaScript, gdb and the sanitizers
_INSTALLED = re.compile(r".*(?:-packages|node_modules|/lib/python[\d.]+|/Lib|/usr/include)/")
_FOLDER = re.compile(r"\b([\w-]+)`? (?:folder|directory|package)\b|\b(?:folder|directory|package) `?([\w-]+)")
_NAME = re.compile(r"(?<![\w/])[^\W\d]\w*(?:(?:\.|::)[^\W\d]\w*)*")
_CODE_LIKE = re.compile(r"[_.]|::|[a-z\d][A-Z]|[A-Z]{2}[a-z]")
_SEEN = {"failing", "named", "sought"}


class Clues:
    def __init__(self) -> None:
        self.signals: dict[str, dict[str, float]] = defaultdict(dict)  # by path; each from 0 to 1
        self.spots: dict[str, list[tuple[int | None, int, float]]] = defaultdict(list)  # cell, line, strength
        self.folders: set[str] = set()

    def note(self, path: str, signal: str, strength: float, line: int = 0, cell: int | None = None) -> None:
        self.signals[path][signal] = max(strength, self.signals[path].get(signal, 0))
        if line:
            self.spots[path].append((cell, line, strength))


def clues(index: Index, text: str) -> Clues:
    found = Clues()
    text = re.sub(r"\x1b\[[\d;]*m", "", text)
    _note_places(index, re.sub(r"\\+", "/", text), found)
    for words in _FOLDER.findall(text):
        found.folders |= _folders(index, "".join(words))
    _note_symbols(index, text, found)
    tests = [
        path for path, signals in found.signals.items() if role(path) == "test" and signals.keys() & _SEEN
    ]
    for test in tests[:_MAX_TESTS]:
        _note_tested(index, test, found)
    return found


def _note_places(index: Index, text: str, found: Clues) -> None:
    title = title_of(text)
    spelled, frames = [path for path in index.paths if " " in path and path in text], []
    for place in _PLACE.finditer(text):
        written = (place["quoted"] or place["path"]).rstrip(".")
        spaced = [path for path in spelled if text.endswith(path, 0, place.start() + len(written))]
        paths, line = spaced or _files(index, written), place["quoted_line"] or place["line"]
        if line or place["unnumbered"]:
            if paths:
                frames.append((paths, int(line or 0)))
        elif paths:
            for path in paths:
                found.note(path, "named" if written in title else "cited", 1 / len(paths))
        elif "/" in written:
            found.folders |= _folders(index, written)
        else:
            _note_module(index, written, found)
    _note_frames(frames if _INNERMOST_FIRST.search(text) else frames[::-1], found)


def _files(index: Index, written: str) -> list[str]:
    """A path may be cut short, or lead to a copy of the project: in a sandbox, in CI or installed."""
    installed = _INSTALLED.match(written)
    steps = [
        step
        for step in written[installed.end() if installed else 0 :].split("/")
        if step not in ("", ".", "..")
    ]
    if installed:  # another library's `core/utils.py` is not ours
        module = "/".join(steps)
        return [path for path in index.modules.ending(module) if path.count("/") <= len(steps)][:1]
    for start in range(max(len(steps) - _MAX_STEPS, 0), len(steps)):
        tail = "/".join(steps[start:])
        if paths := index.modules.ending(tail) or (index.modules.ending(f"{tail}.py") if "/" in tail else []):
            if tail in paths and len(steps) > 1:
                return [tail]
            return paths if len(paths) <= _MAX_HOMES and ("/" in tail or not start) else []
    return []


def _folders(index: Index, written: str) -> set[str]:
    inner = f"/{written.removeprefix(f'{index.root.as_posix()}/').removeprefix('./').strip('/')}/"
    return {folder for folder in index.modules.folders if f"/{folder}".endswith(inner)}


def _note_module(index: Index, written: str, found: Clues) -> None:
    steps = written.split(".")[:_MAX_STEPS]
    for stop in range(len(steps), 1, -1):
        if all(steps[:stop]) and (path := index.modules.python("", ".".join(steps[:stop]))):
            found.note(path, "module", 1)
            if path.endswith("/__init__.py") and stop == len(steps):
                found.folders.add(path.removesuffix("__init__.py"))
            return


def _note_frames(frames: list[tuple[list[str], int]], found: Clues) -> None:
    """From the innermost. A test's frame shows where the fault was seen, so it takes no place from the code."""
    depths: dict[str, int] = {}
    for paths, line in frames:
        for path in paths:
            if role(path) == "test":
                found.note(path, "failing", 1 / len(paths), line)
            else:
                found.note(path, "frame", 1 / len(paths))
                found.note(
                    path, "innermost", (1 + depths.setdefault(path, len(depths))) ** -2 / len(paths), line
                )


def _note_symbols(index: Index, text: str, found: Clues) -> None:
    title = title_of(text).replace("::", ".")
    for name in list(dict.fromkeys(_names(text)))[:_MAX_NAMES]:
        homes = _homes(index, name)
        paths = {path for path, _ in homes}
        for path, symbol in homes if len(paths) <= _MAX_HOMES else ():
            if name == text:
                signal = "sought"
            elif role(path) == "test" and (
                symbol.name.lower().startswith("test") or "TEST" in symbol.signature
            ):
                signal = "failing"
            else:
                signal = "mention" if name not in title else "class" if symbol.kind == "class" else "symbol"
            found.note(path, signal, 1 / len(paths), symbol.line, symbol.cell)


def _names(text: str) -> Iterator[str]:
    """Words that are spelled, quoted or called as code is, or that stand alone."""
    for word in _NAME.finditer(text):
        name, before = word[0], text[max(word.start() - 2, 0) : word.start()]
        is_proper = name[0].isupper() and re.fullmatch(r"\w ", before)
        is_marked = before.endswith("`") or text.startswith("(", word.end())
        if is_marked or is_proper or _CODE_LIKE.search(name) or name == text:
            yield name.replace("::", ".")


def _homes(index: Index, name: str) -> list[tuple[str, Symbol]]:
    """Where `a.B.c` is defined, by as much of it as fits. Source hides tests' helpers of the same name."""
    *owners, last = name.split(".")
    if owners and index.modules.ending(name):  # a file's name
        return []
    homes = index.symbols(last, limit=3 * _MAX_HOMES)
    homes = [home for home in homes if not home[1].declaration] or homes
    homes = [home for home in homes if role(home[0]) == "source"] or homes

    def is_owned(path: str, symbol: Symbol) -> bool:
        holders = (symbol.scope.rpartition(".")[2], *re.split("[/.]", path)[-3:-1])
        return owners[-1].lower() in map(str.lower, holders)

    return [home for home in homes if owners and is_owned(*home)] or homes


def _note_tested(index: Index, test: str, found: Clues) -> None:
    """A failed assertion has no frame in the code at fault, but its test names that code."""
    lines = [line for _, line, _ in found.spots.get(test, ())]
    functions = [symbol for symbol in index.facts(test).symbols if symbol.kind != "class"]
    spans = [
        range(each.start, each.end + 1)
        for each in functions
        if any(each.start <= at <= each.end for at in lines)
    ]
    used = {
        use.name for use in index.references(test) if not spans or any(use.line in span for span in spans)
    }
    used |= {taken.name for taken in index.facts(test).imports if taken.alias in used}
    imported = index.imported(test)
    # What a package or a header offers is defined beside it.
    near = tuple(re.sub(r"(?:__init__|index)\.\w+$|(?<=\.)h\w*$", "", path) for path in imported)
    weight = 1 if "failing" in found.signals[test] else 0.3
    subject = re.sub(r"^test_|[_.](?:unit)?(?:test|spec)$", "", _stem(test))
    for name in sorted(used)[: 2 * _MAX_NAMES]:
        homes = [
            (path, symbol)
            for path, symbol in index.symbols(name, limit=3 * _MAX_HOMES)
            if path.startswith(near)
        ]
        paths = {path for path, _ in homes if role(path) != "test"}
        for path, symbol in homes:
            if path in paths:
                strength = weight * (1 if _stem(path) == subject else 0.8) / len(paths)
                found.note(path, "tested", strength, symbol.line, symbol.cell)


def _stem(path: str) -> str:
    return path.rpartition("/")[2].rpartition(".")[0]
