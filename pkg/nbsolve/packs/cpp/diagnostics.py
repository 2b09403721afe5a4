"""What compilers, linkers and clangd object to, under identities that outlast edits elsewhere."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from nbsolve.packs import Candidate, Edits, ToolError, Trials, Verdict, counted

_MAX_SHOWN, _MAX_ROWS, _MAX_NOTES, _MAX_LINE = 5, 20, 4, 400
_PLACE = r"(?P<path>[^\s:][^:\n]*):(?P<line>\d+):(?:(?P<column>\d+):)?"
_SAID = re.compile(
    rf"{_PLACE} (?:fatal )?(?P<severity>error|warning|note): (?P<message>.*?)(?: \[(?P<code>-[^]]+)\])?"
)
_REQUIRED = re.compile(rf"{_PLACE} +(?:recursively )?required (?:from|by) .*")
_FIX = re.compile(r'fix-it:"(.*)":\{(\d+):(\d+)-(\d+):(\d+)\}:"(.*)"')
_LINKER = re.compile(
    r"(?:\S*ld[.\w]*: )?(?:error: )?(?:(?P<path>[^:\n]+):(?P<line>\d+):(?:\(.*?\):)? |.*?\): )?"
    r"(?P<message>(?:undefined (?:reference to|symbol:)|multiple definition of|duplicate symbol|cannot find -l)[^;]*).*"
)
_INCIDENTAL = re.compile(r"; did you mean .*| \(fix(es)? available\)|:\d+:\d+")


class Splice(NamedTuple):
    """A fix-it. Lines count from 1, and columns are bytes from 0."""

    path: str
    start: tuple[int, int]
    end: tuple[int, int]
    text: str


@dataclass
class Diagnostic:
    path: str  # relative, if it is in the workspace
    line: int
    column: int
    severity: str
    message: str
    code: str = ""
    notes: list[str] = field(default_factory=list)
    fixes: list[list[Splice]] = field(default_factory=list)  # alternatives
    source: str = ""  # the line's text
    id: str = ""

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.path, self.line, self.column) if part) or "link"
        head = f"{place}: {self.severity}: {self.message[:_MAX_LINE]}{f' [{self.code}]' if self.code else ''}"
        nearest = sorted(self.notes, key=lambda note: note.startswith("/"))[:_MAX_NOTES]
        rest = [f"    {line[:_MAX_LINE]}" for line in (self.source, *nearest) if line]
        return "\n".join([f"{head} (id {self.id})", *rest])


def parsed(output: str) -> list[Diagnostic]:
    """From the output of GCC or Clang, and of their linkers."""
    found: list[Diagnostic] = []
    context: list[str] = []  # GCC names the instantiations before the error
    fix: list[Splice] = []
    for line in output.splitlines():
        if (said := _SAID.fullmatch(line)) and said["severity"] == "note":
            fix = []
            for last in found[-1:]:
                last.notes.append(line)
        elif said:
            place = os.path.normpath(said["path"]), int(said["line"]), int(said["column"] or 0)
            found.append(Diagnostic(*place, said["severity"], said["message"], said["code"] or "", context))
            context, fix = [], []
        elif _REQUIRED.fullmatch(line):
            context.append(line)
        elif (hint := _FIX.fullmatch(line)) and found:
            found[-1].fixes += [] if fix else [fix]
            first, left, last_line, right = map(int, hint.group(2, 3, 4, 5))
            path = os.path.normpath(_unescaped(hint[1]))
            fix.append(Splice(path, (first, left - 1), (last_line, right - 1), _unescaped(hint[6])))
        elif not line.startswith(" ") and (linked := _LINKER.fullmatch(line)):
            found.append(
                Diagnostic(linked["path"] or "", int(linked["line"] or 0), 0, "error", linked["message"])
            )
    return found


def identified(diagnostics: Iterable[Diagnostic], trials: Trials, edits: Edits) -> list[Diagnostic]:
    """Each one once, errors first. An id rests on the file, the complaint and the line's text, not on its number."""
    unique = {(each.path, each.line, each.column, each.message): each for each in diagnostics}
    counts: Counter[tuple[str, ...]] = Counter()
    found = []
    for each in unique.values():
        source = ""
        with suppress(ToolError, IndexError):
            source = _text(trials, edits, each.path).split("\n")[each.line - 1].strip() if each.line else ""
        key = (each.path, each.code, _INCIDENTAL.sub("", each.message), "".join(source.split()))
        counts[key] += 1
        digest = hashlib.sha256(repr((key, counts[key])).encode(errors="replace")).hexdigest()[:8]
        found.append(replace(each, source=source, id=digest))
    return sorted(found, key=lambda each: each.severity != "error")


def listing(diagnostics: Sequence[Diagnostic]) -> str:
    counts = Counter(each.severity for each in diagnostics)
    total = " and ".join(counted(count, severity) for severity, count in counts.items())
    shown = map(str, diagnostics[:_MAX_SHOWN])
    return "\n".join([*shown, f"{total}; the first is: {diagnostics[0].message[:_MAX_LINE]}"])


def verdict(faults: Sequence[Diagnostic], trials: Trials, edits: Edits) -> Verdict:
    columns = ("id", "path", "line", "severity", "message")
    rows = [[str(getattr(each, column))[:_MAX_LINE] for column in columns] for each in faults[:_MAX_ROWS]]
    table = {"columns": columns, "rows": rows, "length": len(faults)}
    return Verdict("failed", listing(faults), fixes=fixes(faults, trials, edits), artifacts={"table": table})


def fixes(diagnostics: Sequence[Diagnostic], trials: Trials, edits: Edits) -> tuple[Candidate, ...]:
    """The fixes for the first that has any, since the later ones may only follow from it."""
    for each in diagnostics:
        found = []
        for fix in each.fixes:
            with suppress(ToolError, IndexError, UnicodeError):
                note = f"The compiler's fix at {each.path}:{each.line}"
                found.append(Candidate(_spliced(trials, edits, fix), "quickfix", note))
        if found:
            return tuple(found)
    return ()


def _spliced(trials: Trials, edits: Edits, fix: Sequence[Splice]) -> Edits:
    for path, start, end, text in sorted(fix, reverse=True):
        # Columns count bytes, and what is shown as U+FFFD is one in the file. No text has a null.
        data = _text(trials, edits, path).replace("\ufffd", "\0").encode()
        lines = [0, *(found.end() for found in re.finditer(b"\n", data))]
        before, after = (lines[line - 1] + column for line, column in (start, end))
        changed = (data[:before].decode() + text + data[after:].decode()).replace("\0", "\ufffd")
        edits = trials.workspace.edited(edits, trials.workspace.name(path), changed)
    return edits


def _text(trials: Trials, edits: Edits, path: str) -> str:
    return trials.workspace.peek(trials.workspace.name(path), edits)


def _unescaped(text: str) -> str:
    """Compilers write a fix-it's bytes with C's escapes."""
    spelt = text.encode(errors="replace").decode("unicode_escape", "replace")
    return spelt.encode("latin-1", "replace").decode(errors="replace")
