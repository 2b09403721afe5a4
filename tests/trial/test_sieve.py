"""Small changes are tried in a shared process. What one leaves behind must not cost the next its chance."""

import pytest

import nbsolve

TOTAL = "def total(xs):\n    result = 0\n    while xs:\n        result -= xs.pop()\n    return result\n"
IMPORT = "import pytest\nfrom code_ import *\n"
CASES = {
    "a cache": (
        "from functools import cache\n@cache\ndef double(n):\n    return n * 3\n",
        "def test():\n    assert (double(7), double(9)) == (14, 18)\n",
    ),
    "the test module's data": (
        TOTAL,
        "DATA = [[5, 8], [1, 30]]\ndef test():\n    assert [total(xs) for xs in DATA] == [13, 31]\n",
    ),
    "a parameter": (
        TOTAL,
        "@pytest.mark.parametrize('xs', [[5, 8], [1, 12]])\ndef test(xs):\n    assert total(xs) == 13\n",
    ),
    "a fixture": (
        TOTAL,
        "@pytest.fixture\ndef xs():\n    return [5, 8]\ndef test(xs):\n    assert total(xs) == 13\n",
    ),
    "a class's attribute": (
        "class Log:\n    seen = []\n    def add(self, n):\n        self.seen.append(n - 5)\n",
        "def test():\n    Log().add(20)\n    Log().add(31)\n    assert Log.seen == [25, 36]\n",
    ),
    "a default": (
        "def add(n, seen=[]):\n    seen.append(n - 5)\n    return seen\n",
        "def test():\n    add(20)\n    assert add(31) == [25, 36]\n",
    ),
}


def passing_changes(root, **options):
    result = nbsolve.solve(workspace=root, edit="code_.py", check="pytest", model="none", **options)
    assert result.status in ("verified", "needs_input"), result.reason
    return result


@pytest.mark.parametrize("name", CASES)
def test_the_fix_is_found_despite_state_in(project, name):
    code, tests = CASES[name]
    passing_changes(project({"code_.py": code, "test_code.py": IMPORT + tests}))


def test_a_function_that_never_ends_is_mended(project):
    code = "def bits(n):\n    count = 0\n    while n:\n        n ^= n - 1\n        count += 1\n    return count\n"
    tests = "def test():\n    assert [bits(n) for n in (0, 1, 127, 128, 3005)] == [0, 1, 7, 1, 9]\n"
    result = passing_changes(project({"code_.py": code, "test_code.py": IMPORT + tests}), trial_timeout=4)
    assert "+        n &= n - 1" in result.diff


def test_a_fix_that_is_far_slower_than_the_failures_is_found(project):
    tests = "def test():\n    assert total([5, 8]) == 13\n    assert total([2] * 600_000) == 1_200_000\n"
    result = passing_changes(project({"code_.py": TOTAL, "test_code.py": IMPORT + tests}))
    assert "result += xs.pop()" in result.diff
