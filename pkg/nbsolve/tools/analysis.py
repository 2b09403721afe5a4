"""The tools that follow values, shapes and imports through the code."""

from collections.abc import Iterator, Mapping

from nbsolve import analysis
from nbsolve.analysis.candidates import listed
from nbsolve.analysis.slicing import MAX_LINES
from nbsolve.tools.citing import analysing, cited, listing, located
from nbsolve.tools.files import first_lines
from nbsolve.tools.tool import Desk, Tool

_MAX_STEPS, _MAX_TEXT, _MAX_EDGES, _MAX_CYCLES = 80, 200, 40, 10
_WHEN = {"load": "", "call": " (in a function)", "types": " (for type checking)"}
_CYCLES = {"load": "at import time", "call": "only through a function", "types": "only for type checking"}


def slice_line(desk: Desk, path: str, line: int, variable: str = "", direct: bool = False) -> str:
    """List the Python lines that can affect a line, or one `variable` in it. `direct`: only its last writes."""
    with analysing(desk) as project:
        file, cell = located(desk, path)
        find = analysis.use_def if direct else analysis.backward_slice
        return listing(desk, find(project, analysis.Place(file, line, cell), variable or None), MAX_LINES)


def shapes(desk: Desk, path: str, name: str = "", inputs: Mapping[str, object] = {}, line: int = 0) -> str:
    """Trace numpy and torch shapes through a function or file, without running it.

    `inputs`, those of `__init__` too: {"x": "float32[B,T,64]", "heads": 4}.
    """
    texts = {key: str(value) for key, value in inputs.items()}
    with analysing(desk) as project:
        file, cell = located(desk, path)
        flow = analysis.shape_flow(
            project, file, name, texts, analysis.Place(file, line, cell) if line else None
        )
    given = listed((f"{name} = {value}"[:_MAX_TEXT] for name, value in flow.inputs.items()), 30, "; ")
    steps = [f"{cited(desk, place)}: {text[:_MAX_TEXT]}" for place, text in flow.lines]
    failures = [
        f"{cited(desk, failure.place)} {'must fail' if failure.certain else 'fails if it is reached'}"
        f"{''.join(f', from {cited(desk, caller)}' for caller in reversed(failure.callers))}: {failure.reason}"
        for failure in sorted(flow.failures, key=lambda failure: not failure.certain)
    ]
    verdict = first_lines(failures, 5) or "No line is known to fail."
    return (
        f"{verdict}\nNamed sizes are 2 or more, and ? is unknown. {given}\n{first_lines(steps, _MAX_STEPS)}"
    )


def imports(desk: Desk, path: str = ".") -> str:
    """List the import cycles in a folder, or a file's imports, importers and cycles."""
    with analysing(desk) as project:
        name, edges = desk.workspace.name(path), analysis.import_graph(project)
        if name != "." and not any(each.startswith(f"{name}/") for each in project.index.paths):
            project.file(name)
    lines = []
    for title, own in (
        ("Imports", [edge for edge in edges if edge.place.path == name]),
        ("Imported by", [edge for edge in edges if edge.target == name]),
    ):
        if own:
            lines += [f"{title}:", first_lines([_edge(desk, edge) for edge in own], _MAX_EDGES)]
    found = list(_cycles(desk, analysis.cycles(edges, name)))
    return "\n".join([*lines, first_lines(found, _MAX_CYCLES) or "There is no import cycle."])


TOOLS = (Tool("slice", "read", slice_line), Tool("shapes", "read", shapes), Tool("imports", "read", imports))


def _edge(desk: Desk, edge: analysis.Edge) -> str:
    return f"{cited(desk, edge.place)} -> {edge.target}{_WHEN[edge.when]}"


def _cycles(desk: Desk, cycles: list[analysis.Cycle]) -> Iterator[str]:
    for cycle in cycles:
        way = listed((_edge(desk, edge) for edge in cycle.example), 12, "; ")
        yield f"Cycle {_CYCLES[cycle.when]}, among {len(cycle.files)} files: {way}"
