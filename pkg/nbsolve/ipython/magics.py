"""`%solve`, `%%solve`, `%inspect`, `%ask`, `%tune` and `%nbsolve`."""

import html
import json
import os
import re
from argparse import Namespace
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import IPython
from IPython.core import error as ipython_errors
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_cell_magic, line_magic, magics_class, no_var_expand
from IPython.core.prefilter import PrefilterChecker
from IPython.display import display

from nbsolve.errors import NbsolveError, UsageError
from nbsolve.ipython.history import History, require_python
from nbsolve.syntax import parse
from nbsolve.task import Cell

_NAMES = ("solve", "inspect", "ask", "tune", "nbsolve")
_TYPING = re.compile(rf"\s*%%?({'|'.join(_NAMES)})\s(.*)")
_QUESTION = re.compile(rf"(\s*)%({'|'.join(_NAMES)})[ \t]+(\S.*\?)\s*")


@magics_class
class NbsolveMagics(Magics):
    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self._shell: Any = shell
        self.history = History(shell)
        self._checker = _NoAutomagic(shell, shell.prefilter_manager, priority=650)  # type: ignore[no-untyped-call]
        self._shell.events.register("pre_run_cell", self.history.begin)
        self._shell.events.register("post_run_cell", self.history.note)
        self._shell.input_transformers_cleanup.append(_keep_questions)
        if IPython.version_info >= (8, 6):  # before that, a matcher cannot silence the others
            self._shell.Completer.custom_matchers.append(_complete)

    def detach(self) -> None:
        self._shell.events.unregister("pre_run_cell", self.history.begin)
        self._shell.events.unregister("post_run_cell", self.history.note)
        self._shell.input_transformers_cleanup.remove(_keep_questions)
        self._shell.prefilter_manager.unregister_checker(self._checker)
        for table in self._shell.magics_manager.magics.values():
            for name in _NAMES:
                table.pop(name, None)
        with suppress(ValueError):
            self._shell.Completer.custom_matchers.remove(_complete)

    @no_var_expand
    @line_cell_magic
    def solve(self, line: str, cell: str | None = None) -> None:
        """Repair the cell that just failed, write a cell, or repair files. `%solve --help` lists the options.

        %solve
        %solve plot revenue by region
        %solve make this faster
        %solve fix the date parser --edit src/ --check "pytest tests/test_dates.py"

        With `%%solve GOAL`, the cell's body is the check.
        """
        self._run("solve", line, cell)

    @no_var_expand
    @line_cell_magic
    def inspect(self, line: str, cell: str | None = None) -> None:
        """Show what `%solve` would do with the same arguments. It calls no model and changes nothing."""
        self._run("inspect", line, cell)

    @no_var_expand
    @line_cell_magic
    def ask(self, line: str, cell: str | None = None) -> None:
        """Ask about the last cell, the variables or the project. It runs nothing and changes nothing."""
        self._run("ask", line, cell)

    @no_var_expand
    @line_magic
    def tune(self, line: str) -> None:
        """Write a verified, measured kernel for a call. Its arguments are evaluated, and the call is not.

        %tune rms_norm(x, w)
        %tune model(x) --backend triton --no-compile
        """
        self._run("tune", line, None)

    @no_var_expand
    @line_magic
    def nbsolve(self, line: str) -> None:
        """The command line's subcommands: check, apply, undo, answer, sessions and more. See `--help`."""
        self._run("nbsolve", line, None)

    def _run(self, magic: str, line: str, body: str | None) -> None:
        from nbsolve.cli.options import Help, execute, parse_magic
        from nbsolve.cli.outcome import Front
        from nbsolve.cli.subject import prefer_this_python
        from nbsolve.ipython.card import Card

        try:
            prefer_this_python(arguments := parse_magic(magic, line))
            cell = self._placed(self._cell(arguments, body)) if arguments.command in _NAMES else None
            with Card(self._shell) as card:
                outcome = execute(arguments, Front("%nbsolve", card.watch, cell))
                if arguments.json:
                    print(json.dumps(outcome.json, indent=2))
                elif outcome.result:
                    card.finish(outcome.result.log)
                else:
                    (_show_table if outcome.is_table else print)(outcome.text)
                    card.draw(outcome.figure)
            if outcome.problem:
                raise UsageError(outcome.problem)
        except Help as request:
            print(request)
        except NbsolveError as error:
            raise ipython_errors.UsageError(str(error)) from None

    def _cell(self, arguments: Namespace, body: str | None) -> Cell | None:
        """The cell that the task is about. None if it is about files alone."""
        from nbsolve.cli.subject import subject

        failed, namespace = self.history.failed, self._shell.user_ns
        if arguments.command == "tune":
            return Cell("", namespace)
        if arguments.command == "ask":
            return Cell(body, namespace) if body else failed or Cell(self.history.latest, namespace)
        if body and body.strip():
            try:
                parse(body)
            except SyntaxError as error:
                raise UsageError(f"The check, line {error.lineno}: {error.msg}.") from None
            return Cell(body.strip("\n"), namespace)
        about = subject(arguments, bool(failed))
        if meant := {"the cell": failed, "the slow cell": self.history.slow}.get(about):
            require_python(meant.source)
            return meant
        if about == "the slow cell":
            raise UsageError(
                "No cell has run yet: run the slow one, or put it under `%%solve make this faster`."
            )
        return None if about == "files" else Cell("", namespace)

    def _placed(self, cell: Cell | None) -> Cell | None:
        """With its place in the notebook, where the front end tells it. A new cell follows the running one."""
        running = getattr(self._shell, "parent_header", {}).get("metadata", {}).get("cellId", "")
        notebook = os.environ.get("JPY_SESSION_NAME", "")
        return cell and replace(
            cell,
            id=cell.id if cell.error or cell.typed else running,
            notebook=notebook if Path(notebook).is_absolute() else "",
        )


class _NoAutomagic(PrefilterChecker):
    """`solve(x)` after a forgotten import must raise NameError, not start a run."""

    def check(self, line_info: Any) -> Any:
        assert self.prefilter_manager
        return self.prefilter_manager.get_handler_by_name("normal") if line_info.ifun in _NAMES else None


def _show_table(text: str) -> None:
    """A notebook would wrap what is printed."""
    page = f'<pre style="white-space:pre;overflow-x:auto;margin:0;font-size:12px">{html.escape(text)}</pre>'
    display({"text/html": page, "text/plain": text}, raw=True)


def _complete(context: Any) -> dict[str, Any]:
    """With nothing to offer, it leaves the word to IPython's own matchers, which know files and variables."""
    if not (line := _TYPING.fullmatch(context.text_until_cursor)):
        return {"completions": []}
    from IPython.core.completer import SimpleCompletion

    from nbsolve.cli.completion import completions

    *words, typed = (word.lstrip("\"'") for word in re.split(r"\s+", line[2].lstrip()))
    command = [] if line[1] == "nbsolve" else [line[1]]
    offered = completions([*command, *words, typed])
    found = [SimpleCompletion(each, type="keyword") for each in offered]
    return (
        {"completions": found, "matched_fragment": typed, "suppress": True} if found else {"completions": []}
    )


vars(_complete).update(matcher_api_version=2)


def _keep_questions(lines: list[str]) -> list[str]:
    """IPython would read `%ask why?` as a request for help."""
    if any('"""' in line or "'''" in line for line in lines):
        return lines  # the line may be inside a string
    questions = ((line, _QUESTION.fullmatch(line)) for line in lines)
    return [
        f"{q[1]}get_ipython().run_line_magic({q[2]!r}, {q[3]!r})\n" if q else line for line, q in questions
    ]
