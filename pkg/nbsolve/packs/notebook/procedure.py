"""Walk through the notebook, mending each failure on the way, until a whole run needs no mending."""

from collections.abc import Sequence
from dataclasses import replace

from nbsolve.agent.prompts import is_small
from nbsolve.errors import OutOfBudget, ToolError, UsageError
from nbsolve.packs import (
    Attempt,
    Candidate,
    Check,
    Choice,
    Ending,
    Kit,
    Repair,
    Run,
    Status,
    Task,
    Verdict,
    offer,
    proposal_of,
    search,
)
from nbsolve.packs.notebook.check import NotebookRuns
from nbsolve.packs.notebook.goals import asks_for_more
from nbsolve.packs.notebook.graph import summary
from nbsolve.packs.notebook.kernel import TooSlow
from nbsolve.packs.notebook.mending import Draft, Mender
from nbsolve.packs.notebook.saved import seconds_of
from nbsolve.packs.notebook.walk import Walk
from nbsolve.phrases import last_line
from nbsolve.strategies.choice import Chooser
from nbsolve.strategies.grafts.notebooks import HOW_TO_REPLY
from nbsolve.strategies.repair import already_passing, asking_to_read
from nbsolve.task import LOOP_CALLS

_MAX_WALKS, _MAX_READINGS = 5, 4


class NotebookRepair(Repair):
    def __init__(self, task: Task, kit: Kit, name: str) -> None:
        self._name = name
        self._mender: Mender | None = None
        super().__init__(task, kit)
        self.route = "notebook", [f"{name} is a notebook."]
        self.task = task
        self.allow_calls(LOOP_CALLS)
        self.consider("mutations", False, "", "They are for a single cell or function.")
        self.sources.pop("mutations", None)

    def visible_checks(self, given: Sequence[Check]) -> Sequence[Check]:
        try:
            language = self.workspace.notebook(self._name).language
        except ToolError as error:
            raise UsageError(str(error)) from None
        if not language.startswith(("python", "ipython")):
            raise UsageError(f"Only Python is repaired, and {self._name} is a notebook in {language}.")
        self._check = NotebookRuns(self._name, self.workspace.cells(self._name, {}))
        return [self._check, *given]

    def carry(self, run: Run) -> Ending:
        self._begin(run)
        mender = self._mender = Mender(run, Draft(tuple(run.workspace.cells(self._name, {}))))
        try:
            readings = [self._mended(run, mender)]
            while mender.others and len(readings) < _MAX_READINGS:
                mender.draft, mender.tried = mender.others.pop(0), set()
                readings.append(self._mended(run, mender))
            return self._ending(run, readings, mender)
        except TooSlow as slow:
            return self._asking_for_time(run, self.stopped(run, "failed", ""), str(slow), 0)

    def confirm(self, run: Run, candidate: Candidate) -> Ending:
        self._begin(run)
        self._check.accept(run.workspace.cells(self._name, candidate.edits))
        try:
            return self._offer(run, run.attempt(candidate))
        except TooSlow as slow:
            return Ending("failed", f"{slow} --trial-timeout gives it longer.")

    def stopped(self, run: Run, status: Status, reason: str) -> Ending:
        """What has been mended so far is kept, as what it is: each change was tried, and the whole was not."""
        draft = self._mender.draft if self._mender else None
        if not (draft and (candidate := self._candidate(run, draft)).edits):
            return Ending(status, reason)
        unrun = Verdict(
            "could not run", " ".join(["It was not run to its end.", *draft.doubts, *draft.forks])
        )
        return Ending(status, reason, [proposal_of(run, Attempt(candidate, ((self._check, unrun),)))], 0)

    def _begin(self, run: Run) -> None:
        """The user's own checks must see the code as it is. The first walk does that for the notebook."""
        self._check.activity = run.activity
        replace(run, checks=run.checks[1:]).begin()
        run.trials.tick = run.tick

    def _mended(self, run: Run, mender: Mender) -> tuple[Draft, Attempt]:
        for _ in range(_MAX_WALKS):
            candidate = self._candidate(run, mender.draft)
            walk = self._check.walk(run.trials, candidate.edits)
            walk.go(mender.mend)
            if walk.clean:
                self._check.walks[run.workspace.digest(candidate.edits)] = walk
                break
        self._check.accept(mender.draft.cells)
        return mender.draft, run.judge(self._candidate(run, mender.draft), hidden=False)

    def _ending(self, run: Run, readings: Sequence[tuple[Draft, Attempt]], mender: Mender) -> Ending:
        # A reading under which later cells or the user's checks fail was not the one.
        def rank(attempt: Attempt) -> tuple[bool, int]:
            return not attempt.passed, len(self._walk_of(run, attempt).problems)

        best = min(rank(attempt) for _, attempt in readings)
        equals = [(draft, attempt) for draft, attempt in readings if rank(attempt) == best]
        draft, attempt = equals[0]
        questions = draft.doubts + draft.forks if len(equals) > 1 or mender.others else draft.doubts
        wanted = not questions and self._is_beyond_the_cells(run, attempt)
        if wanted and (choice := self._searched(run, attempt, mender)):
            return offer(run, choice)
        ending = self._offer(run, attempt)
        if wanted and attempt.passed and ending.status != "failed":
            needed = f"The rest of the goal needs a {'larger ' if run.model else ''}model (--model)."
            if mender.stop or self._can_ask(run, mender):
                needed = f"{mender.stop or ''} The rest of the goal was not met.".lstrip()
            ending = replace(ending, status="failed", reason=f"The notebook runs. {needed}")
        if mender.stop and not attempt.passed:
            status: Status = "out_of_budget" if isinstance(mender.stop, OutOfBudget) else "failed"
            ending = replace(ending, status=status, reason=f"{mender.stop} {ending.reason}")
        if questions:
            proposals = [proposal for _, each in equals for proposal in self._offer(run, each).proposals]
            question = {"kind": "choice", "text": " ".join(dict.fromkeys(questions))}
            return Ending(
                "needs_input", "" if attempt.passed else ending.reason, proposals, question=question
            )
        walk = self._walk_of(run, attempt)
        if expensive := walk.of_kind("expensive"):
            seconds = sum(seconds_of(walk.graph.cells[problem.position]) for problem in expensive)
            took = f", which took {seconds:,.0f} s last time" if seconds else ""
            return self._asking_for_time(
                run, ending, f"The check needs {walk.named('expensive')}{took}.", seconds
            )
        return asking_to_read(run, attempt, ending)

    def _is_beyond_the_cells(self, run: Run, attempt: Attempt) -> bool:
        """Whether there is work that no failing cell leads to: a goal, a check of the user's, a module."""
        task, state = run.task, run.session.state
        if not attempt.passed:
            in_cells = self._walk_of(run, attempt).of_kind("broken") and len(task.edit) == 1
            return attempt.last.outcome == "failed" and not in_cells
        unmet = not task.checks and asks_for_more(task.goal, self._name, bool(attempt.candidate.edits))
        return unmet or bool((state.version > 1 or state.steering) and run.model and not is_small(run.model))

    def _searched(self, run: Run, attempt: Attempt, mender: Mender) -> Choice | None:
        """As in any file."""
        sources = dict(self.sources)
        if not self._can_ask(run, mender):
            sources.pop("model", None)
        if not run.tools:
            run.guidance = f"{run.guidance}\n{HOW_TO_REPLY}".strip()
        run.baseline = attempt
        return search(run, sources, Chooser(run).choose)

    def _can_ask(self, run: Run, mender: Mender) -> bool:
        return bool(run.model and not mender.stop and (len(run.task.edit) > 1 or not is_small(run.model)))

    def _offer(self, run: Run, attempt: Attempt) -> Ending:
        walk, changed = self._walk_of(run, attempt), bool(attempt.candidate.edits)
        if attempt.passed and changed:
            return offer(run, Choice([attempt]))
        if attempt.passed:
            run.baseline = attempt
            ending = already_passing(run)
            alone = len(run.checks) == 1
            return replace(ending, reason="The notebook already runs from the top.") if alone else ending
        told = {
            "Still failing": walk.named("broken"),
            "Could not be run here": walk.named("outside", "expensive"),
        }
        reason = " ".join(f"{what}: {cells}." for what, cells in told.items() if cells)
        if not walk.named("broken") and (outside := walk.of_kind("outside")):
            reason += f" {last_line(outside[0].verdict.detail)}"
        if walk.named("broken") and not run.model:
            reason += " No quick fix mends that, and there is no model to ask (--model)."
        if not changed:
            return Ending(
                "failed", reason or "The notebook runs, and a check fails.", checks=run.records(attempt)
            )
        if not reason and attempt.last.outcome == "failed":
            return Ending(
                "failed", "The notebook now runs, and a check fails.", [proposal_of(run, attempt)], 0
            )
        status: Status = "failed" if attempt.last.outcome == "failed" else "unverified"
        proposal = {**proposal_of(run, attempt), "status": "unverified"}  # so that it can be applied
        return Ending(status, f"It is only partly mended. {reason or attempt.last.detail}", [proposal], 0)

    def _asking_for_time(self, run: Run, ending: Ending, why: str, seconds: float) -> Ending:
        budget = run.task.budget
        # It runs once while the cells after it are mended, and once more in the final check.
        allowed = round(max(budget.seconds + 3 * seconds, 2 * (budget.trial_seconds or 0)))
        text = f"{why} Run it, for up to {allowed:,} s in all? (The options for it are --trial-timeout and --timeout.)"
        options = {"trial_timeout": allowed, "timeout": allowed}
        question = {"kind": "expensive", "text": text, "options": options}
        return replace(ending, status="needs_input", question=question)

    def _candidate(self, run: Run, draft: Draft) -> Candidate:
        edits = run.workspace.with_cells({}, self._name, draft.cells)
        source = "model" if draft.origin == "model" else "quick fixes"
        return Candidate(edits, draft.origin, summary(draft.notes), source=source)

    def _walk_of(self, run: Run, attempt: Attempt) -> Walk:
        return self._check.walks[run.workspace.digest(attempt.candidate.edits)]
