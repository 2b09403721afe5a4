"""Every physical request of every process, and the weekly cap on what they cost.

A request is entered at the most that it can cost before it is sent, and corrected once that is known.
So one that is in flight, was cut off or died with its process still counts.
"""

import sqlite3
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path

from nbsolve.errors import NbsolveError, OutOfBudget, UsageError
from nbsolve.events import Json
from nbsolve.models.protocol import Fault, Record, Response

_LOCK_SECONDS = 60
# Half the waits for the disk, and still whole after a power cut. A write-ahead log fails on network drives.
_SCHEMA = """
    PRAGMA journal_mode = PERSIST;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS requests (
        id INTEGER PRIMARY KEY, time REAL, session TEXT, model TEXT, outcome TEXT DEFAULT 'unsettled',
        input_tokens INTEGER, cached_tokens INTEGER DEFAULT 0, output_tokens INTEGER DEFAULT 0,
        estimated INTEGER DEFAULT 1, dollars REAL);
    CREATE INDEX IF NOT EXISTS by_time ON requests (time);
"""
_DAY = "date(time, 'unixepoch', 'localtime')"
GROUPS = {"day": _DAY, "week": f"date({_DAY}, '-6 days', 'weekday 1')", "model": "model"}
_TOTALS = """
    count(*) AS requests, sum(outcome = 'failed') AS failed, sum(input_tokens) AS input_tokens,
    sum(cached_tokens) AS cached_tokens, sum(output_tokens) AS output_tokens, sum(estimated) AS estimated,
    sum(dollars IS NULL) AS unpriced,
    CASE WHEN total(dollars) = 0 AND sum(dollars IS NULL) THEN NULL ELSE round(total(dollars), 9) END AS dollars
"""


class Ledger:
    def __init__(self, home: Path) -> None:
        self._path = home / "ledger.sqlite"
        self._kept: dict[int, sqlite3.Connection] = {}  # by the file's number, since a user may move it away

    def reserve(self, session: str, record: Record, sent: int, room: int, cap: float | None) -> "Reservation":
        """Enter a request that is about to be sent. Raises OutOfBudget if it could pass the weekly `cap`."""
        ceiling = record.ceiling(sent, room)
        if cap is not None and ceiling is None:
            raise UsageError(
                f"weekly_cap needs the prices of {record.name}: set input_price and output_price."
            )
        with self._open() as database:
            database.execute("BEGIN IMMEDIATE")  # nobody else enters one between the sum and ours
            if cap is not None and ceiling and (spent := _this_week(database)) + ceiling > cap:
                raise OutOfBudget(
                    f"The next request could go over the ${cap:g} allowed in a week (weekly_cap): "
                    f"${spent:.2f} is spent since Monday."
                )
            entry = database.execute(
                "INSERT INTO requests (time, session, model, input_tokens, dollars) VALUES (?, ?, ?, ?, ?)",
                (time.time(), session, record.name, sent, ceiling),
            )
        return Reservation(
            self, entry.lastrowid, record, Response((), sent, 0, estimated=True, dollars=ceiling)
        )

    def settle(self, entry: int | None, used: Response) -> None:
        tokens = used.input_tokens, used.cached_tokens, used.output_tokens
        with self._open() as database:
            database.execute(
                "UPDATE requests SET (outcome, input_tokens, cached_tokens, output_tokens, estimated, dollars)"
                " = (?, ?, ?, ?, ?, ?) WHERE id = ?",
                ("answered" if used.replies else "failed", *tokens, used.estimated, used.dollars, entry),
            )

    def this_week(self) -> float:
        with self._open() as database:
            return _this_week(database)

    def totals(self, *groups: str, since: date) -> list[Json]:
        """A week goes by the date of its Monday. `dollars` is None where all that was spent is unpriced."""
        columns, names = ", ".join(f"{GROUPS[group]} AS {group}" for group in groups), ", ".join(groups)
        query = f"SELECT {columns}, {_TOTALS} FROM requests WHERE time >= ? GROUP BY {names} ORDER BY {names}"
        with self._open() as database:
            return [dict(row) for row in database.execute(query, (_midnight(since),))]

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            if not self._path.exists():  # closing the file here would release this process's locks on it
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.touch(0o600)
            if (file := self._path.stat().st_ino) not in self._kept:
                self._kept = {file: self._connect()}
            with self._kept[file] as database:
                yield database
        except (sqlite3.Error, OSError) as error:
            raise NbsolveError(
                f"The ledger {self._path} cannot be used ({error}): mend it or move it away."
            ) from None

    def _connect(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._path, _LOCK_SECONDS, check_same_thread=False)
        weakref.finalize(self, database.close)
        database.row_factory = sqlite3.Row
        database.executescript(_SCHEMA)
        return database


@dataclass
class Reservation:
    ledger: Ledger
    entry: int | None
    record: Record
    used: Response  # the worst case, until better is known

    def spend(self, complete: Callable[[], Response]) -> Response:
        """Make the request, and enter what it cost however it ends."""
        try:
            self.used = complete()
        except Fault as fault:
            self.used = fault.spent or self.used
            raise
        finally:
            self.used = replace(self.used, dollars=self.record.cost(self.used))
            self.ledger.settle(self.entry, self.used)
        return self.used


def monday_of(day: date) -> date:
    return day - timedelta(days=day.weekday())


def _this_week(database: sqlite3.Connection) -> float:
    start = _midnight(monday_of(date.today()))
    return float(
        database.execute("SELECT total(dollars) FROM requests WHERE time >= ?", (start,)).fetchone()[0]
    )


def _midnight(day: date) -> float:
    return time.mktime(day.timetuple())
