"""Two tools stand for all of the servers' own, so that those cost no context and no start until they are wanted."""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from nbsolve.packs import Desk, ToolError, objection
from nbsolve.packs.mcp.servers import Server

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import CallToolResult, Tool

_MAX_CHARACTERS, _MAX_PAGES = 20_000, 50


def tools_for(servers: Mapping[str, Server]) -> list[Callable[..., str]]:
    def named(server: str) -> Server:
        if server not in servers:
            raise ToolError(f"There is no server {server!r}. The servers are: {', '.join(servers)}.")
        return servers[server]

    def mcp_tools(desk: Desk, server: str, tool: str = "") -> str:
        listed = named(server).exchange(_listed, desk.trials.tick)
        return _cut(named(server).without_secrets(_described(listed, tool)))

    def mcp_call(desk: Desk, server: str, tool: str, arguments: dict[str, Any]) -> str:
        """Call a tool that mcp_tools has listed. The user must approve each call."""
        return _call(desk, server, named(server), tool, arguments)

    known = "; ".join(f"{name}: {each.description}".rstrip(": ") for name, each in servers.items())
    mcp_tools.__doc__ = (
        f"List the tools of an outside server, or describe one `tool`. The servers are: {known}"
    )
    return [mcp_tools, mcp_call]


def _call(desk: Desk, name: str, server: Server, tool: str, arguments: dict[str, Any]) -> str:
    """A question ends the run, and a resume acts on the model's whole reply again. Yet no call is sent twice."""
    log = desk.session
    shown = desk.hide(call := f"{tool} {json.dumps(arguments, indent=2, ensure_ascii=False)}")
    reply = log.state.calls  # so that a yes does not cover the same call in a later reply
    question = f"Call this tool of the MCP server {name}? It runs outside the sandbox."
    question += " It would be sent the secret that is marked." * (shown != call)
    if refused := objection(log.state, question, shown=shown, reply=reply):
        raise ToolError(refused)
    key = hashlib.sha256(json.dumps([reply, name, shown]).encode()).hexdigest()[:12]
    if earlier := [
        each.data for each in log.events() if each.kind == "external" and each.data["call"] == key
    ]:
        if "output" not in earlier[-1]:
            raise ToolError("The call was cut short, and may or may not have taken effect.")
        return log.blob(earlier[-1]["output"]).decode()
    log.log("external", call=key)
    try:
        output = _text(server.exchange(lambda client: client.call_tool(tool, arguments), desk.trials.tick))
    except ToolError as error:
        output = f"Error: {error}"
    output = _cut(desk.hide(server.without_secrets(output)))
    log.log("external", call=key, output=log.keep(output.encode(errors="replace")))
    return output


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
    texts = [
        getattr(getattr(block, "resource", block), "text", f"[{block.type}, which cannot be shown]")
        for block in result.content
    ]
    return "Error: " * result.is_error + ("\n".join(texts) or json.dumps(result.structured_content))


def _cut(text: str) -> str:
    return (
        f"{text[:_MAX_CHARACTERS]}\n[cut to {_MAX_CHARACTERS:,} characters]"
        if text[_MAX_CHARACTERS:]
        else text
    )
