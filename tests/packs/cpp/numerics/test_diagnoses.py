"""What the numerics checks conclude from numbers and from the compiler's words. Nothing is compiled here."""

import json
import re

import numpy as np
import pytest
from scipy.linalg import solve_discrete_are

import nbsolve
from nbsolve.errors import UsageError
from nbsolve.packs.cpp.diagnostics import parsed
from nbsolve.packs.cpp.numerics import mpc, oracle, plots, taping
from nbsolve.packs.cpp.numerics.comparing import Comparison, Names, Truth
from nbsolve.packs.cpp.numerics.differences import differences
from nbsolve.packs.cpp.numerics.units import Symbol

POINTS = np.random.default_rng(0).uniform(-1, 1, (32, 3))
NAMES = Names("abc", "yz", "abc", "d{row}/d{column}")
RIGHT = np.stack([np.cos(POINTS), np.exp(POINTS)], axis=1)


class InPython:
    """Answers `around` as the native driver does."""

    def __init__(self, function):
        self.function = function

    def ask_each(self, command, requests, size):
        def around(x, steps):
            return [self.function(x + k * step) for step in np.diag(steps) for k in (-2, -1, 1, 2)]

        return np.array([around(*np.split(each, 2)) for each in requests]).reshape(-1, size)


def differenced(function, points):
    values = np.array([function(x) for x in points])[..., None]
    with np.errstate(all="ignore"):
        return differences(InPython(function), points, values, np.ones(points.shape[1]))


def compared(found, truth=None, stored=None):
    truth = truth or Truth.exact("the truth", RIGHT)
    return Comparison(NAMES, POINTS, truth, {"yours": found}, 1e-6, stored or {})


@pytest.mark.parametrize("seed", range(20))
def test_differences_accept_exact_derivatives_and_catch_a_small_error_at_any_scale(seed):
    random = np.random.default_rng(seed)
    weights = random.normal(size=(2, 3)) * 10 ** random.uniform(-2, 1)
    sizes = 10 ** random.uniform(-8, 8, 2)
    truth = differenced(lambda x: sizes * np.sin(weights @ x), POINTS)
    exact = (sizes * np.cos(POINTS @ weights.T))[..., None] * weights
    assert not compared(exact, truth).faults and truth.unsure(1e-3) < 0.05
    exact[:, 1, 2] *= 1.001
    assert compared(exact, truth).faults == [(1, 2, ["yours"])]


def single(x):
    return x.astype(np.float32).astype(float)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("function", "slope", "error"),
    [
        (lambda x: (2e7 + np.sin(x)) - 2e7, np.cos, 1e-3),  # a residual of ranges to satellites
        (lambda x: (1e8 + x / 1000) - 1e8, lambda x: x * 0 + 1e-3, 0.05),
        (lambda x: 6e6 + x / 1000, lambda x: x * 0 + 1e-3, 0.1),
        (lambda x: single(np.sin(single(x))), np.cos, 1e-3),
        (lambda x: np.sin(1e3 * x), lambda x: 1e3 * np.cos(1e3 * x), 1e-4),
        (lambda x: np.sin(1e5 * x), lambda x: 1e5 * np.cos(1e5 * x), 1e-3),
        (lambda x: x + np.sin(1e4 * x) / 1e6, lambda x: 1 + np.cos(1e4 * x) / 100, 0.05),
        (lambda x: np.exp(30 * x), lambda x: 30 * np.exp(30 * x), 1e-4),
        (lambda x: np.exp(-300 * x * x), lambda x: -600 * x * np.exp(-300 * x * x), 1e-4),
        (lambda x: np.log(x + 1), lambda x: 1 / (x + 1), 1e-5),
        (lambda x: np.clip(x, -0.3, 0.3), lambda x: 1.0 * (abs(x) < 0.3), 1e-5),
    ],
)
def test_differences_suit_their_step_to_the_function(function, slope, error, seed):
    points = np.random.default_rng(seed).uniform(-1, 1, (32, 3))
    truth, exact = differenced(lambda x: function(x[:2]), points), slope(points)[:, None] * np.eye(2, 3)
    assert not compared(exact, truth).faults and not truth.unsure(0.1)
    assert len(compared(exact * (1 + error), truth).faults) == 2


def test_a_huge_result_excuses_no_error_in_another():
    right = RIGHT * [[1e12], [1e-3]]
    assert compared(right * [[1], [1.001]], Truth.exact("the truth", right)).faults


def test_nothing_is_sure_of_a_function_that_is_rough_or_not_finite():
    assert differenced(lambda x: np.sin(1e12 * x.sum(keepdims=True)), POINTS).unsure(0.1) == 1
    assert differenced(lambda x: x * np.nan, POINTS).unsure(0.1) == 1


@pytest.mark.parametrize(("share", "least", "most"), [(0.5, 0, 0.01), (0.85, 0.99, 1)])
def test_the_race_is_seldom_won_by_chance_though_it_is_judged_after_every_round(share, least, most):
    races = np.random.default_rng(0).random((400, 100)) < share
    won = [any(mpc._mostly(race[:rounds]) for rounds in range(100)) for race in races]
    assert least <= np.mean(won) <= most


def test_either_slope_is_right_at_a_kink():
    truth = differenced(np.abs, np.zeros((1, 1)))
    assert 1 <= truth.slack.item() < 3 and truth.numbers.item() == 0


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda entry: -entry, "of the wrong sign at 32 of 32"),
        (lambda entry: entry / 2, "0.5 times what it should be"),
        (lambda entry: entry + 1, "off by a constant 1 "),
        (lambda entry: entry * np.nan, "not finite"),
        (lambda entry: entry * (POINTS[:, 0] > 0), "zero at .* those with a <= -0.0"),
        (lambda entry: entry * (abs(POINTS[:, 1]) < 0.5), r"those with \|b\| >= 0.5"),
    ],
)
def test_a_wrong_entry_is_named_with_its_pattern_and_plotted(spoil, words):
    found = RIGHT.copy()
    found[:, 1, 2] = spoil(found[:, 1, 2])
    comparison = compared(found)
    assert re.search(f"^dz/dc from yours .*{words}", comparison.diagnosis)
    assert comparison.table["rows"][0][0] == "dz/dc" and comparison.table["length"] == 1
    errors, entry = json.loads(json.dumps(plots.of_comparison(comparison), allow_nan=False))
    assert np.argwhere(np.array(errors["data"][0]["z"]) > 0).tolist() == [[1, 2]]
    assert [trace["name"] for trace in entry["data"]] == ["the truth", "yours"]


def test_a_sparse_gap_and_a_transposed_matrix_are_told_apart():
    stored = np.ones_like(RIGHT)
    stored[:, 0, 1] = 0
    assert "missing from the sparse" in compared(RIGHT * stored, stored={"yours": stored}).diagnosis
    assert "more than once" in compared(RIGHT * (2 - stored), stored={"yours": 2 - stored}).diagnosis
    assert "transposed" in compared(RIGHT.transpose(0, 2, 1).reshape(RIGHT.shape)).diagnosis


def test_an_error_inside_a_library_is_laid_at_the_users_line():
    output = """\
/usr/include/c++/12/numeric:141:9:   required from 'T std::accumulate(I, I, T)'
src/cost.hpp:7:25:   required from 'T cost(const V&) [with T = CppAD::AD<double>]'
nbsolve_numerics.cpp:5:9:   required from here
/usr/include/c++/12/bits/stl_numeric.h:169:47: error: cannot convert 'CppAD::AD<double>' to 'double' in assignment
"""
    detail = taping.of_errors(parsed(output), lambda path, line: "return std::accumulate(a, b, 0.0);")
    assert detail.startswith("src/cost.hpp:7: a fixed scalar type")


@pytest.mark.parametrize(
    ("source", "is_template"),
    [
        ("template <typename T, int N = 3>\nstatic inline Eigen::Matrix<T, N, 1>\nstep(T x) {}", True),
        ("template <class T> T other(T x) { return x; }\ndouble step(double x);", False),
        ("// template <class T> T step(T)\n#include <cmath>\ninline void step (const double* x);", False),
        ("namespace arm {\ntemplate <class T> auto step(T x) -> T;\n}", True),
        ("const std::vector<double> &step(double x);", False),
        ("template <class T> T step(T x);\ndouble twice(double x) { return step(step(x)); }", True),
        ('#include "elsewhere.hpp"\ndouble twice(double x) { return step(step(x)); }', True),
    ],
)
def test_a_template_is_told_from_a_plain_function(source, is_template):
    assert Symbol("arm.hpp", "arm::step").is_template(source) == is_template


def test_crocoddyls_gain_is_the_riccati_equations():
    random = np.random.default_rng(1)
    a, b, q, r = (
        np.eye(3) + random.normal(size=(3, 3)) / 20,
        random.normal(size=(3, 2)) / 20,
        np.eye(3),
        np.eye(2),
    )
    cost = solve_discrete_are(a, b, q, r)
    gain, none = oracle.run({"step": "gains", "problems": [[a, b, q, r], [2 * q, 0 * b, q, r]]})["gains"]
    assert np.allclose(gain, np.linalg.solve(r + b.T @ cost @ b, b.T @ cost @ a)) and none is None


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("tape function=f.hpp inputs=2", "FILE:NAME"),
        ("tape 'function=f.hpp:f();' inputs=2", "FILE:NAME"),
        ("tape function=f.hpp:f", "inputs"),
        ("tape function=f.hpp:f inputs=0", "each argument's size"),
        ("tape function=f.hpp:f inputs=100x100", "1 to 1000"),
        ("tape function=f.hpp:f inputs=2 low=1,2,3", "one number or 2"),
        ("tape function=f.hpp:f inputs=2 low=2", "at most that of high"),
        ("tape function=f.hpp:f inputs=2 high=inf", "finite"),
        ("tape function=../f.hpp:f inputs=2", "outside the workspace"),
        ("jacobian function=f.hpp:f inputs=2 at=1,2,3", "2 for each point"),
        ("jacobian function=f.hpp:f inputs=2 tapes=none", "nothing to check"),
        ("jacobian function=typo.hpp:f inputs=2", "no file typo.hpp"),
        ("tape function=f.hpp:f inputs=2 include=typo", "no folder typo"),
        ("tape function=f.hpp:f inputs=2 sources=typo.cpp", "no file typo.cpp"),
        ("tape function=f.hpp:f inputs=2 link=libgsl.so", "library's name"),
        ("rnea model=none.urdf", "URDF file"),
        ("lqr function=f.hpp:f inputs=2", "the state and the control"),
        ("lqr function=f.hpp:f inputs=2,1 r=0", "above 0"),
        ("mpc function=f.hpp:f inputs=2,1 start=1,2,3", "one number or 2"),
    ],
)
def test_wrong_settings_are_refused_before_anything_is_built(project, spec, words):
    with pytest.raises(UsageError, match=words):
        nbsolve.inspect(check=f"cpp:{spec}", workspace=project({"f.hpp": ""}), edit="f.hpp")
