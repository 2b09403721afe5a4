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
