"""Repairing or writing a cell or files: check the code as it is, search, and offer what passes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from nbsolve.agent.prompts import is_small, single_target
from nbsolve.agent.run import Attempt, Run
from nbsolve.checks import CellGuards, CellRuns, Check, Hidden, Imports
from nbsolve.checks.tests import Pytest
from nbsolve.errors import UsageError
from nbsolve.events import Status
from nbsolve.strategies.choice import Choice, Chooser
from nbsolve.strategies.ending import Ending, proposal_of
from nbsolve.strategies.procedure import Kit, Procedure
from nbsolve.strategies.recall import begun
from nbsolve.strategies.revision import earlier, is_instructed
from nbsolve.strategies.search import Source, search
from nbsolve.strategies.sources import furthest
from nbsolve.task import LOOP_CALLS, SHORT_PATH_CALLS, Candidate, Task
from nbsolve.workspace import is_home


class Repair(Procedure):
    def __init__(self, task: Task, kit: Kit) -> None:
        super().__init__(task, kit)
        self.validate()
        hidden = [
            *map(Hidden, task.hidden),
            *(kit.check_for(spec, hidden=True) for spec in task.hidden_checks),
        ]
        self.checks = [*self.visible_checks(list(map(kit.check_for, task.checks))), *hidden]
        is_long = task.has_stages or task.roles or kit.wants_tools
        if (
            kit.model
            and not is_small(kit.model)
            and (is_long or not single_target(self.workspace, kit.model))
        ):
            self.tools = kit.tools
        self.allow_calls(LOOP_CALLS if self.tools else SHORT_PATH_CALLS)

        for name in kit.sources:
            self.consider(name, True, "A pack offers it.")
        writes_cell = bool(task.cell and not task.cell.error)
        tested = any(check.behavioural and not check.hidden for check in self.checks)
        self.consider("quick fixes", not writes_cell, "They cost no call.", "There is no error to mend.")
        self.consider("mutations", tested, "A check tests results.", "No check tests results.")
        self.consider("model", bool(kit.model), "It is asked when the rest fails.", "The model is none.")
        no_tools = "There is one target, or no model that can use them."
        self.consider("tools", bool(self.tools), "There is more than one target or step.", no_tools)
        self.consider_map(bool(self.tools), no_tools)
        self.consider("live variables", bool(task.cell), "The task is in a kernel.", "It is about files.")
        self.consider("hidden tests", task.has_hidden, "They judge the final candidate.", "None was given.")
        self.sources = {
            name: each for name, each in kit.sources.items() if self.capabilities[name]["selected"]
        }

    def validate(self) -> None:
        task = self.task
        if is_home(task.root) and (task.edit or not task.cell):
            raise UsageError(
                f"{task.root} holds more than a project: work in a folder of its own, or give --workspace."
            )
        if task.cell and task.has_hidden and not task.edit:
            raise UsageError("--hidden tests files, not a cell: give --edit too.")

    def visible_checks(self, given: Sequence[Check]) -> Sequence[Check]:
        """`given` are the user's own."""
        cell = self.task.cell
        if not (self.task.goal or given or (cell and cell.source)):
            raise UsageError("There is nothing to repair: give a goal, or a --check that fails.")
        return [CellGuards(cell), CellRuns(cell), *given] if cell else given or [Imports()]

    def carry(self, run: Run) -> Ending:
        baseline = begun(run)
        failed_cell = run.task.cell and run.task.cell.error
        refactors = run.task.goal and baseline.passed and any(check.preserves for check in run.checks)
        if refactors and "model" not in self.sources:
            return Ending("failed", "A refactoring needs a model (--model).", checks=run.records(baseline))
        instructed = is_instructed(run) or refactors
        sources = {"model": self.sources["model"]} if instructed else self.sources
        tested = failed_cell or any(check.behavioural for check, _ in baseline.verdicts)
        if baseline.passed and tested and not (instructed or run.task.has_stages):
            return already_passing(run)
        if cannot_be_checked(run):
            ending = self.stopped(run, "failed", f"A check cannot run. {baseline.last.detail}")
            return asking_to_read(run, baseline, ending)
        if not instructed and (fix := earlier(run)).edits:  # only the checks are new, and it may pass them
            run.attempt(fix)
        if choice := self.found(run, sources):
            return offer(run, choice) if choice.attempts[0] is not baseline else already_passing(run)
        explained = run.model or furthest(run).last.external
        reason = "" if explained else "No quick fix mends this, and there is no model to ask (--model)."
        return self.stopped(run, "failed", reason)

    def found(self, run: Run, sources: Mapping[str, Source]) -> Choice | None:
        return search(run, sources, Chooser(run).choose)

    def confirm(self, run: Run, candidate: Candidate) -> Ending:
        run.begin()
        attempt = run.attempt(candidate)
        if attempt.last.outcome == "failed":
            return Ending("failed", "The parts that you kept do not pass.", [proposal_of(run, attempt)], 0)
        return offer(run, Choice([attempt]))

    def stopped(self, run: Run, status: Status, reason: str) -> Ending:
        """With the attempt that got furthest, to look at."""
        if not run.baseline.verdicts:
            return Ending(status, reason)
        start = furthest(run)
        drafts = [each for each in run.attempts if each.candidate.origin == "model" and each.candidate.edits]
        best = max(
            reversed([start, *drafts]),
            key=lambda attempt: (attempt.passed, len(attempt.verdicts), attempt.last.asserted),
        )
        reason = f"{reason} {start.last.diagnosis if best is start else ''}".strip()
        if not best.candidate.edits:
            return Ending(status, reason, checks=run.records(best))
        return Ending(status, reason, [{**proposal_of(run, best), "status": "failed"}], 0)


def cannot_be_checked(run: Run) -> bool:
    """Unless the check may only lack the program that the task is to write. A task never writes its own tests."""
    check, verdict = run.baseline.verdicts[-1]
    if verdict.outcome != "could not run" or run.task.cell:
        return False
    is_new = run.task.has_stages or not any(name.endswith(".py") for name in run.workspace.editable)
    return not (is_new and run.tools and run.task.goal) or bool(verdict.needs) or isinstance(check, Pytest)


def already_passing(run: Run) -> Ending:
    whole = _with_hidden(run, run.baseline)
    if whole.passed:
        reason = "The checks already pass, so nothing was tried. To get a change, give a check that needs it."
    else:
        reason = (
            "The visible checks already pass and a hidden one does not. Add a --check that shows the fault."
        )
    return Ending("unchanged" if whole.passed else "failed", reason, checks=run.records(whole))


def offer(run: Run, choice: Choice) -> Ending:
    """The hidden tests judge the choice here, and only here."""
    attempts = [_with_hidden(run, attempt) for attempt in choice.attempts]
    proposals = [proposal_of(run, attempt) for attempt in attempts]
    if choice.question:
        question = {"kind": "choice", "text": choice.question}
        return Ending("needs_input", proposals=proposals, question=question)
    [attempt], status = attempts, proposals[0]["status"]
    reason = {
        "failed": "It passes the visible checks and fails a hidden one.",
        "unverified": attempt.last.detail,
    }
    if status != "failed" and attempt.candidate.source:
        run.mark(attempt.candidate.source, "delivered")
    return asking_to_read(run, attempt, Ending(status, reason.get(status, choice.remark), proposals, 0))


def asking_to_read(run: Run, attempt: Attempt, ending: Ending) -> Ending:
    if not (path := attempt.last.needs):
        return ending
    text = f"Let trials read {path}? (The option for it is --read.)"
    options = {"read": list(map(str, [*run.task.read, path]))}
    return replace(ending, status="needs_input", question={"kind": "read", "text": text, "options": options})


def _with_hidden(run: Run, attempt: Attempt) -> Attempt:
    if not (run.task.has_hidden and attempt.passed):
        return attempt
    run.mark("hidden tests", "activated")
    run.activity("Running the hidden tests")
    return replace(attempt, verdicts=attempt.verdicts + run.judge(attempt.candidate, hidden=True).verdicts)
