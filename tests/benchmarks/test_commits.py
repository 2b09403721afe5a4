import json
import subprocess
import sys
from pathlib import Path

import pytest

from nbsolve.benchmark.suites import open_suite
from suites import committed

SCRIPT = Path(__file__).parents[2] / "benchmarks/commits.py"
BEFORE = {
    "sums/__init__.py": "def add(a, b):\n    return a - b\n",
    "tests/test_sums.py": "from sums import add\ndef test_old():\n    assert add(1, 0) == 1\n",
    "conftest.py": "",
}
AFTER = {
    "sums/__init__.py": "def add(a, b):\n    return a + b\n",
    "tests/test_sums.py": BEFORE["tests/test_sums.py"]
    + "def test_shown():\n    assert add(1, 2) == 3\n"
    + "class TestMore:\n    def test_kept_back(self):\n        assert add(40, 2) == 42\n",
}


@pytest.mark.slow
def test_a_commit_becomes_a_task_with_one_visible_test_and_a_known_place(tmp_path):
    clone, suite, fixes = tmp_path / "clone", tmp_path / "suite", tmp_path / "fixes.jsonl"
    commits = committed(clone, BEFORE, AFTER), committed(clone, {"README": "Words."})
    fixes.write_text("".join(json.dumps({"commit": each, "query": "Fix add 🐛"}) + "\n" for each in commits))
    said = subprocess.check_output([sys.executable, SCRIPT, suite, "--project", fixes, clone], text=True)
    assert "has 1 tasks, of 2 commits" in said
    [problem] = open_suite(suite).problems
    assert (problem.goal, problem.edit) == ("Fix add 🐛", ["sums"]) and "test_shown" in problem.check[0]
    assert all(name in problem.hidden_commands[0] for name in ("test_kept_back", "test_old"))
    assert b"42" not in b"".join(problem.start.values())
    ranked = subprocess.check_output([sys.executable, SCRIPT.with_name("suspects.py"), suite], text=True)
    assert "first in 1, and tried in 1" in ranked
