"""An HTTP client that outlives one request, so that the next step needs no new handshake."""

import asyncio
import threading
import time
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import httpx

from nbsolve.models.waiting import GRACE

# A request that crosses the server's own closing may have run, so it cannot be sent again. This is below
# the time that common servers keep an idle connection: gunicorn 2 s, uvicorn and Node 5 s.
KEPT_SECONDS = 1.5


class Connection:
    """It is async, on a thread of its own: only an async read can be broken off while the server is silent.

    Whoever makes or takes it has it alone, until they release or close it. Left idle, it closes itself.
    """

    def __init__(self, client: httpx.AsyncClient) -> None:
        self.client = client
        self._taken, self._kept_until = threading.Lock(), 0.0
        self._taken.acquire()
        self._loop = asyncio.new_event_loop()
        self._keeping = self._loop.create_task(self._keep())
        self._thread = threading.Thread(target=self._live, name="nbsolve-connection", daemon=True)
        self._thread.start()

    def submit(self, work: Coroutine[Any, Any, None]) -> Future[None]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def take(self) -> bool:
        """False if it is in use, or has been idle for too long."""
        return time.monotonic() < self._kept_until and self._taken.acquire(blocking=False)

    def release(self) -> None:
        self._kept_until = time.monotonic() + KEPT_SECONDS
        self._taken.release()

    def close(self) -> None:
        """This cancels what was submitted."""
        self._loop.call_soon_threadsafe(self._keeping.cancel)
        self._thread.join(GRACE)

    async def _keep(self) -> None:
        while time.monotonic() < self._kept_until or not self._taken.acquire(blocking=False):
            await asyncio.sleep(KEPT_SECONDS / 3)

    def _live(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            with suppress(asyncio.CancelledError):
                runner.get_loop().run_until_complete(self._keeping)
            runner.run(self._hang_up())

    async def _hang_up(self) -> None:
        working = asyncio.all_tasks() - {asyncio.current_task()}
        for task in working:
            task.cancel()
        await asyncio.gather(*working, return_exceptions=True)
        await self.client.aclose()
