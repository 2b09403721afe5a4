"""Checks that run a Python script, any other command, or only the changed modules."""

import re
from collections.abc import Sequence

from nbsolve.checks import evidence
from nbsolve.checks.denials import denial
from nbsolve.checks.guards import lost_asserts
from nbsolve.checks.trials import Trials
from nbsolve.checks.verdict import Check, Verdict
from nbsolve.events import Json
from nbsolve.task import Edits

_CARRIAGE_RETURN = re.compile(r"required file not found|\^M|\\r\W")  # in the words of shells and of env
_NOT_EXECUTABLE, _NOT_FOUND = 126, 127


class Script(Check):
    """`python FILE ...` or `python -m MODULE ...`, which must run to its own end."""

    def __init__(self, name: str, arguments: Sequence[str], place: Json) -> None:
        self.name, self._order = name, {"arguments": list(arguments), **place}
        self.program = self._order

    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        script = trials.workspace.name(f"{self._order['folder']}/{self._order['arguments'][0]}")
        if script in edits and (lost := lost_asserts(trials.workspace.read(script, {}), edits[script])):
            return Verdict("failed", lost)
        trial = trials.job("script", edits, seconds, **self._order)
        if (report := trial.report) is None:
            return evidence.unfinished(trial)
        if "unknown" in report:
            return Verdict("could not run", report["unknown"])
        for failure in report.get("failures", ()):
            if failure["causes"].startswith("SystemExit"):  # what it printed says why
                failure["text"] = evidence.trimmed(trial.output) or failure["text"]
                failure["causes"] = f"{trial.output}\n{failure['causes']}"
            return evidence.failed(trials, edits, report)
        if report["dodged"]:
            return Verdict("failed", "The code under test skips a test.")
        return evidence.confirmed(report, "It ran to its end")

    def sift(self, trials: Trials, path: str, variants: Sequence[str], seconds: float) -> list[int]:
        order = trials.sieve_order(path, variants, seconds)
        trial = trials.job("script", {}, 3 * seconds + 10, sieve=order, **self._order)
        return list((trial.report or {}).get("alive", ()))


class Command(Check):
    def __init__(self, command: str) -> None:
        self.name = command

    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        done = trials.command(self.name, edits, seconds)
        output = evidence.trimmed(done.output)
        if done.timed_out:
            return Verdict("failed", f"{output}\nIt was still running after {seconds:.0f} s.".strip())
        if done.code == 0:
            weakness = "Only the command's exit status was seen, and code under test can set that."
            return Verdict("passed", "It exited with 0", (weakness,))
        if done.code in (_NOT_EXECUTABLE, _NOT_FOUND) and not edits:
            said = (output.splitlines() or ["The command was not found."])[-1]
            hint = ". Is the script saved with CRLF line ends?" if _CARRIAGE_RETURN.search(output) else ""
            return Verdict("could not run", said + hint)
        return denial(trials, output) or Verdict("failed", f"{output}\nIt exited with {done.code}.".strip())


class Imports(Check):
    """What stands in when the user gave no check."""

    name = "the changed modules import"
    behavioural = False

    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        changed = edits or [name for name in trials.task.edit if name in trials.workspace.editable]
        modules = [
            name
            for name in changed
            if name.endswith(".py") and not name.endswith(("__main__.py", "setup.py"))
        ]
        if not modules:
            untested = Verdict("could not run", "There is no check, and no Python module has changed.")
            return untested if edits else Verdict("passed")
        trial = trials.job("script", edits, seconds, modules=modules)
        if trial.report is None:
            return evidence.unfinished(trial)
        return (
            evidence.failed(trials, edits, trial.report) if "failures" in trial.report else Verdict("passed")
        )
