"""What the user asked for, and what may be offered in answer."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

CELL = "<cell>"  # a cell is edited like a file of this name

Edits = Mapping[str, str]  # the whole new text of each changed file, by its POSIX path in the workspace
Origin = Literal["quickfix", "model", "lowering"]

PACK_NAME = r"[a-z][a-z0-9_-]+"

_CODE = r"(?:(?:this|that|the|my)(?: \w+)? (?:cell|loop|code|function|script)\b|(?:this|that|it)\W*$)"
# A few words that name some code. With a clause in them, it is something else that is slow or fast.
_WORD = r"(?!(?:if|when|whether|unless|which|where|who|that|is|are|by|per|an?|sure) )[^\s,]+ "
_NAMED = rf"(?:that )?(?:{_WORD}){{0,6}}"
_SPEED = (
    rf"^\W*(?:please |can you )*(?:make {_NAMED}(?:faster|quicker|run fast)\b(?! than \d+(?!\d| ?m?s))"
    rf"|speed {_NAMED}up\b|faster\W*$"
    rf"|(?:optimi[sz]e|vectori[sz]e|accelerate)(?:\W*$| {_CODE}|.*\bfor (?:speed|performance)\b))"
    rf"|(?:^|[,.;:!] )(?!(?:print|plot|show|say|warn|log|raise|add|write) ){_NAMED}(?:is|runs|it's) too slow\b"
)


def wants_speed(goal: str) -> bool:
    """Whether a goal asks for the same results in less time."""
    return bool(re.search(_SPEED, goal, re.IGNORECASE))


def is_within(name: str, scope: Iterable[str]) -> bool:
    """Whether it is one of these files, or in one of these folders. All are POSIX paths in the workspace."""
    return any(path == "." or f"{name}/".startswith(f"{path}/") for path in scope)


def pack_check(spec: str) -> tuple[str, str, str] | None:
    """The parts of `PACK:NAME key=value ...`. None for a command line."""
    found = re.match(rf"\s*({PACK_NAME}):([\w-]+)(?:\s|$)", spec)
    return (found[1], found[2], spec[found.end() :]) if found else None


SHORT_PATH_CALLS, LOOP_CALLS = 12, 40


@dataclass(frozen=True)
class Budget:
    calls: int | None = None  # each sample of a batch is one call; None is 12 on the short path, else 40
    tool_calls: int = 100
    tokens: int = 1_000_000
    dollars: float | None = None
    seconds: float = 1800
    trial_seconds: float | None = None  # None adapts to how long the checks took before any change
    context: int | None = None  # None is the model's own window
    margin: int = 1024
    weekly_dollars: float | None = None  # for all sessions together


@dataclass(frozen=True)
class Cell:
    """A cell to repair or to write, and the kernel that it belongs to."""

    source: str
    namespace: Mapping[str, object] = field(repr=False)
    error: BaseException | None = None
    failed_at: tuple[int, int] = (0, 0)  # a line and column of the top-level statement that raised
    filename: str = ""  # what the traceback calls this cell; empty if its positions are not the source's
    id: str = ""  # in its notebook; for a cell to write, that of the one which it follows
    notebook: str = ""  # the path, where the front end has told it
    typed: str = ""  # the notebook's own text, which a fix replaces; empty where the result is a new cell


@dataclass(frozen=True)
class Stage:
    """A part of a task. Its checks say when to go on, and only the task's own say when it is done."""

    name: str
    goal: str
    interface: str = ""  # what later stages may rely on
    edit: tuple[str, ...] = ()  # within the task's scope; empty is all of it
    check: tuple[str, ...] = ()
    after: tuple[str, ...] = ()  # the stages that it needs
    role: str = "implementer"  # or "specialist", who changes nothing and reports


@dataclass(frozen=True)
class Task:
    goal: str
    root: Path
    edit: tuple[str, ...] = ()  # the write scope, as POSIX paths in `root`; "." is all of it
    checks: tuple[str, ...] = ()
    hidden: tuple[Path, ...] = ()
    hidden_checks: tuple[str, ...] = ()  # of packs
    trusted: tuple[str, ...] = ()  # paths in `root` that the packs' checks rest on
    held_back: tuple[Path, ...] = ()  # the files that only their hidden checks may read
    read: tuple[Path, ...] = ()
    allow_network: bool = False
    gpu: bool = False  # trials may use one, if the machine has one
    read_only: bool = False
    asks_first: bool = False  # nothing that a model wrote is run until the user has approved it
    select: bool = False  # a model may narrow a broad map
    cell: Cell | None = None
    budget: Budget = Budget()
    stages: tuple[Stage, ...] | str = "auto"  # or "none", "model" or a method's name
    branches: int = 1
    roles: tuple[str, ...] = ()
    metric: str = ""  # a command whose last number is to be improved
    maximise: bool = False
    without: tuple[str, ...] = ()  # the packs and capabilities that are turned off

    @property
    def has_hidden(self) -> bool:
        return bool(self.hidden or self.hidden_checks)

    @property
    def has_stages(self) -> bool:
        """Whether the user has asked for them."""
        return self.stages not in ("auto", "none")

    @property
    def is_divided(self) -> bool:
        return self.has_stages or self.branches > 1 or bool(self.roles)


@dataclass(frozen=True)
class Candidate:
    edits: Edits
    origin: Origin
    note: str = ""
    cost: float = 0  # how unnatural the change looks; it breaks ties
    source: str = ""  # the capability that it came from
    blind: bool = False  # it was made with no regard to the failure, so if it raises it is simply wrong
    doubt: str = ""  # why it may be wrong even if it passes
