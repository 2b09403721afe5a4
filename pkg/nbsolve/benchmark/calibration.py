"""A problem is worth scoring only if its start fails, its reference passes and its wrong fixes fail."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbsolve.benchmark.problem import BUDGETS, Files, Problem
from nbsolve.errors import NbsolveError, ToolError
from nbsolve.events import Json
from nbsolve.pool import Job, allow
from nbsolve.views import printable

JUDGING_SECONDS = BUDGETS["hard"]["timeout"]
GRACE_SECONDS = 30  # past its own limit, a session has this long to end before its process is killed
JUDGING_OPTIONS = ("trial_timeout", "sandbox", "python")
_SHOWN_LINES = 12


@dataclass(frozen=True)
class Calibration:
    suite: str
    tasks: Sequence[Json]

    @property
    def holds(self) -> bool:
        return all(task["holds"] for task in self.tasks)

    def to_dict(self) -> Json:
        return {"suite": self.suite, "holds": self.holds, "tasks": list(self.tasks)}

    def __repr__(self) -> str:
        lines, width = [], max(len(task["id"]) for task in self.tasks)
        for task in self.tasks:
            caught = ", ".join(fix["name"] for fix in task["wrong"])
            verdict = "holds" + (f", and catches {caught}" if caught else "")
            lines.append(f"{task['id']:{width}}  {verdict if task['holds'] else 'DOES NOT HOLD'}")
            lines += [f"    {line}" for fault in task["faults"] for line in fault.splitlines()[:_SHOWN_LINES]]
        held = sum(task["holds"] for task in self.tasks)
        return printable("\n".join([*lines, f"{self.suite}: {held} of {len(self.tasks)} tasks hold."]))


def judged(folder: Path, problem: Problem, files: Files, options: Json) -> list[Json]:
    """The verdicts of all of a problem's checks on a fresh copy with these files over it."""
    root, checks = folder / "workspace", []
    options = {name: (problem.options | options).get(name) for name in JUDGING_OPTIONS}
    if problem.check or problem.hidden:
        allow(folder, JUDGING_SECONDS + GRACE_SECONDS)
        problem.lay(root, files)
        checks += _checked(root, problem.check, hidden=problem.hidden_checks(folder / "hidden"), **options)
    if problem.hidden_commands:
        allow(folder, JUDGING_SECONDS + GRACE_SECONDS)
        problem.lay(root, files, problem.held_back)
        checks += [check | {"hidden": True} for check in _checked(root, problem.hidden_commands, **options)]
    return checks


def admitted(folder: Path, problem: Problem, files: Files, options: Json) -> tuple[Files, dict[str, str]]:
    """The part of a fix that leaves the checks alone and keeps to the scope, and why each other file does not.

    A session guards only the checks that it is given, and a policy with no gate is given none.
    """
    from nbsolve.plan import prepare
    from nbsolve.workspace.text import TextFile

    if problem.kind != "files":
        return files, {}
    problem.lay(root := folder / "workspace", problem.held_back if problem.hidden_commands else {})
    workspace = prepare(
        "",
        folder / "scratch",
        workspace=root,
        edit=problem.edit,
        check=[*problem.check, *problem.hidden_commands],
        hidden=problem.hidden_checks(folder / "hidden"),
        only_check=True,
        model="none",
        mode="auto",
        sandbox=options.get("sandbox"),
    ).procedure.workspace
    refused = {}
    for name, content in files.items():
        try:
            if not ((root / name).is_file() and (root / name).read_bytes() == content):
                workspace.edited({}, name, TextFile.decode(name, content).text)
        except ToolError as error:
            refused[name] = str(error)
        except (UnicodeError, SyntaxError):
            refused[name] = f"{name} is not text."
    return {name: content for name, content in files.items() if name not in refused}, refused


def _checked(root: Path, specs: Sequence[str], **options: Any) -> list[Json]:
    from nbsolve import api

    result = api.check(*specs, workspace=root, timeout=JUDGING_SECONDS, **options)
    checks: list[Json] = result.checks
    if result.status != "unchanged" and all(check["passed"] for check in checks):
        raise NbsolveError(f"The checks were not run: {result.reason or result.question}")
    return checks


def job(problem: Problem, options: Json) -> Job:
    return Job(_calibrate, (problem, options), JUDGING_SECONDS)


def _calibrate(folder: Path, problem: Problem, options: Json) -> Json:
    start, *wrong = (judged(folder, problem, files, options) for files in ({}, *problem.wrong.values()))
    reference = judged(folder, problem, problem.reference, options) if problem.reference else []
    faulty, faults = _failure("The start", start, problem.fails_with)
    faults += [f"The reference does not pass {_said(check)}" for check in reference if not check["passed"]]
    _, refused = admitted(folder, problem, problem.reference or {}, options)
    faults += [f"No session could make the reference's change: {reason}" for reason in refused.values()]
    fixes = []
    for name, checks in zip(problem.wrong, wrong, strict=True):
        found, more = _failure(f"The wrong fix {name}", checks, problem.wrong_fails_with.get(name, ""))
        fixes.append({"name": name, **found})
        faults += more
    visible = [check["detail"] for check in start if not (check["passed"] or check["hidden"])]
    return {
        "faulty_fails": faulty["fails"],
        "intended_reason": faulty["intended_reason"],
        "detail": faulty["detail"],
        "visible_failure": visible[0] if visible else None,
        "reference_passes": all(check["passed"] for check in reference) if reference else None,
        "wrong": fixes,
        "faults": faults,
    }


def record_of(name: str, outcome: Json) -> Json:
    """From what the job gave, or the error in its place."""
    if "error" in outcome:
        nothing = dict.fromkeys(("faulty_fails", "intended_reason", "reference_passes"), False)
        outcome = {
            **nothing,
            "detail": "",
            "visible_failure": None,
            "wrong": [],
            "faults": [outcome["error"]],
        }
    return {"id": name, "holds": not outcome["faults"], **outcome}


def _failure(subject: str, checks: Sequence[Json], pattern: str) -> tuple[Json, list[str]]:
    """How a variant fails, and what is amiss with that. A check that could not run has shown no fault."""
    failed = [check for check in checks if check["outcome"] == "failed"]
    intended = [check for check in failed if re.search(pattern, check["detail"])]
    unrun = [check for check in checks if check["outcome"] == "could not run"]
    if intended:
        faults = []
    elif failed:
        faults = [f"{subject} fails, but not with /{pattern}/, in {_said(check)}" for check in failed]
    else:
        faults = [f"{subject} could not run {_said(check)}" for check in unrun] or [f"{subject} passes."]
    detail = next((check["detail"] for check in (*intended, *failed)), "")
    return {"fails": bool(failed), "intended_reason": bool(intended), "detail": detail}, faults


def _said(check: Json) -> str:
    return f"{check['name']}:\n{check['detail']}"
