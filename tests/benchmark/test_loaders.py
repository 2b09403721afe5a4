import json

import pytest

import nbsolve
from nbsolve.benchmark.suites import open_suite
from scripted import ScriptedModel
from suites import fenced

FUNCTION = {
    "task_id": "Python/0",
    "entry_point": "half",
    "prompt": 'def half(x):\n    """Half of x.\u2028"""\n',
    "buggy_solution": "    return x / 3\n",
    "canonical_solution": "    return x / 2\n",
    "example_test": "def check(half):\n    assert half(0) == 0\ncheck(half)\n",
    "test": "def check(half):\n    assert half(4) == 2\ncheck(half)\n",
}
QUIXBUGS = {
    "python_programs/twice.py": "def twice(x):\n    return x * x\n",
    "correct_python_programs/twice.py": "def twice(x):\n    return x + x\n",
    "json_testcases/twice.json": "[[3], 6]\n[[41], 82]\n[[5], 10]\n",
    "python_testcases/test_twice.py": """
        import pytest
        from load_testdata import load_json_testcases
        if pytest.use_correct:
            from correct_python_programs.twice import twice
        else:
            from python_programs.twice import twice
        testdata = load_json_testcases(twice.__name__)

        @pytest.mark.parametrize("input_data,expected", testdata)
        def test_twice(input_data, expected):
            if not pytest.run_slow and expected == 10:
                pytest.skip("slow")
            assert twice(*input_data) == expected
    """,
}
RAMP = """
    import torch

    class Model(torch.nn.Module):
        def forward(self, x):
            return torch.relu(x * 2 + 1) - 3

    def get_inputs():
        return [torch.randn(8, 16)]

    def get_init_inputs():
        return []
"""


def lines(folder, *records):
    """As Windows saves them."""
    text = "".join(json.dumps(record, ensure_ascii=False) + "\r\n" for record in records)
    (folder / "data.jsonl").write_bytes(f"\ufeff{text}\r\n".encode())
    return folder / "data.jsonl"


def test_humanevalfix_tells_of_a_bug_that_only_its_hidden_test_shows(tmp_path):
    report = nbsolve.bench(f"humanevalfix:{lines(tmp_path, FUNCTION)}")
    assert [(trial["task"], trial["outcome"]) for trial in report.trials] == [("Python/0", "saw no fault")]


def test_quixbugs_keeps_every_other_case_back(project):
    suite = f"quixbugs:{project(QUIXBUGS)}"
    [problem] = open_suite(suite).problems
    assert b"41" not in b"".join(problem.start.values()) and b"41" in problem.held_back["test_whole.py"]
    assert (found := nbsolve.bench(suite, calibrate=True)).holds, found


@pytest.mark.slow
def test_cells_are_judged_after_the_half_that_ran(tmp_path):
    failing = {"setup": "values = []", "cell": "values.append(1)\nsize = len(valeus)", "expect": "size == 1"}
    wanted = {"goal": "print the count", "setup": "count = 4", "expect": "printed == '4\\n'"}
    file = lines(tmp_path, {"id": "failing", **failing, "reference": "size = 1"}, {"id": "wanted", **wanted})
    with ScriptedModel([fenced("print(count + 1)\n")]) as server:
        report = nbsolve.bench(f"cells:{file}", model="openai-compatible:any", base_url=server.url, workers=2)
    assert [trial["outcome"] for trial in report.trials] == ["solved", "false claim"]


@pytest.mark.slow
def test_kernelbench_is_judged_by_the_proof(project):
    suite = f"kernelbench:{project({'KernelBench/level1/1_ramp.py': RAMP})}"
    with pytest.raises(nbsolve.UsageError, match="no checks"):
        nbsolve.bench(suite, calibrate=True)
    [trial] = nbsolve.bench(suite, backend="c", compile=False).trials
    assert (trial["task"], trial["kernel"]["target"]) == ("level1/1_ramp", "cpu")
    assert trial["outcome"] in ("solved", "no gain")


def test_swebench_names_the_official_image_and_reads_no_answer(tmp_path):
    instance = {"instance_id": "Py__Lib-7", "problem_statement": "It breaks.", "patch": "ANSWER"}
    (file := tmp_path / "instances.json").write_text(json.dumps([instance]))
    [problem] = open_suite(f"swebench:{file}").problems
    assert problem.image == "docker.io/swebench/sweb.eval.x86_64.py_1776_lib-7:latest"
    assert "ANSWER" not in repr(problem)


@pytest.mark.parametrize(
    ("records", "said"),
    [
        ([], "has no humanevalfix tasks"),
        ([FUNCTION, FUNCTION], "2 tasks named Python/0"),
        ([FUNCTION, {**FUNCTION, "test": 7}], "record 2 has no text named test"),
        ([7], "record 1 has no text"),
    ],
)
def test_faulty_data_is_refused_with_the_cause(tmp_path, records, said):
    with pytest.raises(nbsolve.UsageError, match=said):
        nbsolve.bench(f"humanevalfix:{lines(tmp_path, *records)}")
