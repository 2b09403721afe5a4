"""Finds the chunks that answer a request."""

import os
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

from nbsolve.errors import UsageError
from nbsolve.events import Json
from nbsolve.index.index import Index
from nbsolve.index.ranking import SOURCES, Ranked, rank
from nbsolve.index.records import Chunk
from nbsolve.index.terms import terms_of
from nbsolve.task import is_within

MAX_LIMIT = 200
FILE_SHARE = 0.08  # of a chunk's score, for each unit of its file's
SAME_FILE = 0.02  # what each chunk costs the next of its file
_LINES, _MAX_LINE = 3, 160

Filters = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


@dataclass(frozen=True)
class Match:
    path: str
    start: int
    end: int
    cell: int | None
    symbol: str
    score: float
    reasons: tuple[str, ...]
    lines: tuple[tuple[int, str], ...]  # the few that match best, with their numbers

    def to_dict(self) -> Json:
        lines = [{"line": number, "text": text} for number, text in self.lines]
        return asdict(self) | {"reasons": list(self.reasons), "lines": lines}

    def __str__(self) -> str:
        cell = "" if self.cell is None else f"[{self.cell}]"
        head = f"{self.path}{cell}:{self.start}-{self.end} {self.symbol}".rstrip()
        return "\n".join([head, *(f"  {number}: {text}" for number, text in self.lines)])


def find(
    index: Index,
    query: str,
    *,
    paths: Filters = (),
    exclude: Filters = (),
    limit: int = 10,
    cache: bool = True,
) -> list[Match]:
    """A filter is a file, a folder or a pattern such as `*.cu`."""
    if not query.strip():
        raise UsageError("Say what to search for.")
    if not 0 < limit <= MAX_LIMIT:
        raise UsageError(f"The limit must be from 1 to {MAX_LIMIT}.")
    wanted, unwanted = _patterns(index, paths), _patterns(index, exclude)
    for pattern in wanted:
        if not any(_is_under(path, pattern) for path in index.paths):
            raise UsageError(f"No indexed file matches {pattern}.")
    return list((_find if cache else _find.__wrapped__)(index, query, wanted, unwanted, limit))


@lru_cache(maxsize=8)
def _find(
    index: Index, query: str, wanted: tuple[str, ...], unwanted: tuple[str, ...], limit: int
) -> list[Match]:
    def admits(path: str) -> bool:
        is_wanted = not wanted or any(_is_under(path, pattern) for pattern in wanted)
        return is_wanted and not any(_is_under(path, pattern) for pattern in unwanted)

    ranking = rank(index, query, admits, max(limit, SOURCES))
    best = max((score for file in ranking.files for score in file.chunks.values()), default=0) or 1
    found: list[tuple[float, Ranked, Chunk]] = []
    for file in ranking.files:
        chunks = file.chunks or dict.fromkeys(index.facts(file.path).chunks[:1], 0)
        behind = FILE_SHARE * (ranking.files[0].score - file.score)
        for place, chunk in enumerate(sorted(chunks, key=lambda chunk: -chunks[chunk])[:limit]):
            found.append((chunks[chunk] / best - behind - SAME_FILE * place, file, chunk))
    found.sort(key=lambda entry: -entry[0])
    return [
        Match(
            file.path, chunk.start, chunk.end, chunk.cell, chunk.symbol, round(score, 3), tuple(file.reasons),
            _best_lines(index, file.path, chunk, ranking.wording.weights, ranking.clues.spots.get(file.path, [])),
        )
        for score, file, chunk in found[:limit]
    ]  # fmt: skip


def _best_lines(
    index: Index,
    path: str,
    chunk: Chunk,
    weights: dict[str, float],
    spots: list[tuple[int | None, int, float]],
) -> tuple[tuple[int, str], ...]:
    lines = dict(enumerate(index.lines(path).get(chunk.cell, [])[chunk.start - 1 : chunk.end], chunk.start))
    scores = {
        number: sum(weights.get(term, 0) for term in sorted(set(terms_of(line))))
        for number, line in lines.items()
    }
    scores |= {line: float("inf") for cell, line, _ in spots if cell == chunk.cell and line in lines}
    matching = sorted(filter(scores.get, lines), key=lambda number: -scores[number])
    chosen = matching[:_LINES] or [number for number in lines if lines[number].strip()][:1]
    return tuple((number, lines[number].strip()[:_MAX_LINE]) for number in sorted(chosen))


def _patterns(index: Index, filters: Filters) -> tuple[str, ...]:
    return tuple(map(index.name, [filters] if isinstance(filters, str | os.PathLike) else filters))


def _is_under(path: str, pattern: str) -> bool:
    if is_within(path, [pattern]):
        return True
    globs = {pattern, pattern.replace("**/", "")} if re.search(r"[*?[]", pattern) else ()
    return any(fnmatchcase(path, form) for glob in globs for form in (glob, f"{glob}/*", f"*/{glob}"))
