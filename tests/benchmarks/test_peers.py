import importlib
import json
from argparse import Namespace
from pathlib import Path

import pytest


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module


def arm(tool, solved, tasks, tokens):
    spent = {"input": tokens, "output": 0}
    return [{"task": n, "policy": tool, "solved": n < solved, "tokens": spent} for n in range(tasks)]


@pytest.mark.parametrize(
    ("ours", "theirs", "tokens", "target"),
    [
        (8, 4, 100, "met"),
        (7, 4, 10, "missed"),
        (8, 4, 101, "missed"),
        (8, 6, 10, "met"),
        (7, 6, 10, "missed"),
    ],
)
def test_the_margin_is_over_the_tasks_that_both_have_run(script, ours, theirs, tokens, target):
    found = script("peer_summary").margin(arm("combined", ours, 30, tokens), arm("loop", theirs, 10, 100))
    assert (found["tasks"], found["solved"], found["target"]) == ("10", f"{ours} to {theirs}", target)


def test_a_folder_of_results_takes_no_others_of_another_call_limit(script, tmp_path):
    require = script("peers").require_the_same_conditions
    require(Namespace(out=tmp_path, calls=6, python=None, tool=["loop"]))
    (tmp_path / "task").mkdir()
    (tmp_path / "task/loop.json").write_text(json.dumps({}))
    require(Namespace(out=tmp_path, calls=6, python=None, tool=["loop"]))
    with pytest.raises(SystemExit, match="other --calls"):
        require(Namespace(out=tmp_path, calls=4, python=None, tool=["loop"]))
