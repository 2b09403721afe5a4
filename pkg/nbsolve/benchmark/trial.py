"""One trial, in its own process: solve a fresh copy, then judge the fix by checks that the session never had."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from nbsolve.benchmark.calibration import GRACE_SECONDS, judged
from nbsolve.benchmark.loaders.replay import CELL_FILE, FAILED_FILE, SETUP_FILE, new_shell
from nbsolve.benchmark.policies import Policy
from nbsolve.benchmark.problem import BUDGETS, Files, Problem
from nbsolve.benchmark.saving import digest_of
from nbsolve.errors import UsageError
from nbsolve.events import Json
from nbsolve.pool import Job, extend
from nbsolve.task import Cell

if TYPE_CHECKING:
    from nbsolve.result import Result

RETRIED = ("model error", "error")  # these say nothing of the policy, so a resumed run tries them again

# Whatever the user's settings say, a trial asks nothing, remembers nothing and keeps to its one model.
_UNATTENDED = {"mode": "auto", "git": "off", "cache": False, "experience": False, "escalate": ""}
_SPENT = ("calls", "tool_calls", "tokens", "cost", "seconds")
_OF_A_KERNEL = ("speedup", "compile_speedup", "registers", "spills", "vendor_calls", "schedule")
_LAYING_SECONDS, _LATE_SECONDS = 1800, 5


@dataclass(frozen=True)
class Trial:
    problem: Problem
    policy_name: str
    policy: Policy
    model: str
    repeat: int
    given: Json  # the user's options, which hold for all trials

    @property
    def options(self) -> Json:
        own = BUDGETS[self.problem.difficulty] | self.problem.options | self.policy.options
        return own | self.given | _UNATTENDED | {"model": self.model}

    @property
    def key(self) -> str:
        """A saved result counts only while nothing that it depends on has changed."""
        return digest_of([self.problem.digest, self.policy_name, self.policy.gate, self.options, self.repeat])

    def job(self, failure: str) -> Job:
        return Job(_attempt, (self, failure), _LAYING_SECONDS, gpu=self.problem.kind == "kernel")

    def record(self, outcome: Json) -> Json:
        """From what its job gave, or the error in its place."""
        if "error" in outcome:
            is_late = outcome.get("timed_out", False)
            outcome = {
                "outcome": "hard limit" if is_late else "error",
                "reason": outcome["error"],
                **dict.fromkeys(("status", "origin", *_SPENT)),
                "diff": "",
                "within_budget": not is_late,
            }
        names = {"task": self.problem.id, "policy": self.policy_name, "model": self.model}
        place = {"repeat": self.repeat, "difficulty": self.problem.difficulty, "key": self.key}
        return {**names, **place, "solved": outcome["outcome"] == "solved", **outcome}


def _attempt(folder: Path, trial: Trial, failure: str) -> Json:
    problem = trial.problem
    (root := folder / "task").mkdir()
    if problem.kind != "cell":
        problem.lay(root)
    extend(folder, trial.options["timeout"] + GRACE_SECONDS)
    os.chdir(root)
    result = {"files": _repaired, "cell": _mended, "kernel": _tuned}[problem.kind](root, trial, failure)
    told, page = result.to_dict(), result.export("html")
    outcome = _outcome(result)
    record = {name: told[name] for name in ("status", "reason", "origin", "diff", *_SPENT)}
    record |= {"within_budget": _is_within_budget(result), "page": page}
    if problem.kind == "kernel":
        found = told["tuning"] or {}
        best = {name: value for name, value in (found.get("best") or {}).items() if name in _OF_A_KERNEL}
        outcome = {"verified": "solved", "unchanged": "no gain"}.get(result.status, outcome)
        return record | {"outcome": outcome, "kernel": {"target": found.get("target"), **best}}
    if outcome == "asked" and len(result.state.proposals) > 1:
        result.choose(1)
        record["diff"] = result.diff
    if not problem.has_checks:
        return record | {"outcome": outcome if outcome in RETRIED or not record["diff"] else "unscored"}
    if result.status not in ("verified", "runs", "unverified"):
        return record | {"outcome": outcome}
    checks = judged(folder, problem, _fix(result, root), trial.given)
    failed = next((check for check in checks if not check["passed"]), None)
    if outcome == "asked":
        return record | {"outcome": outcome, "first_choice_right": not failed}
    if failed:
        return record | {"outcome": outcome, "reason": f"{failed['name']}: {failed['detail']}"}
    return record | {"outcome": "solved"}


def _repaired(root: Path, trial: Trial, failure: str) -> "Result":
    from nbsolve import api

    problem, goal, checks = trial.problem, trial.problem.goal, trial.problem.check
    if checks and not trial.policy.gate:
        described = "\n".join(["This must pass:", *checks, *["It fails with:", failure] * bool(failure)])
        goal, checks = f"{goal}\n\n{described}", ()
    return api.solve(goal, workspace=root, edit=problem.edit, check=checks, **trial.options)


def _mended(root: Path, trial: Trial, failure: str) -> "Result":
    """The setup and the failing cell run here, as they would in a kernel. What a model writes never does."""
    from nbsolve import api
    from nbsolve.trial.failure import place

    files, shell = trial.problem.start, new_shell()
    setup, failed, source = (files[name].decode() for name in (SETUP_FILE, FAILED_FILE, CELL_FILE))
    if error := shell.run_cell(setup).error_in_exec:
        raise UsageError(f"The setup fails: {error!r}")
    cell = Cell(source, shell.user_ns)
    if failed:
        ran = shell.run_cell(failed, store_history=True)
        if error := ran.error_in_exec:
            cell = Cell(failed, shell.user_ns, error, *place(error, failed, shell.user_ns))
        else:
            cell = Cell(failed, shell.user_ns, ran.error_before_exec, filename="<cell>")
    return api.solve(trial.problem.goal, workspace=root, cell=cell, **trial.options)


def _tuned(root: Path, trial: Trial, failure: str) -> "Result":
    from nbsolve import api

    return api.tune(root / trial.problem.edit[0], **trial.options)


def _fix(result: "Result", root: Path) -> Files:
    proposal = result.state.proposal or {}
    if proposal["code"] is not None:  # what Apply would insert
        return {CELL_FILE: proposal["remainder" if proposal["repeats"] else "code"].encode()}
    return {change.path.relative_to(root).as_posix(): change.after or b"" for change in result.changes()}


def _outcome(result: "Result") -> str:
    """The class of a session, unless its fix turns out to be right."""
    state = result.state
    exchanges = [event for event in result.log.events() if event.kind in ("request", "response")]
    if state.status == "failed" and exchanges and not exchanges[-1].data.get("replies"):
        return "model error"
    if state.status == "out_of_budget":
        return "out of time" if state.seconds >= state.plan["budget"]["seconds"] else "out of budget"
    return {
        "verified": "false claim",
        "runs": "false claim",
        "unverified": "unverified",
        "unchanged": "saw no fault",
        "needs_input": "asked",
    }.get(state.status, "no fix")


def _is_within_budget(result: "Result") -> bool:
    state, budget = result.state, result.state.plan["budget"]
    spent = {
        "calls": state.calls,
        "tool_calls": state.tool_calls,
        "tokens": state.input_tokens + state.output_tokens,
        "dollars": state.dollars or 0,
        "seconds": state.seconds - _LATE_SECONDS,
    }
    return all(budget[name] is None or amount <= budget[name] for name, amount in spent.items())
