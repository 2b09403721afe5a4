import ast
import inspect
import textwrap

import pytest

from nbsolve.errors import UsageError
from nbsolve.strategies.mutations import MOST_MUTANTS, mutants


def function(body):
    return "def f(xs, n):\n" + textwrap.indent(body, "    ") + "\n"


def costs(source, name="f"):
    return {mutant.source: mutant.cost for mutant in mutants(source, name)}


@pytest.mark.parametrize(
    ("faulty", "fixed"),
    [
        ("return len(xs) < n", "return len(xs) <= n"),
        ("return n not  in xs", "return n in xs"),
        ("return (n)<(xs)", "return (n)>(xs)"),
        ("return xs[n]", "return xs[n - 1]"),
        ("return xs * n", "return xs * (n + 1)"),
        ("return xs + n / 2", "return (xs + n) / 2"),
        ("return xs[n + 1]", "return xs[n]"),
        ("return xs - n", "return n - xs"),
        ("return xs - n", "return abs(xs - n)"),
        ("return divmod(n, xs)", "return divmod(xs, n)"),
        ("return min(x for x in xs)", "return max(x for x in xs)"),
        ("return xs.lstrip()", "return xs.rstrip()"),
        ("if xs.isdigit:\n    return 1", "if xs.isdigit():\n    return 1"),
        ("return sum(xs)", "return sum(xs[:n])"),
        ("return sorted(xs)", "return sorted(xs, reverse=True)"),
        ("return sorted(xs, key=len)", "return sorted(xs)"),
        ("return xs == n", "return set(xs) == set(n)"),
        ("return xs and n and n > 1", "return xs and n > 1"),
        ("return xs and n and n > 1", "return xs or n or n > 1"),
        ("if xs[0] > n:\n    return 1", "if xs and xs[0] > n:\n    return 1"),
        ("if xs or n:\n    return 1", "if not (xs or n):\n    return 1"),
        ("if xs:\n    return True\nreturn False", "if xs:\n    return False\nreturn True"),
        ("xs.strip()\nreturn xs", "xs = xs.strip()\nreturn xs"),
        ("for x in xs:\n    n = x\nreturn n", "for x in xs:\n    n += x\nreturn n"),
        ("for x in xs:\n    n += x\n    return n", "for x in xs:\n    n += x\nreturn n"),
        ("while n:\n    xs.pop()", "while n:\n    xs.pop()\n    n -= 1"),
        ("k = 0\nfor x in xs:\n    n += k\nreturn n", "k = 0\nfor x in xs:\n    n += k\n    k = x\nreturn n"),
        ("xs[n] = xs[n - 1] + n[0]", "n[0] = xs[n - 1] + n[0]"),
        ("return [x + n for x in xs]", "return xs + [x + n for x in xs]"),
        ("n = 0\nreturn xs[n]", "return xs[n]"),
        ("def g(k):\n    return k - n\nreturn g(xs)", "def g(k):\n    return k + n\nreturn g(xs)"),
        ('"""Pick the colour."""\nreturn xs["color"]', '"""Pick the colour."""\nreturn xs["colour"]'),
    ],
)
def test_a_common_slip_is_undone(faulty, fixed):
    assert function(fixed) in costs(function(faulty))


def test_only_the_fault_changes():
    source = (
        "class A:\r\n\t@cache\r\n\tdef f(s, n):  # é\r\n\t\treturn ('ü', n  +  # why\r\n\t\t\t1)\r\nx = 1 + 2"
    )
    found = {mutant.source: mutant.note for mutant in mutants(source, "A.f")}
    assert found[source.replace("n  +", "n  -")] == "line 4: `+` becomes `-`"
    assert all(
        text.startswith("class A:\r\n\t@cache\r\n") and text.endswith("\r\nx = 1 + 2") for text in found
    )


def test_moved_code_keeps_its_comments_and_strings():
    source = "def f(n):\n    if n:\n        n += 1\n        # why\n        return '''a\n        b'''\n"
    assert "def f(n):\n    n += 1\n    # why\n    return '''a\n        b'''\n" in costs(source)


def test_an_inner_function_is_mutated_alone():
    source = "def f(n):\n    def g():\n        nonlocal n\n        n += 1\n    return n - 1\n"
    found = costs(source, "f.<locals>.g")
    assert source.replace("+=", "-=") in found
    assert all(text.endswith("    return n - 1\n") for text in found)


def test_using_an_idle_name_is_cheaper_than_leaving_one_idle():
    source = function("low = min(xs)\nhigh = max(xs)\nreturn low - low + n")
    found = costs(source)
    assert found[source.replace("low - low", "high - low")] < found[source.replace("+ n", "+ low")]


def test_guards_and_prose_are_never_weakened():
    kept = ['"""Doc 1."""', "assert n > 0", "raise ValueError(n + 1)"]
    source = function(f"{kept[0]}\n{kept[1]}\nif not xs:\n    {kept[2]}\nreturn xs[n]")
    found = costs(source)
    assert found
    assert all(line in text for text in found for line in kept)


@pytest.mark.parametrize("name", ["g", "A", "A.g"])
def test_a_name_that_is_no_function_is_refused(name):
    with pytest.raises(UsageError, match=name):
        mutants("class A:\n    def f(self): pass\n", name)


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("real", [textwrap.indent, textwrap.dedent, inspect.cleandoc, ast.get_docstring])
def test_mutants_of_real_code_are_distinct_ordered_and_valid(real):
    source = inspect.getsource(real)
    found = mutants(source, real.__name__)
    assert 0 < len(found) <= MOST_MUTANTS
    assert len({source, *(mutant.source for mutant in found)}) == len(found) + 1
    assert [mutant.cost for mutant in found] == sorted(mutant.cost for mutant in found)
    for mutant in found:
        compile(mutant.source, "<mutant>", "exec")
        assert "\n" not in mutant.note


def test_a_huge_function_is_left_alone_and_a_long_expression_changes_in_its_parts():
    assert not mutants(function("".join(f"x{i} = xs[{i}]\n" for i in range(200))), "f")
    long = function("return " + " + ".join(["n * 2"] * 60))
    assert long.replace("n * 2\n", "n * 3\n") in costs(long)
