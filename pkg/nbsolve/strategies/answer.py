"""A read-only question."""

import re
from contextlib import suppress

from nbsolve.agent.context import first_request
from nbsolve.agent.loop import Conversation
from nbsolve.agent.meter import Meter
from nbsolve.agent.prompts import is_small
from nbsolve.agent.run import Run
from nbsolve.errors import ModelError, OutOfBudget, UsageError
from nbsolve.strategies.citations import best_places, cited, marked
from nbsolve.strategies.ending import Ending
from nbsolve.strategies.procedure import Kit, Procedure
from nbsolve.task import LOOP_CALLS, SHORT_PATH_CALLS, Task
from nbsolve.workspace import is_home
from nbsolve.workspace.examination import failure_of, named_in


class Answer(Procedure):
    runs_code = False

    def __init__(self, task: Task, kit: Kit) -> None:
        if not task.goal:
            raise UsageError("There is no question to answer.")
        if is_home(task.root) and not task.cell:
            raise UsageError(f"{task.root} holds more than a project: give --workspace.")
        if not kit.model:
            raise UsageError("A question needs a model: install nbsolve[local], or name one with --model.")
        super().__init__(task, kit)
        self.tools = [] if is_small(kit.model) else [tool for tool in kit.tools if tool.effect == "read"]
        self.allow_calls(LOOP_CALLS if self.tools else SHORT_PATH_CALLS)
        self.consider("model", True, "It answers the question.")
        self.consider("tools", bool(self.tools), "The model may look around.", "The model cannot use them.")
        self.consider("live variables", bool(task.cell), "The task is in a kernel.", "It is about files.")
        cell = task.cell
        about_cell = cell and (is_home(task.root) or cell.error or named_in(task.goal, cell))
        names_file = not is_home(task.root) and re.search(r"\w\.(py|ipynb)\b", task.goal)
        self.consider_map(bool(names_file) or not about_cell, "The question is about the kernel.")

    def carry(self, run: Run) -> Ending:
        assert run.model
        run.mark("model", "activated")
        first = first_request(run, {}, failure_of(run.task.cell))
        conversation = Conversation(run, Meter(run, run.model), first, run.tools, {})
        text = conversation.until_reply().strip()
        if run.tools and (
            wrong := [each["place"] for each in cited(run.workspace, text) if not each["exists"]]
        ):
            conversation.tell(f"There is no {', '.join(wrong)}. Look the places up, and answer again.")
            with suppress(OutOfBudget, ModelError):
                text = conversation.until_reply().strip() or text
        if not text:
            return Ending("failed", "The model's reply was empty.")
        run.mark("model", "delivered")
        places, reason = cited(run.workspace, text), ""
        is_unfounded = run.is_selected("map") and not any(place["exists"] for place in places)
        if is_unfounded and (found := best_places(run.workspace, f"{run.task.goal}\n{text}")):
            places, reason = (
                places + found,
                "The answer cites no real place. Those below it are from a search.",
            )
        hide = run.secrets.hide_all
        return Ending("answered", reason, answer=hide(marked(run.workspace, text)), citations=hide(places))
