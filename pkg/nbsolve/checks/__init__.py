"""Checks, and the sandboxed trials that they run."""

from nbsolve.checks.cell import CellGuards, CellRuns
from nbsolve.checks.command_lines import command_check, named_python
from nbsolve.checks.commands import Imports
from nbsolve.checks.tests import Hidden
from nbsolve.checks.trials import Trials
from nbsolve.checks.verdict import Call, Check, Verdict

__all__ = [
    "Call", "CellGuards", "CellRuns", "Check", "Hidden", "Imports", "Trials", "Verdict",
    "command_check", "named_python",
]  # fmt: skip
