import copy
import os
import re
import subprocess
import sys

import pytest

from nbsolve.strategies.inputs import further_inputs


def test_inputs_are_new_distinct_and_simplest_first():
    seen = [([3, -1, 2], "some text"), ([], "")]
    before = copy.deepcopy(seen)
    texts = [repr(arguments) for arguments in further_inputs(seen, 30)]
    assert len(set(texts) - set(map(repr, seen))) == 30
    assert texts == sorted(texts, key=len)
    assert seen == before


@pytest.mark.parametrize(
    ("seen", "holds"),
    [
        ([(3,), (10,)], lambda n: type(n) is int and n > 0),
        ([(-2.5,)], lambda x: type(x) is float and x < 0),
        ([(0.25,), (0.9,)], lambda share: 0 < share <= 1),
        ([("(())",), ("()",)], lambda text: text and set(text) <= set("()")),
        ([("2020-01-31",)], lambda date: re.fullmatch(r"\d{4}-\d\d-\d\d", date)),
        ([(b"abc",)], lambda data: type(data) is bytes and set(data) <= set(b"abc")),
        ([([1, 3, 4, 8, 9], 4)], lambda xs, _: xs == sorted(xs)),
        ([([5, 1, 2], [4, 9, 6])], lambda xs, ys: len(xs) == len(ys)),
        ([([5, 1, 2], 2)], lambda xs, k: k <= len(xs)),
        ([([[1, 2], [3, 4]],)], lambda rows: [len(row) for row in rows] == [2, 2]),
        ([([("a", 1), ("b", 2)],)], lambda pairs: all(list(map(type, p)) == [str, int] for p in pairs)),
        ([({"a": 1, "b": [2]}, None)], lambda d, none: list(d) == ["a", "b"] and none is None),
        ([({(1, 2), (3, 4)},)], lambda points: type(points) is set and all(len(p) == 2 for p in points)),
        ([(1,), (1, True)], lambda n, flag=False: type(n) is int and type(flag) is bool),
    ],
)
def test_inputs_stay_in_the_evident_domain(seen, holds):
    found = further_inputs(seen, 40)
    assert found
    assert [arguments for arguments in found if not holds(*arguments)] == []


@pytest.mark.parametrize("seen", [[], [()], [(None,)], [([],)], [({},)]])
def test_nothing_to_vary_gives_nothing(seen):
    assert further_inputs(seen, 10) == []


@pytest.mark.parametrize("extreme", [float("inf"), float("nan"), 1e308, 10**400])
def test_extreme_numbers_are_varied_without_error(extreme):
    assert further_inputs([([extreme, 1.0, 2],)], 10)


def test_inputs_are_the_same_in_every_process():
    code = (
        "from nbsolve.strategies.inputs import further_inputs\n"
        "print([sorted(words) for words, in further_inputs([({'one', 'two', 'three'},)], 20)])"
    )
    runs = (os.environ | {"PYTHONHASHSEED": seed} for seed in "12")
    assert len({subprocess.check_output([sys.executable, "-c", code], env=env) for env in runs}) == 1
