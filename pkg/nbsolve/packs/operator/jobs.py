"""The steps of `tune` that run in the sandbox, each in a fork of the trial server. JSON in, JSON out."""

import hashlib
import pickle
import platform
import re
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from nbsolve.errors import NbsolveError, UsageError
from nbsolve.packs.operator import c, compiler
from nbsolve.packs.operator.compiler import Program, Unsupported
from nbsolve.packs.operator.compiler.naming import Names, snake_case
from nbsolve.packs.operator.contract import contract
from nbsolve.packs.operator.delivery import deliver
from nbsolve.packs.operator.proof import job as proof
from nbsolve.packs.operator.proof import nsight
from nbsolve.packs.operator.proof.job import Example, Json
from nbsolve.packs.operator.proof.needs import SLAB_ELEMENTS, Needs, needs
from nbsolve.phrases import counted

_UNASKED_BYTES = 2 << 30  # a larger proof takes a CPU many minutes, so it must be asked for
_VENDORS = re.compile(r"(add|b|badd)?mm|convolution")

warm = cache(proof.warm)


def run(job: Json) -> Json:
    steps: dict[str, Callable[[Json], Json]] = {
        "study": _study,
        "ahead": _ahead,
        "prove": _prove,
        "profile": _profile,
    }
    if "threads" in job:
        torch.set_num_threads(job["threads"])
    if "default_dtype" in job:
        torch.set_default_dtype(getattr(torch, job["default_dtype"]))
    try:
        return steps[job["step"]](job)
    except NbsolveError as error:
        return {"error": str(error)}
    except Exception as error:  # the user's code and a model's can raise anything
        return {"error": f"{type(error).__name__}: {' '.join(str(error).split())[:600]}"}


def _study(job: Json) -> Json:
    """The contract, the device, and a kernel for each schedule."""
    example = _example(job)
    name = getattr(example.operator, "__name__", type(example.operator).__name__)
    entry = Names()(f"fused_{snake_case(name)}")  # in ASCII, for Triton
    study: Json = {"entry": entry, "threads": torch.get_num_threads(), "schedules": [], "refusal": None}
    try:
        program = compiler.record(*example)
    except Unsupported as refusal:
        return study | {"target": None, "contract": None, "refusal": _refusal(refusal)}
    target, notes = _target(job, program, example)
    backend, device = "c" if target == "cpu" else "triton", _device(target)
    kind = "cpu" if target == "cpu" else "cuda"
    deliver("pass", entry, program, *example[:2], kind, example.keywords)  # refuses what no guard could tell
    emitter = _emitter(backend)
    try:
        sources = {str(each): emitter.emit(program, each, entry) for each in emitter.schedules(program)}
    except Unsupported as refusal:
        study["refusal"], sources = _refusal(refusal), {}
    study["schedules"] = [
        {"text": source.text, "vendor_calls": source.vendor_calls, "schedule": schedule}
        for schedule, source in sources.items()
        if source.kernels
    ]
    ops = map(compiler.op_name, program.traced.graph.nodes)
    identity = (study["schedules"], device, torch.__version__)
    return study | {
        "target": target,
        "backend": backend,
        "notes": notes,
        "contract": contract(program, device),
        "vendor_calls": list(filter(_VENDORS.fullmatch, ops)),
        "key": hashlib.sha256(repr(identity).encode()).hexdigest(),
    }


def _ahead(job: Json) -> Json:
    launches = _emitter("triton").compile_ahead(job["text"], compiler.record(*_example(job)), job["entry"])
    return {"launches": [{**asdict(launch), "fits": launch.fits} for launch in launches]}


def _prove(job: Json) -> Json:
    candidates = [{**each, "entry": job["entry"]} for each in job["candidates"]]
    if job["target"] == "interpreter":
        candidates = [_miniature(each, compiler.record(*_example(job))) for each in candidates]
    return proof.run({**job, "candidates": candidates, "seconds": job["patience"]}, partial(_example, job))


def _profile(job: Json) -> Json:
    arguments = compiler.record(*_example(job)).arguments
    spots = nsight.profile(job["nsys"], job["text"], job["entry"], arguments, job["target"], job["threads"])
    return {"hot_spots": list(map(asdict, spots))}


def _miniature(candidate: Json, program: Program) -> Json:
    """The same schedule's kernel for the shrunk shapes. A model's kernel must suit both as it is."""
    if not candidate["schedule"]:
        return candidate
    triton, small = _emitter("triton"), compiler.shrink(program)
    schedule = next(each for each in triton.schedules(program) if str(each) == candidate["schedule"])
    source = triton.emit(small, triton.scaled(schedule, program, small), candidate["entry"])
    return {**candidate, "shrunk": source.text, "vendor_calls": source.vendor_calls}


def _example(job: Json) -> Example:
    if "example" in job:
        return Example(*pickle.loads(Path(job["example"]).read_bytes()))
    sys.path.insert(0, str(Path(job["file"]).parent))
    problem = compiler.load_problem(job["file"])
    return Example(problem.model, problem.inputs)


def _target(job: Json, program: Program, example: Example) -> tuple[str, list[str]]:
    """Where kernels are proved, and what the user should know of that. Only a device that holds them gets tensors."""

    def needed(device: str) -> tuple[Needs, str]:
        found = needs(program, compiler.slab(program, SLAB_ELEMENTS[device], *example), device)
        return found, f"A proof at these shapes takes about {max(found.gpu, found.host) / 1e9:,.1f} GB"

    undecided = job["backend"] == "auto" and job["devices"] == ["meta"]
    if job["backend"] == "c" or (job["backend"] == "auto" and "cuda" not in job["devices"] and not undecided):
        need, lack = needed("cpu")
        if need.host > job["memory"]:
            raise UsageError(f"{lack}, and trials have {job['memory'] / 1e9:,.1f} GB: use smaller inputs.")
        return "cpu", []
    if torch.cuda.is_available():
        need, lack = needed("cuda")
        if need.gpu <= torch.cuda.mem_get_info()[0] and need.host <= job["memory"]:
            return "cuda", []
        return "interpreter", [f"{lack}, which is more than is free."]
    if not undecided:
        return "interpreter", ["The sandbox cannot reach your GPU."] if "cuda" in job["devices"] else []
    need, lack = needed("cpu")
    if need.host <= min(job["memory"], _UNASKED_BYTES):
        return "cpu", []
    return "interpreter", [
        f"{lack}, so C was not tried{' (--backend c)' if need.host <= job['memory'] else ''}."
    ]


def _device(target: str) -> str:
    if target != "cpu":
        return torch.cuda.get_device_name() if target == "cuda" else "an NVIDIA GPU (compiled for sm_90)"
    facts = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", facts.read_text() if facts.exists() else "")
    threads = torch.get_num_threads()
    return f"{named[1] if named else platform.machine()}, {counted(threads, 'thread')}"


def _emitter(backend: str) -> Any:
    return c if backend == "c" else import_module("nbsolve.packs.operator.triton")


def _refusal(refusal: Unsupported) -> Json:
    return {
        "file": refusal.file,
        "line": refusal.line,
        "text": f"cannot lower {refusal.op}: {refusal.reason}",
    }
