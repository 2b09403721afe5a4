"""Which kernel is offered after the last timing. The sandbox's reports are written by hand."""

from concurrent.futures import Future
from contextlib import nullcontext

import psutil
import pytest
import torch

import nbsolve
from nbsolve import places
from nbsolve.checks import Trials
from nbsolve.errors import Cancelled
from nbsolve.packs.operator.tuning.bench import Bench
from nbsolve.packs.operator.tuning.procedure import Tuning

STUDY = {
    "entry": "fused",
    "threads": 1,
    "target": "cpu",
    "backend": "c",
    "key": "key",
    "notes": [],
    "refusal": None,
    "contract": {"maths": [], "arguments": [], "outputs": [], "device": "a CPU"},
    "schedules": [{"text": name, "vendor_calls": [], "schedule": name} for name in ("first", "second")],
}


def double(x):
    return x * 2


@pytest.fixture
def tune(monkeypatch):
    def tune(*last):
        """`last` has whom each finalist beats, or None for one that then fails."""

        def ask(bench, trials, step, limit, candidates=(), **order):
            if step == "study":
                return STUDY
            results = last if len(candidates) == 2 else [["eager"]]
            return {"candidates": list(map(entry, candidates, results)), "rivals": {"eager": {"seconds": 2}}}

        monkeypatch.setattr(Trials, "start", lambda trials, job: trials.policy)
        monkeypatch.setattr(Bench, "ask", ask)
        return nbsolve.tune(double, torch.ones(2), compile=False, model="none")

    return tune


def entry(kernel, beats):
    return {
        "passed": beats is not None,
        "failure": "It gave a wrong result.",
        "cases": ["normal"],
        "worst": 0,
        "delivery": {
            "text": "def tuned(f): ...\n",
            "decorator": "tuned",
            "target": "double",
            "is_method": False,
        },
        "seconds": 1,
        "noise": 0,
        "speedups": {"eager": {"ratio": 3 if kernel["schedule"] == "first" else 2}},
        "beats": beats,
    }


@pytest.mark.parametrize(
    ("first", "second", "winner"),
    [
        (["eager"], ["eager"], "first"),
        (["eager"], ["eager", "0"], "second"),
        ([], ["eager"], "second"),
        (None, ["eager"], "second"),
        (["eager"], None, "first"),
    ],
)
def test_the_first_schedule_stays_unless_it_is_beaten(tune, first, second, winner):
    result = tune(first, second)
    assert result.status == "verified", result.reason
    assert result.tuning["best"]["schedule"] == winner


def test_a_stop_does_not_bring_back_a_kernel_that_failed(tune, monkeypatch):
    def cancelled(*_):
        raise Cancelled("It was cancelled.")

    monkeypatch.setattr(Tuning, "_profile", cancelled)
    result = tune(None, ["eager"])
    assert (result.status, result.tuning["best"]["schedule"]) == ("cancelled", "second")


def test_a_schedule_that_cannot_be_remembered_is_still_verified(tune):
    (places.home() / "schedules").touch()
    assert tune(["eager"], ["eager"]).status == "verified"


@pytest.mark.parametrize(("threads", "load", "doubted"), [(2, 1e4, True), (2, 0, False), (1, 1e4, False)])
def test_threaded_times_on_a_busy_machine_are_doubted(tune, monkeypatch, threads, load, doubted):
    monkeypatch.setitem(STUDY, "threads", threads)
    monkeypatch.setattr(psutil, "getloadavg", lambda: (load, 0, 0))
    assert ("The machine was busy" in repr(tune(["eager"], ["eager"]))) == doubted
    assert (places.home() / "schedules").exists() != doubted


def test_with_gpus_each_schedule_is_one_job_and_all_are_sent_at_once(monkeypatch):
    def report(step, candidates=(), **order):
        return {
            "study": STUDY | {"target": "cuda", "backend": "triton"},
            "ahead": {"launches": []},
            "prove": {
                "candidates": [entry(each, ["eager"]) for each in candidates],
                "rivals": {"eager": {"seconds": 2}},
            },
        }[step]

    def submit(job):
        _, orders, _ = job.arguments
        jobs.append((job.gpu, [order["step"] for order in orders]))
        (future := Future()).set_result(
            {"sandbox": "landlock", "reports": [report(**each) for each in orders]}
        )
        return future

    jobs = []
    monkeypatch.setattr("nbsolve.packs.operator.tuning.bench.open_pool", lambda *_: nullcontext(submit))
    result = nbsolve.tune(double, torch.ones(2), backend="triton", compile=False, workers=2)
    assert result.status == "verified"
    assert jobs == [(True, steps) for steps in (["study"], *[["ahead", "prove", "prove"]] * 2, ["prove"])]
