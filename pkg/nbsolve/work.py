"""Carries a prepared task to its end, and logs how it ended."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from nbsolve.agent.loop import Conversation
from nbsolve.agent.meter import Meter
from nbsolve.agent.prompts import opening
from nbsolve.agent.run import Attempt, Run
from nbsolve.checks import Trials
from nbsolve.errors import Cancelled, NbsolveError, OutOfBudget
from nbsolve.events import Json, Status
from nbsolve.plan import Prepared
from nbsolve.store import Session
from nbsolve.strategies.choice import Choice
from nbsolve.strategies.search import search
from nbsolve.strategies.sources import furthest
from nbsolve.task import CELL
from nbsolve.trial.failure import describe
from nbsolve.workspace.statements import remainder

_NO_SANDBOX = (
    "There is no sandbox here, so trials could use all of your files and the network. Run them anyway?"
)


@dataclass(frozen=True)
class _Ending:
    status: Status
    reason: str = ""
    proposals: Sequence[Json] = ()
    chosen: int | None = None
    checks: Sequence[Json] = ()
    question: Json | None = None
    answer: str = ""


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
    try:
        with closing(trials):
            if task.cell:
                run.mark("live variables", "activated")
            ending = _answer(run) if task.read_only else _repair(run, prepared)
    except KeyboardInterrupt:
        ending = _unsolved(run, "cancelled", "It was interrupted.")
    except Cancelled as stop:
        ending = _unsolved(run, "cancelled", str(stop))
    except OutOfBudget as stop:
        ending = _unsolved(run, "out_of_budget", str(stop))
    except (NbsolveError, OSError) as error:
        ending = _unsolved(run, "failed", str(error))
    if ending.status in ("verified", "runs", "answered"):
        for name in ("tools", "live variables", "hidden tests"):
            if session.state.plan["capabilities"][name]["activated"]:
                run.mark(name, "delivered")
    session.log("finished", **vars(replace(ending, reason=run.secrets.hide(ending.reason))))


def _answer(run: Run) -> _Ending:
    assert run.model
    cell = run.task.cell
    failure = describe(cell.error, {cell.filename: CELL}) if cell and cell.error else ""
    first = opening(run.task, run.workspace, run.model, run.tools, run.guidance, {}, failure)
    run.mark("model", "activated")
    text = Conversation(run, Meter(run, run.model), first, run.tools, {}).until_reply().strip()
    if not text:
        return _Ending("failed", "The model's reply was empty.")
    run.mark("model", "delivered")
    return _Ending("answered", answer=text)


def _repair(run: Run, prepared: Prepared) -> _Ending:
    if not prepared.may_run:
        return _Ending("needs_input", question={"kind": "consent", "text": _NO_SANDBOX})
    baseline = run.begin()
    failed_cell = run.task.cell and run.task.cell.error
    if baseline.passed and (failed_cell or any(check.behavioural for check, _ in baseline.verdicts)):
        whole = _with_hidden(run, baseline)
        if whole.passed:
            return _Ending(
                "unchanged",
                "The checks already pass, so nothing was tried. To get a change, give a check that needs it.",
                checks=run.records(whole),
            )
        reason = (
            "The visible checks already pass and a hidden one does not. Add a --check that shows the fault."
        )
        return _Ending("failed", reason, checks=run.records(whole))
    if baseline.last.outcome == "could not run" and not run.task.cell:
        return _asking_to_read(
            baseline, _unsolved(run, "failed", f"A check cannot run. {baseline.last.detail}")
        )
    if choice := search(run, prepared.sources):
        return _offer(run, choice)
    last = furthest(run).last
    if last.external:
        return _unsolved(run, "failed", "")
    return _unsolved(
        run, "failed", "" if run.model else "No quick fix mends this, and there is no model to ask (--model)."
    )


def _offer(run: Run, choice: Choice) -> _Ending:
    attempts = [_with_hidden(run, attempt) for attempt in choice.attempts]
    proposals = [_proposal(run, attempt) for attempt in attempts]
    if choice.question:
        return _Ending(
            "needs_input", proposals=proposals, question={"kind": "choice", "text": choice.question}
        )
    [attempt], status = attempts, proposals[0]["status"]
    reason = {
        "failed": "It passes the visible checks and fails a hidden one.",
        "unverified": attempt.last.detail,
    }
    if status != "failed":
        run.mark(attempt.candidate.source, "delivered")
    return _asking_to_read(attempt, _Ending(status, reason.get(status, choice.remark), proposals, 0))


def _asking_to_read(attempt: Attempt, ending: _Ending) -> _Ending:
    if not (path := attempt.last.needs):
        return ending
    text = f"Let trials read {path}? (The option for it is --read.)"
    return replace(ending, status="needs_input", question={"kind": "read", "text": text, "path": str(path)})


def _unsolved(run: Run, status: Status, reason: str) -> _Ending:
    """With the attempt that got furthest, to look at."""
    if not run.baseline.verdicts:
        return _Ending(status, reason)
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
        return _Ending(status, reason, checks=run.records(best))
    return _Ending(status, reason, [{**_proposal(run, best), "status": "failed"}], 0)


def _with_hidden(run: Run, attempt: Attempt) -> Attempt:
    if not (run.task.hidden and attempt.passed):
        return attempt
    run.mark("hidden tests", "activated")
    run.activity("Running the hidden tests")
    return replace(attempt, verdicts=attempt.verdicts + run.judge(attempt.candidate, hidden=True).verdicts)


def _proposal(run: Run, attempt: Attempt) -> Json:
    edits, session = attempt.candidate.edits, run.session
    status = "unverified" if attempt.last.outcome == "could not run" else "failed"
    if attempt.passed:
        status = "verified" if any(check.behavioural for check, _ in attempt.verdicts) else "runs"
    artifacts = {name: item for _, verdict in attempt.verdicts for name, item in verdict.artifacts.items()}
    proposal: Json = {
        "status": status,
        "origin": attempt.candidate.origin,
        "note": attempt.candidate.note,
        "diff": run.workspace.diff(edits),
        "changes": [
            {
                "path": str(change.path),
                "before": change.before is not None and session.keep(change.before),
                "after": session.keep(change.after or b""),
            }
            for change in run.workspace.changes(edits)
        ],
        "checks": run.records(attempt),
        "evidence": _evidence(run, attempt) if status == "verified" else None,
        "artifacts": run.secrets.hide_all(artifacts),
        "code": edits.get(CELL),
        "remainder": edits.get(CELL),
        "repeats": [],
        "spoilt": [],
    }
    if run.task.cell and CELL in edits:
        with suppress(SyntaxError):
            rest = remainder(run.task.cell.source, run.task.cell.failed_at, edits[CELL])
            proposal |= {
                "remainder": rest.source,
                "repeats": sorted(rest.repeats),
                "spoilt": sorted(rest.spoilt),
            }
    return proposal


def _evidence(run: Run, attempt: Attempt) -> Json:
    caveats = [weakness for _, verdict in attempt.verdicts for weakness in verdict.weaknesses]
    if tests := [name for name in attempt.candidate.edits if run.workspace.judges.is_run(name)]:
        caveats.append(f"The change touches {tests[0]}, which is part of the checks.")
    strength = "weaker" if caveats else "strong" if run.task.hidden else "good"
    if not run.task.hidden:
        caveats.append("No test was held back, so a fix could fit the visible cases alone.")
    return {"strength": strength, "caveats": list(dict.fromkeys(caveats))}
