"""The Python part of HumanEvalPack. The docstring's examples are the visible check, and the full test is hidden."""

from pathlib import Path

from nbsolve.benchmark.loaders.records import records
from nbsolve.benchmark.problem import Problem, Suite
from nbsolve.events import Json

_FIELDS = ("task_id", "entry_point", "prompt", "buggy_solution", "canonical_solution", "example_test", "test")


def load(file: Path) -> Suite:
    description = "HumanEvalFix: functions with one bug each, judged by a test that no session is given."
    return Suite("humanevalfix", description, list(map(_problem, records(file, _FIELDS))))


def _problem(task: Json) -> Problem:
    visible, whole = (f"from solution import *\n{task[name]}\n" for name in ("example_test", "test"))
    return Problem(
        task["task_id"],
        f"Fix the bug in {task['entry_point']}.",
        difficulty="easy",
        edit=["solution.py"],
        check=["python check.py"],
        hidden=["test_whole.py"],
        options={"trial_timeout": 10},
        start={
            "solution.py": (task["prompt"] + task["buggy_solution"]).encode(),
            "check.py": visible.encode(),
        },
        reference={"solution.py": (task["prompt"] + task["canonical_solution"]).encode()},
        held_back={"test_whole.py": f"def test_whole():\n    exec({whole!r}, {{}})\n".encode()},
    )
