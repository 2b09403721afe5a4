"""`nbsolve tune`, `%tune`, and the route from `solve`."""

import json
import subprocess
import sys

import pytest
import torch

import nbsolve
from nbsolve.cli.options import parse_magic
from nbsolve.task import Cell

PLOTLY = "application/vnd.plotly.v1+json"
# Its input would take 275 GB. Outside the sandbox, it would also leave a file behind.
PROBLEM = """\
import contextlib
import pathlib

import torch

with contextlib.suppress(OSError):
    pathlib.Path(__file__).with_name("ran").touch()


class Model(torch.nn.Module):
    def __init__(self, slope):
        super().__init__()
        self.slope = slope

    def forward(self, x):
        return torch.softmax(x * self.slope, dim=1)


def get_inputs():
    return [torch.rand(1 << 26, 1024)]


def get_init_inputs():
    return [0.5]
"""


@pytest.mark.slow
def test_a_huge_problem_is_verified_in_the_interpreter_and_never_timed(project):
    root = project({"problem.py": PROBLEM})
    code = (
        "import sys, nbsolve.cli as cli; code = cli.main(); assert 'torch' not in sys.modules; sys.exit(code)"
    )
    words = ["tune", "problem.py", "--json", "--apply"]
    done = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    printed = json.loads(done.stdout)
    assert (printed["status"], printed["origin"], printed["applied"]) == ("verified", "lowering", True)
    assert [check["name"] for check in printed["checks"]] == ["compiles", "proof"]
    assert "@triton.jit" in printed["code"]
    assert "seconds" not in printed["tuning"]["best"]
    assert "    @tuned_model\n    def forward" in (root / "problem.py").read_text()
    assert not (root / "ran").exists()

    stored = nbsolve.session(printed["session"])
    assert "No GPU time was measured" in stored._repr_html_()
    assert stored.figure is None
    with pytest.raises(nbsolve.UsageError, match="tuned no function in this process"):
        stored.kernel(torch.ones(1))
    stored.undo()
    assert (root / "problem.py").read_text() == PROBLEM


def test_solve_takes_an_operator_only_where_it_can_find_one(project):
    project({"problem.py": PROBLEM, "other.py": "x = 1\n"})

    def norm(x, eps):
        raise AssertionError("inspect runs nothing")

    cell = Cell("", {"norm": norm, "x": torch.ones(2), "items": [1]})

    def tuned(goal, **options):
        return "lowering" in nbsolve.inspect(goal, **options).capabilities

    assert tuned("write a fused kernel", edit="problem.py")
    assert tuned("make `norm(x, eps=-1e-6)` faster (if you can)", cell=cell)
    assert not tuned("make norm(items, 1) faster", cell=cell)
    assert not tuned("make norm(norm(x, 1), 1) faster", cell=cell)
    assert not tuned("plot norm(x, 1)", cell=cell)
    assert not tuned("rename the slope", edit="problem.py")
    assert not tuned("write a fused kernel", edit="problem.py", check="true")
    passed_over = nbsolve.inspect("write a fused kernel", edit="other.py").capabilities["operator pack"]
    assert not passed_over["selected"]
    assert "KernelBench-style file" in passed_over["reason"]


@pytest.mark.parametrize(
    "line",
    [
        "f(x, mode='a --b', k=-1) --backend c --no-compile",
        "--backend c --no-compile f(x, mode='a --b', k=-1)",
    ],
)
def test_options_stand_on_either_side_of_the_call(line):
    arguments = parse_magic("tune", line)
    assert (arguments.goal, arguments.backend, arguments.compile) == ("f(x, mode='a --b', k=-1)", "c", False)


def test_the_magic_draws_a_live_figure_and_inserts_a_cell(kernel):
    kernel.run("1 / 0")
    kernel.solve()
    assert not kernel.value("'torch' in __import__('sys').modules")
    kernel.run(
        "import torch\nx = torch.randn(40)\n"
        "def chain(x, *, times):\n    for _ in range(times):\n        x = x.abs() - 0.5\n    return x"
    )
    assert "Give a call" in kernel.run("%tune chain").error
    assert "NameError" in kernel.run("%tune chain(y)").error
    ran = kernel.run("%tune chain(x * 2, times=20) --no-compile")
    card, figure = ran.displays
    assert all(word in card["text/html"] for word in ("Verified", "float32 [40], strides [1]", "kernel_0"))
    assert figure[PLOTLY]["data"]

    [cell] = kernel.run("%nbsolve apply").inserted
    assert cell.endswith("chain = tuned_chain(chain)\n")
    assert not kernel.run(f"before = chain(x, times=20)\n{cell}").error
    assert kernel.value("torch.allclose(chain(x, times=20), before, atol=1e-6)")
