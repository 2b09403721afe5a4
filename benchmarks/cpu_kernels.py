"""Times the C back end against eager PyTorch and torch.compile, side by side, and checks each result.

python benchmarks/cpu_kernels.py [--sizes small large] [--only softmax] [--no-compile] [--cold]
"""

import argparse
import gc
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from statistics import geometric_mean

import torch
import torch.nn.functional as F

from nbsolve.packs.operator import c, compiler

# The main input has 64 KB or 64 MB of fp32 in each.
SHAPES = {
    "small": {"rows": (32, 512), "image": (1, 16, 32, 32)},
    "large": {"rows": (4096, 4096), "image": (16, 64, 128, 128)},
}


def rms_norm(x, w):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * w


def layer_norm(x, w, b):
    centred = x - x.mean(-1, keepdim=True)
    return centred / torch.sqrt(x.var(-1, keepdim=True, unbiased=False) + 1e-5) * w + b


def geglu(x):
    value, gate = x.chunk(2, dim=-1)
    return value * F.gelu(gate)


def tanh_gelu(x):
    return 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x**3)))


def operators(rows, image):
    """Each name gives a function and its inputs. Names that start with F. or torch. are one call."""
    x, y, w, b = torch.randn(rows), torch.randn(rows), torch.randn(rows[1]), torch.randn(rows[1])
    maps, scale, shift = torch.randn(image), torch.randn(image[1]), torch.randn(image[1])
    labels, mask, odds = torch.randint(rows[1], rows[:1]), torch.rand(rows) < 0.2, torch.rand(rows)
    filters = torch.randn(image[1], 1, 3, 3)
    return {
        "RMS norm": (rms_norm, x, w),
        "RMS norm, bf16": (lambda x, w: rms_norm(x.float(), w).to(x.dtype), torch.cat([x, y]).bfloat16(), w),
        "layer norm": (layer_norm, x, w, b),
        "F.layer_norm": (lambda x, w, b: F.layer_norm(x, w.shape, w, b), x, w, b),
        "residual + layer norm": (lambda x, y, w, b: F.layer_norm(x + y, w.shape, w, b), x, y, w, b),
        "group norm + SiLU": (lambda x, w, b: F.silu(F.group_norm(x, 8, w, b)), maps, scale, shift),
        "F.instance_norm": (lambda x: F.instance_norm(x), maps),
        "F.normalize": (lambda x: F.normalize(x, dim=-1), x),
        "F.softmax": (lambda x: F.softmax(x, -1), x),
        "F.log_softmax": (lambda x: F.log_softmax(x, -1), x),
        "masked softmax": (lambda x, mask: (x * 0.125).masked_fill(mask, -torch.inf).softmax(-1), x, mask),
        "SwiGLU": (lambda x, y: F.silu(x) * y, x, y),
        "GEGLU": (geglu, x),
        "tanh GELU": (tanh_gelu, x),
        "F.glu": (lambda x: F.glu(x), x),
        "F.mish": (lambda x: F.mish(x), x),
        "F.cross_entropy": (lambda x, labels: F.cross_entropy(x, labels), x, labels),
        "F.binary_cross_entropy_with_logits": (
            lambda x, p: F.binary_cross_entropy_with_logits(x, p),
            x,
            odds,
        ),
        "F.smooth_l1_loss": (lambda x, y: F.smooth_l1_loss(x, y), x, y),
        "mean squared error": (lambda x, y: ((x - y) ** 2).mean(), x, y),
        "cosine loss": (lambda x, y: (1 - F.cosine_similarity(x, y)).mean(), x, y),
        "F.max_pool2d": (lambda x: F.max_pool2d(x, 3, 2, 1), maps),
        "F.avg_pool2d": (lambda x: F.avg_pool2d(x, 2), maps),
        "depthwise conv + ReLU": (
            lambda x, w: F.conv2d(x, w, padding=1, groups=len(w)).relu(),
            maps,
            filters,
        ),
        "RMS norm over channels": (lambda x: x / torch.sqrt((x**2).mean(1, keepdim=True) + 1e-5), maps),
        "F.softmax over channels": (lambda x: F.softmax(x, 1), maps),
        "torch.var over rows": (lambda x: torch.var(x, 0), x),
        "torch.logsumexp over rows": (lambda x: torch.logsumexp(x, 0), x),
        "torch.sum over channels": (lambda x: torch.sum(x, 1), maps),
        "torch.cumsum": (lambda x: torch.cumsum(x, -1), x),
    }


def build(function, inputs) -> Callable:
    program = compiler.capture(function, inputs)
    module = {}
    exec(c.emit(program, c.schedules(program)[0], "kernel").text, module)
    return module["kernel"]


def check(function, candidate, inputs) -> float:
    """The candidate's error against fp64, in units of eager's own (or of one rounding, if that is more)."""
    exact = function(*(each.double() if each.is_floating_point() else each for each in inputs))
    eager, result = function(*inputs), candidate(*inputs)
    assert (result.shape, result.dtype) == (eager.shape, eager.dtype)
    rounding = torch.finfo(eager.dtype).eps * exact.abs().max()
    ratio = float((result - exact).abs().max() / max((eager - exact).abs().max(), rounding))
    assert ratio < 4, f"the error is {ratio:.1f} times eager's"
    return ratio


def seconds(function, inputs, calls, clock) -> float:
    start = clock()
    for _ in range(calls):
        function(*inputs)
    return (clock() - start) / calls


def race(contestants, inputs, rounds, clock) -> list[float]:
    """Seconds a call, in each contestant's best round. They take turns, so that a busy machine slows all alike.

    A median would flatter code with no threads there, since threads stall whenever one of them loses its core.
    """
    warm = [min(seconds(each, inputs, 1, clock) for _ in range(2)) for each in contestants]
    times = [[] for _ in contestants]
    gc.collect()
    for _ in range(rounds):
        for each, guess, samples in zip(contestants, warm, times, strict=True):
            samples.append(seconds(each, inputs, max(1, int(0.0003 / guess)), clock))
    return [min(samples) for samples in times]


def table(size, options) -> None:
    rivals = ["eager", "torch.compile"][: 1 + options.compile]
    columns = [
        f"{size} operator",
        "ours, µs",
        *(f"{each}, µs" for each in rivals),
        *(f"vs {each}" for each in rivals),
    ]
    print(f"\n| {' | '.join(columns)} | error / eager's |\n|---|{'--:|' * len(columns)}")
    gains, clock = [], time.process_time if options.cpu_time else time.perf_counter
    for name, (function, *inputs) in operators(**SHAPES[size]).items():
        if options.only and not any(word in name for word in options.only):
            continue
        contestants = [build(function, inputs), function]
        if options.compile:
            torch.compiler.reset()
            contestants.append(torch.compile(function, dynamic=False, fullgraph=True))
        error = check(function, contestants[0], inputs)
        times = race(contestants, inputs, options.rounds * (20 if size == "small" else 1), clock)
        gains.append([each / times[0] for each in times[1:]])
        cells = [*(f"{each * 1e6:,.1f}" for each in times), *(f"{each:.2f}x" for each in gains[-1])]
        print(f"| {name} | {' | '.join(cells)} | {error:.1f} |", flush=True)
    means = [f"**{geometric_mean(each):.2f}x**" for each in zip(*gains, strict=True)]
    print(f"| **geometric mean of {len(gains)}** |{' |' * (1 + len(rivals))} {' | '.join(means)} | |")


def first_call(contestant) -> None:
    function, *inputs = operators(**SHAPES["small"])["RMS norm"]
    start, cpu = time.perf_counter(), sum(os.times()[:4])
    check(function, build(function, inputs) if contestant == "ours" else torch.compile(function), inputs)
    wall, cpu = time.perf_counter() - start, sum(os.times()[:4]) - cpu
    print(f"{contestant}: first checked result after {wall:.2f} s ({cpu:.2f} s of CPU time)")


def cold_starts() -> None:
    """Each in a new process with empty caches, from just after `import torch`."""
    for contestant in ("ours", "torch.compile"):
        with tempfile.TemporaryDirectory() as empty:
            caches = dict.fromkeys(["XDG_CACHE_HOME", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR"], empty)
            subprocess.run(
                [sys.executable, __file__, "--first-call", contestant], env=os.environ | caches, check=True
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", nargs="*", choices=list(SHAPES), default=list(SHAPES))
    parser.add_argument("--only", nargs="+", help="the operators whose names contain one of these")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument(
        "--cpu-time", action="store_true", help="with one thread: ignore time lost to other jobs"
    )
    parser.add_argument("--cold", action="store_true", help="also time the first result with empty caches")
    parser.add_argument("--first-call", help=argparse.SUPPRESS)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(options.threads)
    if options.first_call:
        first_call(options.first_call)
        return
    print(f"torch {torch.__version__}, {options.threads} threads")
    for size in options.sizes:
        table(size, options)
    if options.cold:
        cold_starts()


if __name__ == "__main__":
    main()
