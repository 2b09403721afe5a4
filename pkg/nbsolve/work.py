"""Carries a prepared task to its end, and logs how it ended."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from nbsolve.agent.loop import Conversation
from nbsolve.agent.meter import Meter
from nbsolve.agent.prompts import failure_of, opening
from nbsolve.agent.run import Attempt, Run
from nbsolve.checks import Trials
from nbsolve.errors import Cancelled, NbsolveError, OutOfBudget
from nbsolve.events import Status
from nbsolve.plan import Prepared
from nbsolve.store import Session
from nbsolve.strategies.choice import Choice, Chooser
from nbsolve.strategies.ending import Ending, proposal_of
from nbsolve.strategies.search import search
from nbsolve.strategies.sources import furthest

_NO_SANDBOX = (
    "There is no sandbox here, so trials could use all of your files and the network. Run them anyway?"
)


def work(
    prepared: Prepared, session: Session, scratch: Path, activity: Callable[[str, float | None], None]
) -> None:
    task, workspace = prepared.task, prepared.workspace
    trials = Trials(task, workspace, prepared.sandbox, prepared.python, scratch)
    run = Run(
        task,
        session,
        workspace,
        trials,
        prepared.checks,
        prepared.model,
        prepared.tools,
        prepared.guidance,
        activity,
    )
    stopped = prepared.tuning.stopped if prepared.tuning else _unsolved
    try:
        with closing(trials):
            if task.cell:
                run.mark("live variables", "activated")
            ending = _carry(run, prepared)
    except KeyboardInterrupt:
        ending = stopped(run, "cancelled", "It was interrupted.")
    except Cancelled as stop:
        ending = stopped(run, "cancelled", str(stop))
    except OutOfBudget as stop:
        ending = stopped(run, "out_of_budget", str(stop))
    except (NbsolveError, OSError) as error:
        ending = stopped(run, "failed", str(error))
    if ending.status in ("verified", "runs", "answered"):
        for name in ("tools", "live variables", "hidden tests"):
            if session.state.plan["capabilities"].get(name, {}).get("activated"):
                run.mark(name, "delivered")
    session.log("finished", **vars(replace(ending, reason=run.secrets.hide(ending.reason))))


def _carry(run: Run, prepared: Prepared) -> Ending:
    if run.task.read_only:
        return _answer(run)
    if not prepared.may_run:
        return Ending("needs_input", question={"kind": "consent", "text": _NO_SANDBOX})
    return prepared.tuning.carry(run, prepared.sources) if prepared.tuning else _repair(run, prepared)


def _answer(run: Run) -> Ending:
    assert run.model
    failure = failure_of(run.task.cell)
    first = opening(run.task, run.workspace, run.model, run.tools, run.guidance, {}, failure)
    run.mark("model", "activated")
    text = Conversation(run, Meter(run, run.model), first, run.tools, {}).until_reply().strip()
    if not text:
        return Ending("failed", "The model's reply was empty.")
    run.mark("model", "delivered")
    return Ending("answered", answer=text)


def _repair(run: Run, prepared: Prepared) -> Ending:
    baseline = run.begin()
    failed_cell = run.task.cell and run.task.cell.error
    if baseline.passed and (failed_cell or any(check.behavioural for check, _ in baseline.verdicts)):
        whole = _with_hidden(run, baseline)
        if whole.passed:
            return Ending(
                "unchanged",
                "The checks already pass, so nothing was tried. To get a change, give a check that needs it.",
                checks=run.records(whole),
            )
        reason = (
            "The visible checks already pass and a hidden one does not. Add a --check that shows the fault."
        )
        return Ending("failed", reason, checks=run.records(whole))
    if baseline.last.outcome == "could not run" and not run.task.cell:
        return _asking_to_read(
            baseline, _unsolved(run, "failed", f"A check cannot run. {baseline.last.detail}")
        )
    if choice := search(run, prepared.sources, Chooser(run).choose):
        return _offer(run, choice)
    last = furthest(run).last
    if last.external:
        return _unsolved(run, "failed", "")
    return _unsolved(
        run, "failed", "" if run.model else "No quick fix mends this, and there is no model to ask (--model)."
    )


def _offer(run: Run, choice: Choice) -> Ending:
    attempts = [_with_hidden(run, attempt) for attempt in choice.attempts]
    proposals = [proposal_of(run, attempt) for attempt in attempts]
    if choice.question:
        return Ending(
            "needs_input", proposals=proposals, question={"kind": "choice", "text": choice.question}
        )
    [attempt], status = attempts, proposals[0]["status"]
    reason = {
        "failed": "It passes the visible checks and fails a hidden one.",
        "unverified": attempt.last.detail,
    }
    if status != "failed":
        run.mark(attempt.candidate.source, "delivered")
    return _asking_to_read(attempt, Ending(status, reason.get(status, choice.remark), proposals, 0))


def _asking_to_read(attempt: Attempt, ending: Ending) -> Ending:
    if not (path := attempt.last.needs):
        return ending
    text = f"Let trials read {path}? (The option for it is --read.)"
    return replace(ending, status="needs_input", question={"kind": "read", "text": text, "path": str(path)})


def _unsolved(run: Run, status: Status, reason: str) -> Ending:
    """With the attempt that got furthest, to look at."""
    if not run.baseline.verdicts:
        return Ending(status, reason)
    start = furthest(run)
    drafts = [
        attempt for attempt in run.attempts if attempt.candidate.origin == "model" and attempt.candidate.edits
    ]
    best = max(
        reversed([start, *drafts]),
        key=lambda attempt: (attempt.passed, len(attempt.verdicts), attempt.last.asserted),
    )
    reason = f"{reason} {start.last.diagnosis if best is start else ''}".strip()
    if not best.candidate.edits:
        return Ending(status, reason, checks=run.records(best))
    return Ending(status, reason, [{**proposal_of(run, best), "status": "failed"}], 0)


def _with_hidden(run: Run, attempt: Attempt) -> Attempt:
    if not (run.task.hidden and attempt.passed):
        return attempt
    run.mark("hidden tests", "activated")
    run.activity("Running the hidden tests")
    return replace(attempt, verdicts=attempt.verdicts + run.judge(attempt.candidate, hidden=True).verdicts)
