"""The one option parser, for the command line and the magics."""

import argparse
import re
import shlex
from collections.abc import Sequence
from typing import IO, Any, NoReturn

from nbsolve.errors import UsageError

_TASKS = {
    "solve": "repair or write code in a sandbox, and check it",
    "inspect": "show what solve would do, with no model call and no edit",
    "ask": "answer a question about the code, changing nothing",
}
_ON_A_SESSION = {
    "show": "show a session's result",
    "apply": "write a session's fix",
    "undo": "take an applied fix back",
    "cancel": "stop a session that runs elsewhere",
    "answer": "answer a session's question",
}
# A goal is prose: its quotes and apostrophes are its own, and options start only outside `code` and "quotes".
_PROSE = re.compile(
    r"""(?:`[^`]*`|"[^"]*"|(?<!\w)'[^']*'(?!\w)|(?!(?<!\S)(?:--[a-z]|-h\s*$)).)*""", re.DOTALL
)


class Help(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)

    def print_help(self, file: IO[str] | Any = None) -> NoReturn:
        raise Help(self.format_help().rstrip())


def parse(words: Sequence[str]) -> argparse.Namespace:
    """Raises Help or UsageError."""
    parser = _Parser(prog="nbsolve", description="A coding agent that proves its work.", allow_abbrev=False)
    parser.add_argument("--version", action="store_true", help="show the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.add_argument("--json", action="store_true", help="print JSON")
        return added

    for name, summary in _TASKS.items():
        _add_task_options(command(name, summary), edits=name != "ask")
    _add_tune_options(command("tune", "write a verified, measured kernel for PyTorch code"))
    command("sessions", "list the sessions of all workspaces, newest first")
    for name, summary in _ON_A_SESSION.items():
        added = command(name, summary)
        added.add_argument("id", nargs="?", metavar="ID", help="or its start or end; in a kernel, the newest")
        if name == "apply":
            added.add_argument("--choice", type=int, metavar="N", help="which of several fixes")
        if name == "answer":
            added.add_argument("reply", help="yes, no or a fix's number")
    command("trust", "let a project's nbsolve.toml set anything").add_argument(
        "folder", nargs="?", default="."
    )

    arguments, rest = parser.parse_known_args(words)
    unknown = [word for word in rest if word.startswith("-") or "goal" not in arguments]
    if unknown:
        raise UsageError(f"Unknown option {unknown[0]}: see --help.")
    if vars(arguments).pop("version"):
        from importlib.metadata import version

        raise Help(f"nbsolve {version('nbsolve')}")
    if not arguments.command:
        parser.print_help()
    if "goal" in arguments:
        arguments.goal = " ".join([*arguments.goal, *rest])
    return arguments


def parse_magic(command: str, line: str) -> argparse.Namespace:
    if command == "tune":  # a call's quotes are Python's, wherever the options stand
        line = re.sub(r"\A\s*(--[^(]*\s)(\S+\(.*)", r"\2 \1", line)
    goal = "" if command == "nbsolve" else _PROSE.findall(line)[0]
    words = shlex.shlex(line[len(goal) :], posix=True)
    words.whitespace_split, words.commenters, words.escapedquotes = True, "", '"'
    words.escape = "\\" if '\\"' in line or "\\ " in line else ""  # or it is a Windows path
    try:
        arguments = parse([*([] if command == "nbsolve" else [command]), *words])
    except ValueError as error:
        raise UsageError(f"The options cannot be read: {str(error).lower()}.") from None
    if goal := re.sub(r"""\A(["'])((?:(?!\1).)*)\1\Z""", r"\2", goal.strip()):
        arguments.goal = f"{goal} {arguments.goal}".strip()
    return arguments


def _add_task_options(parser: argparse.ArgumentParser, edits: bool) -> None:
    add = parser.add_argument
    add("goal", nargs="*", metavar="GOAL" if edits else "QUESTION")
    add("--workspace", metavar="DIR", help="the project's folder (default: the current one)")
    if edits:
        add(
            "--edit",
            action="append",
            metavar="PATH",
            help="a file or folder that may change (default: all but tests)",
        )
        add("--check", action="append", metavar="CMD", help="a command that must pass")
        add("--hidden", action="append", metavar="FILE", help="a pytest file that only the final fix meets")
        add("--allow-network", action="store_true", help="let trials use the network")
        add(
            "--python",
            metavar="PATH",
            help="the project's interpreter (default: its .venv, or the active one)",
        )
        _add_trial_options(parser)
    _add_model_options(parser, calls="12 for one target, else 40")
    add("--max-tool-calls", type=int, metavar="N", help="tool calls (default: 100)")


def _add_tune_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "goal",
        nargs="*",
        metavar="FILE",
        help="with Model, get_inputs and get_init_inputs; for %%tune, a call",
    )
    add("--backend", choices=("auto", "triton", "c"), help="auto is Triton on a GPU, and C on a CPU")
    add("--no-compile", dest="compile", action="store_false", help="do not time torch.compile")
    add("--workspace", metavar="DIR", help="the project's folder (default: the file's, or the current one)")
    _add_trial_options(parser)
    _add_model_options(parser, calls="4")


def _add_trial_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--read", action="append", metavar="PATH", help="data outside the project that trials may read")
    add("--apply", action="store_true", help="apply a result that is verified or runs")
    add("--sandbox", metavar="NAME", help="bubblewrap, landlock, sandbox-exec or none (default: the best)")
    add("--trial-timeout", type=float, metavar="S", help="seconds for one run of a check")


def _add_model_options(parser: argparse.ArgumentParser, calls: str) -> None:
    add = parser.add_argument
    add("--model", metavar="M", help="local, none or openai-compatible:NAME")
    add("--base-url", metavar="URL", help="where an openai-compatible server is")
    add("--max-calls", type=int, metavar="N", help=f"model calls (default: {calls})")
    add("--max-tokens", type=int, metavar="N", help="tokens in and out (default: 1,000,000)")
    add("--max-cost", type=float, metavar="DOLLARS", help="money; needs the model's prices")
    add("--timeout", type=float, metavar="S", help="seconds in all (default: 1,800)")
    add("--context", type=int, metavar="N", help="the model's context window, in tokens")
    add("--margin", type=int, metavar="N", help="tokens of the window to leave free (default: 1,024)")
