"""The task's own checks, for a stage to which the earlier stages' edits are the code as it is."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from nbsolve.agent.run import Run
from nbsolve.checks import Check, Trials, Verdict
from nbsolve.task import Edits


def checks_of(run: Run) -> list[Check]:
    """The visible ones. Each learns from the code that it sees first, unless it holds code to the user's own."""
    return [_Whole(each) if each.preserves else each.without(()) for each in run.checks if not each.hidden]


class _Whole(Check):
    """Judges all stages' edits together. Or it would take what one has broken for the behaviour to keep."""

    def __init__(self, check: Check) -> None:
        self._check = check
        self.name, self.behavioural, self.blamed = check.name, check.behavioural, check.blamed

    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        with _as_saved(trials, edits) as whole:
            verdict = self._check.run(trials, whole, seconds)
        return replace(verdict, fixes=())  # they are edits of the user's files, and not of the stage's

    def audit(self, trials: Trials, edits: Edits, verdict: Verdict) -> Verdict:
        with _as_saved(trials, edits) as whole:
            return self._check.audit(trials, whole, verdict)


@contextmanager
def _as_saved(trials: Trials, edits: Edits) -> Iterator[Edits]:
    view = trials.workspace
    trials.workspace = view.as_saved()
    try:
        yield view.joined(edits)
    finally:
        trials.workspace = view
