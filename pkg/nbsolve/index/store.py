"""The database: contents by their hash, the paths that hold them, and an inverted index of the paths."""

import hashlib
import json
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import lru_cache
from pathlib import Path

from nbsolve.index.extraction import Document, unreadable
from nbsolve.index.languages import language
from nbsolve.index.records import Chunk, Facts, Import, Reference, Symbol
from nbsolve.index.roles import role
from nbsolve.index.terms import terms_of
from nbsolve.index.workers import Batch, Row, extract_all

FORMAT = 8  # raise it with any change to the schema, the facts or the terms

Progress = Callable[[int, int], None]  # files done, of how many

_SCHEMA = """
PRAGMA page_size = 16384;
BEGIN;
CREATE TABLE contents (
    key BLOB PRIMARY KEY, length INT, problem TEXT, modules TEXT, names TEXT, facts TEXT, terms TEXT, refs TEXT
);
CREATE TABLE files (id INTEGER PRIMARY KEY, path TEXT UNIQUE, stamp TEXT, key BLOB, length INT);
CREATE INDEX files_by_key ON files (key);
CREATE VIRTUAL TABLE words USING fts5 (path, names, source, other, content = '', tokenize = ascii);
CREATE VIRTUAL TABLE vocabulary USING fts5vocab (words, col);
CREATE TABLE meta AS SELECT hex(randomblob(8)) AS revision;
COMMIT;
"""
_UNREADABLE = b"unreadable"  # the key of a file that cannot be opened
_WORDS = ("path", "names", "source", "other")
_COLUMNS = ", ".join(("rowid", *_WORDS))
_BATCH_BYTES = 200_000
_COMMIT_SECONDS = 2  # a build that is killed goes on from its last commit


class Store:
    """The caller holds the file's lock."""

    def __init__(self, file: Path) -> None:
        self._db = sqlite3.connect(file)

    def prepare(self) -> None:
        self._db.execute("PRAGMA synchronous = OFF")  # safe against a kill; a power cut means a new build
        self._db.execute("PRAGMA secure_delete = FAST")
        if not self._db.execute("SELECT 1 FROM sqlite_master").fetchone():
            self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def update(self, root: Path, stamps: dict[str, str], progress: Progress | None) -> None:
        known = dict(self._db.execute("SELECT path, stamp FROM files"))
        changed = {path: stamp for path, stamp in stamps.items() if known.get(path) != stamp}
        gone = known.keys() - stamps.keys()
        if not changed and not gone:
            return
        for path in gone:
            self._forget(path)
        size = sum(int(stamp.partition(" ")[0]) for stamp in changed.values())
        done, committed = 0, time.monotonic()
        with closing(extract_all(self._batches(root, changed), size)) as batches:
            for batch in batches:
                for path, key, row in batch:
                    if row:
                        self._keep(key, row)
                    self._link(path, changed[path], key)
                done += len(batch)
                if time.monotonic() > committed + _COMMIT_SECONDS:
                    self._db.commit()
                    committed = time.monotonic()
                if progress and size > _BATCH_BYTES:
                    progress(done, len(changed))
        self._db.execute(
            "DELETE FROM contents WHERE key IN (SELECT key FROM contents EXCEPT SELECT key FROM files)"
        )
        self._db.commit()

    def revision(self) -> str:
        return str(self._db.execute("SELECT revision FROM meta").fetchone()[0])

    def lengths(self) -> dict[str, int]:
        """The number of terms in each file."""
        return dict(self._db.execute("SELECT path, length FROM files"))

    def problems(self) -> dict[str, str]:
        return dict(
            self._db.execute("SELECT path, problem FROM files JOIN contents USING (key) WHERE problem != ''")
        )

    def modules(self, paths: Iterable[str]) -> dict[str, list[str]]:
        """What each file imports, without the cost of all its facts."""
        return {path: (self._column("modules", path) or "").splitlines() for path in paths}

    def facts(self, path: str) -> Facts:
        return _decoded(self._column("facts", path) or '[[], [], [], ""]')

    def document(self, path: str) -> Document:
        return Document(self.facts(path), self._column("terms", path) or "")

    def references(self, path: str) -> list[Reference] | None:
        stored = self._column("refs", path)
        return None if stored is None else list(map(Reference._make, json.loads(stored)))

    def keep_references(self, key: bytes, references: list[Reference]) -> None:
        with self._db:
            self._db.execute("UPDATE contents SET refs = ? WHERE key = ?", (json.dumps(references), key))

    def matching(self, columns: str, term: str) -> list[str]:
        query = "SELECT files.path FROM words JOIN files ON id = words.rowid WHERE words MATCH ?"
        return [path for (path,) in self._db.execute(query, (f'{{{columns}}}: "{term}"',))]

    def scores(self, terms: Iterable[str]) -> dict[str, float]:
        """BM25 for each file that has any of the terms. A term counts for more in a path or a defined name."""
        query = """SELECT files.path, -bm25(words, 8, 3, 1, 1)
            FROM words JOIN files ON id = words.rowid WHERE words MATCH ?"""
        return dict(self._db.execute(query, (" OR ".join(f'"{term}"' for term in terms) or '""',)))

    def frequencies(self, terms: Iterable[str], hidden: Iterable[str]) -> dict[str, dict[str, int]]:
        """For each term that is in any file but the `hidden`: in how many, by column."""
        query = "SELECT col, doc FROM vocabulary WHERE term = ?"
        found = {term: Counter(dict(self._db.execute(query, (term,)))) for term in terms}
        for path in hidden:
            for (key,) in self._db.execute("SELECT key FROM files WHERE path = ?", (path,)).fetchall():
                for column, words in zip(_WORDS, self._columns(path, key)[1:], strict=True):
                    for term in found.keys() & words.split():
                        found[term] -= Counter([column])
        return {term: dict(counts) for term, counts in found.items() if counts}

    def _column(self, column: str, path: str) -> str | None:
        query = f"SELECT {column} FROM files JOIN contents USING (key) WHERE path = ?"
        return next((value for (value,) in self._db.execute(query, (path,))), None)

    def _batches(self, root: Path, paths: Iterable[str]) -> Iterator[Batch]:
        batch: Batch = []
        sent, size = set(), 0
        for path in sorted(paths):
            try:
                content = (root / path).read_bytes()
                key = key_of(path, content)
            except OSError:
                content, key = b"", _UNREADABLE
                self._keep(key, Row.of(unreadable("unreadable")))
            is_new = (
                key not in sent
                and not self._db.execute("SELECT 1 FROM contents WHERE key = ?", (key,)).fetchone()
            )
            batch.append((path, key, content if is_new else None))
            sent.add(key)
            size += len(content)
            if size > _BATCH_BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _keep(self, key: bytes, row: Row) -> None:
        self._db.execute("INSERT OR IGNORE INTO contents VALUES (?, ?, ?, ?, ?, ?, ?, NULL)", (key, *row))

    def _link(self, path: str, stamp: str, key: bytes) -> None:
        same = self._db.execute("UPDATE files SET stamp = ? WHERE path = ? AND key = ?", (stamp, path, key))
        if not same.rowcount:
            self._forget(path)
            length, *columns = self._columns(path, key)
            added = self._db.execute(
                "INSERT INTO files VALUES (NULL, ?, ?, ?, ?)", (path, stamp, key, length)
            )
            self._db.execute(
                f"INSERT INTO words ({_COLUMNS}) VALUES (?, ?, ?, ?, ?)", (added.lastrowid, *columns)
            )

    def _forget(self, path: str) -> None:
        self._db.execute("UPDATE meta SET revision = hex(randomblob(8)) WHERE rowid = 1")
        for number, key in self._db.execute("SELECT id, key FROM files WHERE path = ?", (path,)).fetchall():
            _, *columns = self._columns(path, key)  # FTS5 keeps no text, so it is told what to take out
            removal = f"INSERT INTO words (words, {_COLUMNS}) VALUES ('delete', ?, ?, ?, ?, ?)"
            self._db.execute(removal, (number, *columns))
            self._db.execute("DELETE FROM files WHERE id = ?", (number,))

    def _columns(self, path: str, key: bytes) -> tuple[int, str, str, str, str]:
        query = "SELECT length, names, terms FROM contents WHERE key = ?"
        length, names, terms = self._db.execute(query, (key,)).fetchone()
        source, other = (terms, "") if role(path) == "source" else ("", terms)
        return length, " ".join(terms_of(path)), names, source, other


def key_of(path: str, content: bytes) -> bytes:
    return hashlib.sha256(f"{language(path)}\0".encode() + content).digest()[:16]


@lru_cache(maxsize=256)
def _decoded(stored: str) -> Facts:
    symbols, imports, chunks, problem = json.loads(stored)
    return Facts(
        [*map(Symbol._make, symbols)], [*map(Import._make, imports)], [*map(Chunk._make, chunks)], problem
    )
