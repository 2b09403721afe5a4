import random

import pytest
from scipy import stats

from nbsolve.benchmark.intervals import paired, wilson
from nbsolve.benchmark.report import Report


def trial(task, policy, outcome, model="m", **more):
    spent = {"calls": 2, "tool_calls": 1, "tokens": {"input": 90, "output": 10}, "cost": 0.5, "seconds": 3}
    told = {"status": "verified", "origin": "model", "reason": "", "diff": "", "within_budget": True}
    names = {"task": task, "policy": policy, "model": model, "repeat": 1, "key": "k"}
    return {**names, "outcome": outcome, "solved": outcome == "solved", **spent, **told, **more}


def report(tmp_path, *trials):
    return Report("suite", "", tmp_path, len(trials), trials, [], {"default": "gate", "gate": "packs"}, True)


@pytest.mark.parametrize(("solved", "count"), [(0, 1), (7, 7), (3, 10), (55, 82)])
def test_a_rates_interval_is_wilsons(solved, count):
    expected = stats.binomtest(solved, count).proportion_ci(method="wilson")
    assert wilson([1] * solved + [0] * (count - solved)) == pytest.approx(list(expected))


def test_a_paired_interval_holds_the_true_gain_as_often_as_it_says():
    draw, held = random.Random(0), 0
    for _ in range(300):
        chances = {task: draw.uniform(0.1, 0.7) for task in range(25)}
        new, old = ({t: draw.random() < each + gain for t, each in chances.items()} for gain in (0.2, 0))
        found = paired(new, old)
        held += found["interval"][0] <= 0.2 <= found["interval"][1]
    assert 0.92 < held / 300 < 0.995
    assert found["p"] == pytest.approx(
        stats.binomtest(found["better"], found["better"] + found["worse"]).pvalue
    )


def test_repeats_do_not_pass_for_more_tasks(tmp_path):
    once, often = (report(tmp_path, *[trial("a", "gate", "solved")] * count) for count in (1, 50))
    assert once.arms[0]["interval"] == often.arms[0]["interval"]


def test_arms_are_paired_by_policy_and_by_model_on_the_tasks_that_both_have(tmp_path):
    found = report(
        tmp_path,
        trial("a", "default", "solved"),
        trial("a", "gate", "no fix"),
        trial("a", "default", "solved", model="n"),
        trial("b", "default", "hard limit", status=None, tokens=None, within_budget=False),
    )
    pairs = [(each["model"], each["against"], each["tasks"], each["gain"]) for each in found.comparisons]
    assert pairs == [
        ("m", {"policy": "gate", "model": "m"}, 1, 1),
        ("n", {"policy": "default", "model": "m"}, 1, 0),
    ]
    first = found.arms[0]
    assert (first["rate"], first["tokens_per_solved"], first["over_budget"], first["cost"]) == (
        0.5,
        100,
        1,
        0.5,
    )
    assert "50% (9% to 91%)" in repr(found)
    assert {trace.name for trace in found.figure.data} >= {"solved", "no fix", "hard limit"}


@pytest.mark.parametrize(
    ("policies", "pairs"),
    [
        (["bare", "gate", "default"], [("gate", "bare"), ("default", "gate")]),
        (["default", "gate"], [("default", "gate")]),
    ],
)
def test_a_policy_whose_baseline_was_not_run_is_paired_with_the_first(tmp_path, policies, pairs):
    found = report(tmp_path, *(trial("a", policy, "solved") for policy in policies))
    assert [(each["policy"], each["against"]["policy"]) for each in found.comparisons] == pairs


def test_text_stays_text_in_the_page(tmp_path):
    markup = "</script><img src=x>"
    found = report(tmp_path, trial(markup, markup, "no fix", reason=markup, diff=markup))
    assert "<img src=x>" not in found.page()
    assert "<img" not in found.figure.layout.yaxis.ticktext[0]
