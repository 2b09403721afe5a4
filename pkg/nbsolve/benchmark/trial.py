"""One trial, in its own process: solve a fresh copy, then judge the fix by checks that the session never had."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from nbsolve.benchmark import images
from nbsolve.benchmark.calibration import GRACE_SECONDS, admitted, judged
from nbsolve.benchmark.loaders.replay import CELL_FILE, FAILED_FILE, SETUP_FILE, new_shell
from nbsolve.benchmark.policies import Policy, spelt_out
from nbsolve.benchmark.problem import BUDGETS, Files, Problem
from nbsolve.benchmark.saving import digest_of
from nbsolve.config import BUDGET_OPTIONS
from nbsolve.events import Json
from nbsolve.pool import Job, allow
from nbsolve.task import Cell
from nbsolve.workspace.parts import file_part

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
    settings: Json  # the model's, with the user's options applied
    fingerprint: str

    @property
    def options(self) -> Json:
        shared = BUDGETS[self.problem.difficulty] | self.problem.options | self.given | self.settings
        return shared | self.policy.options | _UNATTENDED | {"model": self.model, "seed": self.repeat - 1}

    @property
    def key(self) -> str:
        """A saved result counts only while nothing that it depends on has changed."""
        policy = self.policy_name, self.policy.gate
        return digest_of([self.problem.digest, policy, self.options, self.fingerprint])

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
        budget = {name: self.options[name] for name in BUDGET_OPTIONS.values() if name in self.options}
        return {**names, **place, "budget": budget, "solved": outcome["outcome"] == "solved", **outcome}


def _attempt(folder: Path, trial: Trial, failure: str) -> Json:
    from nbsolve import api

    problem = trial.problem
    (root := folder / "task").mkdir()
    os.chdir(folder)
    options: Json = trial.options | {"without": spelt_out(trial.options.get("without", ()))}
    if problem.image:
        options["sandbox"] = images.copy_out(problem.image, root, options.get("sandbox"))
    elif problem.kind != "cell":
        problem.lay(root)
    allow(folder, options["timeout"] + GRACE_SECONDS)
    os.chdir(root)
    if problem.kind == "kernel":
        result = api.tune(root / problem.edit[0], **options)
    elif problem.kind == "cell":
        result = api.solve(problem.goal, cell=_live_cell(problem.start), **options)
    elif trial.policy.gate:
        result = api.solve(problem.goal, edit=problem.edit, check=problem.check, **options)
    else:
        result = api.solve(_with_checks_described(problem, failure), edit=problem.edit, **options)
    return _scored(folder, root, trial, result)


def _scored(folder: Path, root: Path, trial: Trial, result: "Result") -> Json:
    problem = trial.problem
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
        patch = _patch(result, root) if result.state.proposal else ""
        return record | {
            "outcome": "unscored" if patch and outcome not in RETRIED else outcome,
            "diff": patch,
        }
    if result.status not in ("verified", "runs", "unverified"):
        return record | {"outcome": outcome}
    allow(folder, _LAYING_SECONDS)
    fix, record["ignored"] = admitted(folder, problem, _fix(result, root), trial.given)
    checks = judged(folder, problem, fix, trial.given)
    failed = next((check for check in checks if not check["passed"]), None)
    if outcome == "asked":
        return record | {"outcome": outcome, "first_choice_right": not failed}
    if failed:
        return record | {"outcome": outcome, "reason": f"{failed['name']}: {failed['detail']}"}
    return record | {"outcome": "solved"}


def _with_checks_described(problem: Problem, failure: str) -> str:
    """So that the gate's absence takes away only the judging, and not what is known of the fault."""
    checks = ["", "This must pass:", *problem.check] if problem.check else []
    return "\n".join([problem.goal, *checks, *(["It fails with:", failure] if failure else [])])


def _live_cell(files: Files) -> Cell:
    """The setup and the failing cell run here, as they would in a kernel. What a model writes never does."""
    from nbsolve.trial.failure import place

    setup, failed, source = (files[name].decode() for name in (SETUP_FILE, FAILED_FILE, CELL_FILE))
    (shell := new_shell()).run_cell(setup).raise_error()
    if not failed:
        return Cell(source, shell.user_ns)
    ran = shell.run_cell(failed, store_history=True)
    if error := ran.error_in_exec:
        return Cell(failed, shell.user_ns, error, *place(error, failed, shell.user_ns))
    return Cell(failed, shell.user_ns, ran.error_before_exec, filename="<cell>")


def _patch(result: "Result", root: Path) -> str:
    """For git to apply. The result's own diff shows a notebook by its cells."""
    parts = []
    for change in result.changes():
        before = None if change.before is None else change.before.decode(errors="replace")
        after = (change.after or b"").decode(errors="replace")
        parts.append(file_part(change.path.relative_to(root).as_posix(), before, after)["diff"])
    return "".join(parts)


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
