"""A kernel in the sandbox. It knows where each variable came from, and so reruns only what an edit touches."""

import ast
import hashlib
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from nbsolve.errors import NbsolveError
from nbsolve.packs import Edits, Json, Trial, Trials, lines_of
from nbsolve.packs.notebook.graph import Graph, label, unindented
from nbsolve.packs.notebook.products import Stamps, stamps, written_since
from nbsolve.syntax import MAGIC
from nbsolve.workspace.statements import Statement, split_at

_CELL_SECONDS = 60  # past this a cell is expensive, unless --trial-timeout says otherwise
_START_SECONDS = 300

Activity = Callable[[str, float | None], None]


class TooSlow(NbsolveError):
    """A cell has had its time, and the user is to say whether it gets more."""


@dataclass(frozen=True)
class Ran:
    graph: Graph
    position: int
    trial: Trial

    @property
    def source(self) -> str:
        return self.graph.cells[self.position].source

    @property
    def passed(self) -> bool:
        return self.trial.report is not None and "failures" not in self.trial.report

    @property
    def failure(self) -> Json:
        """Empty if it passed, or if the process died."""
        return dict((self.trial.report or {}).get("failures", [{}])[0])

    @property
    def failed_at(self) -> tuple[int, int]:
        if (at := self.failure.get("at", (0, 0))) is None:  # it ran to its end, and then could not be shown
            last = self.graph.flow(self.position).statements[-1:]
            return (last[0].first_line, last[0].node.col_offset) if last else (0, 0)
        line = at[0] + _margin(self.source).count("\n")
        # A line's %time is read as a statement of its own, which has run.
        return line, at[1] or int("".join(lines_of(self.source)[line - 1 : line]).startswith("%time"))

    def is_of(self, graph: Graph, position: int) -> bool:
        return (self.position, self.graph.versions[self.position]) == (position, graph.versions[position])

    def split(self) -> tuple[list[Statement], list[Statement]]:
        """The statements that ran, and the rest from the failing one on."""
        if not self.graph.flow(self.position).statements:
            return [], []
        return split_at(unindented(self.source), self.failed_at)

    def fixes(self) -> Iterator[tuple[int, str, str]]:
        """The quick fixes of cells: a position, its new source and a note."""
        for name, source, note in self.failure.get("fixes", ()):
            if (position := self.position_of(name)) is not None:
                yield position, _margin(self.graph.cells[position].source) + source, note

    def position_of(self, name: str) -> int | None:
        named = (p for p in self.graph if p <= self.position and _name(self.graph.cells[p].source) == name)
        return max(named, default=None)

    def readable(self, text: str) -> str:
        """With the kernel's names for cells spelt as the user knows them."""

        def spelt(name: re.Match[str]) -> str:
            position = self.position_of(name[0])
            return "a cell" if position is None else label(self.graph.cells[position])

        return re.sub(r"<cell-\w+>", spelt, text)


class Kernel:
    def __init__(self, trials: Trials, notebook: str, edits: Edits, activity: Activity) -> None:
        self.trials, self.notebook, self.edits = trials, notebook, edits
        self.seconds = trials.task.budget.trial_seconds or _CELL_SECONDS
        self.skipped: set[str] = set()  # by source
        self._activity = activity
        self._left: set[str] = set()  # these fail, and stay as they are
        self._held: dict[str, int | None] = {}  # the version of the cell that wrote each variable
        self._done: set[int] = set()
        self._worked: set[tuple[int, str]] = set()  # statements that have run, by position and key
        self._latest: Ran | None = None
        self._stamps: Stamps = {}

    def reach(self, graph: Graph, target: int, compare: bool = False) -> Ran:
        """Run a cell, after whatever it takes to give it the right variables. A new failure ends that early."""
        if not (self._latest and self.trials.staying):
            self._start(graph)
        elif self._latest.passed and self._latest.is_of(graph, target) and not compare:
            return self._latest
        for position in self._plan(graph, target):
            ran = self._latest = self._run(graph, position, compare and position == target)
            done, rest = (graph.flow(position).statements, []) if ran.passed else ran.split()
            if ran.failure and rest and (position, rest[0].key) in self._worked:
                # It may only be failing because it ran before, as `os.mkdir` does.
                self._latest = None
                return self.reach(graph, target, compare)
            keys = {statement.key for statement in done} - {statement.key for statement in rest}
            self._worked |= {(position, key) for key in keys}
            if not ran.passed and position != target:
                if ran.source not in self._left or not self.trials.staying:
                    break
                self.leave(ran)
        return ran

    def leave(self, ran: Ran) -> None:
        """Go on without a cell that fails."""
        self._left.add(ran.source)
        self._wrote(ran.graph, ran.position)
        if not ran.failure:
            self.skipped.add(ran.source)  # it would kill the next kernel too

    def salvage(self, ran: Ran, lacking: set[str]) -> set[str]:
        """Define what a failed cell still can, as the imports after one that fails. Returns the other names."""
        graph, position, (_, rest) = ran.graph, ran.position, ran.split()
        if not (rest and ran.failure):
            return set(graph.writes[position])
        unmade: set[str] = set()
        for statement in rest:
            wanted = statement is not rest[0] and statement.binds and self.trials.staying
            if wanted and not graph.needs(position, [statement]) & {*lacking, *unmade, MAGIC}:
                lone = Ran(graph, position, self._step(graph, position, ast.unparse(statement.node)))
                if lone.passed:
                    unmade -= statement.binds
                    continue
            unmade |= graph.written_by(position, [statement])
        return unmade

    def finish(self) -> dict[str, bytes]:
        """The files that the cells have written, where there is a check to show them to."""
        return written_since(self.trials, self._stamps)

    def _start(self, graph: Graph) -> None:
        self.trials.produced.pop(self.trials.workspace.digest(self.edits), None)
        self._held, self._done, self._worked = {}, set(), set()
        self._activity("Starting a kernel in the sandbox", None)
        self.trials.preload |= dict.fromkeys(_imported(graph))
        folder, cells = posixpath.dirname(self.notebook), [graph.cells[p].source for p in graph]
        trial = self.trials.job("notebook", self.edits, _START_SECONDS, stay=True, folder=folder, cells=cells)
        if trial.report is None or "unusable" in trial.report:
            cause = trial.report["unusable"] if trial.report else f"{trial.output[-300:]} {trial.ending}"
            raise NbsolveError(f"No kernel starts in the sandbox. {cause}")
        self._stamps = stamps(self.trials)

    def _plan(self, graph: Graph, target: int) -> list[int]:
        """The cells that have not run as they now are, and those that made what has since been overwritten."""
        runnable = {p for p in graph if p < target and graph.cells[p].source not in self.skipped}
        wanted = {target, *(p for p in runnable if graph.versions[p] not in self._done)}
        while True:
            held, missing = dict(self._held), set()
            for position in sorted(wanted):
                for name, writer in graph.inputs[position].items():
                    if writer is not None and writer in runnable and held.get(name) != graph.versions[writer]:
                        missing.add(writer)
                held |= dict.fromkeys(graph.writes[position], graph.versions[position])
            if missing <= wanted:
                return sorted(wanted)
            wanted |= missing

    def _run(self, graph: Graph, position: int, compare: bool) -> Ran:
        # Only a later cell, or a candidate that was turned down, can have made these.
        forget = [n for n, writer in graph.inputs[position].items() if writer is None and n in self._held]
        compared = sorted(graph.writes[position]) if compare else None
        source = graph.cells[position].source
        ran = Ran(graph, position, self._step(graph, position, source, forget=forget, compared=compared))
        if ran.passed:
            self._wrote(graph, position)
        else:
            done, rest = ran.split()
            begun = done + [statement for statement in rest[:1] if hasattr(statement.node, "body")]
            self._held |= dict.fromkeys(graph.written_by(position, begun))
        return ran

    def _step(self, graph: Graph, position: int, source: str, **order: object) -> Trial:
        count, cell = list(graph).index(position) + 1, label(graph.cells[position])
        opening = source.strip().splitlines()[0][:60]
        self._activity(f"Running {cell}: {opening}", count / len(graph.inputs))
        trial = self.trials.further(
            self.seconds,
            source=unindented(source.removeprefix(_margin(source))),
            name=_name(source),
            count=count,
            inputs=[_name(graph.cells[writer].source) for writer in sorted(graph.sources(position))],
            **order,
        )
        if trial.timed_out:
            raise TooSlow(f"{cell.capitalize()} was still running after {self.seconds:g} s.")
        return trial

    def _wrote(self, graph: Graph, position: int) -> None:
        self._done.add(graph.versions[position])
        self._held |= dict.fromkeys(graph.writes[position], graph.versions[position])


def _name(source: str) -> str:
    """What tracebacks call a cell. It does not change when the cell moves."""
    return f"<cell-{hashlib.sha256(ascii(source).encode()).hexdigest()[:12]}>"


def _margin(source: str) -> str:
    """The blank lines at the top, which IPython does not count."""
    return source[: source.rfind("\n", 0, len(source) - len(source.lstrip())) + 1]


def _imported(graph: Graph) -> Iterator[str]:
    for position in graph:
        for statement in graph.flow(position).statements:
            match statement.node:
                case ast.Import(names=aliases):
                    yield from (alias.name for alias in aliases)
                case ast.ImportFrom(module=str(module), level=0):
                    yield module
