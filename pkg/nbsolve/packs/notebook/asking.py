"""Asks the model about one failure, with the cells that lead to it, and finds the cells that its reply is for."""

import ast
import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial
from itertools import cycle, islice

from nbsolve.agent.actions import blocks_of
from nbsolve.agent.loop import Conversation
from nbsolve.agent.meter import Meter
from nbsolve.agent.prompts import Opening, fenced, is_small, opening
from nbsolve.packs import Batches, Candidate, Cell, Edits, Run, Source, ToolError
from nbsolve.packs.notebook.graph import Cells, flow_of, label, labels, rewritten
from nbsolve.packs.notebook.kernel import Ran
from nbsolve.strategies.grafts.cells import into_cell
from nbsolve.strategies.sources import conversed, failure_text, resampled
from nbsolve.workspace import Workspace

_TURNS = 3  # for each failure, so that one which cannot be mended leaves calls for the rest
_MAX_CONTEXT = 6000  # characters of earlier cells
_HEADER = re.compile(r"\A\s*# *cell (\d+)\b.*\n", re.IGNORECASE)
_GUIDANCE = (
    "If the cause lies in one of the earlier cells, correct that cell instead, and keep its first line, "
    "`# cell N`. Use one code block for each cell that changes."
)


def model_source(ran: Ran, cell: Cell, notebook: str) -> Source:
    def source(run: Run) -> Batches:
        assert run.model
        raised, meter = _in_traceback(ran, run.baseline.last.detail), Meter(run, run.model)
        shown = raised[-1:] if is_small(run.model) else _fitting(ran, raised)

        def read(edits: Edits, reply: str) -> list[Edits]:
            return [run.workspace.with_cells(edits, notebook, _grafted(ran, cell, shown, blocks_of(reply)))]

        def noted(candidate: Candidate) -> Candidate:
            pairs = zip(ran.graph.cells, run.workspace.cells(notebook, candidate.edits), strict=True)
            changed = [new for old, new in pairs if old.source != new.source]
            return replace(candidate, note=f"{labels(changed)}: written by the model" if changed else "")

        batches: Batches
        if is_small(run.model):
            # It can heed only one cell, so it gets the one that raised and the one that failed in turn.
            subjects = [replace(cell, source=ran.graph.cells[p].source) for p in (*shown, ran.position)]
            samplers = [resampled(run, meter, _opening(run, each), partial(read, {})) for each in subjects]
            batches = map(next, islice(cycle(samplers), _TURNS))
        else:
            first = _with_earlier(_opening(run, cell, _GUIDANCE if shown else ""), ran.graph.cells, shown)
            batches = conversed(run, Conversation(run, meter, first, (), {}), read, range(_TURNS))
        return (list(map(noted, batch)) for batch in batches)

    return source


def first_change(source: str, code: str) -> tuple[int, int]:
    """Where in a cell the statement starts that `code` has its first new version of."""
    old = flow_of(source).statements
    known, kept = {s.key for s in old}, {s.key for s in flow_of(code).statements}
    new = next((s.key for s in flow_of(code).statements if s.key not in known and not s.is_import), "")
    gone = [statement for statement in old if statement.key not in kept]
    closest = max(gone, key=lambda statement: _likeness(statement.key, new), default=None)
    return (closest.first_line, closest.node.col_offset) if closest else (0, 0)


def _in_traceback(ran: Ran, traceback: str) -> list[int]:
    """The earlier cells that were running, the innermost last."""
    places = {p: traceback.rfind(f"{label(ran.graph.cells[p])},") for p in ran.graph.upstream(ran.position)}
    return sorted((position for position in places if places[position] >= 0), key=places.__getitem__)


def _fitting(ran: Ran, raised: Sequence[int]) -> list[int]:
    """Those, and as many more of the cells that lead to the failure as there is room for."""
    shown, room = [], _MAX_CONTEXT
    for position in dict.fromkeys([*raised, *ran.graph.upstream(ran.position)]):
        if (size := len(ran.graph.cells[position].source)) <= room:
            shown.append(position)
            room -= size
    return sorted(shown)


def _opening(run: Run, cell: Cell, guidance: str = "") -> Opening:
    """As for that cell alone."""
    task = replace(run.task, edit=(), cell=cell)
    guidance = f"{run.guidance}\n{guidance}".strip()
    workspace = Workspace(task, run.trials.policy.write)
    return opening(task, workspace, run.model, (), guidance, {}, failure_text(run.baseline))


def _with_earlier(first: Opening, cells: Cells, shown: Sequence[int]) -> Opening:
    if not shown:
        return first
    blocks = (fenced(f"# cell {_number(cells, p)}\n{cells[p].source.strip()}") for p in shown)
    earlier = "\n".join(["Earlier cells:", *blocks])
    *head, last = first.request.messages
    messages = (*head, replace(last, text=f"{earlier}\n\n{last.text}"))
    room = first.request.max_tokens + max(len(cells[position].source) for position in shown) // 2
    request = replace(first.request, messages=messages, max_tokens=room)
    return Opening(request, {**first.sections, "earlier cells": earlier})


def _grafted(ran: Ran, failed: Cell, shown: Sequence[int], blocks: Sequence[str]) -> Cells:
    """A block with no `# cell N` is for the cell that it is most like."""
    if not blocks:
        raise ToolError("Reply with one code block.")
    cells = before = ran.graph.cells
    meant: dict[int, list[str]] = {}
    for block in blocks:
        header, code = _HEADER.match(block), _HEADER.sub("", block)
        named = [p for p in (ran.position, *shown) if header and _number(before, p) == int(header[1])]
        position = max(named or (ran.position, *shown), key=lambda p: _closeness(before[p].source, code))
        if code.strip() not in before[position].source:  # a block that only quotes the fault is not the fix
            meant.setdefault(position, []).append(code)
    for position, codes in meant.items():
        source, cell = before[position].source, failed
        if position != ran.position:
            cell = replace(failed, source=source, failed_at=first_change(source, codes[-1]))
        cells = rewritten(cells, position, into_cell(cell, source, codes))
    return cells


def _closeness(source: str, code: str) -> float:
    """A reply may be only a part of its cell."""
    parts = [source, *(ast.unparse(statement.node) for statement in flow_of(source).statements)]
    return max(_likeness(part, code) for part in parts)


def _likeness(one: str, other: str) -> float:
    first, second = (re.findall(r"\w+|\S", text) for text in (one, other))
    return SequenceMatcher(None, first, second, autojunk=False).ratio()


def _number(cells: Cells, position: int) -> int:
    original = cells[position].original
    return original.index if original else len(cells) + position
