"""All of a user's sessions."""

import json
import os
import re
import secrets
import shutil
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import get_args

from nbsolve.errors import Conflict, NbsolveError, UsageError
from nbsolve.events import CHILD, Json, State, Status
from nbsolve.places import located
from nbsolve.store import records
from nbsolve.store.session import JOURNALS, LOG, Session, task_of, write_whole, writer_of

Age = str | timedelta  # as text, a number and a unit: 30d

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_NAME = re.compile(r"\w[\w. -]{0,59}(?<! )")


class Store:
    def __init__(self, home: Path) -> None:
        self.folder, self._journals = home / "sessions", home / JOURNALS

    def create(self) -> Session:
        return self._created(records.HEADER)

    def fork(self, parent: Session, name: str = "") -> Session:
        """A new session with all of the parent's events, and so with what it has spent, and with its roles."""
        with parent.writing():
            parent.require_intact()
            fork = self._created(parent.extended("forked", parent=parent.id, name=name), parent.blobs)
            for original, copy in zip(
                parent.state.children.values(), fork.state.children.values(), strict=True
            ):
                with (
                    suppress(UsageError),
                    (child := Session(self.folder / original)).writing(),
                ):  # unless it is gone
                    self._created(child.extended("forked", parent=fork.id, name=""), name=copy)
            return fork

    def open(self, name: str) -> Session:
        return Session(self.folder / self.find(name))

    def find(self, name: str) -> str:
        """A session's id, from its name or from a start or an end that only one id has."""
        if name in (ids := self.sizes()):
            return name
        found = [row["session"] for row in self.summaries() if row["name"] == name]
        found = found or [
            each for each in ids if each.endswith(name) or (each.startswith(name) and each == task_of(each))
        ]
        if len(found) != 1 or not name:
            problem = "More than one session matches" if found and name else "There is no session"
            raise UsageError(f"{problem} {name!r}: `nbsolve sessions` lists them.")
        return str(found[0])

    def require_free(self, name: str) -> None:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise UsageError(f"A name is up to 60 letters, digits, spaces, dots and dashes, not {name!r}.")
        if taken := [row["session"] for row in self.summaries() if name in (row["name"], row["session"])]:
            raise UsageError(f"Session {taken[0]} is already called {name!r}: rename or delete it.")

    def summaries(self) -> list[Json]:
        """Newest first, each with its roles after it. One that cannot be read is left out; `open` says why."""
        self.settle()
        rows = []
        for name, size in self.sizes().items():
            with suppress(UsageError):
                rows.append(self._summary(name, size))
        started = {row["session"]: row["started"] for row in rows}
        return sorted(
            (row for row in rows if row["started"]),
            key=lambda row: (-started.get(task_of(row["session"]), 0), row["started"]),
        )

    def matching(
        self,
        status: str | None = None,
        workspace: str | os.PathLike[str] | None = None,
        match: str = "",
        since: Age | None = None,
        limit: int | None = None,
    ) -> list[Json]:
        """The summaries of the sessions in `workspace` or under it, with `match` in their name or goal."""
        if status not in (None, *get_args(Status)):
            raise UsageError(f"A status is one of {', '.join(get_args(Status))}, not {status!r}.")
        if limit is not None and limit < 1:
            raise UsageError(f"The limit must be a positive number, not {limit}.")
        folder = workspace and located(workspace)
        oldest = 0 if since is None else time.time() - _seconds(since)
        return [
            row
            for row in self.summaries()
            if status in (None, row["status"])
            and row["started"] >= oldest
            and match.casefold() in f"{row['name']}\n{row['goal']}".casefold()
            and (not folder or Path(row["workspace"]).is_relative_to(folder))
        ][:limit]

    def sizes(self) -> dict[str, int]:
        """Of each session's log, by its id. A server asks this every second, so it makes no Path."""
        sizes = {}
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(self.folder) as folders:
            for folder in folders:
                with suppress(OSError):
                    sizes[folder.name] = os.stat(f"{folder.path}/{LOG}").st_size  # noqa: PTH116
        return sizes

    def settle(self) -> None:
        """Finish or take back each Apply and Undo whose process was killed. Opening its session does that."""
        for journal in self._journals.glob("*"):
            with suppress(NbsolveError):
                Session(self.folder / journal.name)

    def delete(self, session: str) -> None:
        """By its id, so that a damaged one can go too. Its roles go with it."""
        self.settle()
        with writer_of(folder := self.folder / session):
            if (journal := self._journals / session).exists():
                raise Conflict(
                    f"Session {session} has a change that was cut short. To give up on it, remove {journal}."
                )
            for child in self.folder.glob(f"{session}{CHILD}[0-9]*"):
                shutil.rmtree(child, ignore_errors=True)
            (folder / LOG).unlink(missing_ok=True)  # from here on it is no session
        shutil.rmtree(folder, ignore_errors=True)

    def clean(self, age: Age, dry_run: bool) -> list[str]:
        """Delete the sessions that have had no event for so long, but none that runs or has a name."""
        kept = {row["session"] for row in self.summaries() if row["name"] or row["status"] == "running"}
        deleted, oldest = [], time.time() - _seconds(age)
        for folder in sorted(each for each in self.folder.glob("*/") if each.name == task_of(each.name)):
            with suppress(Conflict, FileNotFoundError):
                used = (folder / LOG if (folder / LOG).exists() else folder).stat().st_mtime
                if folder.name not in kept and folder.is_dir() and used < oldest:
                    if not dry_run:
                        self.delete(folder.name)
                    deleted.append(folder.name)
        return deleted

    def _created(self, log: bytes, blobs: Path | None = None, name: str = "") -> Session:
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder = self.folder / (name or self._new_id())
            for part in ("", "blobs", "inbox"):
                (folder / part).mkdir(mode=0o700)
            if blobs:
                shutil.copytree(blobs, folder / "blobs", dirs_exist_ok=True)
            write_whole(folder / LOG, log)
        except OSError as error:
            raise UsageError(f"Cannot keep sessions in {self.folder}: {error.strerror or error}.") from None
        return Session(folder)

    def _new_id(self) -> str:
        """Cards name a session by its id's end, so no two may share that."""
        taken = {name.rpartition("-")[2] for name in os.listdir(self.folder)}  # noqa: PTH208
        while (end := secrets.token_hex(3)) in taken:
            continue
        return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{end}"

    def _summary(self, name: str, size: int) -> Json:
        """A log only grows, so a copy of its summary holds for as long as its size does."""
        copy = self.folder.joinpath(name, "summary.json")
        with suppress(OSError, ValueError, TypeError, AttributeError):
            known, summary = json.loads(copy.read_bytes())
            if known == size and summary.keys() == State(name).summary.keys():
                return dict(summary)
        session = Session(self.folder / name)
        with session.showing():
            summary = session.state.summary
        if not session.state.clock:  # or its status also depends on whether its process lives
            with suppress(OSError):
                write_whole(copy, json.dumps([session.position, summary]).encode())
        return dict(summary)


def _seconds(age: Age) -> float:
    if isinstance(age, timedelta):
        return age.total_seconds()
    if not (given := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", str(age).strip())):
        raise UsageError(f"An age is a number and one of s, m, h, d and w, as in 30d, not {age!r}.")
    return float(given[1]) * _UNITS[given[2]]
