"""Small changes to one function, each of which undoes a common slip."""

import ast
import warnings
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from nbsolve.strategies.mutations.expressions import expression_edits
from nbsolve.strategies.mutations.naturalness import oddities
from nbsolve.strategies.mutations.site import RARE, Edit, Function, Site
from nbsolve.strategies.mutations.statements import statement_edits

MOST_MUTANTS = 4000
MOST_NODES = 800_000  # over all mutants, so that a very long function gets fewer and is no slower
_MOST_PAIRS = 40_000  # of a node and a variable. The number of possible edits grows with both
_LONGEST_EXPRESSION = 300  # characters. Each edit copies its own, so longer ones change only in their parts


@dataclass(frozen=True)
class Mutant:
    code: str  # the function
    around: tuple[str, str]  # the rest of the file, which all of its mutants share
    note: str
    cost: float  # lower is more natural

    @property
    def source(self) -> str:
        return self.code.join(self.around)


class Sources(Sequence[str]):
    """Each mutant's whole file, made when it is needed: thousands of a long one would fill the memory."""

    def __init__(self, found: Sequence[Mutant]) -> None:
        self._found = found

    def __len__(self) -> int:
        return len(self._found)

    def __getitem__(self, index: Any) -> Any:
        return Sources(self._found[index]) if isinstance(index, slice) else self._found[index].source


def mutants(source: str, function: str) -> list[Mutant]:
    """Distinct variants that compile, cheapest first. Raises UsageError if there is no such function."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the compiler remarks on many a mutant
        site = Site(source, function)
        if len(site.parents) * max(len(site.variables), 10) > _MOST_PAIRS:
            return []
        outermost = next(node for node in site.path if isinstance(node, Function))
        start, end = site.line_span(outermost)
        header = "if True:\n" if site.indent(outermost) else ""
        limit = min(MOST_MUTANTS, MOST_NODES // len(site.parents))
        usual = oddities(outermost)
        seen, around = {source[start:end]}, (source[:start], source[end:])
        found: list[Mutant] = []
        for cost, edits in sorted(_changes(site), key=lambda change: change[0]):
            code = _spliced(source, edits, start, end)
            fresh = code not in seen
            seen.add(code)
            if fresh and (tree := _compiled(header + code)):
                bare = _spliced(source, [_unbracketed(source, edit) for edit in edits], start, end)
                if bare != code and (same := _compiled(header + bare)) and ast.dump(same) == ast.dump(tree):
                    seen.add(code := bare)
                found.append(Mutant(code, around, _note(site, edits), cost + oddities(tree) - usual))
            if len(found) >= limit:
                break
    return sorted(found, key=lambda mutant: (mutant.cost, len(mutant.code)))


def _changes(site: Site) -> Iterator[tuple[float, Sequence[Edit]]]:
    """Each edit alone; the same edit wherever it fits; and two opposite edits, which exchange two things."""
    alike: defaultdict[tuple[str, str], dict[int, Edit]] = defaultdict(dict)
    for node in site.parents:
        if isinstance(node, ast.expr) and _is_short(site, node):
            for edit in expression_edits(site, node):
                yield edit.cost, [edit]
                alike[site.source[edit.start : edit.end], edit.text].setdefault(edit.start, edit)
        elif isinstance(node, ast.stmt):
            yield from ((edit.cost, [edit]) for edit in statement_edits(site, node))
    for (old, new), places in alike.items():
        repeated = sorted(places.values())
        if old != new and len(repeated) > 1:
            yield repeated[0].cost + 0.5, repeated
        if old < new and (opposite := alike.get((new, old))):
            yield repeated[0].cost + 0.5, sorted([*repeated, *opposite.values()])
    for node in site.parents:
        if isinstance(node, ast.Compare | ast.BinOp) and _is_short(site, node):
            yield from _on_both_sides(site, node)


def _is_short(site: Site, node: ast.expr) -> bool:
    start, end = site.span(node)
    return end - start <= _LONGEST_EXPRESSION


def _on_both_sides(site: Site, node: ast.Compare | ast.BinOp) -> Iterator[tuple[float, Sequence[Edit]]]:
    """Two operands that lack the same conversion."""
    sides = (node.left, node.right if isinstance(node, ast.BinOp) else node.comparators[0])
    if not any(isinstance(side, ast.Constant) for side in sides):
        for name in ("len", "int", "abs", "set", "sorted"):
            yield RARE, [Edit(*site.span(side), f"{name}({site.text(side)})", RARE) for side in sides]


def _unbracketed(source: str, edit: Edit) -> Edit:
    """The edit, taking along brackets that are around it and are not a call's."""
    before = source[max(0, edit.start - 2) : edit.start]
    grouped = before in (" (", "((", "[(") and source.startswith(")", edit.end)
    return Edit(edit.start - 1, edit.end + 1, edit.text, edit.cost) if grouped else edit


def _spliced(source: str, edits: Sequence[Edit], start: int, end: int) -> str:
    pieces = []
    for edit in edits:
        pieces += [source[start : edit.start], edit.text]
        start = edit.end
    return "".join(pieces) + source[start:end]


def _compiled(code: str) -> ast.Module | None:
    try:
        compile(code, "<mutant>", "exec", dont_inherit=True)
    except SyntaxError:
        return None
    return ast.parse(code)


def _note(site: Site, edits: Sequence[Edit]) -> str:
    edit = edits[0]
    line = bisect_right(site.line_starts, edit.start)
    old, new = (_brief(text) for text in (site.source[edit.start : edit.end], edit.text))
    change = f"`{old}` becomes `{new}`" if old and new else f"remove `{old}`" if old else f"add `{new}`"
    if old == new:
        change = f"change the indentation of `{old}`"
    return f"line {line}: {change}" + (f", and {len(edits) - 1} more like it" if edits[1:] else "")


def _brief(code: str) -> str:
    line = " ".join(code.split())
    return line if len(line) <= 60 else line[:59] + "…"
