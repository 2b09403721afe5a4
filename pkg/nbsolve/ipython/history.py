"""Remembers the cell that failed, for as long as it is the one that `%solve` means."""

import ast
import re
import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

from nbsolve.syntax import lines_of, parse
from nbsolve.task import Cell

_OURS = re.compile(r"\s*(#.*\s*)*%%?(solve|inspect|ask|tune|nbsolve|(re)?load_ext nbsolve)\b")


class History:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self.failed: Cell | None = None
        self.latest = ""  # the source of the newest cell, failed or not
        self._shown: BaseException | None = None
        self.note(shell.last_execution_result)  # the extension may be loaded after the failure

    def note(self, result: Any) -> None:
        raw = result and result.info and result.info.raw_cell
        if not raw or _OURS.match(raw):
            return
        # The lines as IPython numbers them: without leading blanks, indentation or pasted prompts.
        lines = lines_of(raw)
        for transform in self._shell.input_transformer_manager.cleanup_transforms:
            lines = transform(lines)
        self.latest = source = "".join(lines)
        error = result.error_before_exec or result.error_in_exec
        shown, self._shown = self._shown, getattr(sys, "last_value", None)
        if source.startswith("%%") and self._shown is not shown:
            error = error or self._shown  # in IPython 7, %%time shows an error and does not raise it
        if isinstance(error, Exception) and not isinstance(error, UsageError):
            self.failed = self._cell(source, error, ran=not result.error_before_exec)
        elif self.failed and (source == self.failed.source or _assigns(source)):
            self.failed = None  # a look at the data keeps the failure; moving on does not

    def _cell(self, source: str, error: Exception, ran: bool) -> Cell:
        namespace = self._shell.user_ns
        if not ran:
            return Cell(source, namespace, error, filename=getattr(error, "filename", None) or "<cell>")
        own = [
            (frame.f_code.co_filename, position)
            for frame, position in _frames(error)
            if frame.f_globals is namespace
        ]
        filename, (line, column) = own[0] if own else ("", (0, 0))
        if source.startswith("%%"):
            # The magic ran the body, whose lines start after its own. %%timeit keeps no variable.
            body = [place for name, place in own if name.startswith("<timed")] or [
                place for _, place in own[1:]
            ]
            line, column = body[0] if body and not source.startswith("%%timeit") else (-1, 0)
            return Cell(source, namespace, error, (line + 1, column))
        if any(name.startswith(("<timed", "<magic-timeit")) for name, _ in own):
            return Cell(source, namespace, error, (line, 0))
        return Cell(source, namespace, error, (line, column), filename)


def _frames(error: Exception) -> Iterator[tuple[FrameType, tuple[int, int]]]:
    """Each frame of the traceback, with the line and column that it was at."""
    places = traceback.extract_tb(error.__traceback__)
    for (frame, line), place in zip(traceback.walk_tb(error.__traceback__), places, strict=False):
        yield frame, (line, place.colno or 0)


def _assigns(source: str) -> bool:
    try:
        body = parse(source).body
    except SyntaxError:
        return True
    return not all(isinstance(node, ast.Expr | ast.Import | ast.ImportFrom) for node in body)
