"""In the mode `ask`, what has failed is kept across a question, so that each yes does not cost it again.

That holds only while the files and the options are the same. Much else can change, such as the installed
packages, so what is kept only steers the search: no result rests on it.
"""

import hashlib
import json
from typing import Any

from nbsolve.agent.run import Attempt, Run
from nbsolve.agent.secrets import MARK
from nbsolve.checks import Verdict
from nbsolve.checks.commands import Command, Script
from nbsolve.checks.tests import Pytest
from nbsolve.events import Json
from nbsolve.task import Candidate

_KNOWN = (Command, Script, Pytest)  # another check may learn more from a run than can be kept


def begun(run: Run) -> Attempt:
    """`run.begin()`, unless an earlier run has seen this code fail."""
    visible = [check for check in run.checks if not check.hidden]
    if not (run.task.asks_first and all(type(check) in _KNOWN for check in visible)):
        return run.begin()
    from pydantic import TypeAdapter

    form = TypeAdapter(list[tuple[int, Verdict, Json | None]])
    if found := recalled(run, "baseline"):
        verdicts = []
        for number, verdict, tests in form.validate_python(found["verdicts"]):
            verdicts.append((check := visible[number], verdict))
            if isinstance(check, Pytest):
                check.before = tests or check.before
        run.baseline = Attempt(Candidate({}, "quickfix"), tuple(verdicts), found["seconds"], is_recalled=True)
    elif run.begin().last.outcome == "failed" and not run.baseline.last.external:
        seen = [
            (visible.index(check), verdict, check.before if isinstance(check, Pytest) else None)
            for check, verdict in run.baseline.verdicts
        ]
        remember(run, "baseline", {"verdicts": form.dump_python(seen), "seconds": run.baseline.seconds})
    return run.baseline


def was_misled(run: Run) -> bool:
    """Check a recalled baseline afresh. If it was stale, all that was kept is forgotten."""
    if not run.baseline.is_recalled:
        return False
    believed = _learnt(run.baseline)
    if is_stale := _learnt(run.begin()) != believed:
        run.session.log("recall")
    return is_stale


def remember(run: Run, what: str, found: Json) -> None:
    if run.task.asks_first and run.session.state.footing:
        text = json.dumps(run.secrets.hide_all(found), default=str)
        if not MARK.search(text):  # without its secret, it would not be what was found
            run.session.log("recall", key=_key(run, what), found=run.session.keep(text.encode()))


def recalled(run: Run, what: str) -> Any:
    """None if it has to be found afresh."""
    kept = run.session.state.recalled
    digest = kept.get(_key(run, what)) if kept else None
    return json.loads(run.session.blob(digest)) if digest else None


def _learnt(baseline: Attempt) -> Json:
    """What a candidate's verdict depends on."""
    return {
        check.name: (
            verdict.outcome,
            isinstance(check, Pytest) and (check.before["outcomes"], check.before["broken"]),
        )
        for check, verdict in baseline.verdicts
    }


def _key(run: Run, what: str) -> str:
    state, task = run.session.state, run.task
    code = state.footing, run.workspace.digest(run.workspace.joined({}))
    checks = [check.name for check in run.checks], task.budget.trial_seconds
    rights = task.edit, task.read, task.allow_network, state.arguments.get("python"), state.plan["sandbox"]
    return hashlib.sha256(ascii((what, run.name, code, checks, rights)).encode()).hexdigest()[:16]
