"""An exception as data: what to show, and what might mend it."""

from __future__ import annotations

import linecache
import os
import re
import sys
import traceback
from collections.abc import Mapping, Sequence
from types import TracebackType
from typing import Any

from nbsolve.trial.project import Editable

_MAX_FRAMES, _MAX_MESSAGE = 6, 700


def describe(error: BaseException, files: Mapping[str, str | None]) -> str:
    """The traceback through the user's own code. `files` maps frames' file names to the names to show."""
    lines = []
    for entry in _entries(error.__traceback__):
        code = entry.tb_frame.f_code
        shown = files.get(code.co_filename) or _in_project(code.co_filename)
        if shown:
            inside = "" if code.co_name.startswith("<") else f", in {code.co_name}"
            text = linecache.getline(code.co_filename, entry.tb_lineno).strip()[:200]
            lines.append(f"{shown}, line {entry.tb_lineno}{inside}: {text}")
    if isinstance(error, SyntaxError) and error.lineno:
        where = files.get(error.filename or "") or _in_project(error.filename or "") or "<cell>"
        lines.append(f"{where}, line {error.lineno}: {(error.text or '').strip()[:200]}")
    return "\n".join([*list(dict.fromkeys(lines))[-_MAX_FRAMES:], headline(error)])


def headline(error: BaseException) -> str:
    message = error.msg if isinstance(error, SyntaxError) else str(error).strip()
    if len(message) > _MAX_MESSAGE:
        message = f"{message[: _MAX_MESSAGE // 2]} ... {message[-_MAX_MESSAGE // 2 :]}"
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def place(error: BaseException, source: str, namespace: Mapping[str, Any]) -> tuple[tuple[int, int], str]:
    """Where in an IPython cell the top-level statement raised, and what the traceback calls that cell.

    The name is empty if the traceback's positions are not the source's.
    """
    summaries = traceback.extract_tb(error.__traceback__)
    own = [
        (summary.filename, (entry.tb_lineno, getattr(summary, "colno", None) or 0))
        for entry, summary in zip(_entries(error.__traceback__), summaries)
        if entry.tb_frame.f_globals is namespace
    ]
    filename, (line, column) = own[0] if own else ("", (0, 0))
    if source.startswith("%%"):
        # The magic ran the body, whose lines start after its own. %%timeit keeps no variable.
        body = [at for name, at in own if name.startswith("<timed")] or [at for _, at in own[1:]]
        line, column = body[0] if body and not source.startswith("%%timeit") else (-1, 0)
        return (line + 1, column), ""
    if any(name.startswith(("<timed", "<magic-timeit")) for name, _ in own):
        return (line, 0), ""
    return (line, column), filename


def report(
    error: BaseException,
    sources: Editable,
    namespace: Mapping[str, Any] | None = None,
    notebook: Sequence[str] = (),
    unplaced: str = "",
) -> dict[str, Any]:
    """`unplaced` names a cell of `notebook` whose positions no frame has, as when it ran under a magic."""
    every = (entry.tb_frame for entry in _entries(error.__traceback__))
    frames = [frame for frame in every if sources[frame.f_code.co_filename]]
    filenames = [frame.f_code.co_filename for frame in reversed(frames)]
    if isinstance(error, SyntaxError):
        filenames = [error.filename or ""]
    text = describe(error, {filename: sources[filename] for filename in filenames})
    found: dict[str, Any] = {"text": text, "causes": _causes(error), "fixes": []}
    codes = (frame.f_code for frame in reversed(frames) if not frame.f_code.co_name.startswith("<"))
    found["frames"] = list(dict.fromkeys((sources[code.co_filename], code.co_firstlineno) for code in codes))
    if sys.version_info < (3, 11):
        return found

    from nbsolve.quickfix import diagnose, propose

    if namespace is None:
        namespace = frames[-1].f_globals if frames else {}
    if diagnosis := diagnose(error, namespace):
        found["diagnosis"], found["external"] = diagnosis.text, diagnosis.external
    for filename in dict.fromkeys([*filenames[:1], unplaced]):
        if filename and sources[filename] and not found["fixes"]:
            fixes = propose(
                _source(filename), error, "" if filename == unplaced else filename, namespace, notebook
            )
            found["fixes"] = [(sources[filename], fix.source, fix.note) for fix in fixes]
    return found


def _source(filename: str) -> str:
    from nbsolve.syntax import declared_encoding

    if filename.startswith("<"):
        return "".join(linecache.getlines(filename))
    # linecache would add a last line end, and has nothing for a file with a stray byte in a comment.
    with open(filename, "rb") as file:
        encoding = declared_encoding(filename, file.read())
    with open(filename, encoding=encoding, errors="surrogateescape") as file:
        return re.sub("[\udc80-\udcff]", "\ufffd", file.read().removeprefix("\ufeff"))


def _causes(error: BaseException) -> str:
    """The messages of the whole chain, where a sandbox's refusal may lie under a library's own error."""
    messages: list[str] = []
    cause: BaseException | None = error
    while cause is not None and len(messages) < 10:
        last = [frame.filename for frame in traceback.extract_tb(cause.__traceback__, limit=-1)]
        messages.append(f"{headline(cause)} (in {os.path.basename(''.join(last))})")
        cause = cause.__cause__ or cause.__context__
    return "\n".join(messages)


def _entries(entry: TracebackType | None) -> list[TracebackType]:
    entries = []
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def _in_project(filename: str) -> str:
    inside = filename.startswith(os.getcwd() + os.sep) and "site-packages" not in filename
    return os.path.relpath(filename).replace(os.sep, "/") if inside else ""
