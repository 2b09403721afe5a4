"""Faulty functions, repaired against their visible test and judged by a test that nbsolve never sees.

    python benchmarks/humanevalfix.py HUMANEVALFIX.jsonl --model local

The data is the Python part of HumanEvalPack (bigcode/humanevalpack), one task a line.
"""

import argparse
import json
import statistics
import tempfile
from collections import Counter
from pathlib import Path

import nbsolve


def judge(task: dict, model: str, root: Path) -> tuple[str, nbsolve.Result]:
    def script(test: str) -> str:
        return f"from solution import *\n{test}\n"

    (root / "solution.py").write_text(task["prompt"] + task["buggy_solution"])
    (root / "check.py").write_text(script(task["example_test"]))
    options = {"workspace": root, "edit": "solution.py", "check": "python check.py"}
    result = nbsolve.solve("fix it", model=model, max_calls=12, trial_timeout=3, apply=True, **options)
    if not result.applied:
        return result.status, result
    # With no call allowed and nothing to edit but an empty file, this only runs the test in the sandbox.
    (root / "check.py").write_text(script(task["test"]))
    (root / "nothing.py").touch()
    held_out = nbsolve.solve(model="none", trial_timeout=30, **{**options, "edit": "nothing.py"})
    return "right" if held_out.status == "unchanged" else "wrong", result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--model", default="none")
    parser.add_argument("--only", nargs="*", help="task numbers")
    arguments = parser.parse_args()
    tally, times = Counter(), []
    for task in map(json.loads, arguments.tasks.read_text().splitlines()):
        if not arguments.only or task["task_id"].rpartition("/")[2] in arguments.only:
            with tempfile.TemporaryDirectory() as root:
                verdict, result = judge(task, arguments.model, Path(root))
            tally[verdict] += 1
            times.append(result.seconds)
            cost = f"{result.calls:3} calls{result.seconds:6.1f} s"
            print(f"{task['task_id']:12}{verdict:14}{result.origin or '':9}{cost}", flush=True)
    print(dict(tally), f"median {statistics.median(times):.1f} s, in all {sum(times):.0f} s")


if __name__ == "__main__":
    main()
