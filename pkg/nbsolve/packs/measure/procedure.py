"""Profile, propose, prove equal results, measure, and keep only what is better."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count

from nbsolve.agent.loop import Conversation
from nbsolve.agent.meter import ContextFull, Meter
from nbsolve.agent.prompts import Opening, is_small, opening, single_target
from nbsolve.agent.run import Stuck
from nbsolve.checks import Imports
from nbsolve.checks.observing import Unobserved, observed
from nbsolve.errors import ModelError, OutOfBudget, ToolError, UsageError
from nbsolve.packs import (
    CELL,
    Attempt,
    Batches,
    Candidate,
    Check,
    Choice,
    Edits,
    Ending,
    Kit,
    Repair,
    Run,
    Source,
    Status,
    Task,
    Trials,
    offer,
    proposal_of,
    search,
)
from nbsolve.packs.measure.asking import cell_opening, new_cell
from nbsolve.packs.measure.cell import SameCell
from nbsolve.packs.measure.differential import Differential, SameFunctions
from nbsolve.packs.measure.gauges import Better, Clock, Metric, Workload
from nbsolve.packs.measure.rewrites import rewrites
from nbsolve.strategies.grafts import readings
from nbsolve.strategies.repair import asking_to_read
from nbsolve.strategies.revision import earlier, is_instructed
from nbsolve.strategies.sources import conversed, resampled
from nbsolve.strategies.stuck import Rut
from nbsolve.task import wants_speed

_ENOUGH = 5  # a speed-up after which no more calls are spent
_MAX_REWRITES, _LEAST_SHARE, _TRIAL_SECONDS = 8, 0.02, 900
_NOT_BETTER = "Nothing that gave the same results measured better by more than the noise."
_NOT_MEASURED = "A check failed on the code as it was, so this was a repair, and nothing was measured."


class Optimisation(Repair):
    def __init__(self, task: Task, kit: Kit) -> None:
        self._is_timed = not task.metric
        self._better = Better(
            Clock(self._workloads) if self._is_timed else Metric(task.metric, task.maximise)
        )
        self._is_searching = False
        self._profiles: dict[str, str] = {}
        super().__init__(task, kit)
        self._repairs, self._profiled = self.sources, wants_speed(task.goal)
        self.arguments = {"metric": task.metric, "maximise": task.maximise}
        reason = "The goal is about speed." if self._is_timed else "There is a --metric."
        self.route = "optimisation", [reason]
        self.consider("optimisation", True, "A change is kept only if it measures better, side by side.")
        self.consider("profile", self._profiled, "It finds the hot lines.", "The goal is not about speed.")
        self.consider("rewrites", True, "Those of slow pandas idioms cost no call.")
        self.consider(
            "model", bool(kit.model), "It is asked unless a rewrite is enough.", "The model is none."
        )
        converses = bool(kit.model) and not is_small(kit.model)
        self.consider("new evidence", converses, "A failure that repeats ends it.", "No model converses.")
        self.consider_map(False, "The profile says where to look.")
        for name in self._repairs.keys() - {"model"}:
            self.consider(name, False, "", "It is for a check that fails.")
        self.sources: dict[str, Source] = {"rewrites": self._rewrites}
        if kit.model:
            self.sources["model"] = self._proposals

    @abstractmethod
    def _workloads(self, trials: Trials, edits: Edits) -> Sequence[Workload]: ...

    @abstractmethod
    def _opening(self, edits: Edits, profile: str) -> Opening: ...

    @abstractmethod
    def _read(self, run: Run, edits: Edits, reply: str) -> list[Edits]: ...

    def opening(self, surroundings: Mapping[str, str] = {}) -> Opening:
        return self._opening({}, "")

    def _improved(self, run: Run) -> Ending:
        """Once the code as it is has passed."""
        run.mark("optimisation", "activated")
        self._is_searching = True
        self._profile(run, {})
        sources = {"model": self._proposals} if is_instructed(run) else self.sources
        try:
            choice = search(run, sources, lambda more: self._choose(run, more))
        except (Stuck, OutOfBudget) as stop:
            # The code as it is has not won while a stronger model is left, or an earlier version's rewrite.
            is_open = run.session.state.plan["escalate"] or run.session.state.stale
            if is_open or run.seconds_left <= 0 or isinstance(stop, ContextFull):
                raise
            return self._unchanged(run, str(stop))
        if not choice:
            return self._unchanged(run, "" if run.model else "A model may find more (--model).")
        ending = offer(run, choice)
        if ending.status in ("verified", "runs"):
            run.mark("optimisation", "delivered")
        return ending

    def stopped(self, run: Run, status: Status, reason: str) -> Ending:
        """What measured best before the stop is still on offer, unless hidden tests have yet to judge it."""
        if not self._is_searching:
            return super().stopped(run, status, reason)
        if not (best := self._best(run)):
            return Ending(status, reason, checks=run.records(run.baseline))
        untested = {"status": "unverified", "evidence": None} if run.task.has_hidden else {}
        return Ending(status, reason, [proposal_of(run, best) | untested], 0)

    def _unchanged(self, run: Run, remark: str) -> Ending:
        tried = run.session.state.attempts
        reason = f"{_NOT_BETTER} {tried} tried." if tried else "No rewrite applies to this code."
        return Ending("unchanged", f"{reason} {remark}".strip(), checks=run.records(run.baseline))

    def _best(self, run: Run) -> Attempt | None:
        held = (each for each in run.attempts if each.passed and each.candidate.edits == self._better.best)
        return next(held, None) if self._better.best else None

    def _choose(self, run: Run, more: bool) -> Choice | None:
        best = self._best(run)
        if not best or (more and not (self._is_timed and best.metrics["speedup"] >= _ENOUGH)):
            return None
        author = (
            "The model wrote it" if best.candidate.origin == "model" else "A rewrite made it, with no model"
        )
        return Choice([best], remark=f"{best.last.detail}. {author}. {self._remark(best)}".strip())

    def _remark(self, best: Attempt) -> str:
        return ""

    def _profile(self, run: Run, edits: Edits) -> str:
        """The hot lines, for a prompt."""
        if (key := run.workspace.digest(edits)) in self._profiles or not self._profiled:
            return self._profiles.get(key, "")
        run.mark("profile", "activated")
        run.activity("Profiling")
        lines = []
        for workload in self._workloads(run.trials, edits):
            with suppress(Unobserved):
                if not isinstance(workload, str):
                    lines += observed(run.trials, edits, _TRIAL_SECONDS, "profile", workload)["lines"]
        hot = [
            f"{share:.0%} {'' if path == CELL else f'{path}, '}line {line}: {text}"
            for path, line, share, text in sorted(lines, key=lambda line: -line[2])
            if share >= _LEAST_SHARE
        ]
        if hot and not edits:
            run.report("optimisation", "profile", "done", "; ".join(hot))
            run.mark("profile", "delivered")
        self._profiles[key] = "\n".join(["Where the time goes:", *hot]) if hot else ""
        return self._profiles[key]

    def _rewrites(self, run: Run) -> Batches:
        profile = self._profile(run, {})
        names = [name for name in run.workspace.editable if name == CELL or name.endswith(".py")]
        for name in [name for name in names if len(names) == 1 or f" {name}, line" in profile]:
            edits = self._better.best
            with suppress(SyntaxError, ToolError):
                fixes = {fix.source: fix for fix in rewrites(run.workspace.read(name, edits))}
                for fix in list(fixes.values())[:_MAX_REWRITES]:
                    yield [
                        Candidate(
                            run.workspace.edited(edits, name, fix.source), "quickfix", fix.note, blind=True
                        )
                    ]
                    if self._better.best != edits:  # the later ones do less
                        break

    def _proposals(self, run: Run) -> Batches:
        """Each round starts from the best so far."""
        assert run.model
        meter, read, rut = Meter(run, run.model), partial(self._read, run), Rut(run)
        if is_small(run.model) and not single_target(run.workspace, run.model):
            raise ModelError(
                f"{run.model.record.name} is too small for a project: name one small file with --edit."
            )
        while True:
            best = self._better.best
            start = best or earlier(run).edits
            first = self._opening(start, self._profile(run, start))
            if is_small(run.model):
                batches = resampled(run, meter, first, partial(read, start))
            else:
                conversation = Conversation(run, meter, first, run.tools, start)
                batches = conversed(run, conversation, read, count(), rut.advice)
            for batch in batches:
                yield [each for each in batch if each.edits != start or not is_small(run.model)]
                if self._better.best != best:
                    break


class CellOptimisation(Optimisation):
    def __init__(self, task: Task, kit: Kit) -> None:
        budget = replace(task.budget, trial_seconds=task.budget.trial_seconds or _TRIAL_SECONDS)
        super().__init__(replace(task, budget=budget), kit)

    def visible_checks(self, given: Sequence[Check]) -> Sequence[Check]:
        assert self.task.cell
        self._same = SameCell(self.task.cell)
        return [self._same, *given, self._better]

    def carry(self, run: Run) -> Ending:
        if not run.begin().passed:
            return _refused(run, "Equal results cannot be proven.")
        ending = self._improved(run)
        for proposal in ending.proposals:  # no test is involved, and each perturbation is drawn afresh
            caveats = [weakness for check in proposal["checks"] for weakness in check["weaknesses"]]
            proposal["evidence"] = {"strength": "weaker" if caveats else "good", "caveats": caveats}
        return ending

    def _workloads(self, trials: Trials, edits: Edits) -> Sequence[Workload]:
        return [self._same.order(trials, edits)]

    def _opening(self, edits: Edits, profile: str) -> Opening:
        assert self.task.cell
        source = self.workspace.read(CELL, edits)
        return cell_opening(self.task.cell, source, self.task.goal, profile, self._same.kept, self.model)

    def _read(self, run: Run, edits: Edits, reply: str) -> list[Edits]:
        return [run.workspace.edited(edits, CELL, new_cell(run.workspace.read(CELL, edits), reply))]

    def _remark(self, best: Attempt) -> str:
        return self._same.remark(best.candidate.edits)


class FileOptimisation(Optimisation):
    """The workload is the metric, or else the user's checks."""

    def __init__(self, task: Task, kit: Kit) -> None:
        if task.cell:
            raise UsageError("--metric measures files, not a cell.")
        self._same = SameFunctions()
        self._measured = kit.check_for(task.metric) if task.metric else None
        if task.metric:  # as one of the checks, what it is made of cannot be changed
            better = "higher" if task.maximise else "lower"
            goal = f"{task.goal}\nMake the last number that `{task.metric}` prints {better}.".strip()
            task = replace(task, checks=(*task.checks, task.metric))
        self._goal = goal if task.metric else task.goal
        super().__init__(task, kit)

    def visible_checks(self, given: Sequence[Check]) -> Sequence[Check]:
        self._given = given[:-1] if self._measured else given
        return [
            *(self._given or [Imports()]),
            *([self._same] if wants_speed(self.task.goal) else []),
            self._better,
        ]

    def carry(self, run: Run) -> Ending:
        baseline = run.begin()
        self._same.known_calls = [call for _, verdict in baseline.verdicts for call in verdict.calls]
        if baseline.passed:
            return self._improved(run)
        if any(check in self._given and not verdict.passed for check, verdict in baseline.verdicts):
            # There is nothing to measure yet, and the check that fails may itself be about speed.
            run.checks = [check for check in run.checks if check not in (self._same, self._better)]
            self.sources = self._repairs
            ending = super().carry(run)
            return replace(ending, reason=f"{ending.reason} {_NOT_MEASURED}".strip())
        return _refused(run, "It cannot be measured.")

    def _workloads(self, trials: Trials, edits: Edits) -> Sequence[Workload]:
        runs = (
            [self._measured]
            if self._measured
            else [c for c in self._given if not isinstance(c, Differential)]
        )
        if not runs:
            return [check.workload for check in self._given if isinstance(check, Differential)]
        return [{"subject": "program", **check.program} if check.program else check.name for check in runs]

    def _opening(self, edits: Edits, profile: str) -> Opening:
        task = replace(self.task, goal=self._goal)
        return opening(
            task, self.workspace, self.model, self.tools, self.guidance, edits, "", {"profile": profile}
        )

    def _read(self, run: Run, edits: Edits, reply: str) -> list[Edits]:
        return readings(run, edits, reply)


def _refused(run: Run, why: str) -> Ending:
    verdicts = dict(run.baseline.verdicts)
    check = next(check for check in run.checks if check in verdicts and not verdicts[check].passed)
    first = replace(run.baseline, verdicts=((check, verdicts[check]),))
    reason = f"{why} {first.last.detail.splitlines()[-1]}"
    return asking_to_read(run, first, Ending("failed", reason, checks=run.records(first)))
