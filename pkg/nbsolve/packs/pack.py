"""A pack is the one plug-in unit. Its `register(api)` is given the pack itself, to fill."""

import os
import re
import shutil
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args

from nbsolve.errors import NbsolveError, PackError, UsageError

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
class Pack:
    name: str
    tools: Sequence["Tool"] = ()
    checks: Mapping[str, Callable[..., "Check"]] = field(default_factory=dict)
    sources: Mapping[str, "Source"] = field(
        default_factory=dict
    )  # of candidates, in the order to draw on them
    guidance: str = ""  # for the model
    requires: Sequence[str] = ()  # modules
    claim: Claim | None = None  # for a task that it carries out its own way
    declines: str = ""  # why a task that is routed to it may not be claimed

    # The rest of the manifest.
    description: str = ""
    programs: Sequence[str] = ()
    install: str = ""  # the line that meets its requirements
    route: Mapping[str, str] = field(default_factory=dict)  # patterns for the `goal` and the `code`
    always: bool = False  # it is on even for a task that its route does not match

    # Set by whatever found it.
    origin: str = "given"
    folder: Path | None = None
    root: Path = field(default_factory=Path)  # the workspace
    settings: Mapping[str, Any] = field(default_factory=dict)  # the user's `[packs.NAME]`
    options: Mapping[str, Any] = field(default_factory=dict)  # the task's
    register: Callable[["Pack"], object] | None = None  # until it has been called
    fault: str = ""  # why it cannot be used

    hooks: list[tuple[Moment, Callable[..., Any]]] = field(default_factory=list)
    commands: dict[str, Command] = field(default_factory=dict)
    flags: dict[str, Flag] = field(default_factory=dict)
    explanations: list[Callable[["Procedure"], None]] = field(default_factory=list)
    check_requires: dict[str, Sequence[str]] = field(default_factory=dict)

    def tool(self, function: F, effect: "Effect" = "execute", name: str = "") -> F:
        """For the model, which is told the function's docstring and parameters."""
        from nbsolve.tools import Tool

        self.tools = [*self.tools, Tool.of(function, effect, name)]
        return function

    def check(self, make: F, name: str = "", requires: Sequence[str] = ()) -> F:
        """For `--check "PACK:NAME key=value"`. The keys are the parameters of `make`, which gives a Check."""
        name = name or _spelt(make)
        self.checks, self.check_requires[name] = {**self.checks, name: make}, requires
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
        named: Any = moment or function.__name__.removeprefix("on_")
        if named not in get_args(Moment):
            raise ValueError(f"A hook is for one of {', '.join(get_args(Moment))}, not {named!r}")
        self.hooks.append((named, function))
        return function

    def command(self, function: F, name: str = "", complete: Callable[[], Iterable[str]] = tuple) -> F:
        """`nbsolve NAME`. Parameters with a default are its options, and the others its arguments."""
        self.commands[name or _spelt(function)] = Command(function, complete)
        return function

    def flag(self, name: str, default: T, help: str = "") -> T:
        """An option of each task. The result is its value: as given, else as in the settings, else the default."""
        name = name.lstrip("-").replace("-", "_")
        self.flags[name] = Flag(default, help)
        values = (self.options.get(name), self.settings.get(name), default)
        value: Any = next((each for each in values if each is not None), None)
        kinds = (int, float) if type(default) is float else (type(default),)
        if default is not None and type(value) not in kinds:
            raise UsageError(f"{name} must be of type {type(default).__name__}, not {value!r}.")
        return value  # type: ignore[no-any-return]

    def problem(self) -> str:
        """Why it cannot be used, if it cannot. Its code is loaded by this, once its requirements are met."""
        self.fault = self.fault or self.lacks(self.requires, self.programs)
        if self.register and not self.fault:
            register, self.register = self.register, None
            try:
                with self.blamed():
                    register(self)
            except PackError as error:
                self.fault = str(error)
            except UsageError as error:
                self.fault = f"The {self.name} pack is broken: {error}"
        return self.fault

    def lacks(self, modules: Sequence[str], programs: Sequence[str] = ()) -> str:
        path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        missing = [module for module in modules if not find_spec(module.partition(".")[0])]
        missing += [program for program in programs if not shutil.which(program, path=path)]
        remedy = f": {self.install}" if self.install else "."
        return f"The {self.name} pack needs {', '.join(missing)}, which cannot be found{remedy}" * bool(
            missing
        )

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Whatever the pack's code raises by mistake becomes a PackError that names it."""
        try:
            yield
        except NbsolveError:
            raise
        except (Exception, SystemExit) as error:
            if isinstance(error, OSError) and self.origin == "built-in":  # the machine's fault
                raise
            said = " ".join(f"{type(error).__name__}: {error}".split())[:_MAX_SAID]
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
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|_", "-", function.__name__.strip("_")).lower()
