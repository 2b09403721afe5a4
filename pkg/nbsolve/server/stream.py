"""One page's live stream. Each send is awaited, so a slow page falls behind and costs no memory."""

import asyncio
from collections.abc import Awaitable, Callable

from nbsolve.errors import UsageError
from nbsolve.events import Json
from nbsolve.server import requests
from nbsolve.server.sessions import BATCH, POLL_SECONDS, Sessions
from nbsolve.server.tasks import Tasks
from nbsolve.views import printable

_MAX_WATCHED = 16


class Stream:
    def __init__(self, sessions: Sessions, tasks: Tasks, send: Callable[[Json], Awaitable[None]]) -> None:
        self._sessions, self._tasks, self._send = sessions, tasks, send
        self._activities: dict[str, Json | None] = {}  # the newest that was sent, for each watched session
        self._closed = False

    async def open(self) -> None:
        self._subscriber = await self._sessions.subscribe()
        await self._send({"type": "ready"})
        self._pump = asyncio.create_task(self._keep_sending())

    async def hear(self, message: str | bytes) -> None:
        try:
            wish = requests.read(requests.Watch, message)
            if wish.unwatch:
                self._activities.pop(wish.unwatch, None)
                await self._sessions.watch(self._subscriber, wish.unwatch, None)
            if wish.watch:
                if len(self._activities.keys() | {wish.watch}) > _MAX_WATCHED:
                    raise UsageError(f"A page can watch at most {_MAX_WATCHED} sessions.")
                self._activities[wish.watch] = None
                await self._sessions.watch(self._subscriber, wish.watch, wish.start)
        except UsageError as refusal:
            await self._send({"type": "error", "session": None, "message": str(refusal)})

    def close(self) -> None:
        self._closed = True

    async def _keep_sending(self) -> None:
        while not self._closed:
            messages = await self._sessions.news(self._subscriber)
            for message in messages:
                if message["type"] == "error":
                    self._activities.pop(message["session"], None)
                await self._send(message)
            for name, sent in list(self._activities.items()):
                if name in self._activities and (now := self._tasks.activity(name)) and now != sent:
                    self._activities[name] = now
                    await self._send({"type": "activity", **now, "doing": printable(now["doing"])})
            is_replaying = any(len(message.get("events", ())) == BATCH for message in messages)
            await asyncio.sleep(0 if is_replaying else POLL_SECONDS)
