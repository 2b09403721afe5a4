"""A session's connections. Each approval ends a run, so they outlive it: a server may keep state between calls."""

import atexit
import logging
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, TypeVar

from nbsolve.packs import ToolError
from nbsolve.packs.mcp.servers import Server

if TYPE_CHECKING:
    from mcp import Client

T = TypeVar("T")
_IDLE_SECONDS = 1800  # a question may never be answered
_MAX_READ, _MAX_SAID = 20_000, 600


class Connection:
    """It is made when it is first used, and again once it has been closed."""

    def __init__(self, server: Server) -> None:
        self._server, self._lock = server, threading.RLock()
        self._open: ExitStack | None = None
        self._idle: threading.Timer | None = None
        self.has_called = False  # since it was made

    @property
    def is_open(self) -> bool:
        return bool(self._open)

    def exchange(
        self, talk: Callable[["Client"], Awaitable[T]], tick: Callable[[], None], hide: Callable[[str], str]
    ) -> T:
        """`tick` may raise to stop it. `hide` takes the secrets out of what a failed server has said."""
        from mcp.shared.exceptions import MCPError
        from mcp.types import CONNECTION_CLOSED, INVALID_REQUEST

        with self._lock:
            deadline = time.monotonic() + self._server.timeout
            self._open = self._open or self._opened()
            self._close_when_idle(self._open)
            error = self._failure(self._client, deadline, tick)
            if not error:
                reply = self._portal.start_task_soon(talk, self._client.result())
                try:
                    error = self._failure(reply, deadline, tick)
                finally:
                    reply.cancel()
                if not error:
                    return reply.result()
                # The latter is how a server at a URL says that it no longer knows the connection.
                if isinstance(error, MCPError) and error.code not in (CONNECTION_CLOSED, INVALID_REQUEST):
                    raise ToolError(hide(f"The server refused: {error.message}")[:_MAX_SAID])
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            cause = hide(str(error)).partition("\n")[0].rstrip(".") or type(error).__name__
            self._errors.seek(0)
            said = hide(self._errors.read()[-_MAX_READ:]).strip()[-_MAX_SAID:]
            self.close()
            raise ToolError(f"The server failed: {cause}. {said}".strip())

    def close(self) -> None:
        with self._lock:
            stack, self._open, self.has_called = self._open, None, False
            if stack:
                stack.close()

    def _opened(self) -> ExitStack:
        from anyio.from_thread import start_blocking_portal

        # The SDK would log a line that is not MCP as it is, with any key in it.
        logging.getLogger("mcp.client").setLevel(logging.CRITICAL)
        stack = ExitStack()
        self._errors = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
        # On a thread, since a kernel's own has an event loop that is running.
        self._portal = stack.enter_context(start_blocking_portal())
        self._client: Future[Client] = Future()
        self._held = self._portal.start_task_soon(self._hold)
        stack.callback(self._held.cancel)
        atexit.register(self.close)
        stack.callback(atexit.unregister, self.close)
        return stack

    async def _hold(self) -> None:
        import anyio

        async with self._server.client(self._errors) as client:
            self._client.set_result(client)
            await anyio.sleep_forever()

    def _failure(self, step: Future[Any], deadline: float, tick: Callable[[], None]) -> BaseException | None:
        while not wait([step, self._held], 0.1, FIRST_COMPLETED).done:
            tick()
            if time.monotonic() > deadline:
                return TimeoutError(f"it gave no answer in {self._server.timeout:g} s")
        return step.exception() if step.done() else self._held.exception() or EOFError("it has gone")

    def _close_when_idle(self, stack: ExitStack) -> None:
        if self._idle:
            self._idle.cancel()
        self._idle = threading.Timer(self._server.timeout + _IDLE_SECONDS, self.close)
        self._idle.daemon = True
        self._idle.start()
        stack.callback(self._idle.cancel)


_OF_SESSIONS: dict[str, dict[tuple[str, str], Connection]] = {}


def connection(session: str, name: str, server: Server) -> Connection:
    """A server whose settings have changed is another."""
    return _OF_SESSIONS.setdefault(session, {}).setdefault(
        (name, server.model_dump_json()), Connection(server)
    )


def disconnect(result: Any) -> None:
    """Unless the session is only waiting for the user."""
    if result.status not in ("needs_input", "paused"):
        for each in _OF_SESSIONS.pop(result.session, {}).values():
            each.close()
