"""A server as the user's settings describe it."""

import os
import re
from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from nbsolve.packs import ToolError

if TYPE_CHECKING:
    from mcp import Client

_SHORTEST_KEY = 8
_NAMES_A_KEY = re.compile(
    r"key|token|secret|passw|auth|credential|(?<![a-z])(pass|pat|pwd)(?![a-z])", re.IGNORECASE
)


class Server(BaseModel, extra="forbid"):
    description: str = ""
    command: str = ""
    args: list[str] = []
    cwd: str = "~"  # never the workspace, from which `python -m` and `npx` would load code
    env: dict[str, str] = {}
    pass_env: list[str] = []
    url: str = ""
    token_env: str = ""
    timeout: float = Field(60, gt=0, le=86_400)

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")
        return self

    def without_secrets(self, text: str, hide: Callable[[str], str]) -> str:
        """A server may repeat the key that it was given, however that was. `hide` learns those in addresses."""
        hide(" ".join([self.url, *self.args, *self.env.values()]))
        flags = [(name, value) for name, value in pairwise(self.args) if re.fullmatch(r"-[\w-]+", name)]
        named = [*self.env.items(), *flags, *(word.partition("=")[::2] for word in self.args)]
        keys = [value for name, value in named if _NAMES_A_KEY.search(name)]
        keys += [os.environ.get(name, "") for name in (*self.pass_env, self.token_env)]
        for key in sorted(keys, key=len, reverse=True):
            text = text.replace(key, "<secret>") if len(key) >= _SHORTEST_KEY else text
        return hide(text)

    def client(self, errors: Any) -> "Client":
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
        # The key itself may have been pasted there.
        said = name if re.fullmatch(r"[A-Z]+(_[A-Z0-9]+)*", name) else "a variable"
        raise ToolError(f"{said} in its pass_env or token_env is not set")
    return os.environ[name]
