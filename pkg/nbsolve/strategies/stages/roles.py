"""A role is a child session: a conversation with its own window, tools and scope, on the task's budget."""

from collections.abc import Sequence
from dataclasses import replace
from textwrap import shorten

from nbsolve.agent.context import first_request
from nbsolve.agent.loop import Conversation
from nbsolve.agent.meter import Meter
from nbsolve.agent.prompts import fenced
from nbsolve.agent.run import Run
from nbsolve.errors import Cancelled, NbsolveError, NeedsInput, OutOfBudget, Paused, ToolError, UsageError
from nbsolve.events import Status
from nbsolve.strategies.stages.given import narrowed
from nbsolve.task import Edits, Task
from nbsolve.tools import Desk, Tool

_MAX_REPORT, _MAX_GOAL, _MAX_TITLE = 4000, 2000, 80
_OPINION = "Nothing has checked it: only the parent's checks decide."
_EFFECTS = {
    "planner": ("read",),
    "reviewer": ("read",),
    "specialist": ("read", "execute"),
    "implementer": ("read", "write", "execute"),
}
_GUIDANCE = {
    "planner": (
        "You plan, and others write the code. Reply with one block:\n"
        '```json\n{"stages": [{"name": "...", "goal": "...", "interface": "what later stages may rely on", '
        '"edit": ["paths, new ones too"], "check": ["a shell command"], "after": ["names"]}]}\n```\n'
        "Plan only the next few stages: you are asked again once they are done, or when one fails. "
        "With nothing left to do, give an empty list. The task's goal, scope and checks are not yours to change."
    ),
    "reviewer": (
        "You review a change that has passed its checks. If it meets every stated requirement, reply with only "
        "OK. Otherwise name each requirement that it misses, and where. Style is no requirement."
    ),
    "specialist": "You look into one matter, and report what you found to those who will change the code.",
    "implementer": "You carry out one part of a task. End by saying briefly what you changed.",
}


def consult(run: Run, role: str, name: str, edits: Edits, question: str, failure: str = "") -> str:
    """The opinion of a role that can change nothing."""
    task = replace(run.task, goal=question, edit=(), read_only=True)
    return _play(run, role, name, task, edits, failure)[0]


def delegation(run: Run, roles: Sequence[str]) -> Tool:
    """With this, the model hands a part of its work to one of these roles."""

    def delegate(desk: Desk, role: str, goal: str, edit: str = "") -> str:
        if role not in roles:
            raise ToolError(f"The roles are: {', '.join(roles)}.")
        try:
            scope = narrowed(filter(None, map(str.strip, edit.split(","))), desk.workspace.scope)
        except UsageError as error:
            raise ToolError(str(error)) from None
        # After a resume, the same call finds the same conversation.
        name = f"{role} {desk.workspace.digest({**desk.workspace.joined(desk.edits), '': goal + edit})[:6]}"
        brief = f"{run.task.goal}\n\nYour part of this: {goal}".strip()
        title = f"{role} for {shorten(run.secrets.hide(goal), _MAX_TITLE)!r}"
        run.report("roles", title, "started", "It is at work")
        edits: Edits = {}
        if role == "specialist":
            reply = consult(run, role, name, desk.edits, brief)
        else:
            task = replace(run.task, goal=brief, edit=scope or desk.workspace.scope)
            reply, edits = _play(run, role, name, task, desk.edits, "")
        for path, text in edits.items():
            desk.edits = desk.workspace.edited(desk.edits, path, text)
        changed = f"Changed {', '.join(sorted(edits)) or 'nothing'}"
        run.report("roles", title, "done", changed)
        return f"{changed}. Its report, which nothing has checked:\n{reply[:_MAX_REPORT]}"

    delegate.__doc__ = (
        f"Hand a goal to a helper with a fresh window, on your budget. `role` is {' or '.join(roles)}. "
        "An implementer changes the paths in `edit`, between commas; a specialist only looks and reports."
    )
    # A helper runs code on the edits so far, and its own approvals do not show those.
    return Tool("delegate", "execute", delegate)


def _play(run: Run, role: str, name: str, task: Task, edits: Edits, failure: str) -> tuple[str, Edits]:
    assert run.model
    if role in run.task.roles:
        run.mark("roles", "activated")
    hide = run.secrets.hide
    goal = hide(f"{role.capitalize()}: {task.goal}")[:_MAX_GOAL]
    plan = {"goal": goal, "edit": list(task.edit), "checks": [], "capabilities": {}, "notes": []}
    with run.child(name, task, edits) as child, run.session.child(child.name, role, plan) as own:
        child.tools = [
            each for each in run.tools if each.effect in _EFFECTS[role] and each.name != "delegate"
        ]
        child.guidance = f"{run.guidance}\n{_GUIDANCE[role]}".strip()
        try:
            first = first_request(child, {}, failure)
            conversation = Conversation(child, Meter(child, run.model), first, child.tools, {})
            reply, edits = conversation.until_reply(), conversation.desk.edits
        except (NbsolveError, KeyboardInterrupt) as stop:
            own.log("finished", status=_status_after(stop), reason=hide(str(stop)))
            raise
        changes = f"\n{fenced(child.workspace.diff(edits), '')}" if edits else ""
        own.log("finished", status="answered", reason=_OPINION, answer=hide(reply + changes))
        return reply, edits


def _status_after(stop: BaseException) -> Status:
    if isinstance(stop, Paused | NeedsInput):
        return "paused"
    if isinstance(stop, Cancelled | KeyboardInterrupt):
        return "cancelled"
    return "out_of_budget" if isinstance(stop, OutOfBudget) else "failed"
