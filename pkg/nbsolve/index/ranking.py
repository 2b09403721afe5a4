"""Ranks files for a request. The inverted index picks a few dozen, and these are then weighed closely."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from nbsolve.index.clues import Clues, clues
from nbsolve.index.embedding import similarity
from nbsolve.index.extraction import Document
from nbsolve.index.index import Index
from nbsolve.index.records import Chunk
from nbsolve.index.roles import role
from nbsolve.index.terms import terms_of
from nbsolve.index.wording import Fit, Wording

MAX_REQUEST = 20_000  # characters: of a longer one, the start and the end are read
SOURCES, OTHERS = 36, 6  # how many are weighed closely
EMBEDDED_FILES, EMBEDDED_CHUNKS = 20, 5  # the model reads so many chunks of each of the best files
VOTERS = 3  # so many of the best files, and of the best tests, speak for what they import
NEXT_CHUNK = 0.6  # what each chunk counts for, beside the one before it

# Each signal's weight in log-odds, and its reason code. docs/benchmarks.md says how they were fitted.
SIGNALS = {
    "named": (10.0, "named"),
    "cited": (5.0, "named"),
    "module": (1.0, "named"),
    "frame": (1.0, "frame"),
    "innermost": (8.0, "frame"),
    "failing": (0.5, "failing"),
    "tested": (7.0, "tested"),
    "sought": (10.0, "symbol"),
    "symbol": (1.5, "symbol"),
    "class": (0.8, "symbol"),
    "mention": (0.5, "symbol"),
    "folder": (1.5, "folder"),
    "topic": (2.5, "path"),
    "spelled": (0.8, "path"),
    "stem": (1.0, "path"),
    "parents": (1.8, "path"),
    "chunks": (3.3, "text"),
    "text": (4.0, "text"),
    "title_text": (1.4, "text"),
    "title_chunk": (1.3, "text"),
    "neighbour": (0.4, "neighbour"),
    "exercised": (0.4, "neighbour"),
    "meaning": (6.0, "meaning"),
    "branches": (0.9, ""),
    "size": (-0.65, ""),
    "test": (-5.0, ""),
    "prose": (-5.0, ""),
    "aside": (-3.5, ""),
}
_RELATIVE = ("chunks", "title_text", "title_chunk", "stem", "parents")  # these count beside the best file's
_TOPIC = r"\W*(?:\w+\()?([\w/.]+)\)?[:\]]"  # `parser: ...`, `[parser] ...` or `fix(parser): ...`


@dataclass
class Ranked:
    path: str
    signals: dict[str, float]
    chunks: dict[Chunk, float]  # those that match, with their scores

    @property
    def score(self) -> float:
        return sum(SIGNALS[signal][0] * value for signal, value in self.signals.items())

    @property
    def reasons(self) -> list[str]:
        codes = (code for signal, (_, code) in SIGNALS.items() if code and self.signals.get(signal))
        return list(dict.fromkeys(codes))


class Ranking(NamedTuple):
    files: list[Ranked]  # best first
    rest: list[str]  # weaker matches, best first
    clues: Clues
    wording: Wording


def rank(index: Index, request: str, admits: Callable[[str], bool] = bool, breadth: int = SOURCES) -> Ranking:
    text = _shortened(request.strip())
    sources = sum(role(path) == "source" for path in index.lengths)
    wording = Wording(text, index.frequencies, sources, len(index.lengths))
    found = clues(index, text)
    matches = _matches(index, wording, found, admits)
    paths = [path for path in matches if role(path) == "source"][:breadth]
    paths += [path for path in matches if role(path) != "source"][: OTHERS + breadth - len(paths)]
    paths += filter(admits, (*found.signals, *index.edits))
    if index.embeddings and len(paths) < EMBEDDED_FILES:  # these may share the meaning, and no word
        paths += sorted(filter(admits, index.paths), key=lambda path: role(path) != "source")[:EMBEDDED_FILES]
    usual, naming = max(sum(index.lengths.values()) / max(len(index.lengths), 1), 1), _Naming(text, wording)
    files = []
    for path, document in index.documents(dict.fromkeys(paths)).items():
        fit = wording.fit(document, usual)
        signals = found.signals.get(path, {}) | naming.signals(path) | _content(path, document, fit)
        signals["folder"] = path.startswith(tuple(found.folders))
        files.append(Ranked(path, signals, _chunks(document, fit, found.spots.get(path, []))))
    _compare(files)
    for file in _best_first(files)[:EMBEDDED_FILES] if index.embeddings else ():
        _add_meaning(index, text, file)
    files = _best_first([file for file in files if file.reasons])
    _vote(index, files, "neighbour", files)
    _vote(index, files, "exercised", [file for file in files if role(file.path) == "test"])
    files = _best_first(files)
    close = {file.path for file in files}
    return Ranking(files, [path for path in matches if path not in close], found, wording)


def _best_first(files: list[Ranked]) -> list[Ranked]:
    return sorted(files, key=lambda file: (-round(file.score, 9), file.path))


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_REQUEST else f"{text[: MAX_REQUEST // 2]}\n{text[-MAX_REQUEST // 2 :]}"


def _matches(index: Index, wording: Wording, found: Clues, admits: Callable[[str], bool]) -> list[str]:
    scores = index.scores(wording.terms)
    folders = tuple(found.folders)

    def order(path: str) -> tuple[float, str]:
        prior = (1 if role(path) == "source" else 0.4) * (1.5 if path.startswith(folders) else 1)
        return -scores[path] * prior * (1 + index.lengths[path]) ** 0.1, path

    return sorted(filter(admits, scores), key=order)


class _Naming:
    """How a file's path answers the request."""

    def __init__(self, text: str, wording: Wording) -> None:
        self._weights, self._words = wording.in_paths, set(re.findall(r"\w+", text.lower()))
        topic = re.match(_TOPIC, text.lower())
        self._topic = re.split("[/.]", topic[1]) if topic else []

    def signals(self, path: str) -> dict[str, float]:
        folder, _, name = path.rpartition("/")
        stem = name.rpartition(".")[0] or name
        if stem in ("__init__", "index"):
            folder, _, stem = folder.rpartition("/")
        own = set(terms_of(stem))
        return {
            "topic": stem.lower() in self._topic,
            "spelled": stem.lower() in self._words,
            "stem": math.fsum(self._weights.get(term, 0) for term in own),
            "parents": math.fsum(self._weights.get(term, 0) for term in set(terms_of(folder)) - own),
        }


def _content(path: str, document: Document, fit: Fit) -> dict[str, float]:
    best = sorted(fit.chunks.values(), reverse=True)[:8]
    signals = {
        "text": fit.text,
        "title_text": fit.title_text,
        "title_chunk": fit.title_chunk,
        "chunks": sum(score * NEXT_CHUNK**place for place, score in enumerate(best)),
        "branches": math.log1p(document.terms.count(" if ")),  # faults are where the decisions are
        "size": math.log1p(fit.length),
    }
    return signals if role(path) == "source" else signals | {role(path): 1}


def _chunks(document: Document, fit: Fit, spots: list[tuple[int | None, int, float]]) -> dict[Chunk, float]:
    chunks = document.facts.chunks
    scores = {chunks[position]: score for position, score in fit.chunks.items()}
    for cell, line, strength in set(spots):
        for chunk in chunks:
            if chunk.cell == cell and chunk.start <= line <= chunk.end:
                scores[chunk] = scores.get(chunk, 0) + strength
    return scores


def _compare(files: list[Ranked]) -> None:
    """Adds what depends on the other files."""
    for signal in _RELATIVE:
        best = max(
            (file.signals[signal] * (1 if role(file.path) == "source" else 0.5) for file in files), default=0
        )
        for file in files:
            file.signals[signal] = min(file.signals[signal] / (best or 1), 1)
    # A test often has the request's words, and the code that it tests does not.
    failing = [file.signals for file in files if "failing" in file.signals]
    for signals in (file.signals for file in files if "tested" in file.signals):
        for signal in ("text", "chunks", "title_text", "title_chunk"):
            signals[signal] = max([signals[signal], *(test[signal] * signals["tested"] for test in failing)])


def _vote(index: Index, files: list[Ranked], signal: str, voters: list[Ranked]) -> None:
    """A request is worded like the code that shows the fault, which is often one import away from it."""
    for place, voter in enumerate(voters[:VOTERS], 1):
        imported = index.imported(voter.path)
        for file in files:
            if file.path in imported:
                file.signals[signal] = file.signals.get(signal, 0) + 1 / place


def _add_meaning(index: Index, text: str, file: Ranked) -> None:
    lines, chunks = index.lines(file.path), index.facts(file.path).chunks
    chunks = sorted(chunks, key=lambda chunk: (-file.chunks.get(chunk, 0), not chunk.symbol))
    for chunk in chunks[:EMBEDDED_CHUNKS]:
        code = " ".join(lines.get(chunk.cell, [])[chunk.start - 1 : chunk.end])
        passage = " ".join([file.path, chunk.symbol, *code.split()]).replace("_", " ")
        if (closeness := similarity(text, passage)) > 0:
            file.signals["meaning"] = max(closeness, file.signals.get("meaning", 0))
            file.chunks[chunk] = file.chunks.get(chunk, 0) + closeness / 2
