"""The check of a notebook: restart, and run all."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from posixpath import basename

from nbsolve.checks.guards import lost_asserts
from nbsolve.notebook import CellDraft
from nbsolve.packs import Check, Edits, Trials, Verdict
from nbsolve.packs.notebook.graph import Graph, flow_of
from nbsolve.packs.notebook.kernel import Activity, Kernel
from nbsolve.packs.notebook.walk import Walk
from nbsolve.workspace.statements import Statement, assertion


class NotebookRuns(Check):
    def __init__(self, notebook: str, cells: Sequence[CellDraft]) -> None:
        self._notebook, self._tests = notebook, _tests_of(cells)
        self._accepted = self._tests  # with what quick fixes have made of them
        self.behavioural = bool(self._tests)
        self.name = f"{notebook} runs from the top" + (", and its asserts hold" if self.behavioural else "")
        self.activity: Activity = lambda doing, share: None
        self.walks: dict[str, Walk] = {}  # the clean ones, by snapshot: none is made twice
        self._rounds = count(1)

    def walk(self, trials: Trials, edits: Edits) -> Walk:
        """One that has not begun."""
        graph = Graph(tuple(trials.workspace.cells(self._notebook, edits)))
        again = f" (run {number} from the top)" if (number := next(self._rounds)) > 1 else ""
        kernel = Kernel(
            trials, self._notebook, edits, lambda doing, share: self.activity(doing + again, share)
        )
        return Walk(kernel, graph)

    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        if (snapshot := trials.workspace.digest(edits)) not in self.walks:
            walk = self.walk(trials, edits)
            walk.go()
            self.walks[snapshot] = walk
        walk = self.walks[snapshot]
        trials.produced[snapshot] = walk.produced
        verdict = walk.verdict(self.behavioural)
        if lost_asserts(self._tests, _tests_of(walk.graph.cells)):
            return replace(
                verdict, weaknesses=(*verdict.weaknesses, "A quick fix changed one of the asserts.")
            )
        return verdict

    def accept(self, cells: Sequence[CellDraft]) -> None:
        """These have passed the guards, so their asserts are the ones that a model must now leave alone."""
        self._accepted = _tests_of(cells)

    def audit(self, trials: Trials, edits: Edits, verdict: Verdict) -> Verdict:
        lost = lost_asserts(self._accepted, _tests_of(trials.workspace.cells(self._notebook, edits)))
        if lost:
            return Verdict("failed", lost)
        workspace = trials.workspace
        before, after = (workspace.read(self._notebook, each) for each in ({}, edits))
        caveats = [
            f"The model's code writes {name}, which a check may rely on."
            for name in trials.produced[workspace.digest(edits)]
            if after.count(basename(name)) > before.count(basename(name)) and (workspace.root / name).exists()
        ]
        return replace(verdict, weaknesses=(*verdict.weaknesses, *caveats))


def _tests_of(cells: Sequence[CellDraft]) -> str:
    whole = [s for cell in cells if cell.type == "code" for s in flow_of(cell.source).statements]
    called = {name for statement in whole for name in statement.reads}
    return "\n".join(ast.unparse(s.node) for s in whole if s.asserts or _is_test(s, called))


def _is_test(statement: Statement, called: set[str]) -> bool:
    """An assert in any other function guards its inputs, and tests no result."""
    node = statement.node
    named = (
        isinstance(node, ast.FunctionDef) and node.name in called and node.name.startswith(("test", "check"))
    )
    return named and any(map(assertion, ast.walk(node)))
