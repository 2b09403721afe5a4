"""The check: a notebook runs as it would in a kernel, and what cannot be mended is told as what it is."""

import json

import pytest

import nbsolve
from nbsolve.cli import main
from notebook_styles import cell, saved, stream

ZERO = {"output_type": "error", "ename": "ZeroDivisionError", "evalue": "division by zero", "traceback": []}


def test_it_behaves_as_a_kernel_in_the_notebooks_folder_and_writes_only_its_copy(repair):
    result = repair(
        "%load_ext nbsolve\n%pip install nothing\n!pip install nothing\nimport asyncio, helper",
        "6 * 7",
        "assert (_, Out[2], In[2]) == (42, 42, '6 * 7')",
        "word = 'hi'\nsaid = !echo {word} $word\nassert said == ['hi hi']\n!echo {word} > said.txt",
        "%%time\ntimed = 5",
        "awaited = await asyncio.sleep(0, 1)",
        "assert asyncio.get_running_loop() and timed + awaited == 6\ndisplay(helper.x)\nlen?",
        "%%capture caught\nprint(open('../data/n.csv').read(), open('said.txt').read())",
        "assert caught.stdout.split() == ['7', 'hi']\n%timeit open('../data/n.csv', 'a').write('8')",
        "%%bash\necho done > out.txt",
        "%solve --edit a.ipynb",
        cell("1 / 0", metadata={"tags": ["skip-execution"]}),
        name="work/a.ipynb",
        files={"work/helper.py": "x = 1", "data/n.csv": "7"},
    )
    assert result.status == "unchanged", result
    assert (repair.root / "data/n.csv").read_text() == "7"
    assert sorted(path.name for path in (repair.root / "work").iterdir()) == ["a.ipynb", "helper.py"]


def test_an_error_in_drawing_a_figure_is_a_failure(repair):
    result = repair(
        "%matplotlib inline\nimport matplotlib.pyplot as plt", r"plt.title(r'$\nope$');", "plt.plot([1]);"
    )
    assert result.status == "failed"
    assert "Still failing: cell 1." in result.reason


def test_cells_that_are_meant_to_fail_are_named_and_a_saved_error_alone_is_the_bug(repair):
    result = repair(
        cell("'a'.uper()", metadata={"tags": ["raises-exception"]}),
        cell("Dividing by zero gives an error:", "markdown"),
        cell("1 / 0", outputs=[ZERO], execution_count=2),
        cell("[].lenght  # this is meant to fail", execution_count=3),
    )
    assert result.status == "unchanged"
    assert "Meant to fail, and left alone: cells 0, 2, 3" in result.checks[0]["detail"]

    result = repair(
        cell("1 / 0", outputs=[ZERO], execution_count=1),
        cell("x = 1", execution_count=2),
        cell("I get an error here, please fix it", "markdown"),
        cell("2 / 0", outputs=[ZERO], execution_count=3),
    )
    assert "Still failing: cells 0, 3." in result.reason


def test_what_is_not_to_be_had_is_told_and_the_rest_is_mended_and_can_be_applied(repair):
    cells = [
        "import no_such_package\nimport json\njson.loads('1')",
        "text = open('absent.csv').read()",
        "texts = [text]",
        "import socket\nsocket.create_connection(('127.0.0.1', 9))",
        "json.dumsp(1)",
    ]
    result = repair(*cells, apply=True)
    assert (result.status, result.applied) == ("unverified", False)
    assert "only partly mended. Could not be run here: cells 0, 1, 3." in result.reason
    assert "%pip install no_such_package" in result.reason
    for told in (
        "%pip install no_such_package",
        "no `absent.csv`",
        "--allow-network",
        "Waiting for these: cell 2",
    ):
        assert told in result.checks[0]["detail"]
    result.apply()
    assert repair.cells() == [*cells[:-1], "json.dumps(1)"]


def test_a_notebook_that_still_fails_is_no_success_and_a_crash_does_not_end_the_run(repair):
    result = repair("x = 1", "import os\nos._exit(1)", "1 / 0", "  pritn(x)")
    assert result.status == "failed"
    assert "Still failing: cells 1, 2." in result.reason
    result.apply()
    assert repair.cells()[3] == "print(x)"


def test_data_outside_the_folder_is_asked_for(repair, tmp_path):
    (tmp_path / "far.csv").write_text("1")
    result = repair("text = open('../far.csv').read()", "pritn(text)")
    assert result.status == "needs_input" and "far.csv" in result.question
    assert nbsolve.answer(result, "yes").status == "runs"


@pytest.mark.parametrize(
    "slow",
    [
        cell("%%time\nmodel = 1", outputs=[stream("CPU times: total: 1 s\nWall time: 1h 2min 3s\n")]),
        cell("model = 1", metadata={"executionInfo": {"elapsed": 300_000}}),
        cell("model = 1", metadata={"tags": ["slow"]}),
    ],
)
def test_a_cell_that_took_long_is_run_only_after_a_yes(repair, slow):
    seen = []
    result = repair(slow, "pritn(model)", watch=lambda state, doing, share: seen.append(doing))
    assert result.status == "needs_input" and "cell 0" in result.question
    assert "Running cell 1: pritn(model)" in seen and not any("cell 0" in doing for doing in seen)
    assert nbsolve.answer(result, "yes").status == "runs"


def test_a_cell_that_turns_out_slow_is_stopped_and_what_was_mended_is_kept(repair):
    result = repair("pritn(1)", "import time\ntime.sleep(600)", trial_timeout=3)
    assert result.status == "needs_input" and "Cell 1 was still running after 3 s" in result.question
    assert nbsolve.answer(result, "no").status == "unverified" and "+print(1)" in result.diff


def test_the_command_line(project, capsys, monkeypatch):
    files = {
        "a.ipynb": saved("pritn(1)"),
        "bad.ipynb": "{",
        "r.ipynb": saved("1", kernelspec={"language": "R"}),
    }
    monkeypatch.chdir(project(files))
    assert main(["solve", "--edit", "a.ipynb", "--apply", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["status"] == "runs"
    assert (project() / "a.ipynb").read_bytes() == saved("print(1)")
    assert main(["solve", "--edit", "bad.ipynb"]) == main(["solve", "--edit", "r.ipynb"]) == 2
    assert "Only Python is repaired" in capsys.readouterr().err


def test_a_division_from_python_2_is_pointed_out(repair):
    result = repair("print 'half'", "half = 7 / 2", "exact = 7 / 2.0")
    assert result.checks[0]["detail"].endswith("rounded down: see cell 1")


def test_a_second_file_of_a_folder_outside_asks_for_the_folder(project):
    cells = (f"open('../data/{name}').read()" for name in "abc")
    root = project({"work/a.ipynb": saved(*cells), "data/a": "", "data/b": "", "data/c": ""})
    result = nbsolve.answer(nbsolve.solve(workspace=root / "work", edit="a.ipynb"), "yes")
    assert f"read {root / 'data'}?" in result.question
    assert nbsolve.answer(result, "yes").status == "unchanged"


def test_a_notebook_that_is_named_in_another_way_gets_the_right_one(project):
    root = project({"a b.ipynb": saved("1"), "c.ipynb": saved("1")})
    with pytest.raises(nbsolve.UsageError, match=r"--edit 'a b\.ipynb'"):
        nbsolve.solve("fix a b.ipynb", workspace=root)
    with pytest.raises(nbsolve.UsageError, match="one at a time"):
        nbsolve.solve(workspace=root, edit=["a b.ipynb", "c.ipynb"])


def test_an_error_that_the_author_passed_over_gets_the_tag_suggested(repair):
    result = repair(cell("1 / 0", outputs=[ZERO], execution_count=1), cell("2", execution_count=2))
    assert result.status == "failed" and "tag it `raises-exception`" in result.checks[0]["detail"]
