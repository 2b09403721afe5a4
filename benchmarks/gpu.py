"""Proves and times generated kernels on a GPU, against eager and torch.compile. See docs/packs/kernel-proof.md.

    python benchmarks/gpu.py results.json [--kernelbench PATH/TO/KernelBench]

One run is one slice of time. Run it again with the same file to go on.
"""

import argparse
import json
import math
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
import zlib
from contextlib import suppress
from fnmatch import fnmatch
from functools import partial
from importlib import import_module
from multiprocessing.connection import wait
from pathlib import Path
from statistics import geometric_mean
from types import ModuleType

import torch
import torch.nn.functional as F

# The checkout's own pack, without the `packs` module above it, which imports the rest of the agent.
PKG = Path(__file__).resolve().parents[1] / "pkg"
sys.path.insert(0, str(PKG))
sys.modules.setdefault("nbsolve.packs", ModuleType("nbsolve.packs")).__path__ = [str(PKG / "nbsolve/packs")]

from nbsolve.errors import NbsolveError  # noqa: E402
from nbsolve.packs.operator import compiler, delivery, proof  # noqa: E402
from nbsolve.packs.operator.proof import contestants, job, needs, worker  # noqa: E402

BACKENDS = {"cuda": "nbsolve.packs.operator.triton", "cpu": "nbsolve.packs.operator.c"}
SETTINGS = ("target", "megabytes", "schedules", "no_compile")  # results under other values do not mix
FOCUS = ("pooling", "depthwise", "strided norm")
FAMILIES = {  # by level and number
    "pooling": {"level1": range(41, 47)},
    "depthwise": {"level1": range(82, 87)},
    "strided norm": {"level1": (33, 36)},
    "degenerate": {"level2": (23, 80, 83, 14, 18, 42, 44, 51)},  # three are constant, and five collapse
}
MAPS, ROWS = (512, 64, 56, 56), (16384, 4096)


def depthwise_silu(x, w):
    return F.silu(F.conv2d(x, w, padding=1, groups=64))


def channel_norm(x):
    return (x - x.mean(1, keepdim=True)) * torch.rsqrt(x.var(1, keepdim=True, correction=0) + 1e-6)


OWN = {  # the family, the operator, its dtype and the shapes of its inputs
    "own/max_pool": ("pooling", lambda x: F.max_pool2d(x, 3, 2, 1), torch.float32, [MAPS]),
    "own/depthwise_silu": ("depthwise", depthwise_silu, torch.float32, [MAPS, (64, 1, 3, 3)]),
    "own/channel_norm": ("strided norm", channel_norm, torch.float32, [MAPS]),
    "own/rms_norm_bf16": ("other", lambda x, w: F.rms_norm(x, w.shape, w), torch.bfloat16, [ROWS, (4096,)]),
    "own/linear_gelu_fp16": ("other", lambda x, w: F.gelu(x @ w.T), torch.float16, [ROWS, (1024, 4096)]),
}


def cases(folder):
    """The most valuable first. The bulk is shuffled, so that as much of it as gets done is a fair sample."""
    found = []
    for path in folder.glob("level[12]/*.py") if folder else ():
        level, number = path.parent.name, int(path.stem.partition("_")[0])
        family = next((name for name, among in FAMILIES.items() if number in among.get(level, ())), "other")
        found.append({"name": f"{level}/{path.stem}", "family": family})
    rank = dict.fromkeys(FOCUS, 0) | {"other": 1, "degenerate": 2}
    found.sort(key=lambda case: (rank[case["family"]], zlib.crc32(case["name"].encode())))
    return [*({"name": name, "family": family} for name, (family, *_) in OWN.items()), *found]


def example(options, case):
    """The operator and its inputs, on the meta device and with the case's batch once it has one."""
    if case["name"] in OWN:
        _, operator, dtype, shapes = OWN[case["name"]]
        inputs = [torch.empty(shape, dtype=dtype, device="meta") for shape in shapes]
    else:
        problem = compiler.load_problem(options.kernelbench / f"{case['name']}.py")
        operator, inputs = problem.model, problem.inputs
    return operator, rebatched(inputs, case["batch"]) if "batch" in case else inputs


def rebatched(inputs, batch):
    def cut(each):
        batched = torch.is_tensor(each) and each.shape[:1] == inputs[0].shape[:1]
        return each.new_empty((batch, *each.shape[1:])) if batched else each

    return inputs if batch == len(inputs[0]) else [*map(cut, inputs)]


def fitted(operator, inputs, limit):
    """Halves the batch until the data fits, since a proof holds it many times over. Returns the program."""
    program = compiler.capture(operator, inputs)
    with suppress(compiler.Unsupported):  # the first dimension is no batch
        while data_bytes(program) > limit and (batch := len(program.tensors[0]) // 2):
            program = compiler.capture(operator, rebatched(inputs, batch))
    return program


def data_bytes(program):
    """What grows with the batch: the inputs and outputs, or half of the largest temporary if that is more."""
    batch = program.arguments[0].shape[:1]
    ends = [each for each in program.arguments[: program.inputs] if each.shape[:1] == batch]
    values = [node.meta.get("val") for node in program.traced.graph.nodes]
    temporaries = [each.nbytes // 2 for each in values if torch.is_tensor(each) and each.shape[:1] == batch]
    return max(sum(each.numel * each.dtype.itemsize for each in (*ends, *program.outputs)), *temporaries)


def build(options, case):
    """Emits the schedules, and runs each and torch.compile once, which fills the compilers' caches."""
    operator, inputs = example(options, case)
    program, backend = (
        fitted(operator, inputs, options.megabytes * 1e6),
        import_module(BACKENDS[options.target]),
    )
    batch, tensors = len(program.tensors[0]), drawn(options, program)
    sources = ((str(each), backend.emit(program, each, "fused")) for each in backend.schedules(program))
    candidates, rejected = {}, {}
    for schedule, source in [each for each in sources if each[1].kernels][: options.schedules]:
        try:
            clocked(options, partial(delivery.execute(source.text)["fused"], *tensors), 1)
            candidates[schedule] = {
                "text": source.text,
                "entry": "fused",
                "vendor_calls": source.vendor_calls,
            }
        except Exception as error:
            rejected[schedule] = described(error)
    if not candidates:
        return {"failure": next(iter(rejected.values()), "no schedule has a kernel"), "rejected": rejected}
    if not options.no_compile:
        subject = contestants.Subject(operator, rebatched(inputs, batch), {}, program)
        contestants.Compiled(subject).bind(tensors)()
    return {
        "batch": batch,
        "full_batch": len(inputs[0]),
        "bytes": needs.traffic(program),
        "memory_bound": not compiler.fuse(program, vendor=True).vendor_calls,
        "candidates": candidates,
        "rejected": rejected,
    }


def search(options, case):
    """Picks a schedule. Its reported time is taken afresh, so luck here does not count."""
    tensors, times = drawn(options, compiler.capture(*example(options, case))), {}
    for schedule, candidate in case["candidates"].items():
        call = partial(delivery.execute(candidate["text"])["fused"], *tensors)
        call()
        count = math.ceil(0.005 / clocked(options, call, 1))
        times[schedule] = min(clocked(options, call, count) for _ in range(3))
    best = min(times, key=times.get)
    return {"search": times, "schedule": best, "kernel": case["candidates"][best]}


def prove(options, case):
    found = judged(options, case, rivals=[])["candidates"][0]
    return {"failure": found["failure"], "proved_on": found["cases"], "error_over_tolerance": found["worst"]}


def race(options, case):
    # Inductor chose its block sizes while other cases shared the GPU. Without these files it chooses again.
    for choice in Path(os.environ["TORCHINDUCTOR_CACHE_DIR"]).rglob("*.best_config"):
        choice.unlink()
    baselines = ["eager"] if options.no_compile else ["eager", "compile"]
    report = judged(options, case, rivals=[*baselines, "copy"], cases=["normal"])
    timed = {"kernel": report["candidates"][0], **report["rivals"]}
    if failures := [f"{name}: {each['failure']}" for name, each in timed.items() if each.get("failure")]:
        return {"failure": " ".join(failures)}
    seconds = {name: each["seconds"] for name, each in timed.items()}
    device = torch.cuda.get_device_name() if options.target == "cuda" else "CPU"
    return {
        "machine": f"{device}, torch {torch.__version__}, triton {import_module('triton').__version__}",
        "shapes": report["shapes"],
        "seconds": seconds,
        "noise": {name: each["noise"] for name, each in timed.items()},
        "speedup": min(seconds[name] for name in baselines) / seconds["kernel"],
        "faster": timed["kernel"]["faster"],
        "share_of_copy": seconds["copy"] / seconds["kernel"],
    }


def judged(options, case, **order):
    order |= {"target": options.target, "candidates": [case["kernel"]], "seconds": options.patience}
    return job.run(order, partial(example, options, case))


def drawn(options, program):
    small = compiler.shrink(program)
    return proof.Inputs(program, device=options.target, small=small).draw("normal")


def clocked(options, call, count):
    synchronize = torch.get_device_module(options.target).synchronize
    synchronize()
    start = time.perf_counter()
    for _ in range(count):
        call()
    synchronize()
    return (time.perf_counter() - start) / count


def described(error):
    return f"{type(error).__name__}: {' '.join(str(error).split())[:600]}"


def forked(step, wave, seconds):
    """Runs the step on each case at once, each in a process group of its own. Yields (case, what it found)."""
    context, running, end = multiprocessing.get_context("fork"), {}, time.monotonic() + seconds

    def child(case, pipe):
        os.setpgid(0, 0)
        try:
            with torch.no_grad():
                pipe.send(step(case))
        except NbsolveError as error:
            pipe.send({"failure": str(error)})
        except Exception as error:
            pipe.send({"failure": described(error), "traceback": traceback.format_exc()})

    def ended(pipe):
        case, process = running.pop(pipe)
        process.kill()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.join()
        pipe.close()
        return case

    try:
        for case in wave:
            mine, theirs = context.Pipe(duplex=False)
            with theirs:
                (process := context.Process(target=child, args=(case, theirs))).start()
            running[mine] = case, process
        while running and (ready := wait(running, end - time.monotonic())):
            try:
                found = ready[0].recv()
            except EOFError:
                found = {"failure": "its process crashed"}
            yield ended(ready[0]), found
        for pipe in list(running):
            yield ended(pipe), {"failure": f"still running after {seconds:.0f} s", "timed_out": True}
    finally:
        for pipe in list(running):
            ended(pipe)


def finished(options, wave, deadline):
    """Yields each case as it ends. Steps that hold a clock have the machine to themselves."""
    most = 2e6 * options.megabytes  # the proof of a case that could not be cut to this needs the whole GPU
    for step in (build, search, prove, race):
        wave = [case for case in wave if not case.get("failure")]
        alone = [case for case in wave if step in (search, race) or case.get("bytes", 0) > most]
        for group in [[case for case in wave if case not in alone], *([case] for case in alone)]:
            start = time.monotonic()
            limit = min(options.patience, deadline - start)
            for case, found in forked(partial(step, options), group, limit):
                if found.pop("timed_out", False) and limit < options.patience:
                    return  # the slice is over, through no fault of this case
                case.update(found)
                case.setdefault("step_seconds", {})[step.__name__] = round(time.monotonic() - start, 1)
                if case.get("failure") or step is race:
                    yield {key: value for key, value in case.items() if key != "candidates"}


def run_slice(options, pending, deadline):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # no pool of compilers beside a timing
        os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # no fork could use a driver woken here
        worker.level(1)
        for module in (BACKENDS[options.target], "torch._dynamo"):  # imported once, for all of the forks
            import_module(module)
        job.warm()
        last = 0.0
        for first in range(0, len(pending), options.workers):
            if (start := time.monotonic()) + last >= deadline:
                return
            yield from finished(options, pending[first : first + options.workers], deadline)
            last = time.monotonic() - start


def summary(planned, done):
    """For each suite: the speed-ups by group, and the share of copy bandwidth."""
    groups = {"focus": FOCUS, **{family: [family] for family in FOCUS}, "all": [*FOCUS, "other"]}
    suites = {}
    for case in planned:
        if case["family"] != "degenerate":
            suite = suites.setdefault("own" if case["name"] in OWN else "KernelBench", [])
            suite.append(done.get(case["name"], case))
    report = {}
    for suite, rows in suites.items():
        for group, families in groups.items():
            among = [row for row in rows if row["family"] in families]
            report[f"{suite}: {group}"] = figures(among, "speedup")
        kept = [row if row.get("faster", True) else row | {"speedup": 1.0} for row in rows]
        report[f"{suite}: all, as kept"] = figures(kept, "speedup")
        bound = [row for row in rows if row.get("memory_bound")]
        report[f"{suite}: share of copy"] = figures(bound, "share_of_copy")
    return report


def figures(rows, key):
    values = {row["name"]: row[key] for row in rows if key in row}
    counts = {
        "cases": len(rows),
        "timed": len(values),
        "failed": sum(bool(row.get("failure")) for row in rows),
    }
    if not values:
        return counts
    worst = min(values, key=values.get)
    return counts | {"geomean": geometric_mean(values.values()), "worst": values[worst], "worst_case": worst}


def parser():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("results", type=Path, help="the JSON file to write, and to resume from if it exists")
    add("--kernelbench", type=Path, help="the folder that holds level1 and level2")
    add("--target", choices=BACKENDS, default="cuda", help="cpu tries the benchmark with the C back end")
    add("--only", nargs="+", default=["*"], help="patterns of names, such as 'own/*' or 'level1/4?_*'")
    add("--seconds", type=float, default=480, help="the length of the slice (480)")
    add("--patience", type=float, default=150, help="the limit on one step of one case, in seconds (150)")
    add("--workers", type=int, default=8, help="cases that are built and proved at once (8)")
    add("--megabytes", type=float, default=600, help="halve a batch until its data fits in this (600)")
    add("--schedules", type=int, default=8, help="how many to try for each case (8)")
    add("--no-compile", action="store_true", help="leave torch.compile out")
    add("--retry", action="store_true", help="run the cases that failed again")
    return parser


def main():
    options = (command := parser()).parse_args()
    deadline = time.monotonic() + options.seconds
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped. Run it again to resume."))
    settings, planned = {name: getattr(options, name) for name in SETTINGS}, cases(options.kernelbench)
    saved = {"settings": settings, "cases": {}}
    if options.results.exists():
        saved = json.loads(options.results.read_text())
    done = saved["cases"]
    chosen = [case for case in planned if any(fnmatch(case["name"], each) for each in options.only)]
    if saved["settings"] != settings:
        command.error(f"{options.results} was measured with other settings: {saved['settings']}")
    if options.kernelbench and len(planned) == len(OWN):
        command.error(f"{options.kernelbench} has no problems in level1 or level2")
    if not chosen:
        command.error("no case has such a name")
    if options.seconds and options.target == "cuda" and not torch.cuda.device_count():
        command.error("there is no GPU that torch can use; --target cpu needs none")
    known = list(({case["name"]: case for case in planned} | done).values())
    skipped = {name for name, row in done.items() if not (options.retry and row.get("failure"))}
    pending = [dict(case) for case in chosen if case["name"] not in skipped]
    options.results.parent.mkdir(parents=True, exist_ok=True)
    for row in run_slice(options, pending, deadline) if pending and options.seconds else ():
        done[row["name"]] = row
        draft = options.results.with_name(f"{options.results.name}.part")
        draft.write_text(json.dumps(saved | {"summary": summary(known, done)}, indent=1))
        draft.replace(options.results)
        outcome = row["failure"] or f"{row['speedup']:.2f}x, {row['share_of_copy']:.0%} of a copy"
        print(f"{row['name'][:50]:50} {outcome}", flush=True)
    print(*sorted({row["machine"] for row in done.values() if "machine" in row}), sep="\n")
    for group, each in summary(known, done).items():
        line = f"{group:28} {each['timed']:3} of {each['cases']:3} timed, {each['failed']} failed"
        ending = "; geomean {geomean:.2f}, worst {worst:.2f} ({worst_case:.40})" if each["timed"] else ""
        print(line + ending.format(**each))
    print(f"{sum(case['name'] not in done for case in chosen)} of {len(chosen)} cases are left")


if __name__ == "__main__":
    main()
