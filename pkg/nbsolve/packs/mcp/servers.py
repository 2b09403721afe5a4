"""A server as the user's settings describe it, and one exchange with it."""

import os
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import wait
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self, TypeVar

from pydantic import BaseModel, Field, ValidationError, model_validator

from nbsolve.packs import ToolError

if TYPE_CHECKING:
    from mcp import Client

T = TypeVar("T")
_SHORTEST_KEY = 8


class Server(BaseModel, extra="forbid"):
    description: str = ""
    command: str = ""
    args: list[str] = []
    cwd: str = "~"  # never the workspace, from which `python -m` and `npx` would load code
    env: dict[str, str] = {}
    pass_env: list[str] = []
    url: str = ""
    token_env: str = ""
    timeout: float = Field(60, gt=0)

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")
        return self

    def exchange(self, talk: Callable[["Client"], Awaitable[T]], tick: Callable[[], None]) -> T:
        """Start or reach the server, talk, and end it. `tick` may raise to stop that."""
        from anyio.from_thread import start_blocking_portal

        # On a thread, since a kernel's own has an event loop that is running.
        with tempfile.TemporaryFile("w+", errors="replace") as errors, start_blocking_portal() as portal:
            future = portal.start_task_soon(self._talk, talk, errors)
            while not wait([future], 0.1).done:
                tick()
            if error := future.exception():
                errors.seek(0)
                said = errors.read().strip().rpartition("\n")[2][-300:]
                raise ToolError(
                    self.without_secrets(f"The server failed: {self._cause(error)}. {said}".strip())
                )
            return future.result()

    def without_secrets(self, text: str) -> str:
        """A server may repeat the key that it was given."""
        for name in (*self.pass_env, self.token_env):
            if len(value := os.environ.get(name, "")) >= _SHORTEST_KEY:
                text = text.replace(value, "<secret>")
        return text

    async def _talk(self, talk: Callable[["Client"], Awaitable[T]], errors: IO[str]) -> T:
        import anyio

        with anyio.fail_after(self.timeout):
            async with self._client(errors) as client:
                return await talk(client)

    def _client(self, errors: Any) -> "Client":
        from mcp import Client, StdioServerParameters, stdio_client
        from mcp.client.oauth import BearerAuth

        if self.url:
            return Client(self.url, auth=BearerAuth(_variable(self.token_env)) if self.token_env else None)
        # The SDK adds only HOME, PATH and the like, so no key of a model's reaches the server.
        env = self.env | {name: _variable(name) for name in self.pass_env}
        program, cwd = os.path.expanduser(self.command), Path(self.cwd).expanduser()  # noqa: PTH111
        return Client(
            stdio_client(StdioServerParameters(command=program, args=self.args, env=env, cwd=cwd), errors)
        )

    def _cause(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return f"it gave no answer in {self.timeout:g} s"
        return str(error).partition("\n")[0].rstrip(".") or type(error).__name__


class _Settings(BaseModel, extra="forbid"):
    servers: dict[str, Server]
    enabled: bool = True


def servers_in(settings: Mapping[str, Any]) -> dict[str, Server]:
    try:
        return _Settings.model_validate(settings).servers
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(["packs", "mcp", *map(str, first["loc"])])
        raise ValueError(f"{place}: {first['msg'].removeprefix('Value error, ')}.") from None


def _variable(name: str) -> str:
    if name not in os.environ:
        raise ToolError(
            "a variable in its pass_env or token_env is not set"
        )  # unnamed: the key may be pasted there
    return os.environ[name]
