import json
import runpy
import subprocess
import sys
import time
from pathlib import Path

import pytest

from nbsolve import packs

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "gpu.py"
PROBLEM = """
import os, signal, time, torch
{first}
Model = torch.nn.ReLU
get_init_inputs = lambda: []
get_inputs = lambda: [torch.empty(64, 1000)]
"""
# Only torch's own dependencies, numpy and cloudpickle may be needed.
BARE = "import runpy, sys; sys.modules.update(platformdirs=None, pathspec=None, psutil=None); del sys.argv[0]"


def benchmark(folder, *options):
    start = [sys.executable, "-c", f"{BARE}; runpy.run_path(sys.argv[0], run_name='__main__')", SCRIPT]
    tiny = ["--target=cpu", "--no-compile", "--schedules=1", "--megabytes=0.2", "--workers=1"]
    where = [folder / "results.json", "--kernelbench", folder, "--only", "level*"]
    return subprocess.run([*start, *where, *tiny, *options], capture_output=True, text=True)


@pytest.mark.slow
def test_a_stopped_run_resumes_and_a_crash_loses_only_its_case(project):
    stop = "os.kill(os.getppid(), signal.SIGTERM); time.sleep(60)"
    folder = project(
        {
            "level1/41_crashes.py": PROBLEM.format(first="os._exit(1)"),
            "level1/19_relu.py": PROBLEM.format(first=stop),
        }
    )
    assert "Stopped" in benchmark(folder).stderr
    first = json.loads((folder / "results.json").read_text())["cases"]
    assert list(first) == ["level1/41_crashes"]
    assert first["level1/41_crashes"]["failure"] == "its process crashed"

    project(
        {
            "level1/41_crashes.py": "raise ValueError('run again')",
            "level1/19_relu.py": PROBLEM.format(first=""),
        }
    )
    assert "0 of 2 cases are left" in benchmark(folder).stdout
    saved = json.loads((folder / "results.json").read_text())
    crashed, relu = saved["cases"].values()
    assert crashed == first["level1/41_crashes"]
    assert (relu["failure"], relu["shapes"], relu["full_batch"]) == ("", [[16, 1000]], 64)
    assert {"NaN", "ties"} < set(relu["proved_on"])
    assert relu["speedup"] == relu["seconds"]["eager"] / relu["seconds"]["kernel"]
    assert saved["summary"]["KernelBench: all"]["geomean"] == pytest.approx(relu["speedup"])
    assert saved["summary"]["KernelBench: pooling"] == {"cases": 1, "timed": 0, "failed": 1}


@pytest.fixture(scope="module")
def gpu():
    with pytest.MonkeyPatch.context() as patch:  # the script points both of these at the checkout
        patch.setattr(sys, "path", [*sys.path])
        patch.setattr(packs, "__path__", packs.__path__)
        return runpy.run_path(str(SCRIPT))


def test_a_hang_loses_only_its_case(gpu):
    def step(seconds):
        time.sleep(seconds)
        return {"slept": seconds}

    found = dict(gpu["forked"](step, [600, 0], 2))
    assert found == {0: {"slept": 0}, 600: {"failure": "still running after 2 s", "timed_out": True}}


def test_the_summary_keeps_degenerate_and_own_cases_out_of_kernelbench(gpu, project):
    names = ["level2/23_constant", "level2/1_conv", "level1/82_depthwise", "level1/36_norm"]
    planned = gpu["cases"](project({f"{name}.py": "" for name in names}))
    assert [case["name"] for case in planned[-2:]] == ["level2/1_conv", "level2/23_constant"]
    speedups = dict(zip([*names, "own/max_pool"], [1000, 0.5, 8, 2, 100], strict=True))
    done = {
        case["name"]: case | {"speedup": speedup, "faster": speedup > 1}
        for case in planned
        if (speedup := speedups.get(case["name"]))
    }
    done["level1/36_norm"] |= {"memory_bound": True, "share_of_copy": 0.9}
    report = gpu["summary"](planned, done)
    means = {group: figures.get("geomean") for group, figures in report.items()}
    assert means["KernelBench: focus"] == pytest.approx(4)
    assert means["KernelBench: all"] == pytest.approx(2)
    assert means["KernelBench: all, as kept"] == pytest.approx(16 ** (1 / 3))
    assert means["KernelBench: share of copy"] == pytest.approx(0.9)
    assert report["KernelBench: all"]["worst_case"] == "level2/1_conv"
    assert (report["own: all"]["timed"], report["own: all"]["cases"]) == (1, 5)
