"""All that a pack may use. A pack's jobs import this in the sandbox, so each name is loaded on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nbsolve.agent.questions import objection_to_call
    from nbsolve.agent.run import Attempt, Run
    from nbsolve.checks import Check, Trials, Verdict
    from nbsolve.checks.denials import denial
    from nbsolve.checks.evidence import trimmed
    from nbsolve.checks.trials import Trial
    from nbsolve.decoding import decoded, read_text
    from nbsolve.errors import ToolError, UsageError
    from nbsolve.events import Json, Status
    from nbsolve.installing import install_command
    from nbsolve.packs.finding import installed
    from nbsolve.packs.pack import Pack
    from nbsolve.packs.shelves import prompts
    from nbsolve.phrases import counted
    from nbsolve.places import home, lasting, located
    from nbsolve.sandbox import Policy, Process, Python
    from nbsolve.strategies.choice import Choice
    from nbsolve.strategies.ending import Ending, proposal_of
    from nbsolve.strategies.procedure import Kit, Procedure
    from nbsolve.strategies.repair import Repair, offer
    from nbsolve.strategies.search import Source, search
    from nbsolve.strategies.sources import Batches
    from nbsolve.syntax import first_line, is_python, lines_of, parse
    from nbsolve.task import CELL, Candidate, Cell, Edits, Task
    from nbsolve.tools import Desk, Tool
    from nbsolve.trial.failure import describe
    from nbsolve.trial.forks import FORKS
    from nbsolve.trial.project import enter
    from nbsolve.trial.script import module_name

__all__ = [
    "CELL", "FORKS", "Attempt", "Batches", "Candidate", "Cell", "Check", "Choice", "Desk", "Edits", "Ending",
    "Json", "Kit", "Pack", "Policy", "Procedure", "Process", "Python", "Repair", "Run", "Source", "Status",
    "Task", "Tool", "ToolError", "Trial", "Trials", "UsageError", "Verdict", "counted", "decoded", "denial", "describe",
    "enter", "first_line", "home", "install_command", "installed", "is_python", "lasting", "lines_of", "located",
    "module_name", "objection_to_call", "offer", "parse", "prompts", "proposal_of", "read_text", "search", "trimmed",
]  # fmt: skip

_HOMES = {
    "agent.questions": "objection_to_call",
    "agent.run": "Attempt Run",
    "checks.denials": "denial",
    "checks.evidence": "trimmed",
    "checks": "Check Trials Verdict",
    "checks.trials": "Trial",
    "decoding": "decoded read_text",
    "errors": "ToolError UsageError",
    "events": "Json Status",
    "installing": "install_command",
    "packs.finding": "installed",
    "packs.pack": "Pack",
    "packs.shelves": "prompts",
    "phrases": "counted",
    "places": "home lasting located",
    "sandbox": "Policy Process Python",
    "strategies.choice": "Choice",
    "strategies.ending": "Ending proposal_of",
    "strategies.procedure": "Kit Procedure",
    "strategies.repair": "Repair offer",
    "strategies.search": "Source search",
    "strategies.sources": "Batches",
    "syntax": "first_line is_python lines_of parse",
    "task": "CELL Candidate Cell Edits Task",
    "tools": "Desk Tool",
    # For a job in the sandbox.
    "trial.failure": "describe",
    "trial.forks": "FORKS",
    "trial.project": "enter",
    "trial.script": "module_name",
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"nbsolve.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
