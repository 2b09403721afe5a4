"""The tools that find, read and replace symbols."""

from typing import Literal

from nbsolve import analysis
from nbsolve.analysis.candidates import ambiguous
from nbsolve.errors import ToolError
from nbsolve.index import Symbol
from nbsolve.tools.citing import analysing, cell_labels, cited, listing, located
from nbsolve.tools.files import current, read, write
from nbsolve.tools.notebook import edit_notebook
from nbsolve.tools.tool import Desk, Tool
from nbsolve.workspace.habits import indented_like

_MAX_HITS, _MAX_SOURCE = 60, 16_000
_FINDERS = {
    "definition": analysis.definitions,
    "references": analysis.references,
    "callers": analysis.callers,
    "callees": analysis.callees,
}


def navigate(
    desk: Desk,
    find: Literal["definition", "source", "references", "callers", "callees"],
    name: str,
    path: str = "",
    line: int = 0,
) -> str:
    """Look up a symbol, such as `Cart.total`. To say which, give a `path` and `line`. A cell is `a.ipynb[3]`."""
    with analysing(desk) as project:
        file, cell = located(desk, path) if path else (None, None)
        where = analysis.Place(file, line, cell) if file and line else file
        if find != "source":
            return listing(desk, _FINDERS[find](project, name, where), _MAX_HITS)
        if not file:
            hits = analysis.definitions(project, name).hits
            if len(paths := {hit.place.path for hit in hits}) != 1:
                raise ambiguous(name, hits) if hits else ToolError(f"The project does not define {name}.")
            [file] = paths
        return _source(desk, file, _symbol(desk, project, file, name, line, cell))


def replace_symbol(desk: Desk, path: str, name: str, code: str, hash: str, line: int = 0) -> str:
    """Replace a whole definition, decorators included. `hash` is from reading its source."""
    with analysing(desk) as project:
        file, cell = located(desk, path)
        symbol = _symbol(desk, project, file, name, line, cell)
        if symbol.cell is None:
            source = current(desk, file, hash)
            return write(
                desk, file, analysis.replace_symbol(file, source, symbol, indented_like(source, code))
            )
        old = desk.workspace.cells(file, desk.edits)[symbol.cell].source
        new = analysis.replace_symbol(file, old, symbol, indented_like(old, code))
        return edit_notebook(desk, file, "replace", cell_labels(desk, file)[symbol.cell], hash, new)


TOOLS = (Tool("navigate", "read", navigate), Tool("replace_symbol", "write", replace_symbol))


def _symbol(
    desk: Desk, project: analysis.Project, file: str, name: str, line: int, cell: int | None
) -> Symbol:
    text = project.index.text(file) if file.endswith(".ipynb") else desk.workspace.read(file, desk.edits)
    return analysis.find_symbol(file, text, name, line or None, cell)


def _source(desk: Desk, file: str, symbol: Symbol) -> str:
    if symbol.cell is None:
        return read(desk, file, symbol.start, symbol.end - symbol.start + 1)
    cell = desk.workspace.cells(file, desk.edits)[symbol.cell]
    source = analysis.symbol_source(cell.source, symbol)
    place = cited(desk, analysis.Place(file, symbol.start, symbol.cell))
    cut = "\n[cut]" if len(source) > _MAX_SOURCE else ""
    return f"{place}, hash {cell.hash}\n{source[:_MAX_SOURCE]}{cut}"
