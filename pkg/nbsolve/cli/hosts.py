"""`nbsolve chat`, `rpc` and `mcp`: each keeps running, and carries out the other commands as they come."""

import sys
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from typing import Any

from nbsolve.cli.outcome import Front, Outcome
from nbsolve.cli.tasks import add_task_options
from nbsolve.errors import UsageError
from nbsolve.installing import install_command


def declare(command: str, parser: ArgumentParser) -> None:
    if command != "rpc":
        parser.epilog = "The options hold for every task, and their paths start in the workspace."
        add_task_options(parser, edits=True)


def execute(command: str, options: dict[str, Any], front: Front) -> Outcome:
    if front.name != "nbsolve":
        raise UsageError(f"Run `nbsolve {command}` in a terminal of its own.")
    from nbsolve.hosts.arguments import entered

    if command == "rpc":
        from nbsolve.hosts import rpc

        rpc.serve()
    elif command == "mcp":
        if not find_spec("mcp"):
            raise UsageError(f"`nbsolve mcp` needs the MCP SDK: {install_command('mcp')}")
        from nbsolve.hosts import mcp

        mcp.serve(entered(Namespace(command=command, **options)))
    else:
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise UsageError(
                "`nbsolve chat` needs a terminal. A program can use `nbsolve rpc`, or `--events`."
            )
        from nbsolve.hosts import chat

        chat.talk(entered(Namespace(command=command, **options)))
    return Outcome(None, "")
