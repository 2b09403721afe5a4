"""Runs every rule's old and new form against the installed libraries, so that the data cannot rot."""

import importlib
import io
import pkgutil
import re
from functools import cache

import matplotlib
import numpy
import pandas
import pytest

from nbsolve.quickfix import diagnose, propose
from nbsolve.quickfix.exports import exports
from nbsolve.quickfix.moves import moves, removals
from nbsolve.quickfix.rules import rules
from nbsolve.quickfix.tables import LIBRARIES, table

pytestmark = pytest.mark.filterwarnings("ignore")

IMPORTS = """
import datetime, io, numpy, pandas, seaborn, matplotlib.patches, matplotlib.pyplot as plt
import scipy.linalg, scipy.sparse.linalg, scipy.stats
from sklearn.utils.class_weight import compute_class_weight
"""


@cache
def libraries():
    matplotlib.use("agg")
    names = {}
    for module in re.findall(r"sklearn\S+", table("imports")["searched"]):
        names |= {k: v for k, v in vars(importlib.import_module(module)).items() if k in exports(module)}
    exec(IMPORTS, names)
    return names


def samples(source):
    """A value for each placeholder, and for the other words in capitals that examples use."""
    plt = libraries()["plt"]
    frame = pandas.DataFrame({"a": [1, 2, 3], "b": [4.0, 6.0, 5.0], "c": [7, 8, 9]})
    values = {
        "FRAME": frame,
        "DATA": frame,
        "SERIES": frame["a"],
        "INDEX": frame.index,
        "STAMP": pandas.Timestamp("2020-01-02"),
        "ARRAY": numpy.arange(1.0, 4.0),
        "DICT": {"a": 1, "b": 2},
        "SET": {"a"},
        "LIST": [1, 2],
        "TEXT": "a",
        "INT": 1,
        "TIMES": pandas.Series([1, 2, 3], pandas.date_range("2020", periods=3)),
        "LEVELS": frame.set_index(["a", "c"]),
        "WORDS": pandas.Series(["a b"]),
        "CSV": io.StringIO("a\n1\n"),
        "ROWS": numpy.arange(16.0).reshape(8, 2),
        "CLASSES": numpy.arange(8) % 2,
        **dict.fromkeys("XYZ", 1),
    }
    plt.close("all")
    if "AXES" in source or "FIGURE" in source:
        values["FIGURE"], values["AXES"] = plt.subplots()
    return libraries() | {name + n: value for name, value in values.items() for n in ("", "2", "3")}


def error_of(source, namespace):
    try:
        with matplotlib.rc_context(), numpy.printoptions(), pandas.option_context(*DISPLAY_OPTIONS):
            exec(compile(source, "<cell>", "exec"), namespace)
    except Exception as error:
        return error
    return None


DISPLAY_OPTIONS = [
    part
    for name in ("max_columns", "max_rows", "precision", "max_colwidth")
    for part in (f"display.{name}", pandas.get_option(f"display.{name}"))
]
RULES = [rule for name in (*LIBRARIES, "slips") for rule in rules(name)]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.old)
def test_the_old_form_fails_and_the_rule_mends_it(rule, monkeypatch):
    source = rule.example or rule.old
    namespace = samples(source)
    error = error_of(source, namespace)
    assert error is not None, "the old form still works"
    fixes = propose(source, error, "<cell>", namespace)
    assert len(fixes) == 1, error
    assert error_of(fixes[0].source, samples(source)) is None, fixes[0].source

    monkeypatch.setattr("nbsolve.quickfix.rules.rules", lambda name: [rule])
    assert propose(source, error, "<cell>", namespace) == fixes, "another rule shadows this one"


# What the old form gave on a release that had it.
MEANINGS = {
    "(TIMES.index.to_series().dt.week - 10).tolist()": [-9, -9, -9],
    "list(FRAME.get_dtype_counts().items())": [("float64", 1), ("int64", 2)],
    "TIMES.index.to_period().is_all_dates": True,
    "scipy.stats.nanmean(ROWS).tolist()": [7, 8],
    "filter(str.isdigit, 'a1b2')[:2]": "12",
}


@pytest.mark.parametrize(("source", "value"), MEANINGS.items())
def test_a_fix_gives_what_the_old_form_gave(source, value):
    namespace = samples(source)
    [fix] = propose(source := f"found = {source}", error_of(source, namespace), "<cell>", namespace)
    assert (error_of(fix.source, namespace), namespace["found"]) == (None, value)


@pytest.mark.parametrize(
    "source",
    [
        "FRAME.set_axis(['x', 'y', 'z'], 1)\nFRAME",
        "uneven = ARRAY**3\nAXES.pcolorfast(uneven, ARRAY, numpy.eye(3))",
        "filter(None, (0, 1))[:1]",
    ],
)
def test_where_the_new_form_would_mean_something_else_there_is_no_fix(source):
    namespace = samples(source)
    assert (error := error_of(source, namespace)) and propose(source, error, "<cell>", namespace) == []


@pytest.mark.parametrize(("old", "new"), moves().items())
def test_a_moved_name_is_imported_from_its_new_home(old, new):
    module, _, name = old.rpartition(".")
    source = f"from {module} import {name}" if module else f"import {name}"
    error = error_of(source, {})
    assert error is not None, "the old name still works"
    [fix] = propose(source, error, "<cell>", {})
    namespace = {}
    assert error_of(fix.source, namespace) is None
    assert namespace[name] is pkgutil.resolve_name(new)


@pytest.mark.parametrize("name", removals())
def test_a_removed_name_gets_advice_and_no_fix(name):
    source = "from {} import {}".format(*name.rsplit(".", 1))
    error = error_of(source, {})
    assert propose(source, error, "<cell>", {}) == []
    assert removals()[name]["advice"] in diagnose(error, {}).text
