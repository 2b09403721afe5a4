"""How a task ends: what the `finished` event records."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from nbsolve.agent.memory import kept
from nbsolve.agent.run import Attempt, Run
from nbsolve.events import Json, Status
from nbsolve.task import CELL
from nbsolve.workspace.statements import remainder


@dataclass(frozen=True)
class Ending:
    status: Status
    reason: str = ""
    proposals: Sequence[Json] = ()
    chosen: int | None = None
    checks: Sequence[Json] = ()
    question: Json | None = None
    answer: str = ""
    citations: Sequence[Json] = ()


def proposal_of(run: Run, attempt: Attempt) -> Json:
    run.workspace.refresh()  # a notebook may have been saved with new outputs, and Apply must keep them
    edits, session = attempt.candidate.edits, run.session
    status = "unverified" if attempt.last.outcome == "could not run" else "failed"
    if attempt.passed:
        status = "verified" if any(check.behavioural for check, _ in attempt.verdicts) else "runs"
    visible = [verdict for check, verdict in attempt.verdicts if not check.hidden]
    artifacts = {name: item for verdict in visible for name, item in verdict.artifacts.items()}
    proposal: Json = {
        "status": status,
        "origin": attempt.candidate.origin,
        "note": attempt.candidate.note,
        "diff": run.workspace.diff(edits),
        "parts": run.workspace.parts(edits),
        "edits": kept(run, edits),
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
        "typed": run.task.cell.typed if run.task.cell else "",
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
    alike = (each.candidate for each in run.attempts if each.candidate.edits == attempt.candidate.edits)
    caveats += [candidate.doubt for candidate in alike if candidate.doubt]
    if tests := [name for name in attempt.candidate.edits if run.workspace.judges.is_run(name)]:
        caveats.append(f"The change touches {tests[0]}, which is part of the checks.")
    strength = "weaker" if caveats else "strong" if run.task.has_hidden else "good"
    if not run.task.has_hidden:
        caveats.append("No test was held back, so a fix could fit the visible cases alone.")
    return {"strength": strength, "caveats": run.secrets.hide_all(list(dict.fromkeys(caveats)))}
