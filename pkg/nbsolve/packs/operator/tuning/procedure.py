"""Carries a tuning task to its end: the sources of kernels, the way to choose one, and what is offered."""

import json
import linecache
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from nbsolve import places
from nbsolve.agent.prompts import Opening, is_small
from nbsolve.errors import ModelError, OutOfBudget
from nbsolve.packs import (
    CELL,
    Attempt,
    Batches,
    Candidate,
    Cell,
    Choice,
    Ending,
    Json,
    Kit,
    Procedure,
    Run,
    Source,
    Status,
    Task,
    proposal_of,
    search,
)
from nbsolve.packs.operator.edit import Delivery, unwrapping
from nbsolve.packs.operator.tuning.bench import (
    KERNEL,
    Bench,
    Compiles,
    JobFailed,
    Kernel,
    Proof,
    Timing,
    times,
)
from nbsolve.packs.operator.tuning.placing import beyond_the_cell, home_of, placed
from nbsolve.packs.operator.tuning.request import Request
from nbsolve.packs.operator.tuning.variants import BLANK_REQUEST, variants
from nbsolve.views import tuning as words

_CALLS, _TRIAL_SECONDS = 4, 900
_ALREADY_BEST = "The baseline is already best"
_BUSY = (
    "The machine was busy, which can slow torch's threads a hundredfold. "
    "Do not trust these times: tune again on a quiet one, or with one thread."
)


class Tuning(Procedure):
    def __init__(self, request: Request, task: Task, kit: Kit) -> None:
        super().__init__(_adapted(task, request), kit)
        self.request, self._bench = request, Bench(request)
        self._cache, self._home = places.home() / "schedules", home_of(request, self.workspace)
        self.route, self.arguments = ("operator", [request.reason]), {"tune": request.settings}
        self.guidance = ""
        self._dropped: list[Kernel] = []  # they passed, and then failed in the last timing
        self.allow_calls(_CALLS)
        self.sources: dict[str, Source] = {"lowering": self._schedules}
        if kit.model and not is_small(kit.model):
            self.sources["model"] = self._variants
        no_model = "The embedded model is too small to write kernels." if kit.model else "The model is none."
        self.consider("operator pack", True, "The operator and its inputs are at hand.")
        self.consider("lowering", True, "It costs no call.")
        self.consider("model", "model" in self.sources, "It is asked once the schedules are tried.", no_model)
        self.consider(
            "Nsight Systems",
            bool(self._bench.nsys),
            "It profiles the best kernel.",
            "It is not run on workers." if request.is_spread else "nsys is not on the path.",
        )
        alone = "They were not asked for (--workers, --scheduler)."
        self.consider("workers", request.is_spread, "They try the schedules at once.", alone)
        self.consider("torch.compile", request.compile, "It is timed last.", "It was turned off.")
        self.consider(
            "live variables", not request.file, "The operator is in this process.", "It is in a file."
        )

    @property
    def outline(self) -> Json:
        path = "short" if "model" in self.sources else "model-free"
        return {"path": path, "edit": [self._home or "the cell"], "checks": ["proof", "timing"]}

    def opening(self, surroundings: Mapping[str, str] = {}) -> Opening:
        return Opening(BLANK_REQUEST, {})  # the rest is known once the code is traced

    def load(self, proposal: Json | None) -> Callable[..., Any]:
        return self.request.loaded(proposal and proposal.get("delivery"))

    def carry(self, run: Run) -> Ending:
        run.mark("operator pack", "activated")
        run.activity("Reading the operator")
        with self._bench.opened(run.trials, run.session.state.arguments.get("sandbox")):
            self._bench.examine(run.trials, _trial_seconds(run))
            return self._tuned(run)

    def _tuned(self, run: Run) -> Ending:
        study = self._bench.study
        refusal = _located(run, study["refusal"])
        if not study["contract"]:
            return Ending("failed", refusal)
        run.session.log(
            "finding",
            **{name: study[name] for name in ("contract", "backend", "target", "notes")},
            refusal=refusal,
        )
        if remote := self._bench.remote:
            run.mark("workers", "activated")
            _note(run, f"The kernels ran on workers, whose sandbox is {', '.join(sorted(remote.sandboxes))}.")
        if not (study["schedules"] or refusal):
            kept = ", ".join(study["vendor_calls"])
            return Ending(
                "unchanged", f"{_ALREADY_BEST}: there is nothing to fuse{f' with {kept}' if kept else ''}."
            )
        run.checks = [
            *([Compiles(self._bench)] if study["backend"] == "triton" else []),
            Proof(self._bench, partial(_announce, run)),
            *([Timing(self._bench)] if self._bench.timed else []),
        ]
        if not (choice := search(run, self.sources, lambda more: self._choose(run, more))):
            hint = (
                " A capable model could be asked for a kernel (--model)."
                if "model" not in self.sources
                else ""
            )
            run.session.log("finding", best=None)
            checks = run.records(run.attempts[-1]) if run.attempts else ()
            return Ending(
                "failed", refusal + hint if refusal else "No kernel passed the proof.", checks=checks
            )
        [best] = choice.attempts
        if not self._bench.timed:
            return self._offer(run, best, "verified", choice.remark)
        if _is_crowded(study):
            _note(run, _BUSY)
        elif best.candidate.origin == "lowering":
            self._remember(best.candidate.note)
        if not _shown(run).get("faster"):
            reason = f"{_ALREADY_BEST}: no kernel beat it by more than the noise."
            return Ending("unchanged", reason, checks=run.records(best))
        self._profile(run, best)
        return self._offer(run, best, "verified", choice.remark)

    def stopped(self, run: Run, status: Status, reason: str) -> Ending:
        """A kernel that was verified before the stop is still on offer."""
        ranked = [one for one in _ranked(run) if self._kernel(one) not in self._dropped]
        if ranked and ranked[0].metrics.get("faster", True):
            _show(run, self._kernel(ranked[0]), ranked[0].metrics)
            return self._offer(run, ranked[0], status, reason)
        return Ending(status, reason, checks=run.records(run.attempts[-1]) if run.attempts else ())

    def _schedules(self, run: Run) -> Batches:
        kernels = [Kernel(**each) for each in self._bench.study["schedules"]]
        if not (known := self._remembered()):
            self._bench.spread(kernels, _trial_seconds(run))
        for kernel in sorted(kernels, key=lambda kernel: kernel.schedule != known):
            yield [Candidate(self._bench.add(kernel), "lowering", kernel.schedule)]
            if kernel.schedule == known and run.attempts[-1].passed:
                run.session.log("finding", cached=True)
                return

    def _variants(self, run: Run) -> Batches:
        try:
            best = next(iter(_ranked(run)), None)
            yield from variants(run, self._bench, best, self._profile(run, best) if best else [])
        except (ModelError, OutOfBudget) as error:
            if not _ranked(run):
                raise
            run.tick()  # time that has run out ends the task, and not only the model's turn
            _note(run, f"The model stopped: {error}")

    def _choose(self, run: Run, more: bool) -> Choice | None:
        if not (ranked := _ranked(run)):
            if run.session.state.findings.get("best"):  # it was announced, and then failed while being timed
                run.session.log("finding", best=None)
            return None
        self._bench.least_spills = min(attempt.metrics.get("spills", 0) for attempt in ranked)
        _show(run, self._kernel(ranked[0]), ranked[0].metrics)
        if not self._bench.timed:  # with no clock, nothing says that a later kernel is better
            return Choice(ranked[:1], remark="No GPU time was measured.")
        return None if more else self._final(run, ranked)

    def _final(self, run: Run, ranked: list[Attempt]) -> Choice | None:
        """The leaders run again, side by side: the best of many noisy times flatters its holder."""
        finalists = _finalists(run, ranked)
        if len(finalists) == 1 and not self.request.compile:
            return Choice(finalists)
        if self.request.compile:
            run.mark("torch.compile", "activated")
        run.activity(
            "Timing the best kernels again" + (", beside torch.compile" if self.request.compile else "")
        )
        kernels = list(map(self._kernel, finalists))
        try:
            report = self._bench.race(run.trials, kernels, _trial_seconds(run), self.request.compile)
        except JobFailed as failure:
            _note(run, f"The last timing did not finish. {failure}")
            return Choice(ranked[:1])
        found = {place: each for place, each in enumerate(report["candidates"]) if each["passed"]}
        for kernel, each in zip(kernels, report["candidates"], strict=True):
            if not each["passed"]:
                self._dropped.append(kernel)
                _note(run, f"A kernel was dropped in the last timing. {each['failure']}")
        if not found:
            return None
        winner = _winner({place: each["beats"] for place, each in found.items()})
        compiled = report["rivals"].get("compile", {})
        if "seconds" in compiled:
            run.mark("torch.compile", "delivered")
            run.session.log("finding", compile_wait=compiled["first_call"])
        elif compiled:
            _note(run, f"torch.compile could not be timed. {compiled['failure']}")
        metrics = finalists[winner].metrics | times(found[winner], report["rivals"])
        _show(run, kernels[winner], metrics | {"final": True})
        return Choice([finalists[winner]])

    def _profile(self, run: Run, attempt: Attempt) -> list[Json]:
        """The hot spots of the kernel that is on show, which are then shown with it."""
        if not (self._bench.nsys and self._bench.timed):
            return []
        if run.session.state.plan["sandbox"] != "none":
            _note(
                run,
                "Nsight Systems was not run: it needs perf events and a writable /tmp, which the sandbox denies.",
            )
            return []
        run.mark("Nsight Systems", "activated")
        run.activity("Profiling with Nsight Systems")
        try:
            spots = self._bench.hot_spots(run.trials, self._kernel(attempt))
        except JobFailed as failure:
            _note(run, f"Nsight Systems gave no hot spots. {failure}")
            return []
        if spots:
            run.mark("Nsight Systems", "delivered")
            run.session.log("finding", best=_shown(run) | {"hot_spots": spots})
        return spots

    def _kernel(self, attempt: Attempt) -> Kernel:
        return self._bench.kernels[attempt.candidate.edits[KERNEL]]

    def _offer(self, run: Run, attempt: Attempt, status: Status, reason: str) -> Ending:
        [delivery] = [verdict.artifacts["delivery"] for _, verdict in attempt.verdicts if verdict.artifacts]
        edits = placed(self.request, run.workspace, self._home, delivery)
        proposal = proposal_of(run, replace(attempt, candidate=replace(attempt.candidate, edits=edits)))
        if CELL in edits and (advice := beyond_the_cell(self.request, delivery)):
            _note(run, advice)
        caveats = words.caveats(run.session.state.findings)
        proposal |= {
            "code": edits.get(CELL, delivery["text"]),
            "remainder": edits.get(CELL),
            "delivery": delivery,
            "unwrapping": unwrapping(edits.get(CELL, ""), Delivery(**delivery)),
            "artifacts": {},
            "evidence": {"strength": "weaker" if caveats else "strong", "caveats": caveats},
        }
        for capability in ("operator pack", attempt.candidate.source):
            run.mark(capability, "delivered")
        return Ending(status, reason or words.gain(_shown(run)), [proposal], 0)

    def _remembered(self) -> str | None:
        with suppress(OSError, ValueError):
            return str(json.loads((self._cache / self._bench.study["key"]).read_bytes()))
        return None

    def _remember(self, schedule: str) -> None:
        with suppress(OSError):  # the kernel is worth more than the shortcut
            self._cache.mkdir(exist_ok=True)
            (self._cache / self._bench.study["key"]).write_text(json.dumps(schedule))


def _adapted(task: Task, request: Request) -> Task:
    """With no write scope, no project is copied: trials change no file."""
    return replace(
        task,
        goal=task.goal or f"tune {request.name}",
        edit=(),
        read=(*task.read, *filter(None, [request.file])),
        gpu=request.backend == "triton" or (request.backend == "auto" and request.devices != {"cpu"}),
        cell=None if request.file else task.cell or Cell("", {}),
        budget=replace(task.budget, trial_seconds=task.budget.trial_seconds or _TRIAL_SECONDS),
    )


def _ranked(run: Run) -> list[Attempt]:
    """Those that passed: first the ones that beat eager, and the quickest first."""
    passed = {id(attempt): attempt for attempt in run.attempts if attempt.passed}.values()
    return sorted(passed, key=lambda one: (not one.metrics.get("faster"), -one.metrics.get("speedup", 0)))


def _finalists(run: Run, ranked: list[Attempt]) -> list[Attempt]:
    """The holder, and the one that must beat it by more than the noise: a model's kernel, or another schedule."""
    lowered = [one for one in ranked if one.candidate.origin == "lowering"]
    if written := [one for one in ranked if one.candidate.origin == "model"]:
        return [*lowered[:1], written[0]]
    guess = next(one for one in run.attempts if one.passed)
    return [guess, *[one for one in lowered if one is not guess][:1]]


def _winner(beats: Mapping[int, list[str]]) -> int:
    """The holder stays, unless the other finalist beats it, or is alone in beating eager."""
    if len(beats) == 1:
        return next(iter(beats))
    return int("0" in beats[1] or ("eager" in beats[1] and "eager" not in beats[0]))


def _is_crowded(study: Json) -> bool:
    """Whether CPU threads had to wait for cores. Each op then waits for the last of them, and eager has many ops."""
    is_threaded = study["target"] == "cpu" and study["threads"] > 1
    return bool(is_threaded and psutil.getloadavg()[0] > 1.5 * (psutil.cpu_count() or 1))


def _announce(run: Run, kernel: Kernel, metrics: Json) -> None:
    state = run.session.state
    if not state.findings.get("best"):
        run.session.log("finding", first_verified=time.time() - state.started)
        _show(run, kernel, metrics)
        run.activity("The first kernel is verified")


def _note(run: Run, text: str) -> None:
    run.session.log("finding", notes=list(dict.fromkeys([*run.session.state.findings["notes"], text])))


def _show(run: Run, kernel: Kernel, metrics: Json) -> None:
    best = {**vars(kernel), "origin": "lowering" if kernel.schedule else "model", **metrics}
    shown = run.session.state.findings.get("best") or {}
    if shown.get("text") == kernel.text and "hot_spots" in shown:
        best["hot_spots"] = shown["hot_spots"]
    if best != shown:
        run.session.log("finding", best=best)


def _shown(run: Run) -> Json:
    return dict(run.session.state.findings["best"])


def _trial_seconds(run: Run) -> float:
    return run.task.budget.trial_seconds or _TRIAL_SECONDS


def _located(run: Run, refusal: Json | None) -> str:
    """With the line's own text, since a cell's file name means nothing to its author."""
    if not refusal:
        return ""
    name, file = refusal["file"], Path(refusal["file"])
    linecache.checkcache(name)
    is_shown = run.task.cell or run.trials.policy.view.shows(file)  # a file's code could name any other
    line = linecache.getline(name, refusal["line"]).strip() if is_shown else ""
    place = "Line" if file.stem.isdecimal() else f"{file.name}, line"
    where = f"{place} {refusal['line']}{f', `{line}`' if line else ''}: " if refusal["line"] else ""
    return f"{where}{refusal['text']}."
