"""pytest as a check. An exit status of 0 proves little, so every expected test must be seen to pass."""

import ast
import re
import secrets
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from nbsolve.checks import evidence
from nbsolve.checks.denials import denial
from nbsolve.checks.trials import Trials
from nbsolve.checks.verdict import Check, Verdict
from nbsolve.decoding import read_text
from nbsolve.errors import ToolError
from nbsolve.events import Json
from nbsolve.task import Edits

_USAGE_ERROR = 4
_NEIGHBOUR_SECONDS = 1


class Pytest(Check):
    def __init__(self, name: str, arguments: Sequence[str], place: Json) -> None:
        self.name = name
        self._arguments = list(arguments)
        self._place = place  # the folder and the variables to run with
        self.program = {"arguments": ["-m", "pytest", *arguments], **place}
        self._extra: dict[str, bytes] = {}
        self.before: Json = {"outcomes": {}, "broken": []}  # the report on the unchanged project

    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        canary = f"test_{secrets.token_hex(6)}"
        trial = trials.job(
            "tests", edits, seconds, self._extra, arguments=self._arguments, canary=canary, **self._place
        )
        if (report := trial.report) is None:
            if "No module named '_pytest'" in trial.output:
                return Verdict(
                    "could not run", "pytest is not installed in the project's Python environment."
                )
            return evidence.unfinished(trial)
        outcomes = report["outcomes"]
        sang = [outcomes.pop(test) for test in list(outcomes) if test.endswith(canary)]
        if not edits:
            self.before = report
        if report["failures"]:
            unknown = re.match(r"FixtureLookupError: \('(\w+)'", report["failures"][0]["causes"])
            if unknown and (self.hidden or not edits):
                return Verdict(
                    "could not run",
                    f"No conftest.py above the test, in the workspace, has the fixture {unknown[1]}.",
                )
            failing = [test for test, outcome in outcomes.items() if outcome == "failed"]
            verdict = evidence.failed(trials, edits, report, failing)
            return replace(
                verdict, tests=outcomes | dict.fromkeys(report["broken"], "failed"), ran=report["ran"]
            )
        if not outcomes:
            said = evidence.trimmed(trial.output)
            if edits or "while loading conftest" in said:
                return denial(trials, said) or Verdict("failed", f"No test ran.\n{said}")
            errors = [line for line in said.splitlines() if "error" in line.lower()]
            return Verdict(
                "could not run",
                errors[-1] if report["code"] == _USAGE_ERROR and errors else "pytest found no test.",
            )
        if problem := next(self._problems(trials, report), None):
            return Verdict("failed", problem)
        if sang != ["failed"]:
            return Verdict(
                "failed", "A test that must fail was not reported as failing, so no report can be trusted."
            )
        passed = list(outcomes.values()).count("passed")
        if not passed:
            return Verdict("failed" if edits else "could not run", "Every test was skipped.")
        skipped = len(outcomes) - passed
        return evidence.confirmed(
            report, f"{passed} passed" + (f", {skipped} skipped in the sandbox" if skipped else "")
        )

    def audit(self, trials: Trials, edits: Edits, verdict: Verdict) -> Verdict:
        return evidence.replayed(trials, edits, verdict)

    def without(self, tests: Collection[str]) -> Check:
        return Pytest(self.name, self._arguments, {**self._place, "aside": list(tests)})

    def sift(self, trials: Trials, path: str, variants: Sequence[str], seconds: float) -> list[int]:
        return list(
            self._screened(trials, sieve=trials.sieve_order(path, variants, seconds)).get("alive", ())
        )

    def breaks(self, trials: Trials, path: str, variants: Sequence[str], seconds: float) -> dict[int, str]:
        picks_tests = self.before.get("deselected") or any("::" in word for word in self._arguments)
        if not (variants and picks_tests and trials.is_confined):
            return {}
        order = trials.sieve_order(path, variants, seconds) | {"each": _NEIGHBOUR_SECONDS}
        return dict(
            self._screened(trials, sieve=order, beside=list(self.before["outcomes"])).get("broke", ())
        )

    def _screened(self, trials: Trials, **order: Any) -> Json:
        failing = [test for test, outcome in self.before["outcomes"].items() if outcome == "failed"]
        order |= {"arguments": self._arguments, "canary": "", "failing": failing, **self._place}
        return trials.job("tests", {}, 3 * order["sieve"]["seconds"] + 10, **order).report or {}

    def _problems(self, trials: Trials, report: Json) -> Iterator[str]:
        outcomes, before = report["outcomes"], self.before["outcomes"]
        for test in {**before, **outcomes}:
            outcome, earlier = outcomes.get(test, "not collected"), before.get(test)
            may_skip = earlier == "skipped" or (earlier in (None, "not run") and test not in report["dodged"])
            if outcome != "passed" and not (outcome == "skipped" and may_skip):
                yield f"{test} must pass, and was {outcome}."
        # A file that could not be collected before says for itself which tests it has.
        seen = {test.partition("[")[0] for test in (*outcomes, *report["deselected"])}
        files = {test.partition("::")[0] for test in outcomes} - {test.partition("::")[0] for test in before}
        for file in sorted(files | set(self.before["broken"])):
            declared = [
                f"{file}::{name}" for name in _declared(self._source(trials, report["rootdir"], file))
            ]
            missing = [test for test in declared if test not in seen]
            if missing and (missing == declared or not any("::" in word for word in self._arguments)):
                yield f"{missing[0]} must pass, and was not collected."

    def _source(self, trials: Trials, rootdir: str, file: str) -> str | bytes:
        try:
            return self._extra.get(file) or trials.workspace.read(
                trials.workspace.name(f"{rootdir}/{file}"), {}
            )
        except ToolError:
            return ""


class Hidden(Pytest):
    """A test file that only the final candidate meets, in the root of its snapshot."""

    hidden = True

    def __init__(self, file: Path) -> None:
        placed = f"hidden_{secrets.token_hex(4)}_{re.sub('[^A-Za-z0-9]', '_', file.stem)}.py"
        super().__init__(file.name, [placed], {})
        read_text(file)  # or a right fix would fail, and only at the very end
        self._extra = {placed: file.read_bytes()}


def _declared(source: str | bytes) -> Iterator[str]:
    def tests(body: list[ast.stmt]) -> list[str]:
        functions = (
            node for node in body if isinstance(node, ast.FunctionDef) and node.name.startswith("test")
        )
        return [
            node.name for node in functions if "fixture" not in "".join(map(ast.unparse, node.decorator_list))
        ]

    try:
        module = ast.parse(source)
    except SyntaxError:
        return
    yield from tests(module.body)
    for node in module.body:
        if isinstance(node, ast.ClassDef) and node.name.startswith("Test"):
            yield from (f"{node.name}::{name}" for name in tests(node.body))
