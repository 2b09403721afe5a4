"""A project's symbols, references, imports and chunks, as one reader may see them."""

import hashlib
import json
import os
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import closing, suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from nbsolve.errors import NbsolveError, UsageError
from nbsolve.index import extraction
from nbsolve.index.extraction import Document, Unreadable
from nbsolve.index.languages import language
from nbsolve.index.modules import Modules
from nbsolve.index.records import Facts, Import, Reference, Symbol
from nbsolve.index.scan import scan
from nbsolve.index.store import FORMAT, Progress, Store, key_of
from nbsolve.index.terms import exact_term, whole_term
from nbsolve.places import as_listed, home, located
from nbsolve.sandbox import is_secret
from nbsolve.task import Edits
from nbsolve.workspace import is_home

T = TypeVar("T")

_UNUSED_SECONDS = 30 * 86_400
_DAMAGE = (sqlite3.DatabaseError, json.JSONDecodeError, UnicodeDecodeError)
_NO_DAMAGE = ("SQLITE_BUSY", "SQLITE_CANTOPEN", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY")

_edited = lru_cache(maxsize=64)(extraction.document)
_modules = lru_cache(maxsize=2)(Modules)  # most edits leave the paths as they were


class Index:
    """Making one brings the stored facts up to date, at the price of a `stat` of each file.

    Paths are POSIX, and relative to `root`. Files and folders in `hide` are in no answer.
    A text in `edits` stands in for its file, and is never stored. With `embeddings`, ranking also weighs meaning.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        hide: Iterable[str | os.PathLike[str]] = (),
        edits: Edits | None = None,
        embeddings: bool = False,
        progress: Progress | None = None,
    ) -> None:
        self.embeddings = embeddings
        self.root = _project(root)
        self._file = home() / "index" / f"{hashlib.sha256(bytes(self.root)).hexdigest()[:24]}-{FORMAT}.sqlite"
        hidden = (located(path, self.root) for path in hide)
        self._hidden = tuple(
            sorted(
                f"{path.relative_to(self.root).as_posix()}/"
                for path in hidden
                if path.is_relative_to(self.root)
            )
        )
        self.edits = {path: text for path, text in (edits or {}).items() if self._shows(path)}
        self._progress = progress
        self._facts: dict[str, Facts] = {}
        self._passed_over: dict[str, str] = {}
        self._stored, lengths = self._query(lambda store: (store.revision(), store.lengths()), update=True)
        shown = {path: lengths[path] for path in filter(self._shows, lengths)} if self._hidden else lengths
        self._unshown = lengths.keys() - shown.keys() if self._hidden else set()
        self.lengths = shown | {path: _edited(path, text).length for path, text in self.edits.items()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Index) and self.revision == other.revision

    def __hash__(self) -> int:
        return hash(self.revision)

    @cached_property
    def revision(self) -> str:
        """Two indexes of the same revision are equal, and give the same answers."""
        view = json.dumps([self._stored, self._hidden, self.embeddings, sorted(self.edits.items())])
        return hashlib.sha256(view.encode()).hexdigest()[:16]

    @cached_property
    def paths(self) -> list[str]:
        """Those with anything to search."""
        return sorted(path for path, length in self.lengths.items() if length or language(path))

    @cached_property
    def modules(self) -> Modules:
        return _modules(tuple(self.paths))

    def skipped(self) -> dict[str, str]:
        """Why each path was passed over, wholly or in part. A reason starts with one word for its kind."""
        reasons = self._passed_over | self._query(Store.problems)
        reasons |= {path: self.facts(path).problem for path in self.edits}
        return {path: reason for path, reason in sorted(reasons.items()) if reason and self._shows(path)}

    def name(self, path: str | os.PathLike[str]) -> str:
        """The index's own spelling of a path, or of a pattern."""
        given = as_listed(self.root / os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises)
        for form in (Path(os.path.normpath(given)), Path(os.path.realpath(given))):
            if form.is_relative_to(self.root):
                return form.relative_to(self.root).as_posix()
        raise UsageError(f"{path} is outside the workspace.")

    def text(self, path: str) -> str:
        """Empty for what is not indexed."""
        if path in self.edits:
            return self.edits[path]
        with suppress(OSError, Unreadable):
            if path in self.lengths:
                return extraction.decode(path, (self.root / path).read_bytes())
        return ""

    def lines(self, path: str) -> dict[int | None, list[str]]:
        """By cell, or under None for a plain file."""
        try:
            return {part.cell: part.text.split("\n") for part in extraction.parts(path, self.text(path))}
        except Unreadable:
            return {}

    def facts(self, path: str) -> Facts:
        if path not in self._facts:
            self.documents([path])
        return self._facts[path]

    def documents(self, paths: Iterable[str]) -> dict[str, Document]:
        def fetch(store: Store, path: str) -> Document:
            if path in self.edits:
                return _edited(path, self.edits[path])
            return store.document(path) if self._shows(path) else extraction.unreadable("")

        wanted = list(paths)
        found = self._query(lambda store: {path: fetch(store, path) for path in wanted})
        self._facts |= {path: document.facts for path, document in found.items()}
        return found

    def references(self, path: str) -> list[Reference]:
        """They cost twice as much as all else, so a file's are found and stored when they are first wanted."""
        if path in self.edits or path not in self.lengths:
            return extraction.references(path, self.text(path))
        if (stored := self._query(lambda store: store.references(path))) is not None:
            return stored
        try:
            content = (self.root / path).read_bytes()
            found = extraction.references(path, extraction.decode(path, content))
        except (OSError, Unreadable):
            return []
        self._query(lambda store: store.keep_references(key_of(path, content), found))
        return found

    def imported(self, path: str) -> list[str]:
        """The project's files that this one imports."""
        targets = (self.modules.resolve(path, taken) for taken in self.facts(path).imports)
        return [target for target in dict.fromkeys(targets) if target and target != path]

    def importers(self, paths: list[str]) -> Counter[str | None]:
        """By how many of `paths` each file is imported, as they are saved."""
        modules = self._query(lambda store: store.modules(paths))
        return Counter(
            self.modules.resolve(path, Import(module, "", "", 0, "load"))
            for path in paths
            for module in modules[path]
        )

    def symbols(self, name: str, limit: int | None = None) -> list[tuple[str, Symbol]]:
        """The definitions of `save` or `Model.save`. None are sought if over `limit` files may have one."""
        paths = self._holding("names", exact_term(name.rpartition(".")[2]))
        return [
            (path, symbol)
            for path in (paths if len(paths) <= (limit or len(paths)) else ())
            for symbol in self.facts(path).symbols
            if f".{symbol.qualified}".endswith(f".{name}")
        ]

    def mentioning(self, name: str) -> list[str]:
        """Every source file that has this identifier, and perhaps some that have only one like it."""
        return self._holding("source other", whole_term(name))

    def frequencies(self, terms: Collection[str]) -> dict[str, dict[str, int]]:
        """For each term that is in any file: in how many, as `source`, `other`, `names` or `path`."""
        edited = {term for path, text in self.edits.items() for term in _edited(path, text).terms.split()}
        unsaved = {term: {"source": 1} for term in terms if term in edited}
        return unsaved | self._query(lambda store: store.frequencies(terms, self._unshown))

    def scores(self, terms: Collection[str]) -> dict[str, float]:
        """A quick score for each saved file that has any of the terms."""
        scores = self._query(lambda store: store.scores(terms))
        return {path: score for path, score in scores.items() if path in self.lengths}

    def _query(self, ask: Callable[[Store], T], *, update: bool = False) -> T:
        """Runs `ask` alone on the database. One that is missing or damaged is built again."""
        try:
            self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
            with FileLock(self._file.with_suffix(".lock")):
                try:
                    return self._ask(ask, update)
                except _DAMAGE as error:
                    if getattr(error, "sqlite_errorname", "").startswith(_NO_DAMAGE):
                        raise
                    _remove(self._file)
                    return self._ask(ask, update)
        except (OSError, sqlite3.Error) as error:
            raise NbsolveError(
                f"The index cannot be kept in {self._file.parent} ({error}). NBSOLVE_HOME names another place."
            ) from None

    def _ask(self, ask: Callable[[Store], T], update: bool) -> T:
        if not self._file.exists():
            _remove_unused(self._file.parent)
            update = True
        with closing(Store(self._file)) as store:
            store.prepare()
            if update:
                stamps, self._passed_over = scan(self.root)
                store.update(self.root, stamps, self._progress)
                self._file.touch()  # which shows that it is in use
            return ask(store)

    def _holding(self, columns: str, term: str) -> list[str]:
        stored = self._query(lambda store: store.matching(columns, term)) if term else self.paths
        return sorted(path for path in {*stored, *self.edits} if language(path) and path in self.lengths)

    def _shows(self, path: str) -> bool:
        return not f"{path}/".startswith(self._hidden)


def _project(root: str | os.PathLike[str]) -> Path:
    folder = located(root)
    if not folder.is_dir():
        raise UsageError(f"The workspace {root} is not a folder.")
    if is_home(folder):
        raise UsageError(
            f"{folder} holds more than a project, so it is not searched: work in a project's folder."
        )
    if is_secret(folder.name):
        raise UsageError(f"{folder} holds credentials, so it is not searched.")
    return folder


def _remove(file: Path) -> None:
    for part in (file, file.with_name(f"{file.name}-journal")):
        part.unlink(missing_ok=True)


def _remove_unused(folder: Path) -> None:
    for file in folder.glob("*.sqlite"):
        with suppress(OSError):
            form = file.stem.rpartition("-")[2]
            is_older = form.isdecimal() and int(form) < FORMAT  # it may hold what is no longer kept
            if is_older or file.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                _remove(file)
