"""The sandbox's work on one operator, and the checks that are made of it."""

import shutil
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbsolve.errors import NbsolveError
from nbsolve.packs import Check, Edits, Json, Trials, Verdict
from nbsolve.packs.operator.tuning.remote import Remote, Subject
from nbsolve.packs.operator.tuning.request import Request
from nbsolve.packs.operator.tuning.steps import JOBS, step
from nbsolve.pool import open_pool
from nbsolve.views.tuning import duration, resources

KERNEL = "<kernel>"  # a candidate is a kernel's text, under this name, until it is chosen and delivered

_STEP_SECONDS = 120  # for one call of one candidate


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
        self._hot_spots: dict[str, list[Json]] = {}  # by a kernel's text
        self._subject: tuple[str, Path] = ("file", Path())
        self.remote: Remote | None = None
        self.nsys = None if request.is_spread else shutil.which("nsys")
        self.study: Json = {}
        self.kernels: dict[str, Kernel] = {}  # by text
        self.least_spills: int | None = None  # of the kernels that passed the proof

    @property
    def timed(self) -> bool:
        return bool(self.study["target"] != "interpreter")

    @contextmanager
    def opened(self, trials: Trials, sandbox: str | None) -> Iterator[None]:
        """Sends the example over while the sandbox imports torch. `sandbox` is the one asked for, if any."""
        request = self._request
        if not request.is_spread:
            trials.start(JOBS)
        if request.file:
            self._subject = "file", request.file
        else:
            from nbsolve.packs.operator.tuning.export import export

            trials.inputs.mkdir(parents=True, exist_ok=True)
            export(request, example := trials.inputs / "example")
            self._subject, torch = ("example", example), sys.modules["torch"]
            self._order = {
                "threads": torch.get_num_threads(),
                "default_dtype": str(torch.get_default_dtype()).removeprefix("torch."),
            }
        if not request.is_spread:
            yield
            return
        subject = Subject(*self._subject, self._subject[1].read_bytes(), trials.task.gpu, sandbox)
        with open_pool(request.workers, request.scheduler) as submit:
            self.remote = Remote(submit, subject, trials.tick)
            yield

    def examine(self, trials: Trials, seconds: float) -> None:
        """Learns the contract and the schedules."""
        wishes = {"backend": self._request.backend, "devices": sorted(self._request.devices)}
        self.study = self.ask(trials, "study", seconds, **wishes)
        self._order |= {name: self.study[name] for name in ("target", "entry", "threads")}

    def spread(self, kernels: Sequence[Kernel], limit: float) -> None:
        """Has a pool's workers do at once what the checks will ask of each kernel in turn."""
        if not (self.remote and self.timed):  # with no clock, the first kernel that passes is the last
            return
        has_gpus = self.study["target"] == "cuda"
        for kernel in kernels:
            orders = [{"step": "prove", **_proving(kernel)}]
            if has_gpus:
                racing = {"step": "prove", **_racing([kernel], limit, compile=False)}
                orders = [{"step": "ahead", "text": kernel.text}, *orders, racing]
            self.remote.send([self._order | order for order in orders], limit)
        if not has_gpus:
            self.remote.wait()  # workers may share their CPUs, so kernels are timed one at a time

    def add(self, kernel: Kernel) -> Edits:
        self.kernels.setdefault(kernel.text, kernel)
        return {KERNEL: kernel.text}

    def race(self, trials: Trials, kernels: Sequence[Kernel], limit: float, compile: bool = False) -> Json:
        """Times kernels that have been proved. A timed call's result is still checked."""
        report = self.ask(trials, "prove", limit, **_racing(kernels, limit, compile))
        if failure := report["rivals"].get("eager", {}).get("failure"):
            raise JobFailed(f"Your own code could not be timed. {failure}")
        return report

    def hot_spots(self, trials: Trials, kernel: Kernel) -> list[Json]:
        if kernel.text not in self._hot_spots:
            self._hot_spots[kernel.text] = []  # so that a failure is not met twice
            found = self.ask(trials, "profile", _STEP_SECONDS, nsys=self.nsys, text=kernel.text)
            self._hot_spots[kernel.text] = found["hot_spots"]
        return self._hot_spots[kernel.text]

    def ask(self, trials: Trials, name: str, limit: float, **order: Any) -> Json:
        """See `jobs` for the steps."""
        order, (kind, path) = self._order | {"step": name, **order}, self._subject
        report = (
            self.remote.report(order, limit)
            if self.remote
            else step(trials, order | {kind: str(path)}, limit)
        )
        if "error" in report:
            raise JobFailed(report["error"])
        return report


def _proving(kernel: Kernel) -> Json:
    return {"candidates": [vars(kernel)], "rivals": [], "patience": _STEP_SECONDS}


def _racing(kernels: Sequence[Kernel], limit: float, compile: bool) -> Json:
    return {
        "candidates": list(map(vars, kernels)),
        "rivals": ["eager", "copy", *(["compile"] if compile else [])],
        "cases": ["normal"],
        "patience": limit / 2 if compile else _STEP_SECONDS,
    }


class _KernelCheck(Check):
    def __init__(self, bench: Bench) -> None:
        self._bench = bench

    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        try:
            return self._judge(trials, self._bench.kernels[edits[KERNEL]], seconds)
        except JobFailed as failure:
            return Verdict("failed", str(failure), metrics={"passed": False})

    @abstractmethod
    def _judge(self, trials: Trials, kernel: Kernel, seconds: float) -> Verdict: ...


class Compiles(_KernelCheck):
    """Prunes Triton kernels by what they would need of a GPU, for the price of compiling them."""

    name = "compiles"
    behavioural = False

    def _judge(self, trials: Trials, kernel: Kernel, seconds: float) -> Verdict:
        launches = self._bench.ask(trials, "ahead", seconds, text=kernel.text)["launches"]
        needs = {
            name: max((launch[name] for launch in launches), default=0)
            for name in ("registers", "spills", "shared")
        }
        least, objection = self._bench.least_spills, ""
        if not all(launch["fits"] for launch in launches):
            objection = "Pruned, since it could not be launched."
        elif least is not None and needs["spills"] > least:
            objection = "Pruned, since it spills more than a kernel that passed."
        metrics = {**needs, "passed": not objection}
        return Verdict(
            "failed" if objection else "passed", f"{objection} {resources(needs)}".strip(), metrics=metrics
        )


class Proof(_KernelCheck):
    """`proved` hears of a pass at once, so that the first kernel is shown before it has been timed."""

    name = "proof"

    def __init__(self, bench: Bench, proved: Callable[[Kernel, Json], None]) -> None:
        super().__init__(bench)
        self._proved = proved

    def _judge(self, trials: Trials, kernel: Kernel, seconds: float) -> Verdict:
        [found] = self._bench.ask(trials, "prove", seconds, **_proving(kernel))["candidates"]
        if not found["passed"]:
            raise JobFailed(found["failure"])
        metrics = {"passed": True, "cases": found["cases"], "worst": found["worst"]}
        self._proved(kernel, metrics)
        detail = f"right on {len(found['cases'])} kinds of input"
        return Verdict("passed", detail, metrics=metrics, artifacts={"delivery": found["delivery"]})


class Timing(_KernelCheck):
    name = "timing"

    def _judge(self, trials: Trials, kernel: Kernel, seconds: float) -> Verdict:
        report = self._bench.race(trials, [kernel], seconds)
        if not (found := report["candidates"][0])["passed"]:
            raise JobFailed(found["failure"])
        metrics = times(found, report["rivals"])
        detail = f"right, {duration(metrics['seconds'])}, {metrics['speedup']:.2f}x eager"
        return Verdict("passed", detail, metrics=metrics)


def times(found: Json, rivals: Mapping[str, Json]) -> Json:
    """A candidate's time beside its rivals', all from the same rounds."""
    metrics = {name: rival["seconds"] for name, rival in rivals.items() if "seconds" in rival}
    for rival, name in (("eager", "speedup"), ("compile", "compile_speedup")):
        if rival in found["speedups"]:
            metrics[name] = found["speedups"][rival]["ratio"]
    return metrics | {
        "seconds": found["seconds"],
        "noise": found["noise"],
        "faster": "eager" in found["beats"],
    }
