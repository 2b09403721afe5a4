"""Checks that run a Python script, any other command, or only the changed modules."""

from collections.abc import Sequence

from nbsolve.checks import evidence
from nbsolve.checks.denials import denial
from nbsolve.checks.guards import lost_asserts
from nbsolve.checks.trials import Trials
from nbsolve.checks.verdict import Check, Verdict
from nbsolve.task import Edits

_NOT_EXECUTABLE, _NOT_FOUND = 126, 127


class Script(Check):
    """`python FILE ...`, which must run to its own end."""

    def __init__(self, name: str, arguments: Sequence[str]) -> None:
        self.name, self._arguments = name, list(arguments)

    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        script = trials.workspace.name(self._arguments[0])
        if script in edits and (lost := lost_asserts(trials.workspace.read(script, {}), edits[script])):
            return Verdict("failed", lost)
        trial = trials.job("script", edits, seconds, arguments=self._arguments)
        if trial.report is None:
            return evidence.unfinished(trial)
        if "failures" in trial.report:
            if trial.report["failures"][0]["causes"].startswith("SystemExit"):  # what it printed says why
                failure = trial.report["failures"][0]
                failure["text"] = f"{evidence.trimmed(trial.output)}\n{failure['text']}".strip()
                failure["causes"] += f"\n{trial.output}"
            return evidence.failed(trials, edits, trial.report)
        return evidence.confirmed(trial.report, "It ran to its end")

    def sift(self, trials: Trials, path: str, variants: Sequence[str], seconds: float) -> list[int]:
        order = trials.sieve_order(path, variants, seconds)
        trial = trials.job("script", {}, 3 * seconds + 10, arguments=self._arguments, sieve=order)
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
            return Verdict("could not run", (output.splitlines() or ["The command was not found."])[-1])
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
            return Verdict(
                "could not run" if edits else "passed", "There is no check, and no Python module to import."
            )
        trial = trials.job("script", edits, seconds, modules=modules)
        if trial.report is None:
            return evidence.unfinished(trial)
        return (
            evidence.failed(trials, edits, trial.report) if "failures" in trial.report else Verdict("passed")
        )
