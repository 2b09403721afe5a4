"""Failed cells, each repaired by `%solve` in a real kernel and then judged by its own expectation.

    python benchmarks/failing_cells.py CELLS.jsonl --model none

Each line has an `id`, a `setup` that runs, a `cell` that fails, and an expression `expect` that the right
repair makes true. A case with a `goal` instead of a failure asks for a new cell, with `cell` as its check.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from kernel import Kernel


def judge(kernel: Kernel, case: dict, model: str) -> tuple[str, dict, float]:
    kernel.run("%reset -f")
    assert not kernel.run(case["setup"]).error
    magic = f"%solve {case.get('goal', '')} --model {model}"
    if "goal" not in case:
        assert kernel.run(case["cell"]).error, f"{case['id']} does not fail"
    elif "cell" in case:
        magic = f"%{magic}\n{case['cell']}"
    started = time.perf_counter()
    result = kernel.solve(magic)
    seconds = time.perf_counter() - started
    if result["status"] not in ("runs", "verified"):
        return "declined", result, seconds
    [inserted] = kernel.run("%nbsolve apply").inserted
    ran = kernel.run(inserted)
    kernel.run(f"drew = {any('image/png' in bundle for bundle in ran.displays)}; printed = {ran.text!r}")
    right = not ran.error and not kernel.run(f"assert {case['expect']}").error
    return "right" if right else "wrong", result, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--model", default="none")
    arguments = parser.parse_args()
    tally, times = Counter(), []
    with tempfile.TemporaryDirectory() as folder:
        (notebooks := Path(folder, "notebooks")).mkdir()
        with Kernel(notebooks) as kernel:
            kernel.run("%load_ext nbsolve")
            for case in map(json.loads, arguments.cases.read_text().splitlines()):
                verdict, result, seconds = judge(kernel, case, arguments.model)
                tally[verdict] += 1
                times.append(seconds)
                said = result["code"] or result["question"] or result["reason"]
                cost = f"{result['calls']:3} calls{seconds:6.1f} s"
                print(f"{verdict:9}{case['id']:24}{result['status']:14}{cost}  {said!r}", flush=True)
    print(dict(tally), f"median {statistics.median(times):.2f} s, longest {max(times):.1f} s")


if __name__ == "__main__":
    main()
