"""The stages that are done and the edits that they add up to. The log holds both, so none is done twice."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile

from nbsolve.agent.memory import kept, restored
from nbsolve.agent.prompts import is_small
from nbsolve.agent.questions import objection_to_change
from nbsolve.agent.run import Attempt, Run
from nbsolve.checks import Check, Imports
from nbsolve.events import Json
from nbsolve.phrases import counted
from nbsolve.strategies.branches import branches, conversing
from nbsolve.strategies.choice import Choice, Chooser
from nbsolve.strategies.recall import begun
from nbsolve.strategies.repair import cannot_be_checked
from nbsolve.strategies.search import Source, search
from nbsolve.strategies.sources import Batches, failure_text, furthest
from nbsolve.strategies.stages.roles import consult
from nbsolve.syntax import lines_of
from nbsolve.task import Candidate, Edits, Origin, Stage

NOTHING = Candidate({}, "quickfix")

_TRIES = 4  # replies, or rounds of branches, before a stage has failed
_MAX_RECALLED, _MAX_REPORT, _MAX_OFFERED = 5, 2000, 3


@dataclass(frozen=True)
class Step:
    """A stage that is done. `edits` and `rival` are edits of `base`."""

    record: Json
    base: Edits
    edits: Edits
    rival: Edits


class Progress:
    def __init__(
        self, run: Run, sources: Mapping[str, Source], start: Candidate, by: Collection[str]
    ) -> None:
        """It takes up the stages `by` these authors that earlier runs have done."""
        self.run, self.sources, self.edits = run, sources, start.edits
        self.origin: Origin = start.origin
        self.steps: list[Step] = []
        self.failure = ""  # of the newest stage, if it failed
        done = [each for each in run.session.state.stages.values() if each["by"] in by and "edits" in each]
        for record in sorted(done, key=lambda record: record["at"]):
            with run.child("", run.task, self.edits) as child:
                edits, rival = restored(child, record["edits"]), restored(child, record["rival"])
                if edits.keys() == record["edits"].keys() and _may_run(child, record, edits):
                    self._take(child, record, edits, rival)

    def is_done(self, by: str, name: str) -> bool:
        return any((step.record["by"], step.record["name"]) == (by, name) for step in self.steps)

    def carry(self, by: str, stage: Stage, checks: Sequence[Check]) -> bool:
        """Whether the stage is done. If it is not, none of its edits are kept."""
        if self.is_done(by, stage.name):
            return True
        run, name = self.run, f"{by}: {stage.name}"
        run.report(by, stage.name, "started", stage.goal)
        failure = "" if self.edits else failure_text(run.baseline)
        if stage.role == "specialist":
            report = consult(run, "specialist", name, self.edits, self._brief(stage), failure)
            self._finish(run, by, stage, "It has reported", report=report[:_MAX_REPORT])
            return True
        edit, commands = stage.edit or run.task.edit, stage.check or run.task.checks
        task = replace(run.task, goal=self._brief(stage), edit=edit, checks=commands)
        with run.child(name, task, self.edits, checks or [Imports()]) as child:
            baseline = begun(child)
            if baseline.passed and stage.check and not run.tools:
                choice: Choice | None = Choice([baseline])
            else:
                choice = None if cannot_be_checked(child) else self._search(child, failure)
            if choice:
                self.accept(child, by, stage, choice)
            else:
                self.failure = failure_text([baseline, *child.attempts][-1])
                run.report(by, stage.name, "failed", (self.failure.splitlines() or ["Nothing was found"])[-1])
        return bool(choice)

    def accept(self, child: Run, by: str, stage: Stage, choice: Choice) -> None:
        best, *others = choice.attempts
        candidate = best.candidate
        text = candidate.note or f"Changed {', '.join(sorted(candidate.edits)) or 'nothing'}"
        if candidate.source and candidate.edits:
            child.mark(candidate.source, "delivered")
        rival = others[0].candidate if others else NOTHING
        self._finish(child, by, stage, text, candidate, rival, question=choice.question)

    def accepted(self) -> Attempt:
        """How the task's own checks judge all of the edits. Nothing else is evidence."""
        return self.run.attempt(self.candidate(self.edits)) if self.edits else self.run.baseline

    def candidate(self, edits: Edits, note: str = "") -> Candidate:
        count = len(self.steps)
        return Candidate(edits, self.origin, note or counted(count, "stage"), source="stages")

    def choice(self, whole: Attempt) -> Choice:
        """Where a stage had two fixes, and the task's checks cannot tell them apart either, the user does."""
        attempts, remark = [whole], ""
        questions = [step.record["question"] for step in self.steps if not step.rival]  # a lone fix's doubts
        for step in self.steps:
            if not (step.rival and whole.passed and len(attempts) < _MAX_OFFERED):
                continue
            if (edits := self.swapped(step, step.rival)) is None or edits == self.edits:
                remark = f"Stage {step.record['name']!r} had a second fix, which no longer fits the code."
                continue
            candidate = self.candidate(edits, f"The other fix for {step.record['name']}")
            if step.record.get("rival_origin") == "model":  # then it needs a yes and an audit
                candidate = replace(candidate, origin="model")
            other = self.run.attempt(candidate)
            if other.passed:
                attempts.append(other)
                questions.append(step.record["question"])
        return Choice(attempts, " ".join(filter(None, questions)), remark)

    def swapped(self, step: Step, instead: Edits) -> Edits | None:
        """The edits so far, had this stage made those `instead`. None if later ones have changed the same lines."""
        workspace, edits = self.run.workspace, self.edits
        for name in sorted({*step.edits, *instead}):
            ours, theirs = (workspace.read(name, {**step.base, **own}) for own in (step.edits, instead))
            text = workspace.read(name, edits)
            old, new = _difference(ours, theirs)
            if text != ours and text.count(old) != 1:
                return None
            edits = workspace.edited(edits, name, theirs if text == ours else text.replace(old, new))
        return edits

    def _search(self, child: Run, failure: str) -> Choice | None:
        chooser, sources = Chooser(child), dict(self.sources)

        def model(run: Run) -> Batches:
            if run.task.branches > 1:
                yield from islice(branches(run), _TRIES)
            else:
                start = furthest(run)
                yield from conversing(run, start.candidate.edits, failure_text(start) or failure, _TRIES)

        def choose(more: bool) -> Choice | None:
            left_alone = [each for each in child.attempts if each.passed and not each.candidate.edits]
            return chooser.choose(more) or (Choice(left_alone[:1]) if left_alone else None)

        if child.model and not is_small(child.model):
            sources["model"] = model
        return search(child, sources, choose)

    def _brief(self, stage: Stage) -> str:
        """The task's goal comes first in every stage, and whole."""
        records = [step.record for step in self.steps]
        needed = [each for each in records if each["name"] in stage.after] or records[-_MAX_RECALLED:]
        told = [self.run.task.goal, f"Do only this stage of it now, {stage.name!r}: {stage.goal}"]
        if stage.interface:
            told.append(f"Its interface: {stage.interface}")
        for each in needed:
            told.append(f"Stage {each['name']!r} is done. {each['interface']}".strip())
            told += [f"Its report, which nothing has checked: {each['report']}"] if each["report"] else []
        return "\n\n".join(filter(None, told))

    def _finish(
        self,
        child: Run,
        by: str,
        stage: Stage,
        text: str,
        candidate: Candidate = NOTHING,
        rival: Candidate = NOTHING,
        question: str = "",
        report: str = "",
    ) -> None:
        edits = candidate.edits
        details = {
            "at": child.session.state.events,
            "edits": kept(child, edits),
            "rival": kept(child, rival.edits),
            "origin": candidate.origin if edits else "quickfix",
            "rival_origin": rival.origin,
            **child.secrets.hide_all({"interface": stage.interface, "question": question, "report": report}),
        }
        self._take(child, child.report(by, stage.name, "done", text, **details), edits, rival.edits)

    def _take(self, child: Run, record: Json, edits: Edits, rival: Edits) -> None:
        self.steps.append(Step(record, self.edits, edits, rival))
        self.edits, self.failure = child.workspace.joined(edits) if edits else self.edits, ""
        self.origin = "model" if record["origin"] == "model" else self.origin


def _may_run(child: Run, record: Json, edits: Edits) -> bool:
    """Later stages run this one's code, which may have been written before the mode was `ask`."""
    needs_a_yes = child.task.asks_first and record["origin"] == "model"
    return not (needs_a_yes and objection_to_change(child.session.state, child.workspace.diff(edits)))


def _difference(one: str, other: str) -> tuple[str, str]:
    """The lines in which two texts differ, with the line before them."""

    def shared(left: Sequence[str], right: Sequence[str]) -> int:
        return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(left, right, strict=False))))

    old, new = lines_of(one), lines_of(other)
    start = shared(old, new)
    tail = shared(old[start:][::-1], new[start:][::-1])
    start = max(0, start - 1)
    return "".join(old[start : len(old) - tail]), "".join(new[start : len(new) - tail])
