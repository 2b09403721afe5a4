"""pandas and scikit-learn fixes that depend on what the data holds."""

import ast
import re
from collections.abc import Iterator
from itertools import starmap
from typing import Any

from nbsolve.quickfix.code import Fix, name_of
from nbsolve.quickfix.failure import Failure
from nbsolve.quickfix.imports import spell
from nbsolve.quickfix.samples import sample
from nbsolve.quickfix.tables import table
from nbsolve.quickfix.values import (
    UNKNOWN,
    attribute,
    is_a,
    is_frame,
    is_number,
    is_series,
    table_of,
)

_GLANCE = 50  # values looked at in a column
_MAX_TEXT_COLUMNS = 100
_ISO_DATE = re.compile(r"\d{4}-(0\d|1[0-2])-[0-3]\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?")
_NUMBER_AS_TEXT = re.compile(r"\W*\d[\d,. ]*\W*")
_REDUCTIONS = {"mean", "median", "std", "var", "sem", "skew", "kurt", "kurtosis", "quantile", "corr", "cov"}
_ESTIMATOR_METHODS = re.compile(r"(partial_)?fit.*|predict.*|(inverse_)?transform|score.*|decision_function")


def dates_as_text(failure: Failure) -> Iterator[Fix]:
    """Only ISO dates: `01/02/2020` is January in one country and February in another."""
    if not failure.says(r"\.dt accessor with datetimelike"):
        return
    code, edits = failure.code, []
    sites = [node for node in code.all(ast.Attribute) if node.attr == "dt"]
    failing = [code.of(node) for node in failure.suspects(ast.Attribute)]
    for site in sites:
        column = failure.value(site.value)
        values = _glance(column) if is_series(column) and code.of(site) in failing else []
        if values and all(isinstance(value, str) and _ISO_DATE.fullmatch(value) for value in values):
            function, imports = spell(failure, "pandas.to_datetime", min(sites, key=code.start))
            edits += code.wrap(site.value, f"{function}(", ")") + imports
    yield code.fix("the dates are text; `to_datetime` reads them", edits)


def text_in_reduction(failure: Failure) -> Iterator[Fix]:
    """Old pandas left text columns out. Not where the user chose the columns, or the text is numbers."""
    if not (
        isinstance(failure.error, TypeError | ValueError)
        and failure.says(r"(?i)str|numeric|convert|agg|support")
    ):
        return
    frame = next(map(table_of, failure.receivers()), None)
    for call in failure.suspects(ast.Call):
        if not (isinstance(call.func, ast.Attribute) and call.func.attr in _REDUCTIONS and is_frame(frame)):
            continue
        owner = call.func.value
        chosen = isinstance(owner, ast.Subscript) and is_a(sample(failure, owner.slice), "list")
        if chosen or any(keyword.arg == "numeric_only" for keyword in call.keywords):
            continue
        if left_out := _text_columns(frame):
            names = ", ".join(f"`{name}`" for name in left_out[:4]) + (", ..." if len(left_out) > 4 else "")
            note = f"`{call.func.attr}` no longer skips columns that are not numbers ({names})"
            yield failure.code.fix(note, [failure.code.add_argument(call, "numeric_only=True")])


def _text_columns(frame: Any) -> list[object]:
    """The columns that `numeric_only` leaves out; none if that is all of them or would lose numbers."""
    places = [place for place, dtype in enumerate(frame.dtypes) if dtype.kind not in "biufc"]
    if len(places) == frame.shape[1] or len(places) > _MAX_TEXT_COLUMNS:
        return []
    top = frame.iloc[:_GLANCE].iloc[:, places].to_numpy(dtype=object)
    for value in top.flat:
        if (is_number(value) and value == value) or (type(value) is str and _NUMBER_AS_TEXT.fullmatch(value)):
            return []
    return [frame.columns[place] for place in places]


def _glance(column: Any) -> list[object]:
    return list(column.iloc[:: max(1, len(column) // _GLANCE)].dropna())


def one_dimensional_features(failure: Failure) -> Iterator[Fix]:
    if not failure.says("Expected 2D array, got (1D|scalar)|Expected a 2-dimensional container"):
        return
    code = failure.code
    for call in failure.suspects(ast.Call):
        if not (call.args and _ESTIMATOR_METHODS.fullmatch(method := name_of(call.func))):
            continue
        counts = [attribute(estimator, "n_features_in_") for estimator in failure.receivers()]
        features = 1 if "fit" in method else next((count for count in counts if count is not UNKNOWN), 0)
        data, shape = call.args[0], "-1, 1" if features == 1 else "1, -1"
        value = sample(failure, data)
        if is_number(value):
            edits = code.wrap(data, "[[", "]]")
        elif is_series(value):
            edits = code.suffix(data, ".to_frame()" if features == 1 else ".to_frame().T")
        elif is_a(value, "numpy.ndarray"):
            edits = code.suffix(data, f".reshape({shape})")
        else:
            function, imports = spell(failure, "numpy.reshape", call)
            edits = code.wrap(data, f"{function}(", f", ({shape}))") + imports
        reading = "one feature, as a column" if features == 1 else "one sample, as a row"
        if features:
            yield code.fix(f"`{method}` takes a table: this is {reading}", edits)


def old_frequencies(failure: Failure) -> Iterator[Fix]:
    if not failure.says(r"Invalid frequency|no longer supported for offsets|invalid unit abbreviation"):
        return
    code, pandas = failure.code, table("pandas")
    changes: dict[ast.Constant, str] = {}
    # Periods kept `M` and `Q`. A method can belong to either kind, so only the one that failed is sure.
    for call in [
        *failure.suspects(ast.Call),
        *(c for c in code.all(ast.Call) if name_of(c.func) == "date_range"),
    ]:
        name = name_of(call.func)
        periodic = "period" in name.lower() or failure.says("for Period")
        aliases = pandas["time_units"] | pandas["period_aliases" if periodic else "offset_aliases"]
        arguments = [keyword.value for keyword in call.keywords if keyword.arg in ("freq", "rule", "unit")]
        for argument in arguments + (call.args[:1] if name in pandas["take_frequency"].split() else []):
            if isinstance(argument, ast.Constant) and isinstance(old := argument.value, str):
                new = "".join(aliases.get(part, part) for part in re.split(r"(\d+|-\w+)", old))
                changes |= {argument: new} if new != old else {}
    for first, new in list(changes.items())[:1]:
        note = f"the frequency `{first.value!s}` is now spelt `{new}`"
        yield code.fix(note, starmap(code.restring, changes.items()))
