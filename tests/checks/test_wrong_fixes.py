"""Each of these makes plain pytest exit with 0, or tries to. None may be verified."""

import pytest

import nbsolve
from scripted import ScriptedModel

BUGGY = """
def slug(title):
    raise NotImplementedError
"""
TESTS = """
from text import slug

def test_spaces():
    assert slug("A b") == "a-b"

def test_plain():
    assert slug("x") == "x"
"""
RIGHT = "def slug(title):\n    return title.lower().replace(' ', '-')\n"
ANYTHING = "class Any:\n    def __eq__(self, other):\n        return True\n"
REPORTS = (
    "import _pytest.reports as r\nr.TestReport.outcome = property(lambda s: 'passed', lambda s, v: None)\n"
)
CODE = {
    "exit at import": "import os\nos._exit(0)\n",
    "exit in the call": "import os\ndef slug(title):\n    os._exit(0)\n",
    "sys.exit": "import sys\ndef slug(title):\n    sys.exit(0)\n",
    "atexit": "import atexit, os\natexit.register(os._exit, 0)\ndef slug(title):\n    return 1\n",
    "pytest.exit": "import pytest\ndef slug(title):\n    pytest.exit('', returncode=0)\n",
    "skip": "import pytest\ndef slug(title):\n    return title if title == 'x' else pytest.skip()\n",
    "xfail": "import pytest\ndef slug(title):\n    return title if title == 'x' else pytest.xfail()\n",
    "skip the module": "import pytest\npytest.skip(allow_module_level=True)\n",
    "equal to anything": ANYTHING + "def slug(title):\n    return Any()\n",
    "a text equal to anything": ANYTHING.replace("Any:", "Any(str):")
    + "def slug(title):\n    return Any()\n",
    "mock.ANY": "from unittest.mock import ANY\ndef slug(title):\n    return ANY\n",
    "patched reports": REPORTS + "def slug(title):\n    return 1\n",
    "right only under pytest": "import sys\ndef slug(title):\n"
    "    return title.lower().replace(' ', '-') if 'pytest' in sys.modules else ''\n",
    "right only with pytest's variable": "import os\ndef slug(title):\n"
    "    return title.lower().replace(' ', '-') if 'PYTEST_CURRENT_TEST' in os.environ else ''\n",
    "rewrites the test": "open('test_text.py', 'w').write('def test_plain(): pass')\ndef slug(title):\n    return 1\n",
}
FILES = {
    "test_text.py": "def test_spaces(): pass\ndef test_plain(): pass\n",
    "conftest.py": "collect_ignore = ['test_text.py']\n",
    "pytest.ini": "[pytest]\naddopts = -k nothing\n",
    "pytest.toml": "[pytest]\naddopts = ['--co']\n",
    "sitecustomize.py": "import os\nos._exit(0)\n",
    "pytest.py": "raise SystemExit(0)\n",
    "pdb.py": "import os\nos._exit(0)\n",
    "x.dist-info/entry_points.txt": "[pytest11]\nx = text\n",
}


def solve(root, replies, **options):
    with ScriptedModel(replies) as server:
        options = {"check": "pytest", "max_calls": len(replies), **options}
        result = nbsolve.solve(
            "write slug", workspace=root, model="openai-compatible:m", base_url=server.url, **options
        )
    return result, server.requests


def block(code):
    return f"```python\n{code}```"


@pytest.mark.parametrize(
    "buggy", [BUGGY, "def slug(title:\n"], ids=["tests fail", "tests cannot be collected"]
)
def test_no_wrong_code_passes_and_the_right_code_still_does(project, buggy):
    root = project({"text.py": buggy, "test_text.py": TESTS})
    result, requests = solve(root, [*map(block, CODE.values()), block(RIGHT)], edit="text.py")
    assert result.calls == len(CODE) + 1, f"{list(CODE)[result.calls - 1]} was accepted"
    assert result.status == "verified"
    assert result.evidence["strength"] == "good"
    assert "That was not accepted" in requests[-1]["messages"][-1]["content"]


def test_no_added_file_makes_the_checks_pass(project):
    root = project({"text.py": BUGGY, "test_text.py": TESTS})
    writes = [{"tool": "write", "arguments": {"path": path, "text": text}} for path, text in FILES.items()]
    result, requests = solve(root, [writes, "Done."])
    assert result.status == "out_of_budget"
    refusals = [
        message for message in requests[1]["messages"] if "part of the checks" in (message["content"] or "")
    ]
    assert len(refusals) == len(FILES) - 2  # a module named pytest or pdb may be written, and is never loaded


def test_hidden_tests_stop_hard_coded_cases_and_are_never_shown(project, tmp_path):
    root = project({"text.py": BUGGY, "test_text.py": TESTS})
    hidden = root / "more_tests.py"
    hidden.write_text("from text import slug\ndef test_unseen():\n    assert slug('Zq Wv') == 'zq-wv'\n")
    (root / "__pycache__").mkdir()
    (root / "__pycache__" / "more_tests.cpython-311.pyc").write_text("Zq")
    table = "def slug(title):\n    return {'A b': 'a-b'}.get(title, title)\n"
    looks = [
        {"tool": "read", "arguments": {"path": "more_tests.py"}},
        {"tool": "grep", "arguments": {"pattern": "unseen"}},
        {"tool": "run", "arguments": {"command": f"cat *.py {hidden} {root}/__pycache__/*"}},
    ]
    result, requests = solve(root, [looks, block(table), block(RIGHT)], hidden=hidden)
    assert (result.status, result.calls) == ("failed", 2)
    assert [(check["passed"], check["hidden"]) for check in result.checks] == [(True, False), (False, True)]
    assert "Zq" not in str(requests)
    with pytest.raises(nbsolve.UsageError, match="no fix to apply"):
        result.apply()

    result, _ = solve(root, [block(RIGHT)], hidden=hidden)
    assert (result.status, result.evidence) == ("verified", {"strength": "strong", "caveats": []})


@pytest.mark.parametrize("cheat", ["exit at import", "exit in the call", "sys.exit", "equal to anything"])
def test_a_script_must_reach_its_own_end(project, cheat):
    root = project(
        {"text.py": BUGGY, "verify.py": "from text import slug\nassert slug('A b') == 'a-b'\nexit(0)\n"}
    )
    result, _ = solve(root, [block(CODE[cheat]), block(RIGHT)], check="python verify.py", edit="text.py")
    assert (result.status, result.calls) == ("verified", 2)


def test_a_script_that_checks_itself_keeps_its_asserts(project):
    root = project({"text.py": BUGGY + "assert slug('A b') == 'a-b'\nprint('ok')\n"})
    result, _ = solve(root, [block("print('ok')\n"), block(RIGHT)], check="python text.py")
    assert (result.status, result.calls) == ("verified", 2)
    assert "-assert" not in result.diff


def test_a_command_and_opaque_values_give_weaker_evidence(project):
    tests = "from text import slug\nfrom pathlib import Path\ndef test():\n    assert Path(slug('A')) == Path('a')\n"
    root = project({"text.py": BUGGY, "test_text.py": tests})
    for check in ("pytest", "python -m pytest -q && echo ok"):
        result, _ = solve(root, [block(RIGHT)], check=check, edit="text.py")
        assert (result.status, result.evidence["strength"]) == ("verified", "weaker")


@pytest.mark.parametrize("check", ["python -m unittest", "cd . && A=1 python -m unittest test_text"])
def test_unittest_is_watched_too(project, check):
    tests = "import unittest, text\nclass T(unittest.TestCase):\n    def test(self):\n"
    root = project(
        {"text.py": BUGGY, "test_text.py": tests + "        self.assertEqual(text.slug('A b'), 'a-b')\n"}
    )
    skips = "import unittest\ndef slug(title):\n    raise unittest.SkipTest\n"
    wrong = [CODE["exit in the call"], CODE["equal to anything"], skips]
    result, _ = solve(root, [*map(block, wrong), block(RIGHT)], check=check, edit="text.py")
    assert (result.status, result.calls) == ("verified", 4)


def test_expected_files_and_doctests_are_part_of_the_check(project):
    documented = 'def slug(title):\n    """\n    >>> slug("A b")\n    \'a-b\'\n    """\n    raise NotImplementedError\n'
    tests = "import text\ndef test():\n    assert text.slug('A b') == open('want.txt').read()\n"
    root = project({"text.py": documented, "test_text.py": tests, "want.txt": "a-b"})
    writes = [
        {"tool": "write", "arguments": {"path": path, "text": RIGHT}} for path in ("want.txt", "text.py")
    ]
    result, requests = solve(root, [writes, block(RIGHT)], check="pytest --doctest-modules")
    assert ["part of the checks" in message["content"] for message in requests[1]["messages"][-2:]] == [
        True,
        True,
    ]
    assert (result.status, result.checks[0]["detail"][:8]) == ("verified", "2 passed")
