"""Small changes are tried in a shared process. What one leaves behind must not cost the next its chance."""

import json
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

import nbsolve
from nbsolve.task import Cell

# Sifts variants of `subject.py` that differ in what stands for its STEP, and says how many forks that took.
DRIVER = """
import json, os, sys
sys.path.insert(0, sys.argv[1])
from nbsolve.trial.sieve import Sieve
import subject
source, forks = open("subject.py").read(), []
os.register_at_fork(before=lambda: forks.append(1))
at = source.index("STEP")
order = {"file": os.path.abspath("subject.py"), "copy": os.getcwd(), "source": source, "seconds": 60, "each": 2}
sieve = Sieve({**order, "splices": [(at, at + 4, step) for step in sys.argv[2:]]})
sieve.keep_swapped(lambda: subject.test())
print(json.dumps([[sys.argv[2 + index] for index in sieve.alive], len(forks)]))
"""
TEST = "\ndef test():\n    assert f(1) == 4\n"
BOX = "from functools import lru_cache\nclass Box:\n"
STATES = {
    "a global": "seen = []\ndef f(n):\n    seen.append(STEP)\n    return n + sum(seen)",
    "a default": "def f(n, seen=[]):\n    seen.append(STEP)\n    return n + sum(seen)",
    "an iterator": "ns = iter(range(1, 99, 9))\ndef f(n):\n    return next(ns) + STEP",
    "a generator": "ns = (n for n in range(1, 99, 9))\ndef f(n):\n    return next(ns) + STEP",
    "a cache": "import functools\n@functools.lru_cache\ndef f(n):\n    return n + STEP",
    "a class": f"{BOX}    n = 1\ndef f(n):\n    Box.n += STEP\n    return Box.n",
    "a static method": f"{BOX}    @staticmethod\n    @lru_cache\n    def f(n): return n + STEP\nf = lambda n: Box.f(n)",
    "a property": f"{BOX}    @property\n    @lru_cache\n    def n(self): return STEP\nb = Box()\nf = lambda n: n + b.n",
    "a special method": f"{BOX}    @lru_cache\n    def __call__(self, n): return n + STEP\nf = Box()",
    "what pickle is not shown": f"{BOX}    n = 1\n    def __getstate__(self): self.n = 50\nbox = Box()\n"
    "def f(n):\n    box.n += STEP\n    return box.n",
    "the environment": "import os\ndef f(n):\n    return n + int(os.environ.setdefault('STRIDE', str(STEP)))",
    "a seed": "import random\nrandom.seed(1)\ndef f(n):\n    return random.randrange(1000) - 136 + STEP",
    "numpy's seed": "import numpy as np\nnp.random.seed(1)\ndef f(n):\n    return np.random.randint(1000) - 36 + STEP",
    "a library": "import multiprocessing as mp\ndef f(n):\n    mp.set_start_method('spawn')\n    return n + STEP",
}
TOTAL = "def total(xs):\n    result = 0\n    while xs:\n        result -= xs.pop()\n    return result\n"
IMPORT = "import pytest\nfrom code_ import *\n"


def sift(root, *steps):
    words = [sys.executable, "-c", DRIVER, Path(nbsolve.__file__).parents[1], *steps]
    return json.loads(subprocess.run(words, cwd=root, stdout=subprocess.PIPE, check=True).stdout)


@pytest.mark.parametrize("name", STATES)
def test_the_fix_survives_despite_state_in(project, name):
    alive, _ = sift(project({"subject.py": STATES[name] + TEST}), "10", "20", "3", "30")
    assert alive == ["3"]


def test_variants_that_leave_no_trace_share_a_fork(project):
    code = f"{BOX}    def __init__(self): self.n = STEP\nf = lambda n: n + Box().n"
    alive, forks = sift(project({"subject.py": code + TEST}), *map(str, range(40)))
    assert alive == ["3"]
    assert forks == 2  # the other one looks at the data


def test_a_variant_that_leaves_the_process_is_dropped(project):
    root = project({"subject.py": "import os\ndef f(n):\n    return n + STEP" + TEST})
    alive, _ = sift(root, "1", "os._exit(0)", "os._exit(1)", "3")
    assert alive == ["3"]


def test_a_slow_fix_survives_a_test_that_catches_everything(project):
    code = "def f(n):\n    try:\n        return n + STEP\n    except BaseException:\n        return 0"
    slow = "max(3 for _ in range(2_000_000))"
    alive, _ = sift(project({"subject.py": code + TEST}), "1", "2", slow)
    assert alive == [slow]


def mended(root, **options):
    result = nbsolve.solve(workspace=root, edit="code_.py", check="pytest", model="none", **options)
    assert result.status in ("verified", "needs_input"), result.reason
    return result.diff


@pytest.mark.parametrize(
    "given",
    ["@pytest.mark.parametrize('xs', [[5, 8]])", "@pytest.fixture\ndef xs():\n    return [5, 8]"],
    ids=["a parameter", "a fixture"],
)
def test_the_fix_is_found_where_it_uses_up(project, given):
    # Each variant empties the list, whatever else it does.
    code = "def total(xs):\n    return drained(xs) - 2\n"
    files = {"code_.py": f"from drain import drained\n{code}"}
    files["drain.py"] = "def drained(xs):\n    return xs.pop() + xs.pop() if xs else 0\n"
    files["test_code.py"] = f"{IMPORT}{given}\ndef test(xs):\n    assert total(xs) == 12\n"
    assert "+    return drained(xs) - 1" in mended(project(files))


def test_a_cell_is_mended_that_uses_up_a_variable(project):
    source = "def total():\n    return sum(xs) - 2\nassert total() == 12\n"
    cell = Cell(source, {"xs": iter([5, 8])}, AssertionError(), (3, 0))
    result = nbsolve.solve(workspace=project(), cell=cell, model="none")
    assert "+    return sum(xs) - 1" in result.diff


@pytest.mark.slow
def test_a_function_that_never_ends_is_mended(project):
    code = "def bits(n):\n    count = 0\n    while n:\n        n ^= n - 1\n        count += 1\n    return count\n"
    tests = "def test():\n    assert [bits(n) for n in (0, 1, 127, 128, 3005)] == [0, 1, 7, 1, 9]\n"
    diff = mended(project({"code_.py": code, "test_code.py": IMPORT + tests}), trial_timeout=4)
    assert "+        n &= n - 1" in diff


@pytest.mark.slow
def test_a_fix_that_is_far_slower_than_the_failures_is_found(project):
    tests = "def test():\n    assert total([5, 8]) == 13\n    assert total([2] * 600_000) == 1_200_000\n"
    assert "result += xs.pop()" in mended(project({"code_.py": TOTAL, "test_code.py": IMPORT + tests}))


def test_a_method_of_a_long_file_is_mended_with_its_private_names_and_super(project):
    code = """\
        from __future__ import annotations

        class Base:
            def size(self):
                return 10

        class Box(Base):
            __extra = 3

            def size(self):
                def doubled(n: Unknown) -> Unknown:
                    return n * 2
                total = doubled(super().size())
                total -= self.__extra
                return total
            def other(self):
                return 1
        """
    filler = "".join(f"def f{i}(x):\n    return x + {i}\n" for i in range(2000))
    tests = "def test():\n    assert Box().size() == 23\n"
    root = project({"code_.py": dedent(code) + filler, "test_code.py": IMPORT + tests})
    result = nbsolve.solve("Box.size", workspace=root, edit="code_.py", check="pytest", model="none")
    assert any("`-=` becomes `+=`: passes" in outcome for outcome in result.state.outcomes)
