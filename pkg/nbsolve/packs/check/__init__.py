"""`nbsolve check`: the checks alone, on the code as it is."""

from collections.abc import Sequence
from dataclasses import replace

from nbsolve.packs import Check, Ending, Json, Kit, Pack, Repair, Run, Status, Task, UsageError
from nbsolve.strategies.repair import asking_to_read


class Checking(Repair):
    def __init__(self, task: Task, kit: Kit) -> None:
        if not (task.checks or task.has_hidden):
            raise UsageError("Give a check to run.")
        super().__init__(task, kit)
        self.capabilities = {}
        self.route = "check", ["Only the checks are asked for."]

    def visible_checks(self, given: Sequence[Check]) -> Sequence[Check]:
        return given

    @property
    def outline(self) -> Json:
        return super().outline | {"edit": []}

    def carry(self, run: Run) -> Ending:
        verdicts = run.begin().verdicts + run.judge(run.baseline.candidate, hidden=True).verdicts
        attempt, failed = (
            replace(run.baseline, verdicts=verdicts),
            sum(not each.passed for _, each in verdicts),
        )
        reason = f"{failed} of {len(verdicts)} checks did not pass." if failed and verdicts[1:] else ""
        ending = Ending("failed" if failed else "unchanged", reason, checks=run.records(attempt))
        return asking_to_read(run, run.baseline, ending) if run.baseline.verdicts else ending

    def stopped(self, run: Run, status: Status, reason: str) -> Ending:
        return Ending(status, reason)


def register(api: Pack) -> None:
    if api.flag("only_check", False):
        api.procedure(Checking)
