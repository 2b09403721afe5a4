"""The routes. A handler authenticates, authorizes and delegates."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from jupyter_server.auth.decorator import authorized, ws_authenticated
from jupyter_server.base.handlers import APIHandler, JupyterHandler
from jupyter_server.base.websocket import WebSocketMixin
from tornado import web, websocket

from nbsolve.errors import NbsolveError
from nbsolve.events import Json
from nbsolve.hosts.root import Root
from nbsolve.server import fixes, requests, sandboxing
from nbsolve.server.offers import offers
from nbsolve.server.refusals import status_of
from nbsolve.server.sessions import Sessions
from nbsolve.server.stream import Stream
from nbsolve.server.tasks import Tasks

F = TypeVar("F", bound=Callable[..., Any])


def allowed(action: str) -> Callable[[F], F]:
    """Also asks about Jupyter's own resource, so that an authorizer which has never heard of nbsolve still holds."""
    own = "kernels" if action == "execute" else "contents"
    return lambda method: authorized(action, "nbsolve")(authorized(action, own)(method))


class Handler(APIHandler):
    def initialize(self, root: Root, sessions: Sessions, tasks: Tasks) -> None:
        self.root, self.sessions, self.tasks = root, sessions, tasks

    def body(self, shape: type[requests.M]) -> requests.M:
        return requests.read(shape, self.request.body)

    def query(self, shape: type[requests.M]) -> requests.M:
        return requests.read(
            shape, {name: self.get_query_argument(name) for name in self.request.query_arguments}
        )

    async def reply(self, answer: Awaitable[Json]) -> None:
        await self.finish(json.dumps(await answer))

    def log_exception(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        if not isinstance(error, NbsolveError):
            super().log_exception(kind, error, trace)

    def write_error(self, status_code: int, **details: Any) -> None:
        if isinstance(error := details.get("exc_info", (None, None))[1], NbsolveError):
            self.set_status(status_of(error))
            self.finish(json.dumps({"message": str(error)}))
        elif error and not isinstance(error, web.HTTPError):
            told = f"nbsolve met an error ({type(error).__name__}), which Jupyter's log has in full."
            self.finish(json.dumps({"message": f"{told} If you have just upgraded it, restart Jupyter."}))
        else:
            super().write_error(status_code, **details)


class ListHandler(Handler):
    @web.authenticated
    @allowed("read")
    async def get(self) -> None:
        page = self.query(requests.Page)
        await self.reply(self.sessions.page(page.limit, page.before))


class SessionHandler(Handler):
    @web.authenticated
    @allowed("read")
    async def get(self, name: str) -> None:
        await self.reply(self.sessions.view(name))


class WaitHandler(Handler):
    @web.authenticated
    @allowed("read")
    async def get(self, name: str) -> None:
        await self.reply(self.sessions.wait(name, self.query(requests.Patience).timeout))


class EventsHandler(Handler):
    @web.authenticated
    @allowed("read")
    async def get(self, name: str) -> None:
        replay = self.query(requests.Replay)
        await self.reply(self.sessions.events(name, replay.start, replay.limit, replay.data))


class BlobHandler(Handler):
    @web.authenticated
    @allowed("read")
    async def get(self, name: str, digest: str) -> None:
        content = await self.sessions.blob(name, digest)
        self.set_attachment_header(digest)
        await self.finish(content, set_content_type="application/octet-stream")


class StandingHandler(Handler):
    @web.authenticated
    @allowed("read")
    async def get(self, name: str) -> None:
        await self.reply(self.sessions.use(name, lambda result: {"standing": result.review()}))


class ExportHandler(Handler):
    @web.authenticated
    @allowed("read")
    async def get(self, name: str) -> None:
        page = await self.sessions.use(name, lambda result: result.export("html"))
        self.set_attachment_header(f"nbsolve-{name}.html")
        await self.finish(page, set_content_type="application/octet-stream")


class ModelsHandler(Handler):
    @web.authenticated
    @allowed("read")
    async def get(self) -> None:
        await self.reply(asyncio.to_thread(offers, self.root.folder))


class FileHandler(Handler):
    @web.authenticated
    @allowed("read")
    async def get(self) -> None:
        await self.reply(self.sessions.real_name(self.query(requests.File).path))


class SandboxHandler(Handler):
    @web.authenticated
    @allowed("read")
    async def get(self) -> None:
        await self.reply(asyncio.to_thread(sandboxing.status))


class TasksHandler(Handler):
    @web.authenticated
    @allowed("execute")
    async def post(self) -> None:
        await self.reply(self.tasks.start(self.body(requests.TaskRequest)))


class CancelHandler(Handler):
    @web.authenticated
    @allowed("execute")
    async def post(self, name: str) -> None:
        await self.reply(self.tasks.cancel(name))


class ChooseHandler(Handler):
    @web.authenticated
    @allowed("execute")
    async def post(self, name: str) -> None:
        wish = self.body(requests.Choice)
        await self.reply(self.sessions.do(name, lambda result: result.choose(wish.choice)))


class PauseHandler(Handler):
    @web.authenticated
    @allowed("execute")
    async def post(self, name: str) -> None:
        await self.reply(self.sessions.do(name, lambda result: result.pause()))


class SteerHandler(Handler):
    @web.authenticated
    @allowed("execute")
    async def post(self, name: str) -> None:
        wish = self.body(requests.Steering)
        await self.reply(self.sessions.do(name, lambda result: result.steer(wish.text, wish.later)))


class ApplyHandler(Handler):
    @web.authenticated
    @allowed("write")
    async def post(self, name: str) -> None:
        wish = self.body(requests.Application)
        await self.reply(
            self.sessions.do(name, lambda result: fixes.apply(result, self.root, wish.held, wish.choice))
        )


class UndoHandler(Handler):
    @web.authenticated
    @allowed("write")
    async def post(self, name: str) -> None:
        wish = self.body(requests.Application)
        await self.reply(self.sessions.do(name, lambda result: fixes.undo(result, self.root, wish.held)))


class RenameHandler(Handler):
    @web.authenticated
    @allowed("write")
    async def post(self, name: str) -> None:
        wish = self.body(requests.Naming)
        await self.reply(self.sessions.do(name, lambda result: result.rename(wish.name)))


class DeleteHandler(Handler):
    @web.authenticated
    @allowed("write")
    async def post(self, name: str) -> None:
        await self.sessions.use(name, lambda result: result.delete())
        await self.finish("{}")


class StreamHandler(WebSocketMixin, websocket.WebSocketHandler, JupyterHandler):
    def initialize(self, root: Root, sessions: Sessions, tasks: Tasks) -> None:
        self._stream = Stream(sessions, tasks, self._send)

    @ws_authenticated
    @allowed("read")
    async def get(self) -> None:
        await super().get()

    async def open(self, *_: str, **__: str) -> None:
        super().open()
        self.set_nodelay(True)
        await self._stream.open()

    async def on_message(self, message: str | bytes) -> None:
        await self._stream.hear(message)

    def on_close(self) -> None:
        self._stream.close()

    async def _send(self, message: Json) -> None:
        try:
            await self.write_message(json.dumps(message))
        except websocket.WebSocketClosedError:
            self._stream.close()


_SESSION = f"sessions/({requests.SESSION})"
ROUTES = {
    "sessions": ListHandler,
    _SESSION: SessionHandler,
    f"{_SESSION}/wait": WaitHandler,
    f"{_SESSION}/events": EventsHandler,
    f"{_SESSION}/blobs/([0-9a-f]{{64}})": BlobHandler,
    f"{_SESSION}/standing": StandingHandler,
    f"{_SESSION}/export": ExportHandler,
    f"{_SESSION}/cancel": CancelHandler,
    f"{_SESSION}/pause": PauseHandler,
    f"{_SESSION}/steer": SteerHandler,
    f"{_SESSION}/choose": ChooseHandler,
    f"{_SESSION}/apply": ApplyHandler,
    f"{_SESSION}/undo": UndoHandler,
    f"{_SESSION}/rename": RenameHandler,
    f"{_SESSION}/delete": DeleteHandler,
    "file": FileHandler,
    "models": ModelsHandler,
    "sandbox": SandboxHandler,
    "tasks": TasksHandler,
    "stream": StreamHandler,
}
