"""Stages from a model, batch by batch. Its plan says what to try next, and never whether the task is done."""

import json
from collections.abc import Callable
from dataclasses import asdict
from itertools import takewhile

from nbsolve.agent.actions import blocks_of
from nbsolve.agent.questions import objection
from nbsolve.checks import Check
from nbsolve.checks.commands import Command
from nbsolve.errors import UsageError
from nbsolve.events import Json
from nbsolve.strategies.sources import failure_text
from nbsolve.strategies.stages.given import planned
from nbsolve.strategies.stages.progress import Progress
from nbsolve.strategies.stages.roles import consult
from nbsolve.task import Stage, pack_check

_MAX_INVALID, _MAX_IDLE, _MAX_RECALLED, _MAX_INTERFACE = 3, 2, 30, 300
_AFRESH = "Resume it with a revised --goal, or another --model."


def by_planning(progress: Progress, check_for: Callable[[str], Check]) -> None:
    """Ends once checks that failed pass, or where they pass and the planner has nothing to add."""
    run = progress.run
    stages = _unfinished(progress)
    while True:
        if stages is not None:
            for stage in stages:
                checks = [check_for(each) if pack_check(each) else Command(each) for each in stage.check]
                if not progress.carry("model", stage, checks):
                    break
            whole = progress.accepted()
            is_proof = whole.passed and not run.baseline.passed and not progress.failure
            if is_proof or (not stages and whole.last.outcome != "failed"):
                return
        if _idle_rounds(progress) >= _MAX_IDLE:
            raise run.giving_up(f"{_MAX_IDLE} rounds of stages made no progress. {_AFRESH}")
        stages = _plan(progress)


def _records(progress: Progress, by: str) -> list[Json]:
    return [each for each in progress.run.session.state.stages.values() if each["by"] == by]


def _basis(progress: Progress) -> str:
    """Plans count against the planner for as long as it is the same, and has nothing new to go on."""
    state, scope = progress.run.session.state, progress.run.task.edit
    return f"{state.version} {len(state.steering)} {state.plan['model']} {state.footing} {' '.join(scope)}"


def _plans(progress: Progress) -> list[Json]:
    return [each for each in _records(progress, "planner") if each.get("basis") == _basis(progress)]


def _idle_rounds(progress: Progress) -> int:
    """How many in a row have ended on code that an earlier one began with."""
    codes = [each["code"] for each in _plans(progress) if each["status"] == "done"]
    codes.append(progress.run.workspace.digest(progress.edits))
    return len(list(takewhile(lambda at: codes[at] in codes[:at], reversed(range(len(codes))))))


def _refusals(progress: Progress) -> list[str]:
    """Since the last valid plan, newest first."""
    invalid = takewhile(lambda each: each["status"] == "failed", reversed(_plans(progress)))
    return [each["refusal"] for each in invalid]


def _unfinished(progress: Progress) -> tuple[Stage, ...] | None:
    """The newest plan, if an earlier run of the same requirements was still at it."""
    plan = [{}, *_records(progress, "planner")][-1]
    if plan.get("version") != progress.run.session.state.version:
        return None
    stages = planned(
        {"stages": plan["stages"]}, ["."], done=[each["name"] for each in _records(progress, "model")]
    )
    failed = {each["name"] for each in _records(progress, "model") if each["status"] == "failed"}
    is_open = failed.isdisjoint(stage.name for stage in stages)
    return stages if is_open and not _objection(progress, stages) else None


def _plan(progress: Progress) -> tuple[Stage, ...]:
    run = progress.run
    while len(refusals := _refusals(progress)) < _MAX_INVALID:
        name = f"plan {len(_records(progress, 'planner')) + 1}"
        failure = progress.failure or failure_text(progress.accepted())
        reply = consult(run, "planner", name, progress.edits, _question(progress, refusals), failure)
        details = {"basis": _basis(progress), "code": run.workspace.digest(progress.edits)}
        try:
            stages = _valid(progress, reply)
        except UsageError as error:
            run.report("planner", name, "failed", str(error), refusal=run.secrets.hide(str(error)), **details)
            continue
        listed = ", ".join(stage.name for stage in stages) or "Nothing more"
        kept = run.secrets.hide_all(list(map(asdict, stages)))
        run.report("planner", name, "done", listed, stages=kept, version=run.session.state.version, **details)
        return stages
    raise run.giving_up(f"{_MAX_INVALID} plans were invalid. The last: {refusals[0]} {_AFRESH}")


def _question(progress: Progress, refusals: list[str]) -> str:
    task = progress.run.task
    told = [
        f"What are the next stages of this task?\n{task.goal}",
        f"It may change: {', '.join(task.edit)}\nIts checks: {'; '.join(task.checks) or 'none given'}",
    ]
    for each in _records(progress, "model")[-_MAX_RECALLED:]:
        is_done = progress.is_done("model", each["name"])
        said = each["interface"] or each["report"] if is_done else each["summary"]
        outcome = "is done" if is_done else "was taken back, and its name is used"
        told.append(f"Stage {each['name']!r} {outcome}. {said[:_MAX_INTERFACE]}".strip())
    return "\n\n".join(told + [f"Your last plan was refused: {refusal}" for refusal in refusals[:1]])


def _valid(progress: Progress, reply: str) -> tuple[Stage, ...]:
    run = progress.run
    try:
        document = json.loads([reply, *blocks_of(reply)][-1], strict=False)
    except (ValueError, RecursionError):
        raise UsageError("A plan is one block of valid JSON.") from None
    taken = [each["name"] for each in _records(progress, "model")]
    stages = planned(
        document, run.task.edit, [name for name in taken if progress.is_done("model", name)], taken
    )
    # A pack's check reads the files that its settings name, and does so outside the sandbox.
    for check in (check for stage in stages for check in stage.check):
        if pack_check(check) and check not in run.task.checks:
            raise UsageError(f"{check!r} is neither a shell command nor exactly one of the task's checks.")
    if refused := _objection(progress, stages):
        raise UsageError(refused)
    return stages


def _objection(progress: Progress, stages: tuple[Stage, ...]) -> str:
    run = progress.run
    commands = "\n".join(command for stage in stages for command in stage.check)
    if not (commands and run.task.asks_first):
        return ""
    return objection(run.session.state, "Run these checks of the model's in the sandbox?", shown=commands)
