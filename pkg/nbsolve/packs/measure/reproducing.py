"""With no check of the user's, the model may write one that shows the fault. It never makes a result `verified`."""

from collections.abc import Mapping

from nbsolve.agent.questions import objection
from nbsolve.checks import evidence
from nbsolve.packs import (
    Check,
    Choice,
    Desk,
    Edits,
    Ending,
    Json,
    Kit,
    Run,
    Source,
    Task,
    Tool,
    ToolError,
    Trials,
    Verdict,
)
from nbsolve.strategies.stages import StagedRepair

_NAME, _FILE, _SECONDS, _MAX_CODE = "reproduction", "nbsolve_reproduction.py", 60, 4000
_GUIDANCE = "No check was given. If the goal is a fault, first show it with the tool `reproduce`."
_CAVEAT = "The model wrote this check itself, so it shows only what the model took the fault to be."


class Reproduction(Check):
    name = "the model's own check, which failed before"
    behavioural = False

    def __init__(self, code: str) -> None:
        self._code = code

    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        trial = trials.job("script", edits, seconds, {_FILE: self._code.encode()}, arguments=[_FILE])
        if trial.report is None:
            return evidence.unfinished(trial)
        if "failures" in trial.report:
            return evidence.failed(trials, edits, trial.report)
        verdict = evidence.confirmed(trial.report, "")
        return Verdict("passed", self._code.strip() + "\n", (_CAVEAT,)) if verdict.passed else verdict


class Reproducing(StagedRepair):
    def __init__(self, task: Task, kit: Kit) -> None:
        super().__init__(task, kit)
        if self.tools:
            self.tools = [*self.tools, Tool("reproduce", "execute", self._reproduce)]
            self.guidance = f"{self.guidance}\n{_GUIDANCE}".strip()
            self.consider(
                _NAME, True, "There is no check, so the model may write one that fails before its fix."
            )

    def carry(self, run: Run) -> Ending:
        self._run = run
        ending = super().carry(run)
        for proposal in ending.proposals:
            if proposal["status"] == "runs" and any(
                c["name"] == Reproduction.name for c in proposal["checks"]
            ):
                proposal["evidence"] = {"strength": "weaker", "caveats": [_CAVEAT]}
                run.mark(_NAME, "delivered")
        return ending

    def found(self, run: Run, sources: Mapping[str, Source]) -> Choice | None:
        state = run.session.state
        earlier = state.stages.get(f"{_NAME}: {_NAME}", {})
        if earlier.get("version") == state.version and _may_run(run, earlier):
            run.checks = [*self.checks, Reproduction(earlier["code"])]
        return super().found(run, sources)

    def _reproduce(self, desk: Desk, code: str) -> str:
        """Give a short Python script that asserts the right behaviour. It must fail now, and pass after your fix."""
        run, check = self._run, Reproduction(code)
        run.mark(_NAME, "activated")
        if len(code) > _MAX_CODE:
            raise ToolError(f"Keep it under {_MAX_CODE} characters.")
        verdict = check.run(desk.trials, {}, run.task.budget.trial_seconds or _SECONDS)
        if verdict.outcome != "failed":
            passes = "It passes on the unchanged project, so it does not show the fault."
            raise ToolError(passes if verdict.passed else verdict.detail)
        *places, error = verdict.detail.splitlines()
        if all(_FILE in place for place in places) and error.startswith(
            ("SyntaxError", "NameError", "Indent")
        ):
            raise ToolError(f"The script itself is broken:\n{verdict.detail}")
        run.checks = [*self.checks, check]
        details = {"code": run.secrets.hide(code), "version": run.session.state.version}
        run.report(_NAME, _NAME, "done", error, **details, approved=run.task.asks_first)
        return f"{verdict.detail}\nIt fails, as it should, and is now one of the checks."


def _may_run(run: Run, earlier: Json) -> bool:
    """It may have been written before the mode was `ask`."""
    if earlier.get("approved") or not run.task.asks_first:
        return True
    return not objection(
        run.session.state, "Run this check of the model's in the sandbox?", shown=earlier["code"]
    )
