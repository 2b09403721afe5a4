"""A pack is the one plug-in unit. Its `register(api)` is given the pack itself, to fill."""

import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args

from nbsolve.errors import NbsolveError, PackError, ToolError, UsageError
from nbsolve.installing import install_command
from nbsolve.packs.manifest import Manifest, missing

if TYPE_CHECKING:
    from nbsolve.checks import Check
    from nbsolve.strategies.procedure import Kit, Procedure
    from nbsolve.strategies.search import Source
    from nbsolve.task import Task
    from nbsolve.tools import Tool
    from nbsolve.tools.tool import Effect

Moment = Literal["input", "before_tool", "after_tool", "finish"]
Claim = Callable[["Task", "Kit"], "Procedure | None"]
F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_MAX_SAID = 300


@dataclass(frozen=True)
class Command:
    function: Callable[..., Any]
    complete: Callable[[], Iterable[str]]  # the words that its arguments may be


@dataclass(frozen=True)
class Flag:
    default: Any
    help: str  # with none, only Python can set it


@dataclass(eq=False)
class Pack(Manifest):
    name: str

    # What it adds.
    tools: Sequence["Tool"] = ()
    checks: Mapping[str, Callable[..., "Check"]] = field(default_factory=dict)
    sources: Mapping[str, "Source"] = field(default_factory=dict)  # in the order to draw on them
    guidance: str = ""  # for the model
    claim: Claim | None = None  # for a task that it carries out its own way
    hooks: list[tuple[Moment, Callable[..., Any]]] = field(default_factory=list)
    commands: dict[str, Command] = field(default_factory=dict)
    flags: dict[str, Flag] = field(default_factory=dict)
    explanations: list[Callable[["Procedure"], None]] = field(default_factory=list)
    check_requires: dict[str, Sequence[str]] = field(default_factory=dict)

    # Set by whatever found it.
    origin: str = "given"
    folder: Path | None = None
    root: Path = field(default_factory=Path)  # the workspace
    settings: Mapping[str, Any] = field(default_factory=dict)  # the user's `[packs.NAME]`
    options: Mapping[str, Any] = field(default_factory=dict)  # the task's
    register: Callable[["Pack"], object] | None = None  # until it has been called
    fault: str = ""  # why it cannot be used

    def tool(self, function: F, effect: "Effect" = "execute", name: str = "") -> F:
        """For the model, which is told the function's docstring and parameters."""
        from nbsolve.tools import Tool

        self.tools = [*self.tools, Tool.of(function, effect, name)]
        return function

    def check(self, make: F, name: str = "", requires: Sequence[str] = ()) -> F:
        """For `--check "PACK:NAME key=value"`. The keys are the parameters of `make`, which gives a Check."""
        name = name or _spelt(make)
        self.checks = {**self.checks, name: make}
        self.check_requires[name] = [requires] if isinstance(requires, str) else requires
        return make

    def source(self, function: F, name: str = "") -> F:
        """Of candidates, in batches. It is drawn on before the general pack's."""
        self.sources = {**self.sources, name or _spelt(function).replace("-", " "): function}
        return function

    def procedure(self, claim: F) -> F:
        """`claim(task, kit)` gives the Procedure that carries a task out, or None to leave it to the next pack."""
        self.claim = claim
        return claim

    def explain(self, function: F) -> F:
        """Given the chosen procedure, it says with `consider` what `inspect` is to show of this pack."""
        self.explanations.append(function)
        return function

    def hook(self, function: F, moment: Moment | None = None) -> F:
        """With no `moment`, the function's name is it."""
        named: Any = moment or _spelt(function).replace("-", "_").removeprefix("on_")
        if named not in get_args(Moment):
            raise ValueError(f"A hook is for one of {', '.join(get_args(Moment))}, not {named!r}")
        self.hooks.append((named, _plain(function)))
        return function

    def command(self, function: F, name: str = "", complete: Callable[[], Iterable[str]] = tuple) -> F:
        """`nbsolve NAME`. Parameters with a default are its options, and the others its arguments."""
        self.commands[name or _spelt(function)] = Command(_plain(function), complete)
        return function

    def flag(self, name: str, default: T, help: str = "") -> T:
        """An option of each task. The result is its value: as given, else as in the settings, else the default."""
        name = name.lstrip("-").replace("-", "_")
        if not isinstance(default, bool | int | float | str | None):  # a session's log must hold it
            raise TypeError(f"The flag {name} must be a bool, a number or text, not {default!r}")
        self.flags[name] = Flag(default, help)
        values = (self.options.get(name), self.settings.get(name), default)
        value: Any = next((each for each in values if each is not None), None)
        kinds = (int, float) if type(default) is float else (type(default),)
        if default is not None and type(value) not in kinds:
            raise UsageError(f"{name} must be of type {type(default).__name__}, not {value!r}.")
        return value  # type: ignore[no-any-return]

    def knows(self, flag: str) -> bool:
        """Even if it is broken, since the flag's value may be why."""
        self.problem()
        return flag in self.flags

    def for_task(self, root: Path, tables: Mapping[str, Any], options: Mapping[str, Any]) -> "Pack":
        """A copy for `register` to fill."""
        filled = copy(self)
        vars(filled).update(
            {name: copy(part) for name, part in vars(self).items() if type(part) in (list, dict)}
        )
        filled.root, filled.settings, filled.options = root, tables.get(self.name, {}), options
        return filled

    def problem(self) -> str:
        """Why it cannot be used, if it cannot. Its code is loaded by this, once its requirements are met."""
        self.fault = self.fault or self.lacks(self.requires, self.programs)
        if self.register and not self.fault:
            register, self.register = self.register, None
            try:
                with self.blamed(UsageError, ToolError):
                    register(self)
            except PackError as error:
                self.fault = str(error)
        return self.fault

    def lacks(self, modules: Sequence[str], programs: Sequence[str] = ()) -> str:
        if not (absent := missing(modules, programs)):
            return ""
        command = install_command(self.extra) if self.extra else self.install
        remedy = f": {command}" if command else "."
        return f"The {self.name} pack needs {', '.join(absent)}, which cannot be found{remedy}"

    @contextmanager
    def blamed(self, *also: type[NbsolveError]) -> Iterator[None]:
        """Whatever the pack's code raises by mistake becomes a PackError that names it.

        One of our own errors is taken to be meant, unless it is `also` a mistake in this place.
        """
        try:
            yield
        except (Exception, SystemExit) as error:
            if isinstance(error, NbsolveError) and not isinstance(error, also):
                raise
            if isinstance(error, OSError) and self.origin == "built-in":  # the machine's fault
                raise
            said = str(error) if isinstance(error, NbsolveError) else f"{type(error).__name__}: {error}"
            said = " ".join(said.split())[:_MAX_SAID]
            raise PackError(f"The {self.name} pack is broken{self._place(error)}: {said}") from error

    def _place(self, error: BaseException) -> str:
        """The last line of its own code that ran."""
        frames = [(Path(each.filename), each.lineno) for each in traceback.extract_tb(error.__traceback__)]
        ours = Path(__file__).parent.parent
        own = [(file, line) for file, line in frames if self.folder and file.is_relative_to(self.folder)]
        foreign = [
            (file, line)
            for file, line in frames
            if file.name != "contextlib.py" and not file.is_relative_to(ours)
        ]
        places = frames[-1:] if self.origin == "built-in" else own[-1:] or foreign[:1]
        return "".join(f" ({file.name}:{line})" for file, line in places)


def _spelt(function: Callable[..., Any]) -> str:
    """`word_count` and `WordCount` are both `word-count`."""
    from nbsolve.tools.parameters import described

    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|_", "-", described(function).__name__.strip("_")).lower()


def _plain(function: F) -> F:
    from nbsolve.tools.parameters import is_async

    if is_async(function):
        raise TypeError(f"{_spelt(function)} is async: give a plain function")
    return function
