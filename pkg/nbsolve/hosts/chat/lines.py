"""What a typed line asks for. That depends on how the session at hand stands."""

import re
import shlex
from argparse import Namespace
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from nbsolve import config, places
from nbsolve.cli import packs
from nbsolve.cli.options import COMMANDS, Help, parse, parse_magic
from nbsolve.errors import UsageError
from nbsolve.events import SUCCESSES, State
from nbsolve.hosts.arguments import (
    HOSTS,
    OF_ONE_PROVIDER,
    given_in,
    is_command,
    lasting,
    over,
    parse_named,
    with_defaults,
)
from nbsolve.packs import prompts
from nbsolve.store import Store

Stance = Literal["task", "steer", "answer", "revise"]

_OWN = {
    "new": "put the session at hand aside, so that words start a task",
    "later": "tell the model something once its task is done",
    "model": "use another model from now on",
    "set": "set options from now on, as in /set --check pytest",
    "unset": "drop options that are set, as in /unset apply",
    "help": "list the commands",
    "quit": "leave, as Ctrl+D does",
}
_WITH_PROSE = ("solve", "ask", "inspect", "map", "search")
_STARTING = ("solve", "ask", "inspect", "check", "tune")  # others may mean something else by an option
_QUESTION = re.compile(r"(?!(?:can|could|would|will) you\b).*\?", re.IGNORECASE | re.DOTALL)


def commands() -> dict[str, str]:
    """Each with its summary. A prompt or a skill cannot take a command's name."""
    added = {name: packs.summary(name, pack) for name, pack in packs.owners().items()}
    usual = {name: summary for name, (_, summary) in COMMANDS.items() if name not in HOSTS}
    return dict(sorted((prompts() | added | usual | _OWN).items()))


def _has_fix(state: State) -> bool:
    """One that the user has neither taken nor taken back."""
    return state.status in SUCCESSES and bool(state.proposal) and not (state.applied or state.undone)


def _state_of(session: str) -> State | None:
    with suppress(UsageError):  # it may have been deleted
        return Store(places.home()).open(session).state if session else None
    return None


def _only_looks(state: State) -> bool:
    """A question, or checks run alone."""
    return state.arguments.get("mode") == "read-only" or bool(state.arguments.get("only_check"))


class Reader:
    def __init__(self, defaults: Mapping[str, Any]) -> None:
        self._defaults = dict(defaults)
        self._newer: dict[str, Any] = {}  # what was set since the session at hand began
        self.session = ""  # the one at hand
        self.state: State | None = None  # of that one, as it last stopped
        self.is_busy = False
        self._kept = ""  # the session to come back to after a look

    def take(self, session: str) -> None:
        """Make it the session at hand, as it stands now that no task runs. A look in between puts nothing aside."""
        self.state, self.is_busy = _state_of(session), False
        if self.state and (self.state.proposals or self.state.question):
            self._kept = session
        elif self.state and _only_looks(self.state):
            self.state = _state_of(self._kept) or self.state
        else:
            self._kept = ""
        self.session = self.state.session if self.state else ""

    @property
    def model(self) -> str:
        return config.load(Path.cwd(), {"model": self._defaults.get("model")})[0].chosen_model

    @property
    def stance(self) -> Stance:
        """What plain words do."""
        if self.is_busy:
            return "steer"
        if not (state := self.state):
            return "task"
        if state.question:
            return "answer"
        return "revise" if _has_fix(state) and state.plan["model"] != "none" else "task"

    def read(self, line: str) -> Namespace | None:
        """The command to carry out, if any is left to."""
        # A path has more slashes, or a dot.
        if not (slashed := re.fullmatch(r"/([\w:-]+)(?:\s+(.*))?", line, re.DOTALL)):
            return self._completed(self._words(line))
        name, rest = slashed[1], slashed[2] or ""
        match name:
            case "help":
                raise Help("\n".join(f"  /{name:<11} {summary}" for name, summary in commands().items()))
            case "quit" | "exit":
                raise EOFError
            case "new":
                if self.is_busy:
                    raise UsageError("A task is running: Ctrl+C stops it.")
                self.take("")
                return self.read(rest) if rest else None
            case "model" | "set":
                raise Help(self._set(f"--model {rest}" if name == "model" and rest else rest))
            case "unset":
                raise Help(self._unset({word.lstrip("-").replace("-", "_") for word in rest.split()}))
            case "steer" | "later":
                return self._completed(parse_named("steer", {"text": rest, "later": name == "later"}))
        return self._completed(self._command(name, rest))

    def _words(self, line: str) -> Namespace:
        state = self.state
        if self.is_busy:
            return parse_named("steer", {"text": line})
        if state and (question := state.question):
            return parse_named("answer", {"reply": line, "expect": question.get("key")})
        task = parse_magic("solve", line)
        if _QUESTION.fullmatch(task.goal):
            return parse_magic("ask", line)
        if not (state and self.stance == "revise"):
            return task
        goal = "\nThen: ".join(filter(None, [state.plan["goal"], task.goal]))
        given = {name: value for name, value in given_in(task).items() if name != "goal"}
        given |= {name: [*state.arguments[name], *given[name]] for name in given.keys() & {"check", "hidden"}}
        return Namespace(**vars(parse(["resume"])) | given | {"new_goal": goal})

    def _command(self, name: str, rest: str) -> Namespace:
        if name in _WITH_PROSE:
            return parse_magic(name, rest)
        if is_command(name):
            return parse_magic("nbsolve", f"{name} {rest}")
        if name in prompts():
            return parse_magic("solve", f"/{name} {rest}")
        raise UsageError(f"There is no command /{name}: /help lists them.")

    def _completed(self, arguments: Namespace) -> Namespace:
        if "id" not in arguments:
            if arguments.command == "solve" and not self.is_busy:
                self._newer = {}
            return with_defaults(arguments, self._defaults) if arguments.command in _STARTING else arguments
        if not (arguments.id or self.session):
            raise UsageError("There is no session at hand: name one, from /sessions.")
        arguments.id = arguments.id or self.session
        if (
            arguments.command == "answer"
            and self.state
            and self.state.question
            and self.session.endswith(arguments.id)
        ):
            arguments.expect = arguments.expect or self.state.question.get("key")
        return with_defaults(arguments, self._newer)

    def _set(self, options: str) -> str:
        if "workspace" in (given := lasting(parse_magic("nbsolve", f"chat {options}"))):
            raise UsageError("A chat stays in its workspace: start another there.")
        self._defaults, self._newer = over(self._defaults, given), over(self._newer, given)
        return self._listing()

    def _unset(self, names: set[str]) -> str:
        if unknown := names - self._defaults.keys():
            raise UsageError(f"{min(unknown)} is not set: /set lists what is.")
        if "model" in names:  # an address goes with its model
            names |= set(OF_ONE_PROVIDER)
        for name in names:
            self._defaults.pop(name, None)
            self._newer.pop(name, None)
        return self._listing()

    def _listing(self) -> str:
        shown = {**self._defaults, "model": self.model}
        return "\n".join(
            f"  {name:<11} {shlex.join(value) if isinstance(value, list) else value}"
            for name, value in shown.items()
        )
