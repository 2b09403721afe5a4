"""The store, as far as it lies in the server's root. Logs are polled, since any process on any mount may write them."""

import asyncio
import functools
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from nbsolve.errors import NbsolveError, UsageError
from nbsolve.events import Json
from nbsolve.hosts.root import Root
from nbsolve.hosts.timeline import worded
from nbsolve.result import Result
from nbsolve.server import shapes
from nbsolve.server.refusals import Missing
from nbsolve.store import Session, Store

P = ParamSpec("P")
T = TypeVar("T")

BATCH, POLL_SECONDS = 1000, 0.025
_SCAN_SECONDS = 1  # between looks at the logs of finished sessions that nobody watches
_STARTING_SECONDS = 0.3  # from a new session's folder to its first event
_KEPT_SECONDS = 10  # for which a finished session stays in memory after its last use


@dataclass
class Subscriber:
    """What one page has been told so far."""

    revision: int
    cursors: dict[str, int] = field(default_factory=dict)  # each watched session's next event
    shown: dict[str, object] = field(default_factory=dict)


@dataclass
class _Followed:
    log: Session
    timeline: list[Json] | None = None  # once someone has asked for it
    used: float = 0


def _on_its_thread(
    method: Callable[Concatenate["Sessions", P], T],
) -> Callable[Concatenate["Sessions", P], Coroutine[Any, Any, T]]:
    """One thread reads all logs, so the event loop never waits for a disk, and nothing here needs a lock."""

    async def call(self: "Sessions", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return await asyncio.wrap_future(self.thread.submit(method, self, *arguments, **keywords))

    return functools.wraps(method)(call)


class Sessions:
    def __init__(self, home: Path, root: Root) -> None:
        self.thread = ThreadPoolExecutor(1, "nbsolve-sessions")
        self._store, self._root = Store(home), root
        self._followed: dict[str, _Followed] = {}  # those that run, or were used of late
        self._rows: dict[str, tuple[int, Json]] = {}  # each with the revision of its newest change
        self._gone: dict[str, int] = {}  # the revision at which each row was deleted or damaged
        self._sizes: dict[str, int] = {}
        self._revision = self._stamp = 0
        self._scanned = self._changed = -float("inf")

    def close(self) -> None:
        self.thread.shutdown(wait=False, cancel_futures=True)

    @_on_its_thread
    def page(self, limit: int, before: str | None) -> Json:
        self._refresh(thorough=True)
        rows = sorted((row for _, row in self._rows.values()), key=_age, reverse=True)
        if before and before not in self._rows:
            raise Missing(f"There is no session {before}.")
        older = [row for row in rows if not before or _age(row) < _age(self._rows[before][1])]
        return {"sessions": older[:limit], "total": len(rows), "more": len(older) > limit}

    @_on_its_thread
    def view(self, name: str) -> Json:
        return self._view(self._follow(name).log)

    @_on_its_thread
    def events(self, name: str, start: int, limit: int, with_data: bool) -> Json:
        timeline = self._timeline(followed := self._follow(name))
        chosen = timeline[start : start + limit]
        if with_data:
            logged = followed.log.events()
            chosen = [line | {"data": logged[line["index"]].data} for line in chosen]
        return {"events": chosen, "count": len(timeline)}

    @_on_its_thread
    def subscribe(self) -> Subscriber:
        self._refresh(thorough=True)
        return Subscriber(self._revision)

    @_on_its_thread
    def watch(self, subscriber: Subscriber, name: str, start: int | None) -> None:
        """From that event on. None ends it."""
        subscriber.cursors.pop(name, None)
        subscriber.shown.pop(name, None)
        if start is not None:
            subscriber.cursors[name] = start

    @_on_its_thread
    def news(self, subscriber: Subscriber) -> list[Json]:
        self._refresh(thorough=False)
        messages: list[Json] = []
        for name, cursor in list(subscriber.cursors.items()):
            try:
                messages += self._news_of(name, cursor, subscriber)
            except NbsolveError as refusal:
                del subscriber.cursors[name]
                messages.append({"type": "error", "session": name, "message": str(refusal)})
        if subscriber.revision < self._revision:
            told = subscriber.revision
            messages += [{"type": "gone", "session": name} for name, at in self._gone.items() if at > told]
            messages += [{"type": "row", "row": row} for at, row in self._rows.values() if at > told]
        subscriber.revision = self._revision
        return messages

    @_on_its_thread
    def real_name(self, file: str) -> Json:
        """Sessions name a file by its target, and an editor by the link that it was opened through."""
        return {"file": self._root.file(self._root.folder / file.lstrip("/"))}

    async def open(self, name: str) -> Result:
        """A copy for the caller alone, which may wait for the session's lock."""
        await self.view(name)
        return Result(await asyncio.to_thread(Session, self._store.folder / name))

    async def use(self, name: str, action: Callable[[Result], T]) -> T:
        """On a thread of its own, since it may read a whole project."""
        return await asyncio.to_thread(action, await self.open(name))

    async def blob(self, name: str, digest: str) -> bytes:
        try:
            return await self.use(name, lambda result: result.log.blob(digest))
        except FileNotFoundError:
            raise Missing(f"Session {name} has no such blob.") from None

    async def do(self, name: str, action: Callable[[Result], None]) -> Json:
        """The view after it."""
        await self.use(name, action)
        return await self.view(name)

    async def wait(self, name: str, seconds: float) -> Json:
        """The view once the session no longer runs, or when the time is up."""
        deadline = time.monotonic() + seconds
        while (view := await self.view(name))["status"] == "running" and time.monotonic() < deadline:
            await asyncio.sleep(POLL_SECONDS)
        return view

    def _news_of(self, name: str, cursor: int, subscriber: Subscriber) -> list[Json]:
        followed = self._follow(name)
        state, events = followed.log.state, self._timeline(followed)[cursor : cursor + BATCH]
        # A session whose process has died changes its status with no event.
        if not events and subscriber.shown.get(name) == (state.events, state.status):
            return []
        subscriber.cursors[name], subscriber.shown[name] = cursor + len(events), (state.events, state.status)
        return [{"type": "session", "view": self._view(followed.log), "events": events}]

    def _refresh(self, thorough: bool) -> None:
        now = time.monotonic()
        with suppress(OSError):
            if (stamp := self._store.folder.stat().st_mtime_ns) != self._stamp:
                self._stamp, self._changed = stamp, now
        if thorough or now < self._changed + _STARTING_SECONDS or now > self._scanned + _SCAN_SECONDS:
            self._scan()
        for name, followed in list(self._followed.items()):
            if followed.log.state.status == "running":
                with suppress(NbsolveError):
                    self._catch_up(name)
            elif now > followed.used + _KEPT_SECONDS:
                del self._followed[name]

    def _scan(self) -> None:
        sizes = self._store.sizes()
        for name in self._sizes.keys() - sizes.keys():
            self._forget(name)
        for name in [name for name, size in sizes.items() if self._sizes.get(name) != size]:
            with suppress(NbsolveError):
                if not (followed := self._catch_up(name)).used and followed.log.state.status != "running":
                    del self._followed[name]
        self._sizes, self._scanned = sizes, time.monotonic()

    def _follow(self, name: str) -> _Followed:
        followed = self._catch_up(name)
        followed.used = time.monotonic()
        return followed

    def _catch_up(self, name: str) -> _Followed:
        """Raises Missing for what is not to be shown, and UsageError for a damaged log."""
        folder = self._store.folder / name
        with self._reading(name):
            if followed := self._followed.get(name):
                events = followed.log.follow()
                if (timeline := followed.timeline) is not None:
                    timeline += [worded(entry, index) for index, entry in enumerate(events, len(timeline))]
            elif folder.is_dir():
                followed = _Followed(Session(folder))
            if not (followed and (row := shapes.row(followed.log.state, self._root))):
                raise Missing(f"There is no session {name}.")
        if name not in self._rows or self._rows[name][1] != row:
            self._revision += 1
            self._rows[name] = self._revision, row
        self._followed[name] = followed
        return followed

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        """One damaged session must not take the list or the stream with it."""
        try:
            yield
        except NbsolveError:
            self._forget(name)
            raise
        except (OSError, LookupError, TypeError, ValueError, AttributeError) as error:
            self._forget(name)
            raise UsageError(f"The log of session {name} is damaged: {error!r}") from None

    def _forget(self, name: str) -> None:
        if self._rows.pop(name, None):
            self._revision += 1
            self._gone[name] = self._revision
        self._followed.pop(name, None)

    def _timeline(self, followed: _Followed) -> list[Json]:
        if followed.timeline is None:
            with self._reading(followed.log.id):
                events = followed.log.events()[: followed.log.state.events]
                followed.timeline = [worded(entry, index) for index, entry in enumerate(events)]
        return followed.timeline

    def _view(self, log: Session) -> Json:
        with self._reading(log.id):
            return self._rows[log.id][1] | shapes.view(log, self._root)


def _age(row: Json) -> tuple[float, str]:
    return row["started"], row["session"]
