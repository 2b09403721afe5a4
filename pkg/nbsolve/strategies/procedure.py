"""A procedure is the way in which one kind of task is carried out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nbsolve.agent.prompts import Opening, opening
from nbsolve.agent.run import Run
from nbsolve.checks import Check
from nbsolve.errors import UsageError
from nbsolve.events import Json, Status
from nbsolve.models import Model
from nbsolve.strategies.ending import Ending
from nbsolve.strategies.search import Source
from nbsolve.task import Candidate, Task
from nbsolve.tools import Tool, built_in
from nbsolve.workspace import Workspace
from nbsolve.workspace.examination import failure_of


@dataclass(frozen=True)
class Kit:
    """What the settings and the packs offer a task."""

    task: Task
    workspace: Workspace  # of that task
    scratch: Path
    model: Model | None
    pack_tools: Sequence[Tool]  # of two with one name, the later counts
    sources: Mapping[str, Source]
    guidance: str
    check_for: Callable[..., Check]  # given a `--check`, and perhaps `hidden=True`
    wants_tools: bool  # the user has brought some, so even one target takes the loop

    @property
    def tools(self) -> list[Tool]:
        named = {tool.name: tool for tool in (*built_in(), *self.pack_tools)}
        return [tool for name, tool in named.items() if name not in self.task.without]


class Procedure(ABC):
    """Making one settles what the task will use. It runs nothing, and raises UsageError for a wrong request."""

    runs_code = True
    checks: Sequence[Check] = ()
    tools: Sequence[Tool] = ()
    route: tuple[str, list[str]] | None = None  # with its reasons; None leaves it to the routing rules
    arguments: Mapping[str, Any] = {}  # what else it takes to ask for the same task again

    def __init__(self, task: Task, kit: Kit) -> None:
        if task.read_only and self.runs_code:
            raise UsageError("This task runs code, and the mode is read-only.")
        if task.is_divided and not self.divides(task):
            raise UsageError(
                "--stages, --branches and --role are for changes to files (--edit), but not to one notebook."
            )
        self.task, self.model, self.guidance = task, kit.model, kit.guidance
        self.workspace = kit.workspace if task is kit.task else Workspace(task, kit.scratch / "write")
        self.capabilities: dict[str, Json] = {}

    @classmethod
    def divides(cls, task: Task) -> bool:
        """Whether it can use stages, branches and roles."""
        return False

    def consider(self, capability: str, selected: bool, because: str, or_not: str = "") -> None:
        """Record whether a capability is selected, with the reason for and the reason against."""
        if capability in self.task.without:
            selected, or_not = False, "It was turned off (--without)."
        stages = {"selected": selected, "activated": False, "delivered": False}
        self.capabilities[capability] = {**stages, "reason": because if selected else or_not}

    def allow_calls(self, count: int) -> None:
        """Unless the user has said how many."""
        if self.task.budget.calls is None:
            self.task = replace(self.task, budget=replace(self.task.budget, calls=count))

    @property
    def outline(self) -> Json:
        """The plan's `path`, `edit` and `checks`."""
        return {
            "path": "tools" if self.tools else "short" if self.model else "model-free",
            "edit": list(self.task.edit) or ([] if self.task.read_only else ["the cell"]),
            "checks": [f"{check.name} (hidden)" if check.hidden else check.name for check in self.checks],
        }

    def consider_map(self, sent: bool, or_not: str) -> None:
        self.consider("map", sent, "The model is shown the files that rank best.", or_not)
        unasked = "It was not asked for (--select)." if sent else "There is no map."
        selects = sent and self.task.select and bool(self.tools)
        self.consider(
            "selection", selects, "The model may pick files from a broad map, for you to accept.", unasked
        )

    def opening(self, surroundings: Mapping[str, str] = {}) -> Opening:
        """The first request, as far as it is known before any check has run."""
        failure = failure_of(self.task.cell)
        return opening(
            self.task, self.workspace, self.model, self.tools, self.guidance, {}, failure, surroundings
        )

    @abstractmethod
    def carry(self, run: Run) -> Ending: ...

    def confirm(self, run: Run, candidate: Candidate) -> Ending:
        """In place of `carry`: check this one candidate, which is part of an earlier result."""
        return Ending("failed", "This kind of result cannot be accepted in part.")

    def stopped(self, run: Run, status: Status, reason: str) -> Ending:
        """What there is to show when `carry` is cut short."""
        return Ending(status, reason)

    def load(self, proposal: Json | None) -> Callable[..., Any]:
        """The result as something to call."""
        raise UsageError("This task tuned no function, so it has no kernel: see its `code`.")
