"""`nbsolve mcp`: the notebook, map and solve tools of one workspace, for other agents.

A client says what to do. The model, the budget and the sandbox are the user's, so no tool has a parameter for them,
and none answers a question.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from functools import wraps
from importlib.metadata import version
from inspect import getdoc
from itertools import count
from pathlib import Path
from typing import Any, Literal

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.types import CallToolResult, TextContent, ToolAnnotations

from nbsolve import api, config
from nbsolve.errors import NbsolveError, UsageError
from nbsolve.events import Json
from nbsolve.hosts.arguments import parse_named, with_defaults
from nbsolve.hosts.jobs import Job, Jobs
from nbsolve.hosts.root import Forbidden, Root
from nbsolve.hosts.stdio import Output
from nbsolve.places import PROJECT_FILE
from nbsolve.result import Result
from nbsolve.sandbox import Python, is_secret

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
_Tool = Callable[..., Coroutine[Any, Any, CallToolResult]]


class _Tools:
    """Each docstring is what the client's model is told."""

    def __init__(self, root: Root, defaults: Mapping[str, Any], jobs: Jobs) -> None:
        self._root, self._defaults, self._jobs = root, defaults, jobs
        self._scope = [self._inside(path) for path in defaults.get("edit", ["."])]

    async def map(self, query: str, budget: int | None = None) -> CallToolResult:
        """The files that matter to a request or a traceback, best first, with their symbols, in `budget` tokens."""
        return await self._run("map", goal=query, budget=budget)

    async def search(self, query: str, limit: int | None = None) -> CallToolResult:
        """Find functions and passages by words, symbols and paths."""
        return await self._run("search", goal=query, limit=limit)

    async def notebook_list(self, path: str) -> CallToolResult:
        """Each cell of a notebook: its index from 0, id, hash and first line."""
        return await self._notebook("list", self._inside(path))

    async def notebook_read(self, path: str, cell: int | str | None = None) -> CallToolResult:
        """The source and outputs of one cell, by index or id, or of all."""
        return await self._notebook("read", self._inside(path), cell=cell)

    async def notebook_replace(
        self, path: str, cell: int | str, source: str, expect: str | None = None
    ) -> CallToolResult:
        """Write a cell's source now. With `expect`, only if the cell still has that hash."""
        return await self._notebook("replace", self._writable(path), cell=cell, source=source, expect=expect)

    async def notebook_insert(
        self,
        path: str,
        source: str,
        cell: int | str | None = None,
        type: Literal["code", "markdown", "raw"] = "code",
    ) -> CallToolResult:
        """Add a cell now, before `cell` or at the end."""
        return await self._notebook("insert", self._writable(path), cell=cell, source=source, type=type)

    async def notebook_delete(self, path: str, cell: int | str, expect: str | None = None) -> CallToolResult:
        """Delete a cell now. With `expect`, only if it still has that hash."""
        return await self._notebook("delete", self._writable(path), cell=cell, expect=expect)

    async def notebook_move(self, path: str, cell: int | str, to: int | str) -> CallToolResult:
        """Move a cell now, to the place of another."""
        return await self._notebook("move", self._writable(path), cell=cell, to=to)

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
        return await self._run("solve", context, goal=goal, **self._task(check, edit, hidden))

    async def inspect(
        self, goal: str = "", check: Sequence[str] = (), edit: Sequence[str] = ()
    ) -> CallToolResult:
        """What `solve` would do: its route, context and budget. No model is called, and nothing is run."""
        return await self._run("inspect", goal=goal, **self._task(check, edit, []))

    async def ask(self, context: Context, question: str) -> CallToolResult:
        """Have a model answer a question about the code, with citations. Nothing is run or changed."""
        return await self._run("ask", context, goal=question)

    async def show(self, session: str) -> CallToolResult:
        """A session's result as it is now."""
        return await self._run("show", id=(await self._session(session)).session)

    async def apply(self, session: str, choice: int | None = None) -> CallToolResult:
        """Write a session's fix to the files. `choice` picks one of several, from 1."""
        return await self._run("apply", id=await self._changing(session), choice=choice)

    async def undo(self, session: str) -> CallToolResult:
        """Take an applied fix back."""
        return await self._run("undo", id=await self._changing(session))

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
        job = Job(arguments if "id" in named else with_defaults(arguments, self._defaults), tell)
        try:
            outcome = await asyncio.wrap_future(self._jobs.start(job))
        finally:
            job.stop()  # if the client has cancelled it, or gone
        whole = outcome.json if isinstance(outcome.json, dict) else {"result": outcome.json}
        return CallToolResult(content=[TextContent(text=outcome.text)], structured_content=whole)

    def _task(self, check: Iterable[str], edit: Iterable[str], hidden: Iterable[str]) -> Json:
        """The user's checks hold too. A hidden check of a pack may read any file, so a client has only pytest's."""
        files = [self._inside(path) for path in hidden]
        if missing := [file for file in files if not file.is_file()]:
            raise UsageError(f"There is no file {self._root.file(missing[0])}.")
        return {
            "check": [*self._defaults.get("check", ()), *check],
            "hidden": [*self._defaults.get("hidden", ()), *map(str, files)],
            "edit": [str(self._writable(path)) for path in edit],
        }

    async def _session(self, name: str) -> Result:
        result = await asyncio.to_thread(api.session, name)
        if self._root.file(result.state.plan["workspace"]) is None:
            raise Forbidden(f"Session {name} belongs to another workspace.")
        return result

    async def _changing(self, name: str) -> str:
        result = await self._session(name)
        for proposal in result.state.proposals:
            for change in proposal["changes"]:
                self._writable(change["path"])
        return result.session

    def _inside(self, path: str) -> Path:
        real = self._root.inside(self._root.folder / path)
        if is_secret(real.relative_to(self._root.folder)):
            raise Forbidden(f"{path}: credentials are never read or changed.")
        return real

    def _writable(self, path: str) -> Path:
        """Settings, packs, git's hooks and the environment say what runs outside the sandbox, and where keys go."""
        real = self._inside(path)
        parts = [part.lower() for part in real.relative_to(self._root.folder).parts]
        if any(part.startswith(".") or part in (PROJECT_FILE, "venv") for part in parts):
            raise Forbidden(f"Only the user can change {self._root.file(real)}.")
        if not any(map(real.is_relative_to, self._scope)):
            raise Forbidden(
                f"{self._root.file(real) or '.'} is outside what the user has allowed with --edit."
            )
        return real


def serve(defaults: Mapping[str, Any]) -> None:
    """On standard input and output, until the client goes. What still runs then is cancelled."""
    if Path.home().resolve().is_relative_to(folder := Path.cwd()):  # a client may start its servers anywhere
        raise UsageError(f"{folder} is no project's folder: give --workspace.")
    if defaults.get("apply"):
        raise UsageError("`nbsolve mcp` takes no --apply: its client has a tool for that.")
    # A check could name another interpreter, and so make that one's folders readable.
    python = Python.find(folder, defaults.get("python")).executable
    jobs = Jobs()
    tools = _Tools(Root(folder), {**defaults, "python": str(python)}, jobs)
    instructions = _INSTRUCTIONS.format(folder=folder)
    server = MCPServer("nbsolve", instructions=instructions, version=version("nbsolve"), log_level="WARNING")
    settings, _ = config.load(folder, {"mode": defaults.get("mode")})
    for name in _READING + (() if settings.mode == "read-only" else _WRITING):
        tool, hints = getattr(tools, name), ToolAnnotations(read_only_hint=name in _READING)
        server.add_tool(_refusing(tool), description=getdoc(tool), annotations=hints)
    # The SDK cannot be interrupted while it waits for input, and this thread must be.
    serving = threading.Thread(target=server.run, daemon=True)
    try:
        serving.start()
        serving.join()
    finally:
        Output()  # the SDK has given standard output back, and it is still the client's
        jobs.stop()


def _refusing(tool: _Tool) -> _Tool:
    """The SDK withholds the text of any error that is not its own."""

    @wraps(tool)
    async def call(**arguments: Any) -> CallToolResult:
        try:
            return await tool(**arguments)
        except (NbsolveError, OSError) as error:
            return CallToolResult(content=[TextContent(text=str(error))], is_error=True)

    return call
