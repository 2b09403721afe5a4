"""The index's answers, which go by the name alone."""

from collections.abc import Iterable

from nbsolve.analysis.project import Hit, Place, Project
from nbsolve.errors import UsageError

_MAX_GUESSES, _MAX_CHOICES, _MAX_NAMES = 3, 12, 30


def last_part(name: str) -> str:
    return name.rpartition(".")[2]


def namesakes(project: Project, name: str) -> list[Hit]:
    return [
        Hit(Place(path, symbol.line, symbol.cell), symbol.signature, symbol.qualified, False)
        for path, symbol in project.index.symbols(name)
    ]


def guesses(project: Project, name: str) -> list[Hit]:
    """What an unresolved call may mean. Many namesakes say nothing about it."""
    found = namesakes(project, name)
    return found if len(found) <= _MAX_GUESSES else []


def by_name(project: Project, name: str, paths: Iterable[str], calls_only: bool) -> list[Hit]:
    hits = []
    for path in paths:
        for use in project.index.references(path):
            if use.name == name and (use.called or not calls_only):
                file = project.file(path)
                hits.append(file.hit(file.row(Place(path, use.line, use.cell)), use.scope, False))
    return hits


def call_notes(outside: list[str], unknown: list[str]) -> list[str]:
    notes = {"Outside the project": outside, "Unknown targets": unknown}
    return [f"{title}: {listed(names, _MAX_NAMES, ', ')}" for title, names in notes.items() if names]


def listed(items: Iterable[str], limit: int, joint: str) -> str:
    every = list(dict.fromkeys(items))
    return joint.join(every[:limit] + ([f"and {len(every) - limit} more"] if len(every) > limit else []))


def ambiguous(name: str, choices: list[Hit]) -> UsageError:
    lines = (f"{hit.place} {hit.code[:120]}" for hit in sorted(choices, key=lambda hit: hit.place))
    return UsageError(
        f"{name} is ambiguous. Give the path and line of one: {listed(lines, _MAX_CHOICES, '; ')}"
    )
