"""The sandbox's work on one operator, and the two checks that are made of it."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nbsolve.checks import Check, Trials, Verdict
from nbsolve.errors import NbsolveError
from nbsolve.events import Json
from nbsolve.packs.operator.tuning.request import Request
from nbsolve.task import Edits
from nbsolve.views.tuning import duration

KERNEL = "<kernel>"  # a candidate is a kernel's text, under this name, until it is chosen and delivered

_JOBS = "nbsolve.packs.operator.jobs"
_STEP_SECONDS = 120  # for one call of one candidate
# A pool of compilers would start up beside the timed calls, and outlive the job.
_ENV = {"TORCHINDUCTOR_COMPILE_THREADS": "1"}


class JobFailed(NbsolveError):
    pass


@dataclass(frozen=True)
class Kernel:
    text: str
    vendor_calls: list[str]
    schedule: str = ""  # empty for a model's


class Bench:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._order: Json = {}
        self.study: Json = {}
        self.kernels: dict[str, Kernel] = {}  # by text
        self.least_spills: int | None = None  # of the kernels that passed the proof

    @property
    def timed(self) -> bool:
        return bool(self.study["target"] != "interpreter")

    def open(self, trials: Trials, seconds: float) -> None:
        """Sends the example over while the sandbox imports torch, and learns the contract and the schedules."""
        request = self._request
        trials.start(_JOBS)
        if request.file:
            self._order = {"file": str(request.file)}
        else:
            from nbsolve.packs.operator.tuning.export import export

            export(request, example := trials.inputs / "example")
            self._order = {"example": str(example), "threads": sys.modules["torch"].get_num_threads()}
        wishes = {"backend": request.backend, "devices": sorted(request.devices)}
        self.study = self.ask(trials, "study", seconds, **wishes, memory=trials.policy.memory)
        self._order |= {name: self.study[name] for name in ("target", "entry", "threads")}

    def add(self, kernel: Kernel) -> Edits:
        self.kernels.setdefault(kernel.text, kernel)
        return {KERNEL: kernel.text}

    def ask(self, trials: Trials, step: str, limit: float, **order: Any) -> Json:
        """See `jobs` for the steps."""
        trial = trials.job(_JOBS, {}, limit, step=step, env=_ENV, **self._order, **order)
        if trial.report is None:
            raise JobFailed(f"{trial.ending} {trial.output.rpartition(chr(10))[2]}".strip())
        if "error" in trial.report:
            raise JobFailed(trial.report["error"])
        return trial.report


class Compiles(Check):
    """Prunes Triton kernels by what they would need of a GPU, for the price of compiling them."""

    name = "compiles"
    behavioural = False

    def __init__(self, bench: Bench) -> None:
        self._bench = bench

    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        try:
            launches = self._bench.ask(trials, "ahead", seconds, text=edits[KERNEL])["launches"]
        except JobFailed as failure:
            return Verdict("failed", str(failure), metrics={"passed": False})
        needs = {
            name: max((launch[name] for launch in launches), default=0)
            for name in ("registers", "spills", "shared")
        }
        detail = (
            f"For sm_90 at the real shapes: {needs['registers']} registers, "
            f"{needs['shared']:,} bytes of shared memory, {needs['spills'] or 'no'} bytes spilt."
        )
        least, objection = self._bench.least_spills, ""
        if not all(launch["fits"] for launch in launches):
            objection = "Pruned, since it could not be launched."
        elif least is not None and needs["spills"] > least:
            objection = "Pruned, since it spills more than a kernel that passed."
        metrics = {**needs, "passed": not objection}
        return Verdict("failed" if objection else "passed", f"{objection} {detail}".strip(), metrics=metrics)


class Proof(Check):
    name = "proof"

    def __init__(self, bench: Bench) -> None:
        self._bench = bench

    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        candidates = [vars(self._bench.kernels[edits[KERNEL]])]
        try:
            report = self._bench.ask(
                trials, "prove", seconds, candidates=candidates, patience=min(seconds, _STEP_SECONDS)
            )
        except JobFailed as failure:
            return Verdict("failed", str(failure), metrics={"passed": False})
        [found] = report["candidates"]
        if not found["passed"]:
            return Verdict("failed", found["failure"], metrics={"passed": False})
        metrics = {"passed": True, "cases": found["cases"], "worst": found["worst"]}
        metrics |= times(found, report["rivals"])
        detail = "right in the interpreter"
        if "speedup" in metrics:
            detail = f"right, {duration(metrics['seconds'])}, {metrics['speedup']:.2f}x eager"
        elif "seconds" in metrics:
            return Verdict("failed", f"Eager was not timed. {report['rivals']['eager']['failure']}")
        return Verdict("passed", detail, metrics=metrics, artifacts={"delivery": found["delivery"]})


def times(found: Json, rivals: Mapping[str, Json]) -> Json:
    """A candidate's time beside its rivals', all from the same rounds. Empty if nothing was timed."""
    metrics = {name: found[name] for name in ("seconds", "noise") if name in found}
    metrics |= {name: rival["seconds"] for name, rival in rivals.items() if "seconds" in rival}
    for rival, prefix in (("eager", ""), ("compile", "compile_")):
        if gain := found.get("speedups", {}).get(rival):
            metrics |= {f"{prefix}speedup": gain["ratio"], f"{prefix}faster": rival in found["beats"]}
    return metrics
