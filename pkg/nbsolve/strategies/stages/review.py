"""A second reading of a change that passes, against what was asked. It can lead to a change, and proves nothing."""

import re
from dataclasses import replace

from nbsolve.agent.prompts import fenced
from nbsolve.errors import ModelError, OutOfBudget
from nbsolve.strategies.choice import Choice
from nbsolve.strategies.stages.progress import Progress
from nbsolve.strategies.stages.roles import consult
from nbsolve.strategies.stages.whole import checks_of
from nbsolve.task import Stage

_MAX_OBJECTION, _MAX_REMARK = 3000, 400
_DIFF_SHARE = 0.6  # characters for each token of the window: about a fifth of it


def reviewed(progress: Progress, choice: Choice) -> Choice:
    """`choice` is of the edits so far. It stands, unless an answer to the review passes the task's checks too."""
    run = progress.run
    name = f"review {run.session.state.version}"
    if progress.is_done("reviewer", f"answer to {name}"):
        return choice
    run.mark("review", "activated")
    objection = ""
    try:
        objection = _objection(progress, name)
        if objection and (whole := _answered(progress, name, objection)):
            choice, objection = whole, ""
    except (OutOfBudget, ModelError) as stop:
        if not objection:
            return _remarked(choice, f"It was not reviewed. {stop}")
    run.mark("review", "delivered")
    opinion = f"The reviewer's opinion, which nothing has checked: {objection[:_MAX_REMARK]}"
    return _remarked(choice, opinion) if objection else choice


def _objection(progress: Progress, name: str) -> str:
    run, state = progress.run, progress.run.session.state
    diff, room = run.workspace.diff(progress.edits), int(state.context["window"] * _DIFF_SHARE)
    shown = fenced(diff[:room], "")
    if len(diff) > room:
        shown += "\nThat is only its start: read the files."
    question = (
        f"Does this change meet these requirements?\n{run.task.goal or 'Pass the checks for the right reason.'}"
        f"\n\nIt changes {', '.join(sorted(progress.edits))}:\n{shown}"
    )
    reply = consult(
        run, "reviewer", f"{name} {run.workspace.digest(progress.edits)}", progress.edits, question
    )
    objection = "" if re.fullmatch(r"\W*(OK\W*)?", reply, re.IGNORECASE) else reply.strip()[:_MAX_OBJECTION]
    run.report("reviewer", name, "done", f"It objects: {objection}" if objection else "No objection")
    return objection


def _answered(progress: Progress, name: str, objection: str) -> Choice | None:
    before = progress.edits
    goal = f"Mend what a reviewer is right about, if anything. Nothing has checked this opinion:\n{objection}"
    progress.carry("reviewer", Stage(f"answer to {name}", goal), checks_of(progress.run))
    if progress.edits != before and (whole := progress.accepted()).passed:
        return Choice([whole])
    return None


def _remarked(choice: Choice, remark: str) -> Choice:
    return replace(choice, remark=f"{choice.remark} {remark}".strip())
