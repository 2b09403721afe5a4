"""A repair of files that may take stages, branches and roles. With none of them, it is the plain search."""

from collections.abc import Mapping
from dataclasses import asdict

from nbsolve.agent.prompts import is_small, single_target
from nbsolve.agent.run import Attempt, Run
from nbsolve.checks import Verdict
from nbsolve.errors import UsageError
from nbsolve.events import Status
from nbsolve.phrases import last_line
from nbsolve.strategies.branches import branches
from nbsolve.strategies.choice import Choice, Chooser
from nbsolve.strategies.ending import Ending, proposal_of
from nbsolve.strategies.procedure import Kit
from nbsolve.strategies.recall import was_misled
from nbsolve.strategies.repair import Repair
from nbsolve.strategies.search import Source, search
from nbsolve.strategies.sources import Batches, failure_text, furthest
from nbsolve.strategies.stages.failing import by_failing_tests, have_no_common_cause
from nbsolve.strategies.stages.given import METHODS, WORKERS
from nbsolve.strategies.stages.planning import by_planning
from nbsolve.strategies.stages.progress import NOTHING, Progress
from nbsolve.strategies.stages.review import reviewed
from nbsolve.strategies.stages.roles import delegation
from nbsolve.strategies.stages.whole import checks_of
from nbsolve.task import LOOP_CALLS, Stage, Task

_AUTHORS = ("you", "method", "model", "checks", "reviewer")


class StagedRepair(Repair):
    def __init__(self, task: Task, kit: Kit) -> None:
        super().__init__(task, kit)
        self._progress: Progress | None = None
        self._stages = METHODS.get(task.stages, ()) if isinstance(task.stages, str) else task.stages
        self._stage_checks = {stage.name: list(map(kit.check_for, stage.check)) for stage in self._stages}
        self._check_for = kit.check_for
        self._is_capable = bool(kit.model) and not is_small(kit.model)
        tested = self.capabilities["mutations"]["selected"]
        self._by_tests = task.stages == "auto" and tested and not (task.cell or self._is_capable)
        consults = task.stages == "model" or task.roles or any(s.role == "specialist" for s in self._stages)
        if consults and not self._is_capable:
            raise UsageError("Roles, methods and planned stages need a model that can use tools (--model).")
        if task.branches > 1 or (
            is_small(kit.model)
            and (self._stages or (self._by_tests and not single_target(self.workspace, kit.model)))
        ):
            self.task = task
            self.allow_calls(LOOP_CALLS)
        stages = task.stages if isinstance(task.stages, str) else list(map(asdict, task.stages))
        self.arguments = {"stages": stages, "branches": task.branches, "role": list(task.roles)}
        self._consider_all(task)

    @classmethod
    def divides(cls, task: Task) -> bool:
        return not task.cell

    def carry(self, run: Run) -> Ending:
        ending = super().carry(run)
        if not was_misled(run):
            return ending
        self._progress = None
        run.start_over()
        return super().carry(run)

    def found(self, run: Run, sources: Mapping[str, Source]) -> Choice | None:
        if workers := [role for role in run.task.roles if role in WORKERS]:
            run.tools = [*self.tools, delegation(run, workers)]
        if run.task.has_stages:
            choice: Choice | None = self._in_stages(run)
        elif self._by_tests and len(sources) > 1:
            choice = self._by_failing_tests(run, sources)
        elif run.task.branches > 1 and self._is_capable:
            choice = super().found(run, {**sources, "model": branches})
        else:
            choice = super().found(run, sources)
        if not choice or choice.question or not (best := choice.attempts[0]).passed:
            return choice
        if run.is_selected("review") and best.candidate.edits:
            progress = self._progress or Progress(run, self.sources, best.candidate, ["reviewer"])
            if progress.edits != best.candidate.edits and (whole := progress.accepted()).passed:
                choice = Choice([whole])  # an earlier run has answered the review
            choice = reviewed(progress, choice)
        for name in ("branches", "roles"):
            if run.session.state.plan["capabilities"][name]["activated"]:
                run.mark(name, "delivered")
        return choice

    def stopped(self, run: Run, status: Status, reason: str) -> Ending:
        """With what the finished stages add up to."""
        progress = self._progress
        if not (progress and progress.edits) or progress.edits == furthest(run).candidate.edits:
            return super().stopped(run, status, reason)
        candidate = progress.candidate(progress.edits)
        unjudged = Attempt(
            candidate, ((run.checks[0], Verdict("failed", "Not all of the stages are done.")),)
        )
        attempt = unjudged if run.is_new(candidate) else run.attempt(candidate)
        return Ending(
            status, reason, [{**proposal_of(run, attempt), "status": "failed", "evidence": None}], 0
        )

    def _in_stages(self, run: Run) -> Choice:
        run.mark("stages", "activated")
        progress = self._progress = Progress(run, self.sources, NOTHING, _AUTHORS)
        if run.task.stages == "model":
            by_planning(progress, self._check_for)
        by = "method" if isinstance(run.task.stages, str) else "you"
        for stage in self._stages:
            if not progress.carry(by, stage, self._stage_checks[stage.name]):
                raise run.giving_up(f"Stage {stage.name!r} did not pass. {last_line(progress.failure)}")
        version = run.session.state.version
        # The stages know nothing of a revision, and the checks may not either.
        if progress.accepted().last.outcome == "failed" or (version > 1 and run.model):
            stage = Stage(
                "verify" + (f" {version}" if version > 1 else ""),
                "Make the whole meet the task's goal and pass its checks.",
            )
            if not progress.carry("checks", stage, checks_of(run)) and version > 1:
                raise run.giving_up(f"The revised task was not met. {last_line(progress.failure)}")
        if (whole := progress.accepted()).last.outcome == "failed":
            raise run.giving_up(f"The stages are done, and a check fails. {last_line(failure_text(whole))}")
        if not (progress.edits or (whole.passed and run.task.checks)):
            raise run.giving_up("The stages have changed nothing.")
        return progress.choice(whole)

    def _by_failing_tests(self, run: Run, sources: Mapping[str, Source]) -> Choice | None:
        """The stages come once no single free edit has passed, and before the model is asked for one."""
        chooser, staged = Chooser(run), []

        def stages(run: Run) -> Batches:
            if all(each.last.outcome == "failed" or each.candidate.doubt for each in run.attempts):
                self._progress = Progress(run, sources, NOTHING, ["tests"])
                if choice := by_failing_tests(self._progress):
                    staged.append(choice)
                    yield ()

        ordered = sorted({**sources, "stages": stages}.items(), key=lambda item: item[0] == "model")
        if have_no_common_cause(run.baseline):
            ordered = [item for item in ordered if item[0] != "mutations"]
        return search(run, dict(ordered), lambda more: staged[0] if staged else chooser.choose(more))

    def _consider_all(self, task: Task) -> None:
        names = ", ".join(stage.name for stage in self._stages)
        if self._by_tests:
            because = "If no one edit is enough, the failing tests are mended in turn."
        else:
            because = (
                f"{names}, and then the task's checks." if names else "The model plans them, batch by batch."
            )
        unasked = "They were turned off." if task.stages == "none" else "None was asked for (--stages)."
        self.consider("stages", task.has_stages or self._by_tests, because, unasked)
        self.consider(
            "review",
            self._is_capable and (task.has_stages or "reviewer" in task.roles),
            "The model reads the final diff against the goal.",
            "It is for stages with a model that uses tools, or --role reviewer.",
        )
        wide = f"{task.branches} candidates are checked at once."
        self.consider("branches", task.branches > 1, wide, "They were not asked for (--branches).")
        cast = f"{', '.join(task.roles)}: each is a child session, on this budget."
        self.consider("roles", bool(task.roles), cast, "None was asked for (--role).")
