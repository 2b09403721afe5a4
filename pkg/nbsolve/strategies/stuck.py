"""Notices a model that goes round in circles, shows it something new, and stops it when there is no more."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from nbsolve.agent.run import Attempt, Run
from nbsolve.errors import ToolError
from nbsolve.phrases import last_line
from nbsolve.tools import Desk
from nbsolve.tools.tracing import last_calls

_CAPABILITY = "new evidence"
_SAME_REPLIES, _SAME_FAILURES, _MAX_EVIDENCE = 4, 8, 3000
_PLACE = re.compile(r"^(\S+\.py), line (\d+)", re.MULTILINE)


class Rut:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._replies: Counter[str] = Counter()
        self._failures: Counter[str] = Counter()
        self._shown: set[str] = set()
        self._heard = 0

    def advice(self, objection: str, attempt: Attempt | None) -> str:
        """What to add to an objection. With no `attempt`, the reply could not be used at all."""
        run = self._run
        if self._heard != (heard := len(run.session.state.steering)):  # the user's words are new evidence
            self._heard, self._replies, self._failures = heard, Counter(), Counter()
        reply = run.workspace.digest(attempt.candidate.edits) if attempt else objection
        self._replies[reply] += 1
        self._failures[objection] += 1
        if self._failures[objection] == 1:
            return ""
        if run.is_selected(_CAPABILITY):
            run.mark(_CAPABILITY, "activated")
        is_same = self._replies[reply] > 1
        notice = "You have sent this before." if is_same else "It fails exactly as an earlier try did."
        for kind, text in self._evidence(attempt) if attempt else ():
            if text and text not in self._shown:
                self._shown.add(text)
                run.report(
                    _CAPABILITY, f"{run.name}{kind}", "done", "The failure repeated, so the model saw this."
                )
                if run.is_selected(_CAPABILITY):
                    run.mark(_CAPABILITY, "delivered")
                return f"\n{notice} Here is more to go on.\n{text[:_MAX_EVIDENCE]}"
        if self._replies[reply] >= _SAME_REPLIES or self._failures[objection] >= _SAME_FAILURES:
            how = (
                f"sent the same reply {self._replies[reply]}"
                if is_same
                else f"failed alike {self._failures[objection]}"
            )
            last = last_line(objection)[:200]
            raise run.giving_up(
                f"The model is stuck: it {how} times, and there is nothing new to show it. {last}"
            )
        return f"\n{notice} Take a different way."

    def _evidence(self, attempt: Attempt) -> Iterator[tuple[str, str]]:
        """Only a check that has already run these edits is run again, so nothing needs a new approval."""
        from nbsolve.tools.analysis import slice_line

        run, edits = self._run, attempt.candidate.edits
        check, verdict = attempt.verdicts[-1]
        with suppress(ToolError):
            if check.program and not verdict.passed:
                run.activity("Tracing the check that fails")
                yield "trace", last_calls(run.trials, edits, check.program)
        with suppress(ToolError):
            for path, line in _PLACE.findall(verdict.detail.partition("\n\n")[0])[-1:]:
                lines = slice_line(Desk(run.workspace, run.trials, run.session, edits), path, int(line))
                yield "slice", f"The lines that can affect {path}:{line}:\n{lines}"
