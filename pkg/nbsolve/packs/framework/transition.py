"""The check that code takes the same steps as a reference: the same outputs, gradients and updates."""

from dataclasses import asdict
from typing import Annotated

from pydantic import Field

from nbsolve.packs import Check, Edits, Json, Task, Trials, UsageError, Verdict
from nbsolve.packs.framework import plots
from nbsolve.packs.framework.settings import (
    Target,
    Unfinished,
    expression,
    is_target,
    job,
    script_line,
    target,
)

_MAX_LISTED = 5


class Transition(Check):
    def __init__(
        self,
        task: Task,
        code: str,
        reference: str,
        inputs: str = "",
        steps: Annotated[int, Field(ge=1, le=200)] = 6,
        seed: Annotated[int, Field(ge=0, le=1_000_000)] = 0,
        tolerance: Annotated[float, Field(gt=0, lt=1)] | None = None,
    ) -> None:
        self._script = not is_target(code)
        if self._script == is_target(reference):
            raise UsageError("code and reference must both be scripts, or both be FILE.py:EXPRESSION.")
        if self._script and inputs:
            raise UsageError("A script makes its own inputs, so it takes no inputs=.")
        self._tolerance = tolerance
        self._order: Json = {"steps": steps, "seed": seed}
        self._wanted: Json | None = None
        if self._script:
            self._code = script_line("code", code, task.root)
            self._reference = script_line("reference", reference, task.root, anywhere=True)
            own = self._code["arguments"][:1]
            theirs = [] if "source" in self._reference else self._reference["arguments"][:1]
        else:
            subject, model = (
                target("code", code, task.root, must_exist=False),
                target("reference", reference, task.root),
            )
            data = _inputs(inputs, task)
            self._code, self._reference = {"code": asdict(subject)}, {"code": asdict(model)}
            self._order["inputs"] = asdict(data) if data else None
            own, theirs = subject.files, [*model.files, *(data.files if data else ())]
        self.trusted = [file for file in theirs if file not in (*own, "-m")]

    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        try:
            wanted = self._wanted = self._wanted or self._expected(trials, seconds)
        except Unfinished as unfinished:
            detail = f"The reference gives nothing to compare with.\n{unfinished.verdict.detail}"
            return Verdict("could not run", detail, needs=unfinished.verdict.needs)
        try:
            told = {"sample": wanted["sample"], "names": wanted["names"]}
            found = job(trials, "stepping", edits, seconds, **self._code, **self._order, **told)
        except Unfinished as unfinished:
            return unfinished.verdict
        return self._verdict(wanted, found)

    def _expected(self, trials: Trials, seconds: float) -> Json:
        """From the unchanged workspace, in a process that no candidate has run in."""
        from nbsolve.packs.framework.closeness import undefined

        report = job(trials, "stepping", {}, seconds, **self._reference, **self._order)
        if not any(
            step.get("outputs") or (step["updates"] and "buffers" not in step) for step in report["steps"]
        ):
            raise Unfinished(
                Verdict("failed", "It returns no tensor, and takes no step of a torch.optim optimiser.")
            )
        if 1 in (shares := undefined(report)):
            detail = (
                f"At step {shares.index(1) + 1} it gives only NaN. Choose inputs for which it is defined."
            )
            raise Unfinished(Verdict("failed", detail))
        return report

    def _verdict(self, wanted: Json, found: Json) -> Verdict:
        from nbsolve.packs.framework.closeness import KINDS, gaps, undefined

        measured = list(gaps(wanted, found, self._tolerance, self._script))
        wrong = [gap for gap in measured if gap.excess > 1]
        steps = len(wanted["steps"])
        metrics = {"steps": steps, "tensors": len(measured), "tensors_off": len(wrong)}
        figures = [plots.transitions(measured, wrong[0] if wrong else None)] if measured else []
        if wrong:
            first = wrong[0]
            alike = [gap for gap in wrong if (gap.step, gap.kind) == (first.step, first.kind)]
            mode = (
                ", in eval mode,"
                if 1 < first.step == steps and "buffers" in wanted["steps"][0] and wanted["names"]
                else ""
            )
            earlier = [
                kind for kind in KINDS[: KINDS.index(first.kind)] if any(gap.kind == kind for gap in measured)
            ]
            lines = [
                f"Step {first.step} of {steps}{mode} differs from the reference, first in: {first.kind}.",
                *(f"- {gap.name}: {gap.text}" for gap in alike[:_MAX_LISTED]),
                *([f"Its {' and '.join(earlier)} agree."] if earlier else []),
            ]
            metrics["first_different_step"] = first.step
            return Verdict("failed", "\n".join(lines), metrics=metrics, plots=figures)
        if len(found["steps"]) != steps:
            return Verdict("failed", f"It takes {len(found['steps'])} steps, and the reference {steps}.")
        sampled = any(
            each and each["norm"] is not None
            for kind in wanted["steps"][0].values()
            for each in kind.values()
        )
        weaknesses = (
            [f"Of a large tensor, only {wanted['sample']} values and the norm were compared."]
            if sampled
            else []
        )
        if any(shares := undefined(wanted)):
            weaknesses.append(f"Up to {max(shares):.0%} of a step's values are NaN, in both.")
        detail = f"{len(measured)} tensors in {steps} steps agree with the reference's"
        return Verdict("passed", detail, tuple(weaknesses), metrics=metrics, plots=figures)


def _inputs(text: str, task: Task) -> Target | None:
    """With no file or module, the expression has torch's names."""
    if is_target(text):
        return target("inputs", text, task.root)
    return Target("torch", expression("inputs", text)) if text else None
