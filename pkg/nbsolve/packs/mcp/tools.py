"""Two tools stand for all of the servers' own, so that those cost no context and no start until they are wanted."""

import json
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from nbsolve.packs import Desk, ToolError, objection_to_call
from nbsolve.packs.mcp.connections import connection
from nbsolve.packs.mcp.servers import Server

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import CallToolResult, ContentBlock, Tool

T = TypeVar("T")
_MAX_CHARACTERS, _MAX_PAGES = 20_000, 50
_ANEW = "\n[The connection is new, so any state that earlier calls left in this server may be gone.]"


def tools_for(servers: Mapping[str, Server]) -> list[Callable[..., str]]:
    def reached(desk: Desk, server: str) -> _Reached:
        if server not in servers:
            raise ToolError(f"There is no server {server!r}. The servers are: {', '.join(servers)}.")
        return _Reached(desk, server, servers[server])

    def mcp_tools(desk: Desk, server: str, tool: str = "") -> str:
        return reached(desk, server).described(tool)

    def mcp_call(desk: Desk, server: str, tool: str, arguments: dict[str, Any]) -> str:
        """Call a tool that mcp_tools has listed. The user must approve each call."""
        peer = reached(desk, server)
        shown = peer.hide(call := f"{tool} {json.dumps(arguments, indent=2, ensure_ascii=False)}")
        question = f"Call this tool of the MCP server {server}? It runs outside the sandbox."
        if shown != call:
            question += " It would be sent the secret that is marked."
        if refused := objection_to_call(desk.session, desk.place, question, shown):
            raise ToolError(refused)
        return desk.once(f"{server} {shown}", partial(peer.call, tool, arguments))

    known = "; ".join(f"{name}: {each.description}".rstrip(": ") for name, each in servers.items())
    mcp_tools.__doc__ = (
        f"List the tools of an outside server, or describe one `tool`. The servers are: {known}"
    )
    return [mcp_tools, mcp_call]


class _Reached:
    """A server, as one conversation uses it. A task's roles share its connections."""

    def __init__(self, desk: Desk, name: str, server: Server) -> None:
        state = desk.session.state
        self._desk, self._name = desk, name
        self._connection = connection((state.role and state.parent) or state.session, name, server)
        self.hide = partial(server.without_secrets, hide=desk.hide)

    def described(self, tool: str) -> str:
        return _cut(self.hide(_described(self._exchange(_listed), tool)))

    def call(self, tool: str, arguments: dict[str, Any]) -> str:
        log, mark = self._desk.session, f"mcp {self._name}"
        is_anew = mark in log.state.externals and not self._connection.has_called
        if mark not in log.state.externals:
            log.log("external", call=mark)
        self._connection.has_called = True
        try:
            output = _cut(self.hide(_text(self._exchange(lambda client: client.call_tool(tool, arguments)))))
        except ToolError as error:
            output = f"Error: {error}"
        return output + _ANEW * is_anew

    def _exchange(self, talk: Callable[["Client"], Awaitable[T]]) -> T:
        try:
            return self._connection.exchange(talk, self._desk.trials.tick, self.hide)
        except ToolError as error:
            log, remark = self._desk.session, f"MCP, {self._name}: {' '.join(str(error).split())}"
            # A server that fails may need what only the user can mend.
            if not self._connection.is_open and remark not in log.state.remarks:
                log.log("remark", summary=remark)
            raise


async def _listed(client: "Client") -> list["Tool"]:
    tools, cursor = [], None
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            break
    return tools


def _described(tools: list["Tool"], only: str) -> str:
    """In full where that fits, and else by name and first line."""
    chosen = [tool for tool in tools if only in ("", tool.name)]
    whole = "\n\n".join(
        f"{tool.name}: {tool.description or ''}\n{json.dumps(tool.input_schema)}" for tool in chosen
    )
    if only or len(whole) <= _MAX_CHARACTERS:
        return whole or "There is no such tool."
    lines = [f"{tool.name}: {(tool.description or '').strip()}".partition("\n")[0][:160] for tool in chosen]
    return "\n".join(["Name a `tool` to see its arguments.", *lines])


def _text(result: "CallToolResult") -> str:
    text = "\n".join(map(_block, result.content)) or json.dumps(result.structured_content)
    return ("Error: " if result.is_error else "") + text


def _block(block: "ContentBlock") -> str:
    part = getattr(block, "resource", block)
    return getattr(part, "text", f"[{getattr(part, 'uri', block.type)}, which cannot be shown]")


def _cut(text: str) -> str:
    return (
        f"{text[:_MAX_CHARACTERS]}\n[cut to {_MAX_CHARACTERS:,} characters]"
        if text[_MAX_CHARACTERS:]
        else text
    )
