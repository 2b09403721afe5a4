"""How long a five-seed robustness check takes: the first, which starts both sandboxes, and the warm ones after it.

python benchmarks/robotics.py [WORKSPACE SETTINGS]    by default the tour's arm, with "model=arm.xml controller=pd.py"
"""

import os
import statistics
import sys
import time
from pathlib import Path

import nbsolve
from nbsolve.packs import Check, Pack, Task
from nbsolve.packs.robotics.checks import Robust

ROUNDS = 8
workspace, settings = sys.argv[1:] or (
    Path(__file__).parents[1] / "notebooks/examples/arm",
    "model=arm.xml controller=pd.py",
)
seconds = []


class Timed(Check):
    def __init__(self, task: Task):
        self.check = Robust(task=task, **dict(word.split("=") for word in settings.split()))

    def run(self, trials, edits, limit):
        for _ in range(ROUNDS):
            started = time.perf_counter()
            verdict = self.check.run(trials, edits, limit)
            seconds.append(time.perf_counter() - started)
        return verdict


result = nbsolve.check("clock:robust", workspace=workspace, packs=[Pack("clock", checks={"robust": Timed})])
first, *warm = seconds
print(result.checks[0]["detail"].splitlines()[-1])
print(f"first {first:.2f} s, warm median {statistics.median(warm):.2f} s, warm slowest {max(warm):.2f} s")
print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, sandbox {result.sandbox}")
