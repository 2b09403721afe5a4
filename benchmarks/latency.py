"""What users wait for, each beside its yardstick in the same run.

python benchmarks/latency.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from kernel import Kernel
from nbsolve.checks import Trials
from nbsolve.plan import prepare

ROUNDS = 7
LOADING = """
import time
start = time.perf_counter()
import IPython
imported = time.perf_counter()
shell = IPython.InteractiveShell.instance()
ready = time.perf_counter()
shell.run_line_magic("load_ext", "nbsolve")
print(imported - start, time.perf_counter() - ready)
"""
MODULE = "import pandas as pd\n\ndef total(rows):\n    return int(pd.DataFrame(rows)['n'].sum())\n"
TEST = "from totals import total\n\ndef test_total():\n    assert total({'n': [1, 2]}) == 3\n"
TABLE = (
    "import numpy as np, pandas as pd\nsales = pd.DataFrame(np.ones(({}, 2)), columns=['units', 'revenue'])"
)


def timed(work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def loading() -> None:
    runs = [subprocess.check_output([sys.executable, "-c", LOADING]).split() for _ in range(ROUNDS)]
    ipython, ours = (statistics.median(map(float, column)) for column in zip(*runs, strict=True))
    print(f"%load_ext nbsolve: {ours * 1000:.0f} ms; import IPython: {ipython * 1000:.0f} ms")


def checking(root: Path, scratch: Path) -> None:
    (root / "totals.py").write_text(MODULE)
    (root / "test_totals.py").write_text(TEST)
    prepared = prepare("", scratch, workspace=root, check="pytest", model="none")
    repair, cold, warm = prepared.procedure, [], []
    with closing(Trials(repair.task, repair.workspace, prepared.sandbox, prepared.python, scratch)) as trials:

        def check(number: int) -> None:
            assert repair.checks[0].run(trials, {"totals.py": f"{MODULE}# {number}\n"}, 60).passed

        check(-2), check(-1)
        for number in range(ROUNDS):
            cold.append(
                timed(
                    lambda: subprocess.run(
                        [sys.executable, "-m", "pytest"], cwd=root, capture_output=True, check=True
                    )
                )
            )
            warm.append(timed(lambda number=number: check(number)))
    slow, fast = statistics.median(cold), statistics.median(warm)
    print(f"a warm check: {fast * 1000:.0f} ms; a cold pytest: {slow * 1000:.0f} ms; {slow / fast:.1f}x")


def repairing(root: Path, rows: int) -> None:
    firsts, laters = [], []
    for _ in range(3):
        with Kernel(root) as kernel:
            kernel.run(f"%load_ext nbsolve\n{TABLE.format(rows)}")
            for times in (firsts, laters):
                kernel.run("total = sales['revenu'].sum()")
                times.append(timed(lambda kernel=kernel: kernel.run("%solve --model none")))
                assert kernel.value("__import__('nbsolve').last().status") == "runs"
    first, later = statistics.median(firsts), statistics.median(laters)
    print(
        f"a checked quick fix, {rows * 16 / 1e6:g} MB table: {first:.2f} s the first time, then {later:.2f} s"
    )


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NBSOLVE_HOME"] = f"{folder}/home"
        (root := Path(folder, "project")).mkdir()
        loading()
        checking(root, Path(folder, "scratch"))
        for rows in (1000, 62_500_000):
            repairing(root, rows)


if __name__ == "__main__":
    main()
