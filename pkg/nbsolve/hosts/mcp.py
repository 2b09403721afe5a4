"""`nbsolve mcp`: the notebook, map and solve tools of one workspace, for other agents.

A client says what to do. The model, the budget and the sandbox are the user's, so no tool has a parameter for them,
and none answers a question.
"""

import asyncio
import threading
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from inspect import getdoc
from itertools import count
from pathlib import Path
from typing import Any, Literal

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import UnexpectedToolError
from mcp.types import CallToolResult, TextContent, ToolAnnotations

from nbsolve.errors import NbsolveError, UsageError
from nbsolve.events import Json
from nbsolve.hosts.arguments import parse_named, with_defaults
from nbsolve.hosts.bounds import Bounds
from nbsolve.hosts.jobs import Job, Jobs
from nbsolve.hosts.stdio import Output, strict

_INSTRUCTIONS = (
    "nbsolve repairs and writes code in a private copy of {folder}, and proves it with checks in a sandbox. "
    "Paths are relative to that folder. `solve` changes nothing until you `apply` its session. "
    "Only the user can answer a question that a session asks: pass it on."
)
_READING = ("map", "search", "notebook_list", "notebook_read", "inspect", "ask", "show")
_WRITING = (
    "solve",
    "apply",
    "undo",
    "notebook_replace",
    "notebook_insert",
    "notebook_delete",
    "notebook_move",
)


class _Tools:
    """Each docstring is what the client's model is told."""

    def __init__(self, bounds: Bounds, jobs: Jobs) -> None:
        self._bounds, self._jobs = bounds, jobs

    async def map(self, query: str, budget: int | None = None) -> CallToolResult:
        """The files that matter to a request or a traceback, best first, with their symbols, in `budget` tokens."""
        return await self._run("map", goal=query, budget=budget)

    async def search(self, query: str, limit: int | None = None) -> CallToolResult:
        """Find functions and passages by words, symbols and paths."""
        return await self._run("search", goal=query, limit=limit)

    async def notebook_list(self, path: str) -> CallToolResult:
        """Each cell of a notebook: its index from 0, id, hash and first line."""
        return await self._notebook("list", self._bounds.inside(path))

    async def notebook_read(self, path: str, cell: int | str | None = None) -> CallToolResult:
        """The source and outputs of one cell, by index or id, or of all."""
        return await self._notebook("read", self._bounds.inside(path), cell=cell)

    async def notebook_replace(
        self, path: str, cell: int | str, source: str, expect: str | None = None
    ) -> CallToolResult:
        """Write a cell's source now. With `expect`, only if the cell still has that hash."""
        return await self._notebook(
            "replace", self._bounds.writable(path), cell=cell, source=source, expect=expect
        )

    async def notebook_insert(
        self,
        path: str,
        source: str,
        cell: int | str | None = None,
        type: Literal["code", "markdown", "raw"] = "code",
    ) -> CallToolResult:
        """Add a cell now, before `cell` or at the end."""
        return await self._notebook(
            "insert", self._bounds.writable(path), cell=cell, source=source, type=type
        )

    async def notebook_delete(self, path: str, cell: int | str, expect: str | None = None) -> CallToolResult:
        """Delete a cell now. With `expect`, only if it still has that hash."""
        return await self._notebook("delete", self._bounds.writable(path), cell=cell, expect=expect)

    async def notebook_move(self, path: str, cell: int | str, to: int | str) -> CallToolResult:
        """Move a cell now, to the place of another."""
        return await self._notebook("move", self._bounds.writable(path), cell=cell, to=to)

    async def solve(
        self,
        context: Context,
        goal: str = "",
        check: Sequence[str] = (),
        edit: Sequence[str] = (),
        hidden: Sequence[str] = (),
    ) -> CallToolResult:
        """Repair or write code in a private copy until each `check` passes, such as "pytest tests/test_dates.py".

        `edit` are the files, notebooks or folders that may change. `hidden` are pytest files that only the final fix
        meets. The result has a status, a diff and a session to apply.
        """
        return await self._run("solve", context, **self._bounds.task(goal, check, edit, hidden))

    async def inspect(
        self, goal: str = "", check: Sequence[str] = (), edit: Sequence[str] = ()
    ) -> CallToolResult:
        """What `solve` would do: its route, context and budget. No model is called, and nothing is run."""
        return await self._run("inspect", **self._bounds.task(goal, check, edit, []))

    async def ask(self, context: Context, question: str) -> CallToolResult:
        """Have a model answer a question about the code, with citations. Nothing is run or changed."""
        return await self._run("ask", context, goal=self._bounds.goal(question))

    async def show(self, session: str) -> CallToolResult:
        """A session's result as it is now."""
        return await self._run("show", id=(await asyncio.to_thread(self._bounds.session, session)).session)

    async def apply(self, session: str, choice: int | None = None) -> CallToolResult:
        """Write a session's fix to the files. `choice` picks one of several, from 1."""
        return await self._change("apply", session, choice=choice)

    async def undo(self, session: str) -> CallToolResult:
        """Take an applied fix back."""
        return await self._change("undo", session)

    async def _change(self, command: str, session: str, **named: Any) -> CallToolResult:
        result = await asyncio.to_thread(self._bounds.changeable, session)
        return await self._run(command, id=result.session, **named)

    async def _notebook(self, action: str, path: Path, **named: Any) -> CallToolResult:
        if path.suffix.lower() != ".ipynb":
            raise UsageError(f"{path.name} is not a notebook.")
        return await self._run("notebook", action=action, file=str(path), **named)

    async def _run(self, command: str, context: Context | None = None, **named: Any) -> CallToolResult:
        loop, steps = asyncio.get_running_loop(), count(1)

        def tell(event: Json) -> None:
            if context and event["text"] and not job.is_stopped:
                asyncio.run_coroutine_threadsafe(
                    context.report_progress(next(steps), None, event["text"]), loop
                )

        arguments = parse_named(command, named)
        job = Job(arguments if "id" in named else with_defaults(arguments, self._bounds.defaults), tell)
        try:
            outcome = await asyncio.wrap_future(self._jobs.start(job))
        finally:
            job.stop()  # if the client has cancelled it, or gone
        whole = outcome.json if isinstance(outcome.json, dict) else {"result": outcome.json}
        return _said(outcome.text, structured_content=whole)


class _Server(MCPServer):
    """The SDK would ignore a misspelt `check` or `expect`, and withhold the text of any error that is not its own."""

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        for tool in await self.list_tools():
            taken = tool.input_schema["properties"]
            if tool.name == name and (unknown := arguments.keys() - taken):
                return _said(
                    f"There is no parameter {min(unknown)!r}: {name} takes {', '.join(taken)}.", is_error=True
                )
        try:
            return await super().call_tool(name, arguments, context)
        except UnexpectedToolError as error:
            if isinstance(error.__cause__, NbsolveError | OSError):
                return _said(str(error.__cause__), is_error=True)
            raise


def _said(text: str, **more: Any) -> CallToolResult:
    return CallToolResult(content=[TextContent(text=strict(text))], **strict(more))


def serve(given: Mapping[str, Any]) -> None:
    """On standard input and output, until the client goes. What still runs then is cancelled."""
    bounds, jobs = Bounds(Path.cwd(), given), Jobs()
    tools, instructions = _Tools(bounds, jobs), strict(_INSTRUCTIONS.format(folder=Path.cwd()))
    server = _Server("nbsolve", instructions=instructions, version=version("nbsolve"), log_level="WARNING")
    for name in _READING + (() if bounds.mode == "read-only" else _WRITING):
        tool, hints = getattr(tools, name), ToolAnnotations(read_only_hint=name in _READING)
        server.add_tool(tool, description=getdoc(tool), annotations=hints)
    # The SDK cannot be interrupted while it waits for input, and this thread must be.
    serving = threading.Thread(target=server.run, daemon=True)
    try:
        serving.start()
        serving.join()
    finally:
        Output()  # the SDK has given standard output back, and it is still the client's
        jobs.stop()
