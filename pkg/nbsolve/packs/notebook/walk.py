"""Restart and run all: each cell in turn, past any failure, with a chance to mend each on the way."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from nbsolve.checks import evidence
from nbsolve.checks.cell import paths_in
from nbsolve.packs import Candidate, Json, Verdict
from nbsolve.packs.notebook import outputs, saved
from nbsolve.packs.notebook.graph import Cells, Graph, label, labels, rewritten
from nbsolve.packs.notebook.kernel import Kernel, Ran
from nbsolve.packs.notebook.order import whereabouts

Kind = Literal["broken", "outside", "waiting", "expensive", "deliberate"]
_MAX_SHOWN = 12
_LOOKED_FOR = re.compile(r"`(.+)`: it was looked for at \1")


@dataclass(frozen=True)
class Problem:
    kind: Kind
    position: int
    verdict: Verdict


@dataclass
class Walk:
    kernel: Kernel
    graph: Graph
    clean: bool = True  # no candidate has been tried in its kernel
    problems: list[Problem] = field(default_factory=list)
    lacking: set[str] = field(default_factory=set)  # the names that a failure has left unmade or unfinished
    produced: dict[str, bytes] = field(default_factory=dict)
    agreed: dict[int, bool | None] = field(default_factory=dict)  # with each cell's saved output
    witnessed: Json = field(default_factory=lambda: {"compared": [], "calls": [], "rigged": ""})

    def go(self, mend: Callable[["Walk", Ran], Cells | None] = lambda walk, ran: None) -> None:
        position = 0
        while (found := next((p for p in self.graph if p >= position), None)) is not None:
            position = found + 1
            if not (ran := self._run(found)):
                continue
            problem = self.problem_of(ran)
            if problem.kind == "broken" and (cells := mend(self, ran)):
                # A cell that was moved or put in is at the failure's place or after it.
                self.graph, position = Graph(cells), ran.position
                continue
            self.problems = [*(each for each in self.problems if each.position < ran.position), problem]
            position = ran.position + 1
            self.kernel.leave(ran)
            if problem.kind != "deliberate":
                self.lacking |= self.kernel.salvage(ran, self.lacking)
        if self.clean:
            self.produced = self.kernel.finish()

    def problem_of(self, ran: Ran) -> Problem:
        if saved.is_deliberate(ran):
            return Problem("deliberate", ran.position, Verdict("passed"))
        if not ran.failure:
            return Problem("broken", ran.position, evidence.unfinished(ran.trial))
        done, rest = ran.split()
        unloaded = "UsageError" in ran.failure["kinds"] and any(
            "load_ext" in self.graph.cells[problem.position].source
            for problem in self.of_kind("broken", "outside")
        )
        needed = ran.graph.needs(ran.position, done + rest[:1]) & self.lacking
        if unloaded or (needed and "ImportError" not in ran.failure["kinds"]):
            return Problem("waiting", ran.position, Verdict("could not run", "It needs a cell that fails."))
        assert ran.trial.report
        paths = paths_in(rest[:1], ran.failure["data"])
        verdict = evidence.failed(self.kernel.trials, self.kernel.edits, ran.trial.report, named=paths)
        fixes = tuple(self._fixes(ran)) or verdict.fixes
        if verdict.external and not fixes:
            verdict = Verdict(
                "could not run", _LOOKED_FOR.sub(r"`\1` beside the notebook", verdict.diagnosis)
            )
        if verdict.outcome == "could not run":
            return Problem("outside", ran.position, verdict)
        detail = ran.readable(verdict.detail)
        module = re.findall(r"^(.+\.py), line", detail, re.MULTILINE)[-1:]
        # All the earlier cells have just run.
        diagnosis = whereabouts(ran) or re.sub(r" Perhaps the cell .*", "", verdict.diagnosis)
        if module and module[0] not in self.kernel.trials.workspace.editable:
            scope = f"It raised in {module[0]}, which is changed only if --edit names it too."
            diagnosis = f"{diagnosis} {scope}".lstrip()
        verdict = replace(verdict, detail=detail, diagnosis=diagnosis, fixes=fixes, external=False)
        return Problem("broken", ran.position, verdict)

    def of_kind(self, *kinds: Kind) -> list[Problem]:
        return [problem for problem in self.problems if problem.kind in kinds]

    def named(self, *kinds: Kind) -> str:
        cells = [self.graph.cells[problem.position] for problem in self.of_kind(*kinds)]
        return labels(cells) if cells else ""

    def verdict(self, asserts: bool) -> Verdict:
        broken, stopped = self.of_kind("broken"), self.of_kind("broken", "outside", "expensive")
        left = (
            f"Meant to fail, and left alone: {self.named('deliberate')}" if self.of_kind("deliberate") else ""
        )
        if stopped:
            first = (broken or stopped)[0].verdict
            needs = next(filter(None, (problem.verdict.needs for problem in stopped)), None)
            detail = "\n".join(filter(None, [left, *self._told(stopped)]))
            return replace(first, detail=detail, diagnosis="", needs=needs)
        count = sum(self.graph.cells[position].source not in self.kernel.skipped for position in self.graph)
        told = [f"{count} of {len(self.graph.inputs)} code cells ran", left]
        told += [outputs.comparison(self.graph.cells, self.agreed), saved.old_divisions(self.graph)]
        ran = ". ".join(filter(None, told))
        return evidence.confirmed(self.witnessed, ran) if asserts else Verdict("passed", ran)

    def _fixes(self, ran: Ran) -> Iterator[Candidate]:
        kernel, cells = self.kernel, ran.graph.cells
        for position, source, note in ran.fixes():
            edits = kernel.trials.workspace.with_cells(
                kernel.edits, kernel.notebook, rewritten(cells, position, source)
            )
            yield Candidate(edits, "quickfix", f"{label(cells[position])}: {note}")

    def _told(self, stopped: list[Problem]) -> Iterator[str]:
        for problem in stopped[:_MAX_SHOWN]:
            cell, verdict = label(self.graph.cells[problem.position]), problem.verdict
            yield verdict.detail if verdict.detail.startswith(cell + ",") else f"{cell}: {verdict.detail}"
            yield verdict.diagnosis
            if problem.kind == "broken" and saved.was_passed_over(self.graph, problem.position):
                yield "It failed when it was saved too. If it is meant to, tag it `raises-exception`."
        if stopped[_MAX_SHOWN:]:
            yield f"... and {len(stopped) - _MAX_SHOWN} more."
        if waiting := self.named("waiting"):
            yield f"Waiting for these: {waiting}."

    def _run(self, position: int) -> Ran | None:
        """The cell's failure, if it has one."""
        graph, kernel, cell = self.graph, self.kernel, self.graph.cells[position]
        if "skip-execution" in saved.tags_of(cell):
            kernel.skipped.add(cell.source)
            return None
        seconds, unasked = saved.seconds_of(cell), not kernel.trials.task.budget.trial_seconds
        if seconds > kernel.seconds or (unasked and saved.is_marked_slow(cell)):
            why = f"Its last run took {seconds:,.0f} s" if seconds else "It is tagged as slow"
            self.problems.append(
                Problem("expensive", position, Verdict("could not run", f"{why}, so it was not run."))
            )
            kernel.skipped.add(cell.source)
            self.lacking |= graph.writes[position]
            return None
        ran = kernel.reach(graph, position)
        if not ran.passed:
            return ran
        assert ran.trial.report
        self.agreed[position] = outputs.agrees(cell, ran.trial.output)
        self.witnessed["compared"] += ran.trial.report["compared"]
        self.witnessed["rigged"] = self.witnessed["rigged"] or ran.trial.report["rigged"]
        if self.lacking & graph.inputs[position].keys():
            self.lacking |= graph.writes[position]
        else:
            self.lacking -= graph.writes[position]
        return None
