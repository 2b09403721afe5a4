"""Which of a project's files import which, and the cycles that they make."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from nbsolve.analysis.project import Place, Project
from nbsolve.index import language
from nbsolve.task import is_within

WHENS = ("load", "call", "types")  # a cycle of the first kind can fail at import time
_MAX_TRIES = 100


@dataclass(frozen=True)
class Edge:
    place: Place
    target: str
    when: str


@dataclass(frozen=True)
class Cycle:
    when: str  # the weakest kind of import that is needed to close it
    files: list[str]  # all that reach one another
    example: list[Edge]


def import_graph(project: Project) -> list[Edge]:
    """One edge for each pair of files: the first import of the earliest kind."""
    index = project.index
    edges: dict[tuple[str, str], Edge] = {}
    for path in filter(language, index.paths):
        project.tick()
        for taken in sorted(index.facts(path).imports, key=lambda taken: WHENS.index(taken.when)):
            if (target := index.modules.resolve(path, taken)) and target != path:
                edges.setdefault(
                    (path, target), Edge(Place(path, taken.line, taken.cell), target, taken.when)
                )
    return list(edges.values())


def cycles(edges: list[Edge], through: str = ".") -> list[Cycle]:
    """One for each group of files that reach one another, and that has a way `through` a file or folder.

    Those of imports at load come first, then those that need a call, then those that only type checkers see.
    """
    found = []
    for count, when in enumerate(WHENS, 1):
        graph: dict[str, list[Edge]] = defaultdict(list)
        for edge in edges:
            if edge.when in WHENS[:count]:
                graph[edge.place.path].append(edge)
        for files in sorted(_components(graph), key=sorted):
            inner = (edge for path in sorted(files) for edge in graph[path] if edge.target in files)
            closing = sorted((e for e in inner if e.when == when), key=lambda e: not _passes([e], through))
            rounds = [_round_trip(graph, edge, files) for edge in closing[:_MAX_TRIES]]
            if rounds := [way for way in rounds if _passes(way, through)]:
                found.append(Cycle(when, sorted(files), min(rounds, key=len)))
    return found


def _passes(way: list[Edge], through: str) -> bool:
    paths = (path for edge in way for path in (edge.place.path, edge.target))
    return any(is_within(path, [through]) for path in paths)


def _components(graph: dict[str, list[Edge]]) -> Iterator[set[str]]:
    """Kosaraju's algorithm."""
    forward = {path: [edge.target for edge in edges] for path, edges in graph.items()}
    backward = defaultdict(list)
    for path, targets in forward.items():
        for target in targets:
            backward[target].append(path)
    seen: set[str] = set()
    order = list(_finished(forward, forward, seen))
    seen.clear()
    for path in reversed(order):
        if len(component := set(_finished(backward, [path], seen))) > 1:
            yield component


def _finished(graph: dict[str, list[str]], starts: Iterable[str], seen: set[str]) -> Iterator[str]:
    """Depth first, with a stack: chains of imports can be longer than Python may recurse."""
    stack = [("", iter(starts))]
    while stack:
        if (path := next((each for each in stack[-1][1] if each not in seen), None)) is not None:
            seen.add(path)
            stack.append((path, iter(graph.get(path, ()))))
        elif done := stack.pop()[0]:
            yield done


def _round_trip(graph: dict[str, list[Edge]], first: Edge, files: set[str]) -> list[Edge]:
    ways, queue = {first.target: [first]}, deque([first.target])
    while first.place.path not in ways:
        path = queue.popleft()
        for edge in graph[path]:
            if edge.target in files and edge.target not in ways:
                ways[edge.target] = [*ways[path], edge]
                queue.append(edge.target)
    return ways[first.place.path]
