"""Mends one failure of a notebook. To the search it is a failed cell, whose cause may lie in an earlier one."""

import builtins
from dataclasses import dataclass, field, replace
from types import ModuleType

from nbsolve.checks import CellGuards
from nbsolve.checks.cell import paths_in
from nbsolve.checks.guards import lost_asserts
from nbsolve.errors import ModelError, OutOfBudget
from nbsolve.packs import CELL, Attempt, Candidate, Cell, Check, Choice, Edits, Run, Trials, Verdict, search
from nbsolve.packs.notebook.asking import first_change, model_source
from nbsolve.packs.notebook.graph import Cells, Change, Graph, label
from nbsolve.packs.notebook.kernel import Ran
from nbsolve.packs.notebook.order import arrangements
from nbsolve.packs.notebook.origins import respellings
from nbsolve.packs.notebook.walk import Walk
from nbsolve.strategies.choice import Chooser
from nbsolve.strategies.sources import furthest, quick_fixes
from nbsolve.task import Origin
from nbsolve.workspace.variables import Handed

_WHICH = "More than one later cell could give it what it needs. Which is meant?"


@dataclass(frozen=True)
class Draft:
    """A notebook as it has been mended so far."""

    cells: Cells
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()  # about a change that may not mean what the user did
    forks: tuple[str, ...] = ()  # about a failure that had several readings
    origin: Origin = "quickfix"

    def after(self, change: Change) -> "Draft":
        origin = change.origin if change.origin == "model" else self.origin
        return replace(self, cells=change.cells, notes=(*self.notes, change.note), origin=origin)


@dataclass
class Mender:
    run: Run
    draft: Draft
    others: list[Draft] = field(default_factory=list)  # the readings that were not followed
    stop: OutOfBudget | ModelError | None = None  # why the model is asked no more
    tried: set[tuple[object, ...]] = field(default_factory=set)

    def mend(self, walk: Walk, ran: Ran) -> Cells | None:
        key = ran.graph.versions[ran.position], ran.failed_at, ran.failure.get("name")
        if key in self.tried or not ran.failure:
            return None
        self.tried.add(key)
        found = arrangements(ran) or respellings(ran)
        which = _WHICH if len(found) > 1 else ""
        changes, question = (found, which) if found else self._searched(walk, ran)
        if not changes:
            return None
        walk.clean = False
        asked = (f"{label(ran.graph.cells[ran.position]).capitalize()}: {question}",) if question else ()
        draft = self.draft
        if len(changes) > 1:
            draft = replace(draft, forks=draft.forks + asked)
        else:
            draft = replace(draft, doubts=draft.doubts + asked)
        self.draft, *others = map(draft.after, changes)
        self.others += others
        return self.draft.cells

    def _searched(self, walk: Walk, ran: Ran) -> tuple[list[Change], str]:
        """The readings, and what the user is to be asked about them."""
        cell, check, name = _failed_cell(ran), _Runs(walk, ran), walk.kernel.notebook
        task, checks = replace(self.run.task, cell=cell), [_Guards(ran, cell, name), check]
        run = replace(self.run, task=task, checks=checks, attempts=[], _verdicts={})
        run.trials.tick = self.run.tick  # the kernel tells its progress to the whole task
        run.baseline = Attempt(Candidate({}, "quickfix"), ((check, check.verdict(ran)),))
        choice = search(run, {"quick fixes": quick_fixes}, Chooser(run).choose)
        if not choice and (further := furthest(run)).last.artifacts.get("ahead"):
            choice = Choice([further])  # the next fault in this cell is a failure of its own
        if not choice and run.model and not self.stop:
            try:
                choice = search(run, {"model": model_source(ran, cell, name)}, Chooser(run).choose)
            except (OutOfBudget, ModelError) as stop:
                self.stop = stop
            self.run.conversations = run.conversations
        walk.clean &= not run.attempts
        candidates = [attempt.candidate for attempt in choice.attempts] if choice else []
        changes = [Change(tuple(run.workspace.cells(name, c.edits)), c.note, c.origin) for c in candidates]
        return changes, choice.question if choice else ""


class _Guards(Check):
    """A model's version of any cell is held to what a repair of that cell alone would be."""

    name, behavioural, models_only = "it is a fix, not a way round", False, True

    def __init__(self, ran: Ran, cell: Cell, notebook: str) -> None:
        self._ran, self._cell, self._notebook = ran, cell, notebook

    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        verdicts = []
        pairs = zip(self._ran.graph.cells, trials.workspace.cells(self._notebook, edits), strict=True)
        for position, (old, new) in enumerate(pairs):
            if old.source != new.source:
                cell = self._cell
                if position != self._ran.position:
                    cell = replace(cell, source=old.source, failed_at=first_change(old.source, new.source))
                if lost := lost_asserts(old.source, new.source):
                    return Verdict("failed", lost)
                verdicts.append(CellGuards(cell).run(trials, {CELL: new.source}, seconds))
        doubts = tuple(doubt for verdict in verdicts for doubt in verdict.doubts)
        passed = Verdict("passed", doubts=doubts) if verdicts else Verdict("failed", "It changes nothing.")
        return next((verdict for verdict in verdicts if not verdict.passed), passed)


class _Runs(Check):
    behavioural = False  # asserts are for the whole run to vouch for

    def __init__(self, walk: Walk, first: Ran) -> None:
        self.name = f"{label(first.graph.cells[first.position])} runs"
        self._walk, self._first = walk, first

    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        graph = Graph(tuple(trials.workspace.cells(self._walk.kernel.notebook, edits)))
        return self.verdict(self._walk.kernel.reach(graph, self._first.position, compare=True))

    def verdict(self, ran: Ran) -> Verdict:
        if ran.passed:
            assert ran.trial.report
            return Verdict(
                "passed", fingerprint=f"{ran.trial.report['fingerprint']} {hash(ran.trial.output)}"
            )
        verdict = self._walk.problem_of(ran).verdict
        if verdict.outcome != "failed" and self._asks_for_more(ran):
            verdict = Verdict("failed", ran.readable(ran.failure.get("text", "")))
        # This kernel has already imported the project's modules, so their fixes are for a later search.
        fixes = verdict.fixes if any(ran.fixes()) else ()
        return replace(verdict, fixes=fixes, artifacts={"ahead": self._is_ahead(ran)})

    def _is_ahead(self, ran: Ran) -> bool:
        """Whether it has got past the statement that failed, or to a fault in it that is another cell's."""
        left, before = ran.split()[1], self._first.split()[1]
        if ran.position != self._first.position or not left:
            return False
        return not 0 < len(before) <= len(left) or bool(
            ran.failure and (arrangements(ran) or respellings(ran))
        )

    def _asks_for_more(self, ran: Ran) -> bool:
        """Whether the candidate itself brought in the import, file or address that is not to be had."""
        known = " ".join(cell.source for cell in self._first.graph.cells)
        failing = ran.split()[1][:1]
        if failing and failing[0].is_import:
            return failing[0].key not in {s.key for s in self._first.split()[1]}
        return any(path not in known for path in paths_in(failing, {}))


def _failed_cell(ran: Ran) -> Cell:
    """With stand-ins for the error and the variables, which stay in the sandbox."""
    failure = ran.failure
    namespace = Handed(failure["data"] | {name: ModuleType(name) for name in failure["modules"]})
    namespace.schemas = failure["schemas"]
    kinds = (getattr(builtins, name, None) for name in failure["kinds"])
    kind = next(kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseException))
    error = kind.__new__(kind)
    error.name = failure["name"]  # type: ignore[attr-defined]
    return Cell(ran.source, namespace, error, ran.failed_at)
