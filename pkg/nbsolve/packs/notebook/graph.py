"""Which cell gives each cell its variables."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from textwrap import dedent
from typing import NamedTuple

from nbsolve.notebook import CellDraft
from nbsolve.packs import is_python
from nbsolve.strategies.mutations.site import Definition
from nbsolve.task import Origin
from nbsolve.workspace.statements import Statement, base_name, needs_of, statements

Cells = tuple[CellDraft, ...]

_BINDING = re.compile(r"^(?:(?:def|class) +(\w+)|(\w+) *=(?!=)|import .* as (\w+))", re.MULTILINE)
_BUILDS = re.compile(r"(fit|set_|add_|load|compile|train|sort$|clear$)")


class Change(NamedTuple):
    cells: Cells  # all of them, afterwards
    note: str
    origin: Origin = "quickfix"


@dataclass(frozen=True)
class Flow:
    """What one cell does with variables."""

    statements: tuple[Statement, ...]
    binds: frozenset[str]
    alters: frozenset[str]  # in place


def unindented(source: str) -> str:
    """IPython takes a cell that is indented as a whole."""
    return dedent(source) if re.match(r"(\s*\n)?[ \t]+\S", source) else source


@lru_cache(maxsize=4096)
def flow_of(source: str) -> Flow:
    source = unindented(source)
    try:
        whole = tuple(statements(source)) if is_python(source) else ()
    except (SyntaxError, ValueError, RecursionError):
        return Flow((), frozenset(map("".join, _BINDING.findall(source))), frozenset())
    binds = frozenset(name for statement in whole for name in statement.binds)
    return Flow(whole, binds, frozenset(name for s in whole for name in _altered_by(s, s is whole[-1])))


def _altered_by(statement: Statement, last: bool = False) -> Iterator[str]:
    """A method whose result is not used is called for its effect. A cell's last one is there to be shown."""
    yield from statement.stores | statement.changes
    for node in () if isinstance(statement.node, Definition) else ast.walk(statement.node):
        match node:
            case ast.Call(func=ast.Attribute(value=owner, attr=method)) if _BUILDS.match(method):
                yield from {base_name(owner)} & statement.reads
            case ast.Expr(ast.Call(func=ast.Attribute(value=owner))) if not (last and node is statement.node):
                yield from {base_name(owner)} & statement.reads


class Graph:
    """Cells are known by their positions. Only those with code to run are in it."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.inputs: dict[int, dict[str, int | None]] = {}  # the last cell before it to write each name
        self.writes: dict[int, frozenset[str]] = {}
        self.versions: dict[int, int] = {}  # the same for as long as its code and all that leads to it are
        self._latent: dict[int, dict[str, frozenset[str]]] = {}  # what calling each function reads
        self._modules: dict[int, frozenset[str]] = {}
        writers: dict[str, int] = {}
        latent: dict[str, frozenset[str]] = {}
        modules = frozenset[str]()
        for position, cell in enumerate(cells):
            if cell.type != "code" or not cell.source.strip():
                continue
            flow = flow_of(cell.source)
            self._latent[position] = latent
            for statement in flow.statements:
                if isinstance(getattr(statement.node, "value", statement.node), Definition | ast.Lambda):
                    latent = latent | dict.fromkeys(statement.binds, statement.reads)
                modules = modules | statement.binds if statement.is_import else modules - statement.binds
            self._modules[position] = modules
            inputs = {name: writers.get(name) for name in sorted(self.needs(position, flow.statements))}
            lineage = [self.versions[writer] for writer in inputs.values() if writer is not None]
            self.inputs[position], self.writes[position] = inputs, flow.binds | (flow.alters - modules)
            self.versions[position] = hash((cell.source, *lineage))
            writers |= dict.fromkeys(self.writes[position], position)

    def __iter__(self) -> Iterator[int]:
        return iter(self.inputs)

    def flow(self, position: int) -> Flow:
        return flow_of(self.cells[position].source)

    def needs(self, position: int, part: Sequence[Statement]) -> set[str]:
        """The names that these statements of a cell take from outside, through the functions they call too."""
        names = list(needs_of(part))
        for name in names:
            names += self._latent[position].get(name, frozenset()).difference(names)
        return set(names)

    def written_by(self, position: int, part: Sequence[Statement]) -> set[str]:
        """The variables that these statements of a cell bind or alter. A module's settings are none."""
        altered = {name for statement in part for name in _altered_by(statement)} - self._modules[position]
        return altered.union(*(statement.binds for statement in part)) & self.writes[position]

    def sources(self, position: int) -> set[int]:
        """The cells that it takes a variable from."""
        return {writer for writer in self.inputs.get(position, {}).values() if writer is not None}

    def upstream(self, position: int) -> list[int]:
        """All the cells that it depends on, the nearest in the graph first."""
        found, seen = [position], {position}
        for cell in found:
            fresh = sorted(self.sources(cell) - seen, reverse=True)
            found += fresh
            seen.update(fresh)
        return found[1:]


def label(cell: CellDraft) -> str:
    """Cells keep the indexes that they have in the file, whatever is moved."""
    return f"cell {cell.original.index}" if cell.original else "the new cell"


def labels(cells: Iterable[CellDraft]) -> str:
    return _together([label(cell) for cell in cells])


def summary(notes: Iterable[str]) -> str:
    """The notes on many changes, with each reason given once."""
    places: dict[str, list[str]] = {}
    for note in (part for each in notes for part in re.split(r"; (?=cell \d+: )", each)):
        found = re.fullmatch(r"(cell \d+): (.*)", note)
        places.setdefault(found[2] if found else note, []).extend([found[1]] if found else [])
    return "; ".join(
        f"{_together(list(dict.fromkeys(names)))}: {reason}" if names else reason
        for reason, names in places.items()
    )


def _together(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"cells {', '.join(name.removeprefix('cell ') for name in names)}"


def rewritten(cells: Cells, position: int, source: str) -> Cells:
    return (*cells[:position], replace(cells[position], source=source), *cells[position + 1 :])
