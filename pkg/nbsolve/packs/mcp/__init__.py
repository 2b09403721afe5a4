"""Lets a model use the MCP servers in the user's settings. No server starts until the model asks for it."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nbsolve.packs import Pack


def register(api: "Pack") -> None:
    if not api.settings.keys() - {"enabled"}:
        return  # and so the SDK is not required
    from nbsolve.packs.mcp.connections import disconnect
    from nbsolve.packs.mcp.servers import servers_in
    from nbsolve.packs.mcp.tools import tools_for

    try:
        servers = servers_in(api.settings)
    except ValueError as error:
        api.fault = f"The mcp pack is off: {error}"
    else:
        api.fault = api.lacks(["mcp"])
        api.hook(disconnect, "finish")
        for tool in tools_for(servers):
            api.tool(tool, effect="write")  # so a read-only task has neither
