"""The check that N steps equal k steps, a save, a new process, a resume and N-k steps."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import PurePath
from typing import Annotated, Literal

from pydantic import Field

from nbsolve.packs import Check, Edits, Json, Task, Trials, UsageError, Verdict
from nbsolve.packs.framework import plots
from nbsolve.packs.framework.divergence import (
    Divergence,
    Leg,
    alteration,
    divergence,
    placed,
    with_idle_generators,
)
from nbsolve.packs.framework.settings import Unfinished, job, script_line, words

MAX_STEPS = 10_000
_RESTARTS, _LAST_HASH_SEED = 3, 2**32 - 1
_NO_STEP = (
    "No training step was seen in the script's own process. If it found a finished run's "
    "checkpoint, name that with checkpoint=, and the check will start without it."
)
_SEEDING = (
    "So nothing can be said of its resume. Seed torch, numpy and random before anything draws from them, "
    "and let nothing depend on the time or on the order of a set."
)


class Resume(Check):
    def __init__(
        self,
        task: Task,
        script: str,
        resume: str = "",
        checkpoint: str = "",
        first: str = "",
        steps: Annotated[int, Field(ge=2, le=MAX_STEPS)] = 200,
        at: tuple[Annotated[int, Field(ge=1, lt=MAX_STEPS)], ...] = (),
        process: Literal["auto", "fork", "new"] = "auto",
        preserve: bool = True,
    ) -> None:
        self._script = script_line("script", script, task.root)["arguments"]
        self._resume, self._first = words("resume", resume), words("first", first)
        pattern = PurePath(checkpoint)
        if checkpoint and (pattern.is_absolute() or ".." in pattern.parts or not pattern.parts):
            raise UsageError(
                f"checkpoint must be a file, a folder or a pattern in the workspace, not {checkpoint!r}."
            )
        if first and at:
            raise UsageError("Give first or at, not both: each says where the run stops.")
        self._checkpoint, self._process, self._preserve = checkpoint, process, preserve
        self._at, self._steps = sorted(set(at)), max([steps, *(step + 1 for step in at)])
        self._original: tuple[Leg, Verdict] | None = None
        self._repeatable: bool | None = None  # whether two runs of the original are equal, once that is known

    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        try:
            straight = self._straight(trials, edits, seconds)
            verdict = _untrained(straight) or self._judged(trials, edits, seconds, straight)
            if not edits:
                self._original = straight, verdict
            elif verdict.passed and self._preserve:
                return self._altered(trials, seconds, straight) or verdict
        except Unfinished as unfinished:
            return unfinished.verdict
        return verdict

    def _straight(self, trials: Trials, edits: Edits, seconds: float, **order: int) -> Leg:
        whole = {"arguments": self._script, "enough": self._steps, "limit": MAX_STEPS}
        report = self._job(trials, edits, seconds, [whole | order])
        [leg] = report["legs"]
        if not leg["steps"]:
            raise Unfinished(Verdict("failed" if edits else "could not run", _NO_STEP))
        return Leg(leg | {"hashes": report["hashes"]})

    def _judged(self, trials: Trials, edits: Edits, seconds: float, straight: Leg) -> Verdict:
        # Forks share the hashes of strings, and so the order of their sets, as no two real runs do.
        hashes = self._process == "new" or (self._process == "auto" and straight.report["hashes"])
        try:
            legs = placed(straight, self._job(trials, edits, seconds, self._orders(straight, hashes))["legs"])
            verdict = self._compared(straight, legs)
            if verdict.passed and not hashes:
                return verdict
            again = self._straight(trials, edits, seconds, **{"hash_seed": _LAST_HASH_SEED} if hashes else {})
        except Unfinished as unfinished:
            return unfinished.verdict
        if chance := divergence(straight, again):
            return _not_deterministic(straight, again, chance)
        return verdict

    def _orders(self, straight: Leg, hashes: bool) -> list[Json]:
        """One run, which is killed after several of its checkpoints, so a resumed run's own saves are tested too."""
        resumed = {"arguments": [*self._script, *self._resume], "limit": straight.end + 1}
        orders: list[Json] = [
            resumed | {"stop": step} for step in ([] if self._first else self._stops(straight))
        ]
        orders = [*(orders or [{**resumed}]), resumed]
        orders[0]["arguments"] = [*self._script, *self._first]
        # One new interpreter is enough to have a checkpoint written under other hashes than it is read.
        for seed, order in enumerate(orders if self._process == "new" else orders[:hashes], 1):
            order["hash_seed"] = seed
        return orders

    def _compared(self, straight: Leg, legs: Sequence[Leg]) -> Verdict:
        if not legs[0].saves:
            return Verdict("failed", f"The run that was to be resumed saved no checkpoint. {self._saving}")
        if parted := divergence(straight, legs[0]):
            if not self._first:
                return _not_deterministic(straight, legs[0], parted)
            fault = (
                f"The run with first= differs at step {parted.step}, before any resume, first in: {parted.state}. "
                "Its arguments must only shorten the run."
            )
            return _failed(fault, straight, legs[:1], parted)
        straight = with_idle_generators(straight, legs[0])
        for count, leg in enumerate(legs[1:], 2):
            parted = divergence(straight, leg)
            if fault := _fault(straight, legs[:count], parted, last=count == len(legs)):
                return _failed(fault, straight, legs, parted)
        return _passed(straight, legs)

    def _stops(self, straight: Leg) -> list[int]:
        # A script may save other things too, such as its best model.
        names = {PurePath(word.rpartition("=")[2]).name for word in self._resume}
        named = [
            step
            for step, save in straight.saves.items()
            if names & {PurePath(file).name for file in save["files"]}
        ]
        usable = [step for step in named or straight.saves if step < straight.end]
        if not usable:
            remedy = 'If it saves only at its end, say how to stop it sooner, as in first="--epochs 1".'
            detail = (
                f"It saved no checkpoint before the last of its {straight.end} steps. {self._saving} {remedy}"
            )
            raise Unfinished(Verdict("failed", detail))
        if missing := [step for step in self._at if step not in usable]:
            detail = f"It saved no checkpoint to resume from after step {missing[0]}, only after {_listed(usable[:8])}."
            raise Unfinished(Verdict("failed", detail))
        spread = {usable[len(usable) * part // _RESTARTS] for part in range(_RESTARTS)}
        return self._at or sorted(spread)

    @property
    def _saving(self) -> str:
        if self._checkpoint:
            return f"Nothing was written to {self._checkpoint}."
        return "If it uses neither torch.save nor safetensors, name its file with checkpoint=."

    def _altered(self, trials: Trials, seconds: float, straight: Leg) -> Verdict | None:
        """Any run resumes well once dropout, shuffling and momentum are gone, so a repair must leave them be."""
        if not self._original:
            self.run(trials, {}, seconds)
        if not self._original:
            return None
        original, verdict = self._original
        if verdict.passed or _untrained(original) or not alteration(original, straight, repeatable=True):
            return None  # or the task is not to mend the resume
        if self._repeatable is None:
            known = verdict.metrics.get("deterministic")
            self._repeatable = bool(
                not divergence(original, self._straight(trials, {}, seconds)) if known is None else known
            )
        if not (how := alteration(original, straight, self._repeatable)):
            return None
        detail = (
            f"It resumes exactly, but the change alters the uninterrupted run: {how}. "
            "Change only what is saved and restored. (preserve=false allows this.)"
        )
        return Verdict("failed", detail)

    def _job(self, trials: Trials, edits: Edits, seconds: float, legs: Sequence[Json]) -> Json:
        return job(trials, "restarts", edits, seconds, legs=legs, checkpoint=self._checkpoint)


def _untrained(straight: Leg) -> Verdict | None:
    """Such a run would equal any other, however it was resumed."""
    steps = straight.steps
    if lost := next((number for number, step in enumerate(steps, 1) if step["NaN"]), None):
        fault = f"With no resume, its weights are NaN at step {lost}"
    elif len({held for step in steps for held in (step["trained"], step["updates"][""])}) == 1:
        fault = f"With no resume, none of its {straight.end} steps changes a weight"
    else:
        return None
    return Verdict("failed", f"{fault}, so nothing can be said of its resume.")


def _fault(straight: Leg, legs: Sequence[Leg], parted: Divergence | None, last: bool) -> str:
    """What is wrong with the newest of these processes."""
    leg, stopped = legs[-1], legs[-2].end
    opening = f"Resumed after step {stopped}{', for the second time or later' if len(legs) > 2 else ''}"
    if leg.steps and not leg.start:
        return f"{opening}, it starts from the initial weights. First state that differs: weights."
    if parted:
        return f"{opening}, it differs at step {parted.step}. First state that differs: {parted.state}."
    too_few = last and leg.report["finished"] and leg.end < straight.end
    too_many = straight.report["finished"] and leg.end > straight.end
    if too_few or too_many:
        ending = f"ends after step {leg.end}" if too_few else "goes on"
        whole = f"{straight.end}{'' if straight.report['finished'] else ' or more'}"
        return f"{opening}, it {ending}, though the whole run has {whole} steps. First state that differs: step count."
    if not leg.saves and (due := [step for step in straight.saves if leg.start < step < leg.end]):
        never = f"it never saves, though the whole run does after step {due[0]}"
        return f"{opening}, {never}. First state that differs: checkpoint."
    return ""


def _failed(
    fault: str, straight: Leg, legs: Sequence[Leg], parted: Divergence | None, deterministic: bool = True
) -> Verdict:
    metrics = {"steps": straight.end, "deterministic": int(deterministic)}
    if parted:
        metrics["first_different_step"] = parted.step
    detail = "\n".join([fault, *(parted.evidence() if parted else ())])
    figure = plots.restarts(straight, legs, parted, "interrupted" if deterministic else "second run")
    return Verdict("failed", detail, metrics=metrics, plots=[figure])


def _not_deterministic(straight: Leg, other: Leg, parted: Divergence) -> Verdict:
    fault = (
        f"The script is not deterministic: with no resume, two runs differ at step {parted.step}, "
        f"first in: {parted.state}. {_SEEDING}"
    )
    return _failed(fault, straight, [other], parted, deterministic=False)


def _passed(straight: Leg, legs: Sequence[Leg]) -> Verdict:
    if len(legs) < 2 or not any(leg.steps for leg in legs[1:]):
        return Verdict("failed", "No step was left to take after the checkpoint, so no resume was tested.")
    stops = [leg.end for leg in legs[:-1]]
    weaknesses = (
        [] if straight.report["finished"] else [f"Only the first {straight.end} steps were compared."]
    )
    weaknesses += [
        f"Stopped after step {earlier.end}, it went back to step {later.start}, and not to its newest checkpoint."
        for earlier, later in pairwise(legs)
        if later.start < earlier.end
    ][:1]
    return Verdict(
        "passed",
        f"{straight.end} steps are equal, bit for bit, with a restart after step {_listed(stops)}",
        tuple(weaknesses),
        metrics={"steps": straight.end, "restarts": len(stops), "deterministic": 1},
        plots=[plots.restarts(straight, legs, None, "interrupted")],
    )


def _listed(steps: Sequence[int]) -> str:
    *others, last = map(str, steps)
    return f"{', '.join(others)} and {last}" if others else last
