from collections import Counter

import numpy as np
import pandas as pd
import pytest

import nbsolve
from nbsolve.packs.measure import gauges
from nbsolve.packs.measure.rewrites import rewrites
from nbsolve.task import Cell, wants_speed

COUNTED = {
    "primes.py": """\
        def divides(a, b):
            return b % a == 0


        def is_prime(n: int):
            return n > 1 and not [d for d in range(2, n) if divides(d, n)]
        """,
    "bench.py": """\
        import primes

        calls, real = [], primes.divides
        primes.divides = lambda *pair: calls.append(pair) or real(*pair)
        print("primes:", sum(map(primes.is_prime, range(50))), "divisions:", f"{len(calls):,}")
        """,
}
PRIME = "def is_prime(n: int):\n    return n > 1 and not [d for d in range(2, {}) if divides(d, n)]"


@pytest.fixture
def by_length(monkeypatch):
    """A clock that counts the cell's characters, so that nothing depends on how busy the machine is."""
    monkeypatch.setattr(
        gauges, "timed", lambda trials, edits, seconds, order: len(order["source"]) ** 8 / 1e17
    )


def sales():
    numbers = np.random.default_rng(0)
    return pd.DataFrame({"price": numbers.uniform(1, 99, 600), "n": numbers.integers(1, 9, 600)})


def ran(source, **variables):
    exec(source, variables)
    return Cell(source, variables, typed=source)


def test_only_a_goal_about_the_codes_speed_is_one():
    about = ["make this faster", "Speed it up!", "vectorize this loop", "optimise it", "parse is too slow"]
    about += [
        "make the parsing of dates faster",
        "fix this, it's too slow",
        "make that cell faster than 20 s",
    ]
    others = [
        "make a plot of which cars are faster",
        "optimise the weights",
        "make login fail fast",
        "plot speed",
        "warn if the query is too slow",
        "raise an error that says the server is too slow",
        "make df show which cars are faster",
        "make histogram of cars faster than 100",
        "speed by month, rolled up",
    ]
    assert all(map(wants_speed, about)) and not any(map(wants_speed, others))


def test_a_metric_keeps_each_gain_and_rolls_back_the_rest(project, solve):
    replies = [PRIME.format(limit) for limit in ("n // 2 + 1", "2", "n - 1", "int(n**0.5) + 1")]
    checks = {"check": "diff:before target=primes.py:is_prime", "metric": "python bench.py"}
    result, told = solve("", replies, workspace=project(COUNTED), edit="primes.py", max_calls=4, **checks)
    assert result.status == "verified" and "0.5" in result.diff, result
    assert result.reason.startswith("161, from 1,128")
    assert "is_prime(4) gives True" in told[2] and "than the best so far" in told[3]
    assert [trial.get("value") for trial in result.state.trials] == [552, 1081, 161]
    assert "best so far" in [trace.name for trace in result.figure.data]


def test_a_gain_that_a_packs_hidden_check_has_not_judged_is_not_verified(project, solve):
    def pausing(request):
        nbsolve.sessions()[0].pause()
        return "Done."

    options = {
        "hidden": "diff:before target=primes.py:is_prime",
        "metric": "python bench.py",
        "check": "true",
    }
    replies = [PRIME.format("n // 2 + 1"), pausing]
    result, _ = solve("", replies, workspace=project(COUNTED), edit="primes.py", **options)
    assert (result.status, result.state.proposal["status"]) == ("paused", "unverified")


def test_a_metric_that_is_not_beaten_changes_nothing(project, solve):
    options = {"metric": "python bench.py", "maximise": True, "edit": "primes.py", "max_calls": 1}
    result, _ = solve("", [PRIME.format("n - 1")], workspace=project(COUNTED), **options)
    assert (result.status, result.diff) == ("unchanged", "")
    assert nbsolve.resume(result, model="none").status == "unchanged"  # it is not refused as finished
    silent = nbsolve.solve(workspace=project(), metric="echo nan")
    assert silent.status == "failed" and "finite number" in silent.reason


def test_a_cell_that_caches_or_cuts_corners_is_refused(project, solve, by_length):
    source = (
        "df = df[df['n'] > 0].copy()\n"
        "df['cost'] = [price * n if n >= 20 else price for price, n in zip(df['price'], df['n'])]\n"
        "print(len(df))"
    )
    kept, cost = "df = df[df.n > 0].copy()\n", "df['cost'] = df.price * df.n.where(df.n >= 20, 1)\n"
    wrong = {
        f"{kept}print(len(df))": "`df['cost']",
        f"{kept}{cost}print(600)": "What it prints",
        f"{cost}print(len(df))": "edge values",
        f"{kept}{cost.replace('>=', '>')}print(len(df))": "edge values",
        f"{kept}del df['cost']\n{cost}print(len(df))": "without the cell's own columns",
        f"other = 1\n{kept}{cost}print(len(df))": "overwrites `other`",
    }
    cell = ran(source, df=sales(), other=5)
    result, told = solve(
        "make this faster", [*wrong, f"{kept}{cost}print(len(df))"], cell=cell, workspace=project()
    )
    assert result.status == "verified" and result.calls == 7, result
    for complaint, said in zip(wrong.values(), told[1:], strict=True):
        assert complaint in said.partition("not accepted")[2]
    assert "already changed `df`" in result.to_dict()["evidence"]["caveats"][0]
    assert not any(f"{price:.4f}"[:-1] in "".join(told) for price in cell.namespace["df"]["price"])


def test_a_cell_with_no_inputs_cannot_be_answered_from_memory(project, solve, by_length):
    cell = ran("total = 0\nfor i in range(1000):\n    total += i")
    result, told = solve(
        "speed it up", ["total = 499500", "total = sum(range(1000))"], cell=cell, workspace=project()
    )
    assert result.code == "total = sum(range(1000))" and "no longer sets `i`" in result.reason
    assert "in place of 1000" in told[1]


def test_a_cell_that_cannot_run_twice_says_what_to_do(project):
    result = nbsolve.solve("make this faster", cell=ran("xs.remove(1)", xs=[1, 2]), workspace=project())
    assert result.status == "failed" and "`%%solve make this faster`" in result.reason


def test_a_random_cell_is_left_alone(project):
    result = nbsolve.solve(
        "make this faster", cell=ran("import os\nkey = os.urandom(9)"), workspace=project()
    )
    assert result.status == "failed" and "does not repeat its own results" in result.reason


@pytest.mark.parametrize(
    "source",
    [
        "out = df.apply(lambda r: r.price * r['n'] if r.n > 3 and r.price < 50 else -r.price, axis=1) / 2",
        "def band(p):\n    'Doc.'\n    half = p / 2\n    if half > 9:\n        return 'high'\n    return 'low'\n"
        "out = df['price'].map(band)",
        "out = df.apply(lambda r: str(r['price'])[0], axis=1)",
        "out = pd.Series([0.0])\nfor i, row in df.iterrows():\n    out += i * row.price",
    ],
)
def test_rewrites_give_the_same(source):
    [first, *_] = fixes = list(rewrites(source))
    assert not {"apply", "iterrows"} & set(first.source.replace("(", ".").split("."))
    for fix in fixes:
        new, old = (ran(text, df=sales(), pd=pd).namespace["out"] for text in (fix.source, source))
        pd.testing.assert_series_equal(new, old, check_names=False)


def test_the_magic_takes_the_slow_cell_and_not_a_look_at_its_result(kernel):
    kernel.run("import pandas as pd\ndf = pd.DataFrame({'a': range(3000), 'b': 0.5})")
    kernel.run("%%time\ndf['c'] = df.apply(lambda row: row['a'] * row['b'], axis=1)")
    kernel.run("df.shape")
    assert "[x] optimisation" in kernel.run("%inspect make this faster").text
    result = kernel.solve("%solve make this faster")
    # Whether it is faster is for the clock to say.
    assert result["status"] in ("verified", "unchanged"), result
    [trial] = kernel.value("__import__('nbsolve').last().state.trials")[:1]
    assert "whole columns" in trial["summary"] and trial["speedup"] > 0


def test_files_are_timed_by_their_checks_and_held_to_their_old_results(project, solve):
    test = "from primes import is_prime\n\n\ndef test_it():\n    assert is_prime(7) and not is_prime(8)\n"
    root = project({"primes.py": COUNTED["primes.py"], "test_primes.py": test})
    options = {"workspace": root, "edit": "primes.py", "check": "pytest", "max_calls": 1}
    result, _ = solve("make is_prime faster", [PRIME.format("3")], **options)
    assert result.status == "unchanged", result
    assert "is_prime(2) gives False, and the code before gives True" in result.state.failure


def test_what_later_cells_would_notice_is_a_difference(project, solve, by_length):
    lines = ["pd.set_option('display.width', 80)", "spare = xs.copy()", "counts = Counter([x for x in xs])"]
    wrong = {
        "\n".join(lines[1:]): "It drops `pd.set_option",
        "\n".join(lines).replace(".copy()", ""): "share their data",
        "\n".join([*lines[:2], "counts = dict(Counter(xs))"]): "of type dict, not Counter",
    }
    right = "\n".join([*lines[:2], "counts = Counter(xs)"])
    cell = ran("\n".join(lines), xs=[1, 2, 2, 5], pd=pd, Counter=Counter)
    result, told = solve("make this faster", [*wrong, right], cell=cell, workspace=project(), max_calls=4)
    assert (result.status, result.code) == ("verified", right), result
    for complaint, said in zip(wrong.values(), told[1:], strict=True):
        assert complaint in said.partition("not accepted")[2]


def test_a_stronger_model_takes_over_an_optimisation(project, solve):
    options = {"metric": "python bench.py", "edit": "primes.py", "escalate": "openai-compatible:big"}
    replies = [PRIME.format("n + 0"), PRIME.format("n // 2 + 1")]
    result, _ = solve("", replies, workspace=project(COUNTED), max_calls=2, **options)
    assert (result.status, result.model, result.calls) == ("runs", "openai-compatible:big", 2), result


def test_on_missing_values_only_a_total_that_was_nan_may_differ(project, solve, by_length):
    source = (
        "total = 0.0\nfor i in range(len(df)):\n    total += df['price'][i]\n"
        "dear = sum(1 for price in df['price'] if not price < 50)\nprint(f'Total:\\n{total:.2f}')"
    )
    faster = "total = df.price.sum()\ndear = int({}.sum())\nprint(f'Total:\\n{{total:.2f}}')"
    replies = [faster.format("(df.price >= 50)"), faster.format("(~(df.price < 50))")]
    result, told = solve("make this faster", replies, cell=ran(source, df=sales()), workspace=project())
    assert (result.status, result.code) == ("verified", replies[1]), result
    assert "On missing values: `dear`" in told[1]
    assert "With missing values" in result.to_dict()["evidence"]["caveats"][0]
