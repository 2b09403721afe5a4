"""A map of the project for one request, within a budget of tokens."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import asdict, dataclass
from functools import lru_cache
from itertools import chain, islice, takewhile

from nbsolve.errors import UsageError
from nbsolve.events import Json
from nbsolve.index.index import Index
from nbsolve.index.outlining import Outlines
from nbsolve.index.pricing import most_tokens
from nbsolve.index.ranking import Ranking, rank
from nbsolve.index.roles import role
from nbsolve.models.counting import estimate
from nbsolve.phrases import counted
from nbsolve.task import is_within

FOCUSED, BROAD, MIN_BUDGET = 4096, 8192, 64
CLEAR = 0.75  # the chance that one of the first three is right, for a ranking to be clear
CLOSE = 0.3  # and the share of the request that the best file answers in one place
_PATHS, _FOLDERS = 0.35, 0.06  # shares of the budget; outlines have the rest
_MAX_LEFT_OUT = 20
_POINTERS = {"named", "frame", "failing", "symbol"}

Candidates = Iterator[tuple[str, list[str]]]  # paths, with their reason codes


@dataclass(frozen=True)
class RepoMap:
    files: list[str]  # best first
    reasons: dict[str, list[str]]
    text: str
    tokens: int
    budget: int
    focused: bool
    costs: dict[str, int]  # the tokens of each file's part of the text
    left_out: dict[str, str]  # the next best files, and folders that are not shown whole

    def to_dict(self) -> Json:
        return asdict(self)

    def __str__(self) -> str:
        return self.text


def draw_map(
    index: Index,
    query: str,
    budget: int | None = None,
    focus: Iterable[str | os.PathLike[str]] = (),
    *,
    cache: bool = True,
) -> RepoMap:
    """`budget` can only lower the map's own. With `focus`, it shows those files and folders, and what they import."""
    if budget is not None and budget < MIN_BUDGET:
        raise UsageError(f"A map's budget must be at least {MIN_BUDGET} tokens.")
    names = tuple(map(index.name, [focus] if isinstance(focus, str | os.PathLike) else focus))
    return deepcopy((_draw if cache else _draw.__wrapped__)(index, query, budget or BROAD, names))


@lru_cache(maxsize=8)
def _draw(index: Index, query: str, ceiling: int, focus: tuple[str, ...]) -> RepoMap:
    chosen = _chosen(index, focus)
    ranking = rank(index, query, chosen.__contains__ if focus else bool)
    focused = bool(focus) or _is_pointed(ranking)
    budget = min(FOCUSED if focused else BROAD, ceiling)
    waiting = _unique(_selection(index, ranking, chosen) if focus else _candidates(index, ranking, focused))
    head = "Files, best first, with the line of each symbol:\n" if index.paths else "There are no files.\n"
    left = budget - most_tokens(head) - int(_FOLDERS * budget)

    reasons: dict[str, list[str]] = {}
    waiting, spent = _list(waiting, int(_PATHS * budget), reasons)
    outlines = Outlines(index, {file.path: file.chunks for file in ranking.files}, left - spent)
    # A focused map says much of its first files, and a broad one a little of many.
    outlines.share(
        {
            path: (0.2 if codes == ["neighbour"] else 1) / (place + (2 if focused else 6))
            for place, (path, codes) in enumerate(reasons.items())
        }
    )
    waiting, spent = _list(waiting, outlines.left, reasons)
    outlines.left -= spent
    for path in list(reasons)[:3]:
        outlines.grow(path, outlines.left)
    entries = {path: f"{path}\n{outlines.texts.get(path, '')}" for path in reasons}

    folders = _unshown([path for path in chosen or index.paths if path not in reasons])
    text = "".join([head, *entries.values(), _foot(folders, outlines.left + int(_FOLDERS * budget))])
    left_out = {path: "no room" for path, _ in islice(waiting, _MAX_LEFT_OUT)}
    left_out |= {folder: counted(count, "file") for folder, count in folders[:_MAX_LEFT_OUT]}
    costs = {path: _tokens(entry) for path, entry in entries.items()}
    return RepoMap(list(reasons), reasons, text, _tokens(text), budget, focused, costs, left_out)


def _chosen(index: Index, focus: tuple[str, ...]) -> dict[str, None]:
    chosen: dict[str, None] = {}
    for name in focus:
        paths = [path for path in index.paths if is_within(path, [name])]
        if not paths:
            raise UsageError(f"{name} is no indexed file or folder.")
        chosen |= dict.fromkeys(sorted(paths, key=lambda path: (role(path) != "source", path.count("/"))))
    return chosen


def _is_pointed(ranking: Ranking) -> bool:
    if ranking.clues.folders or any(_POINTERS.intersection(file.reasons) for file in ranking.files[:5]):
        return True
    if not ranking.files or len(ranking.wording.weights) < 2 or role(ranking.files[0].path) != "source":
        return False
    odds = [math.exp(file.score - ranking.files[0].score) for file in ranking.files]
    return sum(odds[:3]) / sum(odds) >= CLEAR and max(ranking.files[0].chunks.values(), default=0) >= CLOSE


def _selection(index: Index, ranking: Ranking, chosen: dict[str, None]) -> Candidates:
    yield from ((file.path, ["selected", *file.reasons]) for file in ranking.files)
    yield from ((path, ["selected"]) for path in chosen)
    yield from ((path, ["neighbour"]) for importer in list(chosen)[:10] for path in index.imported(importer))


def _candidates(index: Index, ranking: Ranking, focused: bool) -> Candidates:
    yield from ((file.path, file.reasons) for file in ranking.files)
    if focused:
        yield from ((path, ["neighbour"]) for file in ranking.files[:2] for path in index.imported(file.path))
    folders = tuple(ranking.clues.folders)
    yield from ((path, ["text"]) for path in ranking.rest[: None if focused else 20])
    yield from ((path, ["folder"]) for path in index.paths if path.startswith(folders))
    if not focused:
        sources = [path for path in index.paths if role(path) == "source"]
        importers = index.importers(sources)
        sources.sort(key=lambda path: -(1 + importers[path]) * math.log(2 + index.lengths[path]) ** 2)
        yield from ((path, ["central" if importers[path] else "overview"]) for path in sources)
        yield from ((path, ["overview"]) for path in sorted(index.paths, key=lambda path: path.count("/")))


def _unique(candidates: Candidates) -> Candidates:
    seen = set()
    for path, reasons in candidates:
        if path not in seen:
            seen.add(path)
            yield path, reasons


def _list(waiting: Candidates, allowance: int, listed: dict[str, list[str]]) -> tuple[Candidates, int]:
    """Takes paths while they fit. Returns those still waiting, and the tokens spent."""
    spent = 0
    for path, reasons in waiting:
        if spent + (cost := most_tokens(f"{path}\n")) > allowance:
            return chain([(path, reasons)], waiting), spent
        listed[path] = reasons
        spent += cost
    return waiting, spent


def _unshown(paths: list[str]) -> list[tuple[str, int]]:
    """By folder, one step below the one that they share, or two where there is source. Most source first."""
    counts = Counter((path.rpartition("/")[0] or ".", role(path) == "source") for path in paths)
    ends = (min(paths, default="").split("/"), max(paths, default="").split("/"))
    shared = sum(takewhile(bool, map(str.__eq__, *ends)))
    opened = {tuple(folder.split("/")[: shared + 1]) for folder, is_source in counts if is_source}
    files: Counter[str] = Counter()
    sources: Counter[str] = Counter()
    for (folder, is_source), count in counts.items():
        steps = folder.split("/")
        group = "/".join(steps[: shared + 1 + (tuple(steps[: shared + 1]) in opened)]) + "/"
        files[group] += count
        sources[group] += count * is_source
    return sorted(files.items(), key=lambda item: (-sources[item[0]], -item[1], item[0]))


def _foot(folders: list[tuple[str, int]], allowance: int) -> str:
    lines = [f"Not shown: {counted(sum(count for _, count in folders), 'file')}\n"] if folders else []
    lines += (f"  {folder} {count}\n" for folder, count in folders)
    return "".join(line for line in lines[:40] if (allowance := allowance - most_tokens(line)) >= 0)


def _tokens(text: str) -> int:
    return min(estimate(text).tokens, most_tokens(text))
