"""A notebook that runs again is compared with the outputs that it was saved with."""

import pytest

import nbsolve
from nbsolve.packs.notebook.outputs import agrees
from notebook_styles import cell, saved, stream


def value(text):
    return {
        "output_type": "execute_result",
        "execution_count": 1,
        "metadata": {},
        "data": {"text/plain": text},
    }


@pytest.mark.parametrize(
    ("before", "now", "expected"),
    [
        ("6.04621295961\n[ 9.17054048]", "6.046212959616895\n[9.17054048]", True),
        ("235.30972490", "Out[3]: np.float64(235.3097249)", True),
        ("(150L, 4L)", "Out[9]: (150, 4)", True),
        ("a  0\nb  1", "a  False\nb  True", True),
        ("0.97", "0.9666666", True),
        ("[ 1.5e-03]", "[0.0015]", True),
        ("0.97", "0.95", False),
        ("-2.5", "2.5", False),
        ("1", "1.4", False),
        ("3", "Out[3]: 4", False),
        ("[('temp', 7.86)]", "Out[7]: <zip at 0x7f86>", False),
        ("<matplotlib.axes.AxesSubplot at 0x10>", "<Axes: >", None),
        ("LinearRegression(copy_X=True,\n  n_jobs=1)", "LinearRegression()", None),
        ("0  5\n1  6\n2  7", "0  5\n...\n2  7", None),
        ("version 1.2.3", "version 2.0.1", None),
    ],
)
def test_only_the_numbers_count(project, before, now, expected):
    file = project({"a.ipynb": saved(cell("f()", outputs=[value(before)]))}) / "a.ipynb"
    assert agrees(nbsolve.Notebook.open(file).cells[0].draft, now) is expected


def test_a_revived_notebook_names_the_cells_whose_results_have_changed(repair):
    seen = set()
    result = repair(
        cell("print 2 ** 0.5", outputs=[stream("1.41421356237\n")]),
        cell("zip('ab', [1, 2])", outputs=[value("[('a', 1), ('b', 2)]")]),
        cell("print round(2.5)", outputs=[stream("3.0\n")]),
        cell("6 * 7", outputs=[value("42")]),
        watch=lambda state, doing, share: seen.add(doing),
    )
    assert result.status == "runs"
    assert "2 of 4 saved outputs have the same numbers now: look at cells 1, 2" in result.checks[0]["detail"]
    assert result.note == "cells 0, 2: `print` is a function in Python 3"
    assert "Running cell 3: 6 * 7 (run 2 from the top)" in seen
