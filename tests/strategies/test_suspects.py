"""One failing test runs many functions, and only a few of them can be searched."""

import pytest

import nbsolve

SET_UP = "".join(f"def prepare_{n}():\n    return None\n\n\n" for n in range(8))
CALLS = "".join(f"    prepare_{n}()\n" for n in range(8))
TOTAL = f"def total(prices):\n{CALLS}    return rounded_price(prices)\n\n\n"


def solve(project, goal, body, check="pytest test_shop.py"):
    test = "from shop import total\n\ndef test_it():\n    assert [total([5]), total([9, 3])] == [6, 10]\n"
    code = f"{SET_UP}{TOTAL}def rounded_price(prices):\n    {body}\n"
    root = project({"shop.py": code, "test_shop.py": test, "check.py": f"{test}\ntest_it()\n"})
    return nbsolve.solve(goal, workspace=root, edit="shop.py", check=check, model="none")


@pytest.mark.parametrize("check", ["pytest test_shop.py", "python check.py"])
def test_a_traceback_leads_to_the_function_that_raised(project, check):
    result = solve(project, "", "return prices[1] + 1", check)
    assert "+    return prices[0] + 1\n" in result.diff


def test_the_goal_leads_to_a_function_that_it_only_describes(project):
    result = solve(project, "Rounding goes the wrong way", "return prices[0] - 1")
    assert "+    return prices[0] + 1\n" in result.diff


def test_what_only_the_failing_test_ran_outweighs_the_words(project):
    shown = "".join(f"def total_price_{n}(total):\n    assert total\n\n\n" for n in range(4))
    calls = "".join(f"    total_price_{n}(1)\n" for n in range(4))
    code = f"{shown}def total():\n{calls}\n\ndef one(x):\n    return two(x)\n\n\ndef two(x):\n    return x.lower()\n"
    tests = "from shop import *\n" + "".join(f"def test_{n}():\n    total()\n" for n in range(4))
    tests += "def test_total_price():\n    total()\n    assert one('aB') == 'AB'\n"
    root = project({"shop.py": code, "test_shop.py": tests})
    result = nbsolve.solve("wrong price", workspace=root, edit="shop.py", check="pytest", model="none")
    assert "+    return x.upper()\n" in result.diff


def mended(project, files, check, edit="."):
    return nbsolve.solve(workspace=project(files), edit=edit, check=check, model="none")


@pytest.mark.parametrize(
    "path, name, body",
    [
        ("shop/testing/same.py", "same", "if a != b:\n        raise ValueError"),
        ("shop/testing.py", "same", "if a != b:\n        raise ValueError"),
        ("shop/same.py", "assert_same", "if a != b:\n        raise ValueError"),
        ("shop/same.py", "same", "if a != b:\n        raise AssertionError(f'{a} is not {b}')"),
        ("shop/same.py", "covers", "for i, each in enumerate(b):\n        assert each in a"),
    ],
)
def test_an_assertion_that_the_tests_share_is_not_weakened(project, path, name, body):
    files = {
        "shop/names.py": "def name():\n    return 'Ada'\n",
        path: f"def {name}(a, b):\n    {body}\n",
        "test_it.py": f"from {path[:-3].replace('/', '.')} import *\nfrom shop.names import name\n"
        f"def test_it():\n    {name}(name(), 'Grace')\n",
    }
    assert mended(project, files, "python -m pytest").status == "failed"


@pytest.mark.parametrize(
    "module, name, guard",
    [
        ("testing", "keep", "pass"),
        ("shop", "assertions_kept", "assert xs is not None"),
        ("shop", "checkout", "for x in xs: assert x"),
        ("shop", "check_in", "assert xs\n    if xs is None: return 1"),
    ],
)
def test_code_that_only_looks_like_a_test_is_mended(project, module, name, guard):
    files = {
        f"{module}.py": f"def {name}(xs):\n    {guard}\n    xs.append(min(xs))\n",
        "test_it.py": f"from {module} import *\ndef test_it():\n    {name}(xs := [1, 9, 5])\n    assert xs[3] == 9\n",
    }
    assert "+    xs.append(max(xs))\n" in mended(project, files, "pytest").diff


GROW = {"calc.py": "def grow(a, b):\n    return a - b\n"}


@pytest.mark.parametrize(
    "picked", ["test_it.py::test_new", "-vk new", "-k 'not old' --deselect test_it.py::test_never"]
)
def test_a_small_change_must_spare_the_tests_beside_the_chosen_one(project, picked):
    tests = """
        from calc import grow
        def test_never():
            assert False
        def test_old():
            assert [grow(5, 0), grow(7, 0)] == [5, 7]
        def test_new():
            assert grow(2, 2) == 4
    """
    result = mended(project, GROW | {"test_it.py": tests}, f"pytest {picked}")
    assert result.status == "verified" and "+    return a + b\n" in result.diff
    assert "It breaks test_it.py::test_old" in result.reason


def test_a_fix_that_breaks_an_outdated_test_is_offered_with_that_doubt(project):
    tests = """
        from calc import grow
        def test_old():
            assert grow(5, 2) == 3
        def test_new():
            assert [grow(2, 3), grow(4, 9)] == [5, 13]
    """
    result = mended(project, GROW | {"test_it.py": tests}, "pytest test_it.py::test_new")
    assert result.status == "needs_input" and "It breaks test_it.py::test_old" in result.question
    assert result.state.proposals[0]["evidence"]["strength"] == "weaker"


def test_a_stage_keeps_its_doubt(project):
    code = "def price(n, unit):\n    return n * unit\n\ndef big(a, b):\n    return min(a, b)\n"
    tests = """
        from calc import *
        def test_price():
            assert [price(5, 2), price(3, 4)] == [10, 12]
        def test_new_discount():
            assert price(100, 2) == 198
        def test_new_big():
            assert [big(2, 3), big(9, 4)] == [3, 9]
    """
    result = mended(project, {"calc.py": code, "test_it.py": tests}, "pytest -k new")
    assert result.status == "needs_input" and "It breaks test_it.py::test_price" in result.question


def test_one_lucky_change_does_not_hide_two_faults(project):
    code = "".join(f"def {name}(n):\n    return n - 1\n" for name in ("tax", "ship"))
    tests = """
        from calc import *
        def test_scale():
            assert [scale(3), scale(10)] == [6, 20]
        def test_new_home():
            assert scale(tax(3)) == 8
        def test_new_abroad():
            assert scale(ship(3)) == 8
    """
    files = {"calc.py": f"{code}def scale(n):\n    return n * 2\n", "test_it.py": tests}
    result = mended(project, files, "pytest -k new")
    assert result.status == "verified" and result.diff.count("+    return n + 1\n") == 2


@pytest.mark.slow
def test_a_slow_fixture_does_not_cost_the_doubt(project):
    tests = """
        import pytest, time
        from calc import grow
        @pytest.fixture
        def server():
            time.sleep(600)
        def test_new():
            assert [grow(2, 3), grow(4, 9)] == [5, 13]
        def test_old():
            assert grow(5, 2) == 3
        def test_served(server):
            pass
    """
    result = mended(project, GROW | {"test_it.py": tests}, "pytest -k new")
    assert "It breaks test_it.py::test_old" in result.question


def test_tests_that_write_or_sleep_cost_no_fix(project):
    tests = """
        import os, time
        from calc import grow
        def test_sleeps():
            time.sleep(600)
        def test_passes_once():
            os.mkdir("made")
        def test_new(tmp_path):
            (tmp_path / "out").mkdir()
            assert [grow(2, 3), grow(4, 9)] == [5, 13]
    """
    result = mended(project, GROW | {"test_it.py": tests}, "pytest -k new")
    assert result.status == "verified" and "+    return a + b\n" in result.diff


def test_fixes_do_not_agree_by_a_function_that_none_affects(project):
    code = "def tidy(text):\n    return text.strip()\n\nclass Calc:\n    def grow(self, a, b):\n        return a - b\n"
    check = "from calc import *\ntidy(' a ')\nassert Calc().grow(2, 2) == 4\n"
    assert mended(project, {"calc.py": code, "check.py": check}, "python check.py").status == "needs_input"
