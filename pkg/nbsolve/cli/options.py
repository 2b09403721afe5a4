"""The one option parser, for the command line and the magics."""

import argparse
import re
import shlex
from collections.abc import Sequence
from importlib import import_module
from typing import IO, Any, NoReturn

from nbsolve.cli.outcome import Front, Outcome
from nbsolve.errors import UsageError

# Each command's module here, which has `declare` and `execute` and is imported only when it is chosen.
COMMANDS = {
    "solve": ("tasks", "repair or write code in a sandbox, and check it"),
    "inspect": ("tasks", "show what solve would do, with no model call and no edit"),
    "ask": ("tasks", "answer a question about the code, changing nothing"),
    "tune": ("tasks", "write a verified, measured kernel for PyTorch code"),
    "check": ("tasks", "run checks on the code as it is, with no repair"),
    "bench": ("bench", "measure models and policies on a suite of tasks"),
    "sessions": ("store", "list the sessions of all workspaces, newest first"),
    "show": ("sessions", "show a session's result"),
    "apply": ("sessions", "write a session's fix"),
    "undo": ("sessions", "take an applied fix back"),
    "recheck": ("sessions", "check only some parts of a session's fix"),
    "resume": ("sessions", "go on with a session, on what is left of its budget"),
    "pause": ("sessions", "pause a session that runs elsewhere"),
    "steer": ("sessions", "tell a running session's model something more"),
    "cancel": ("sessions", "stop a session that runs elsewhere"),
    "answer": ("sessions", "answer a session's question"),
    "fork": ("sessions", "go on from a session's state, as a new session"),
    "rename": ("sessions", "name a session"),
    "export": ("sessions", "write a session as HTML, JSONL or a repair trajectory"),
    "delete": ("store", "delete sessions"),
    "clean": ("store", "delete the sessions that have long been idle"),
    "notebook": ("notebook", "list, read or edit a notebook's cells"),
    "map": ("code", "rank a project's files for a request, within a token budget"),
    "search": ("code", "find code by words, symbols and paths"),
    "models": ("models", "list the providers and models of the catalog"),
    "usage": ("models", "show what the models have cost"),
    "doctor": ("doctor", "test the model, sandbox, compilers and extensions, and say how to mend each"),
    "packs": ("packs", "list the packs, with their checks, tools and commands, and the prompts"),
    "trust": ("trust", "let a project's nbsolve.toml set anything, and its packs load"),
    "chat": ("hosts", "work in an interactive terminal session"),
    "rpc": ("hosts", "serve JSON-RPC on stdin and stdout"),
    "mcp": ("hosts", "serve the notebook, map and solve tools to other agents"),
}
_RUNS = ("solve", "ask", "tune", "check", "resume", "fork", "answer", "recheck")
TASKS = ("solve", "inspect", "ask", "resume", "fork")  # these take the packs' flags
# A goal is prose: its quotes and apostrophes are its own, and options start only outside `code` and "quotes".
_QUOTED = r"""`[^`]*`|"[^"]*"|“[^“”]*”|(?<!\w)'[^']*'(?!\w)"""
_PROSE = re.compile(rf"(?:{_QUOTED}|(?!(?<!\S)(?:--[a-z]|-h\s*$)).)*", re.DOTALL)

# What a word processor or a web page makes of a command line.
_PASTED = re.compile(
    r"""("(?:\\.|[^"\\])*"|'[^']*')|(?<![^\s=])(?:[“„]([^“”]*)[”“]|\u2018([^\u2019]*)\u2019)|[\xa0\u202f]"""
)
# In one word. A dash after a plain space stood in quotes, and so is meant.
_LOST_OPTION = re.compile(
    r"(?:(?<![^\xa0\u202f])[\u2013\u2014]-?|[\xa0\u202f]--|^--(?=[a-z-]+[\xa0\u202f]))([a-z][a-z-]+)"
)


class Help(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)

    def print_help(self, file: IO[str] | Any = None) -> NoReturn:
        raise Help(self.format_help().rstrip())


def parse(words: Sequence[str], packs: bool = True) -> argparse.Namespace:
    """Raises Help or UsageError. Without `packs`, a task's options that may be theirs are left in `unknown`."""
    parser, _ = _parsers(words, packs)
    arguments, rest = parser.parse_known_args(words)
    _refuse_lost_options(arguments.command, [*vars(arguments).get("goal", ()), *rest])
    unknown = [word for word in rest if word.startswith("-") or "goal" not in arguments]
    if unknown and not packs and arguments.command in TASKS:
        arguments.unknown = unknown
    elif unknown:
        raise UsageError(f"Unknown option {unknown[0]}: see --help.")
    if vars(arguments).pop("version"):
        from importlib.metadata import version

        raise Help(f"nbsolve {version('nbsolve')}")
    if not arguments.command:
        parser.print_help()
    if "goal" in arguments:
        arguments.goal = " ".join([*arguments.goal, *rest])
    return arguments


def _refuse_lost_options(command: str, words: Sequence[str]) -> None:
    """A pasted `--check` that is taken for prose would be missed by nobody."""
    for lost in (lost for word in words for lost in _LOST_OPTION.finditer(word)) if command else ():
        if f"--{lost[1]}" in parser_of([command])._option_string_actions:
            what = "a non-breaking space" if "--" in lost[0] else "a typographic dash"
            raise UsageError(f"--{lost[1]} was given with {what}: type it again.")


def parser_of(words: Sequence[str]) -> argparse.ArgumentParser:
    """That of the command `words[0]`."""
    if not (parser := _parsers(words, packs=True)[1].get(words[0])):
        raise UsageError(f"Unknown command {words[0]}: see --help.")
    return parser


def _parsers(words: Sequence[str], packs: bool) -> tuple[_Parser, dict[str, _Parser]]:
    """Packs are loaded only for help, and for a word that is not nbsolve's own."""
    first = words[0] if words else "--help"
    summaries = {name: summary for name, (_, summary) in COMMANDS.items()}
    owners: dict[str, Any] = {}
    if packs and first not in (*COMMANDS, "--version"):
        added = _module("packs")
        owners = added.owners()
        summaries |= {name: added.summary(name, pack) for name, pack in owners.items()}
        if first not in summaries and not first.startswith("-"):
            raise UsageError(" ".join([f"Unknown command {first}: see --help.", *added.faults()]))
    parser = _Parser(prog="nbsolve", description="A coding agent that proves its work.", allow_abbrev=False)
    parser.add_argument("--version", action="store_true", help="show the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in summaries.items():
        commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    if chosen := commands.choices.get(first):
        if first in owners:
            chosen.set_defaults(pack=owners[first])  # so that it is found and registered only once
        _declare(first, chosen)
    if chosen and packs and first in TASKS:
        known = chosen._option_string_actions.keys() - {"--help", "-h"}
        if any(re.match(r"--[a-z]|-h$", word) and word.partition("=")[0] not in known for word in words):
            place = _Parser(add_help=False, allow_abbrev=False)
            place.add_argument("--workspace", default=".")
            _module("packs").add_flags(chosen, place.parse_known_args(words)[0].workspace)
    return parser, commands.choices


def _declare(command: str, parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    if command in _RUNS:
        parser.add_argument(
            "--events", action="store_true", help="print a JSON line for each event, then the result"
        )
    _module(command).declare(command, parser)


def parse_magic(command: str, line: str, packs: bool = True) -> argparse.Namespace:
    if command == "tune":  # a call's quotes are Python's, wherever the options stand
        line = re.sub(r"\A\s*(--[^(]*\s)(\S+\(.*)", r"\2 \1", line)
    goal = "" if command == "nbsolve" else _PROSE.findall(line)[0]
    options = _PASTED.sub(_as_typed, line[len(goal) :])
    words = shlex.shlex(options, posix=True)
    words.whitespace_split, words.commenters, words.escapedquotes = True, "", '"'
    words.escape = "\\" if '\\"' in options or "\\ " in options else ""  # or it is a Windows path
    try:
        arguments = parse([*([] if command == "nbsolve" else [command]), *words], packs)
    except ValueError as error:
        raise UsageError(f"The options cannot be read: {str(error).lower()}.") from None
    _refuse_lost_options(command, re.split(r"[ \t\n]", re.sub(_QUOTED, "x", goal)))
    if goal := re.sub(r"""\A(?:(["'])((?:(?!\1).)*)\1|“([^”]*)”)\Z""", r"\2\3", goal.strip()):
        arguments.goal = f"{goal} {arguments.goal}".strip()
    return arguments


def _as_typed(pasted: re.Match[str]) -> str:
    return " " if pasted[0].isspace() else pasted[1] or shlex.quote(pasted[2] or pasted[3] or "")


def execute(arguments: argparse.Namespace, front: Front) -> Outcome:
    command, own = arguments.command, ("command", "json", "events")
    options = {
        name: value for name, value in vars(arguments).items() if value is not None and name not in own
    }
    outcome: Outcome = _module(command).execute(command, options, front)
    return outcome


def _module(command: str) -> Any:
    return import_module(f"nbsolve.cli.{COMMANDS[command][0] if command in COMMANDS else 'packs'}")
