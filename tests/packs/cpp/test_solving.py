"""Whole repairs of C++, and the suite."""

import json
import shutil
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import nbsolve
from cmake_projects import GEARS, RIGHT
from nbsolve.sandbox.rules import VARIABLE
from scripted import ScriptedModel


def solved(root, replies, **options):
    with ScriptedModel(replies) as server:
        model = {"model": "openai-compatible:any", "base_url": server.url}
        return nbsolve.solve(
            "fix the ratio", workspace=root, check="cpp:ctest", **model, **options
        ), server.requests


def test_the_compilers_own_fixes_need_no_model(project):
    text = '#include "gears.hpp"\n\nint geared(int turns) {\n\tint n\n\tn = /* ½ */ kRatoi;\n\treturn turns * n;\n}\n'
    source = text.replace("\n", "\r\n").encode("utf-8-sig")
    root = project(GEARS | {"src/gears.cpp": source})
    result = nbsolve.solve(workspace=root, edit="src", check="cpp:ctest")
    assert (result.status, result.origin, result.calls) == ("verified", "quickfix", 0)
    result.apply()
    assert (root / "src/gears.cpp").read_bytes() == source.replace(b"kRatoi", b"kRatio").replace(
        b"int n", b"int n;"
    )


def test_a_fenced_block_is_a_candidate_for_the_one_file(project):
    function = "int geared(int turns) {\n  const int output = turns * kRatio;\n  return output;\n}"
    result, requests = solved(project(GEARS), [f"```cpp\n{function}\n```"], edit="src/gears.cpp", max_calls=1)
    assert result.status == "verified" and "-#include" not in result.diff
    assert "Assertion `geared(4) == 12' failed" in requests[0]["messages"][-1]["content"]


@pytest.mark.slow
def test_a_model_builds_runs_and_tests_with_tools_and_never_sees_the_hidden_test(project, tmp_path):
    hidden = tmp_path / "hidden"
    hidden.mkdir()
    (hidden / "selfcheck.cpp").write_text(GEARS["selfcheck.cpp"].replace("(4) == 12", "(3331) == 9993"))
    calls = [
        ("cpp_build", {}, "selfcheck (executable)"),
        ("cpp_run", {"target": "selfcheck"}, "Aborted"),
        ("cpp_run", {"target": "gears"}, "not one of the executable targets"),
        ("cpp_diagnostics", {"path": "src/gears.hpp"}, "clangd finds nothing"),
        ("write", {"path": "src/gears.cpp", "text": RIGHT}, ""),
        ("cpp_test", {"tests": "ratio"}, "1 test passed"),
    ]
    replies = [*({"tool": tool, "arguments": arguments} for tool, arguments, _ in calls), "Done."]
    result, requests = solved(project(GEARS), replies, edit="src", hidden=f"cpp:ctest overlay={hidden}")
    assert result.status == "verified" and [check["hidden"] for check in result.checks] == [False, True]
    for (*_, answer), request in zip(calls, requests[1:], strict=True):
        assert answer in request["messages"][-1]["content"]
    assert "9993" not in json.dumps(requests)


@pytest.mark.parametrize(
    ("goal", "edit", "is_routed"),
    [("port it to C++", "a.py", True), ("fix it", "src", True), ("fix the parser", "a.py", False)],
)
def test_routing(project, goal, edit, is_routed):
    plan = nbsolve.inspect(goal, workspace=project(GEARS | {"a.py": "# include the header\n"}), edit=edit)
    assert (plan.to_dict()["route"] == "cpp") == is_routed


@pytest.mark.slow
def test_the_suite_is_calibrated():
    """The other tasks are in numerics/, whose tests share one build of their dependencies."""
    kinds = ("build", "link", "ctest", "sanitize", "equivalent")
    found = nbsolve.bench("cpp", calibrate=True, task=[f"{kind}-*" for kind in kinds])
    assert found.holds, found
    assert len(found.tasks) == 7


@pytest.mark.slow
def test_the_tour(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.setenv(VARIABLE, json.dumps({"version": 1, "rules": {"back_ends": ["landlock"]}}))
    tour = shutil.copytree(Path(__file__).parents[3] / "notebooks", tmp_path / "tour")
    source = tour / "examples/rover/src/odometry.cpp"
    before = source.read_bytes()
    NotebookClient(nbformat.read(tour / "10_cpp.ipynb", 4), resources={"metadata": {"path": tour}}).execute()
    broken, mended, sanitized = nbsolve.sessions()[::-1]
    assert "haeding" in broken.checks[0]["detail"]
    assert (mended.status, mended.calls, mended.sandbox) == ("verified", 0, "landlock")
    assert "signed integer overflow" in sanitized.checks[0]["detail"]
    assert source.read_bytes() == before
