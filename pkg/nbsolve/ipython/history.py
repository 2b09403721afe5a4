"""Remembers the cell that failed, for as long as it is the one that `%solve` means."""

import ast
import re
import traceback
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

from nbsolve.syntax import lines_of, parse
from nbsolve.task import Cell

_OURS = re.compile(r"\s*(#.*\s*)*%%?(solve|inspect|ask|nbsolve|(re)?load_ext nbsolve)\b")
_TIMED = ("<timed exec>", "<timed eval>", "<magic-timeit>")


class History:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self.failed: Cell | None = None
        self.latest = ""  # the source of the newest cell, failed or not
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
        if isinstance(error, Exception) and not isinstance(error, UsageError):
            self.failed = self._cell(source, error, ran=not result.error_before_exec)
        elif self.failed and (source == self.failed.source or _assigns(source)):
            self.failed = None  # a look at the data keeps the failure; moving on does not

    def _cell(self, source: str, error: Exception, ran: bool) -> Cell:
        namespace = self._shell.user_ns
        if not ran:
            return Cell(source, namespace, error, 0, getattr(error, "filename", None) or "<cell>")
        frames = [
            (frame.f_code.co_filename, line)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals is namespace
        ]
        filename, line = frames[0] if frames else ("", 0)
        timed = [(name, at) for name, at in frames if name in _TIMED]
        if source.startswith("%%"):
            # The magic ran the body, whose lines start after its own. %%timeit keeps no variable.
            return Cell(
                source, namespace, error, frames[1][1] + 1 if frames[1:] and frames[1][0] != _TIMED[2] else 0
            )
        return Cell(source, namespace, error, line, "" if timed else filename)


def _assigns(source: str) -> bool:
    try:
        body = parse(source).body
    except SyntaxError:
        return True
    return not all(isinstance(node, ast.Expr | ast.Import | ast.ImportFrom) for node in body)
