"""Labels taken for positions, and rows for columns, in pandas."""

import ast
from collections.abc import Iterable, Iterator
from typing import Any

from nbsolve.quickfix.code import Edit, Fix, name_of, root_of, same
from nbsolve.quickfix.failure import Failure, bound_in
from nbsolve.quickfix.samples import sample
from nbsolve.quickfix.values import (
    MAX_LABELS,
    UNKNOWN,
    is_a,
    is_array,
    is_frame,
    is_integer,
    is_series,
)


def ix_indexer(failure: Failure) -> Iterator[Fix]:
    """`.ix` took integers as positions, unless the axis had integer labels."""
    if not failure.says("has no attribute 'ix'"):
        return
    code, edits = failure.code, []
    for site in code.all(ast.Subscript):
        if not (isinstance(indexer := site.value, ast.Attribute) and indexer.attr == "ix"):
            continue
        data = sample(failure, indexer.value) if indexer is failure.node else failure.value(indexer.value)
        keys = site.slice.elts if isinstance(site.slice, ast.Tuple) else [site.slice]
        if not (is_frame(data) or is_series(data)) or len(keys) > data.ndim or not _is_settled(failure, site):
            continue
        readings = [_indexer_for(failure, key, axis) for key, axis in zip(keys, data.axes, strict=False)]
        needed = set(readings) - {"either"}
        if needed <= {"loc"} or needed == {"iloc"}:
            edits.append(code.rename(indexer, needed.pop() if needed else "loc"))
        elif needed == {"loc", "iloc"} and data is failure.value(indexer.value):
            place = readings.index("iloc")
            # The labels at these positions must name nothing else.
            if len(data.axes[place]) <= MAX_LABELS and data.axes[place].is_unique:
                labels = f"{code.operand(indexer.value)}.{('index', 'columns')[place]}["
                edits += [code.rename(indexer, "loc"), *code.wrap(keys[place], labels, "]")]
    yield code.fix("`.ix` is gone: `.loc` takes labels and `.iloc` positions", edits)


def _is_settled(failure: Failure, site: ast.Subscript) -> bool:
    """Whether the live value is the one indexed here: the cell may give its name to another."""
    return site in failure.statement or root_of(site) not in bound_in(failure.code.tree)


def _indexer_for(failure: Failure, key: ast.expr, axis: Any) -> str:
    value = failure.value(key)
    if isinstance(key, ast.Compare) or (is_array(value) and value.ndim == 1 and value.dtype.kind == "b"):
        return "loc"
    parts = [value.start, value.stop] if type(value) is slice else value if type(value) is list else [value]
    parts = [part for part in parts if part is not None]
    if not parts:
        return "either"
    if all(is_a(part, "str") for part in parts):
        return "loc"
    if not all(is_integer(part) for part in parts) or axis.nlevels > 1:
        return "unknown"
    if axis.dtype.kind in "iu":
        return "loc"
    return "iloc" if _has_no_integer_labels(axis) else "unknown"


def _has_no_integer_labels(axis: Any) -> bool:
    return axis.dtype.kind == "M" or (len(axis) > 0 and is_a(axis[0], "str") and is_a(axis[-1], "str"))


def positions_on_series(failure: Failure) -> Iterator[Fix]:
    """Before pandas 3, `series[0]` was a position wherever the labels were not numbers."""
    if not isinstance(failure.error, KeyError):
        return
    code = failure.code
    for site in failure.suspects(ast.Subscript):
        series = next(iter(failure.receivers()), UNKNOWN)
        key = failure.value(site.slice)
        if not (is_series(series) and (is_integer(key) or (key is UNKNOWN and site is failure.node))):
            continue
        if is_integer(failure.error.args[0]) and _has_no_integer_labels(series.index):
            edits = []
            for other in code.all(ast.Subscript):
                if other is site or (
                    same(other.value, site.value)
                    and is_integer(failure.value(other.slice))
                    and _is_settled(failure, other)
                ):
                    bracket = code.text.index("[", code.end(other.value))
                    edits.append(Edit(bracket, bracket, ".iloc"))
            yield code.fix("a Series is indexed by position with `.iloc`", edits)


def column_dropped_as_row(failure: Failure) -> Iterator[Fix]:
    if not failure.says("not found in axis"):
        return
    frame = next(iter(failure.receivers()), UNKNOWN)
    for call in failure.suspects(ast.Call):
        if name_of(call.func) == "drop" and len(call.args) == 1 and is_frame(frame):
            value = failure.value(call.args[0])
            names = value if type(value) is list else [value]
            if _are_columns(names, frame) and not any(keyword.arg == "axis" for keyword in call.keywords):
                note = "`drop` looks among the rows unless it is given `columns=`"
                yield failure.code.fix(note, failure.code.wrap(call.args[0], "columns=", ""))


def columns_as_tuple(failure: Failure) -> Iterator[Fix]:
    for site in failure.suspects(ast.Subscript) if isinstance(failure.error, KeyError) else ():
        frame, keys = sample(failure, site.value), failure.value(site.slice)
        bare = type(keys) is tuple and not failure.code.of(site.slice).startswith("(")
        if bare and is_frame(frame) and _are_columns(keys, frame):
            yield failure.code.fix(
                "several columns are chosen with a list", failure.code.wrap(site.slice, "[", "]")
            )


def _are_columns(names: Iterable[object], frame: Any) -> bool:
    return all(type(name) is str and name in frame.columns for name in names)
