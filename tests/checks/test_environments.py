"""Checks run on a clean copy, in the project's own environment."""

import os
import subprocess
import sys
import sysconfig
import textwrap

import psutil
import pytest

import nbsolve
from scripted import ScriptedModel

MEAN = "def mean(xs):\n    return sum(xs) / (len(xs) + 1)\n"
TEST = (
    "from stats import mean\ndef test_mean():\n    assert mean([1, 2, 3]) == 2\n    assert mean([4]) == 4\n"
)


def files(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_tests_read_data_and_write_only_to_the_copy(project, sandbox):
    tests = """
        import os, sqlite3
        from pathlib import Path
        from stats import mean

        def test_mean():
            assert not Path(".env").exists()
            with open("data/log.csv", "a") as log:
                log.write("2\\n")
            Path("out/new.txt").write_text("x")
            assert Path("data/log.csv").read_text() == "1\\n2\\n"
            assert mean(list(map(int, Path("data/numbers.csv").read_text().split()))) == 2
            assert mean([4]) == 4
    """
    data = {
        "data/numbers.csv": "1 2 3",
        "data/log.csv": "1\n",
        "out/old.txt": "",
        ".gitignore": "out/\n",
        ".env": "K=1",
    }
    root = project({"stats.py": MEAN, "test_stats.py": tests, **data})
    before = files(root)
    result = nbsolve.solve(workspace=root, check="pytest", sandbox=sandbox)
    assert (result.status, result.origin, result.calls, result.sandbox) == (
        "verified",
        "quickfix",
        0,
        sandbox,
    )
    assert files(root) == before


@pytest.mark.parametrize(
    "check", ["pytest tests", "cd tests && uv run pytest", "python -m pytest tests && true"]
)
def test_an_editable_install_leads_to_the_copy(project, check):
    root = project({"src/stats/__init__.py": MEAN, "tests/test_stats.py": "import only_here\n" + TEST})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    [site] = root.glob(".venv/lib/*/site-packages")
    (site / "only_here.py").touch()
    (site / "stats.pth").write_text(f"{root / 'src'}\n{sysconfig.get_path('purelib')}\n")
    with ScriptedModel([f"```python\n{MEAN.replace(' + 1', '')}```"]) as server:
        result = nbsolve.solve(
            workspace=root, edit="src", check=check, model="openai-compatible:m", base_url=server.url
        )
    assert result.status == "verified", result
    assert "+++ b/src/stats/__init__.py" in result.diff


def test_fixtures_parameters_classes_and_skips_work_as_usual(project):
    tests = """
        import unittest
        import pytest
        from stats import mean

        @pytest.mark.parametrize("xs, expected", [([1, 2, 3], 2), ([4], 4)])
        def test_mean(xs, expected, offset):
            assert mean(xs) + offset == pytest.approx(expected + 1)

        @pytest.mark.skip
        def test_later():
            assert False

        @pytest.mark.xfail
        def test_known():
            assert mean([1]) == 0

        class TestCase(unittest.TestCase):
            def test_pair(self):
                self.assertEqual(mean([1, 2]), 1.5)
    """
    conftest = "import pytest\n@pytest.fixture\ndef offset():\n    return 1\n"
    root = project({"stats.py": MEAN, "tests/test_stats.py": tests, "tests/conftest.py": conftest})
    result = nbsolve.solve(workspace=root, check=f"pytest -x {root}/tests")
    assert result.status == "verified", result
    assert result.checks[0]["detail"].startswith("3 passed")


def test_ordinary_projects_are_not_mistaken_for_something_else(project):
    tests = "from stats import say\ndef test():\n    assert say() == '[Errno 111] Connection refused'\n"
    root = project(
        {"src/stats.py": "def say():\n    return ''\n", "test_stats.py": tests, ".gitignore": "build\\\n"}
    )
    result = nbsolve.solve(workspace=root, check=["true", "PYTHONPATH=src pytest"])
    assert [check["outcome"] for check in result.checks] == ["passed", "failed"]
    project({"app.py": "print(math.pi)\n"})
    result = nbsolve.solve(workspace=root, check="python app.py")
    assert (result.status, result.evidence["strength"]) == ("verified", "weaker")


def test_a_missing_import_in_a_module_is_a_quick_fix(project):
    root = project({"stats.py": "def mean(xs):\n    return math.fsum(xs) / len(xs)\n", "test_stats.py": TEST})
    result = nbsolve.solve(workspace=root, check="pytest")
    assert (result.status, result.origin) == ("verified", "quickfix")
    assert "+import math" in result.diff


def test_fixes_that_disagree_are_a_question_with_the_input_that_separates_them(project):
    tests = "from stats import combine\ndef test():\n    assert combine(2, 2) == 4\n"
    root = project({"stats.py": "def combine(a, b):\n    return a - b\n", "test_stats.py": tests})
    result = nbsolve.solve(workspace=root, check="pytest", apply=True)
    assert (result.status, result.diff, result.applied) == ("needs_input", "", False)
    assert "`combine(" in result.question
    with pytest.raises(nbsolve.UsageError, match="--choice"):
        result.apply()
    second = result.choices[1]["diff"]
    result.apply(choice=2)
    assert (result.status, result.diff) == ("verified", second)
    assert "a - b" not in (root / "stats.py").read_text()


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_data_outside_the_project_is_a_question_for_the_user(project, sandbox):
    root = project({"stats.py": MEAN, "test_stats.py": "open('../data/n.csv').read()\n" + TEST})
    (root.parent / "data").mkdir()
    (root.parent / "data" / "n.csv").write_text("1")
    with ScriptedModel(["never asked"]) as server:
        options = {"model": "openai-compatible:m", "base_url": server.url, "sandbox": sandbox}
        asked = nbsolve.solve(workspace=root, check="pytest", **options)
        assert asked.status == "needs_input"
        assert str(root.parent / "data" / "n.csv") in asked.question
        assert nbsolve.answer(nbsolve.session(asked.session), "yes").status == "verified"
    assert not server.requests


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_the_network_is_denied_and_the_user_is_told(project, sandbox):
    with ScriptedModel(["never asked"]) as server:
        port = server.url.split(":")[2].split("/")[0]
        connects = f"import socket\nsocket.create_connection(('127.0.0.1', {port})).close()\n"
        root = project({"stats.py": MEAN, "test_stats.py": connects + TEST})
        denied = nbsolve.solve(workspace=root, check="pytest", sandbox=sandbox)
        allowed = nbsolve.solve(workspace=root, check="pytest", sandbox=sandbox, allow_network=True)
    assert (denied.status, allowed.status) == ("failed", "verified")
    assert "--allow-network" in denied.reason


def test_candidates_that_loop_flood_or_linger_end_and_the_next_one_is_judged_fairly(project):
    root = project({"stats.py": "def mean(xs):\n    raise NotImplementedError\n", "test_stats.py": TEST})
    marker = f"{os.getpid()}.123"
    bodies = [
        "while True: pass",
        "import os\nwhile True: os.write(1, b'x' * 10**6)",
        f"import subprocess\nsubprocess.Popen(['sleep', '{marker}'], start_new_session=True)",
        "import os, shutil\nhere = os.getcwd()\nshutil.rmtree(here)\nos.symlink("
        + repr(str(root))
        + ", here)",
        "return sum(xs) / len(xs)",
    ]
    before = files(root)
    with ScriptedModel(
        [f"```python\ndef mean(xs):\n{textwrap.indent(body, '    ')}\n```" for body in bodies]
    ) as server:
        options = {"model": "openai-compatible:m", "base_url": server.url, "trial_timeout": 4}
        result = nbsolve.solve(workspace=root, edit="stats.py", check="pytest -s", **options)
    assert (result.status, result.calls) == ("verified", len(bodies))
    assert files(root) == before
    assert not [
        process for process in psutil.process_iter(["cmdline"]) if marker in (process.info["cmdline"] or ())
    ]


def test_with_no_sandbox_nothing_runs_until_the_user_agrees(project, tmp_path):
    ran = tmp_path / "ran"
    root = project({"stats.py": MEAN, "test_stats.py": f"open({str(ran)!r}, 'w').close()\n" + TEST})
    asked = nbsolve.solve(workspace=root, check="pytest", sandbox="none")
    assert (asked.status, ran.exists()) == ("needs_input", False)
    assert nbsolve.answer(asked, "yes").status == "verified"
    again = nbsolve.solve(workspace=root, check="pytest", sandbox="none")
    assert again.status == "verified"
    assert "No sandbox" in repr(again)
    assert "No sandbox" in again._repr_html_()
