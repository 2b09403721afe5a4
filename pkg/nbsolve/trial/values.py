"""Describes values without importing their libraries: a schema for the model, and effects for the user."""

from __future__ import annotations

import hashlib
import re
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from types import ModuleType
from typing import Any

_MAX_COLUMNS, _PREVIEW_ROWS, _PREVIEW_COLUMNS = 30, 6, 10
_SECRET = re.compile(
    r"pass(?:word|wd|phrase)|secret|(?:^|_)(?:token|pwd|auth)$|(?:api|access|private)_?key|credential", re.I
)


def sounds_secret(name: object) -> bool:
    return bool(_SECRET.search(str(name)))


def data_in(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The user's own variables, newest first, without functions and modules."""
    own = (
        item
        for item in reversed(list(namespace.items()))
        if item[0][:1] != "_" and item[0] not in ("In", "Out")
    )
    return {name: value for name, value in own if not (callable(value) or isinstance(value, ModuleType))}


def meant_by(goal: str, namespace: Mapping[str, Any]) -> list[str]:
    """The tables and arrays that a goal speaks of, by their names or by their columns."""
    words = set(re.findall(r"\w\w+", goal.lower()))
    return [
        name
        for name, value in data_in(namespace).items()
        if _shape(value)
        and words & {str(key).lower() for key in (name, *getattr(value, "columns", ())[:1000])}
    ]


def schema(name: str, value: Any, examples: bool, mentioned: str) -> str:
    """One line. Without `examples`, text is shown only by its form ('1,200' as '9,999') and tables show no number."""

    def sample(key: object, item: Any) -> str:
        if sounds_secret(key) or sounds_secret(name):
            return "<hidden>"
        if isinstance(item, str):
            return repr(item[:40] if examples else re.sub(r"[^\W\d]", "a", re.sub(r"\d", "9", item[:40])))
        if type(item) in (list, tuple, set) and key is name:
            return f"[{', '.join(sample(None, entry) for entry in islice(item, 4))}{', ...' if len(item) > 4 else ''}]"
        shown = item is None or (isinstance(item, (int, float)) and (examples or key is name))
        return reprlib.repr(item) if shown else type(item).__name__

    def column(key: object, series: Any) -> str:
        texts = [item for item in series.iloc[:20] if isinstance(item, str)][:2]
        return (
            f"{series.dtype} like {', '.join(sample(key, text) for text in texts)}"
            if texts
            else str(series.dtype)
        )

    kind = type(value).__name__
    if isinstance(value, ModuleType):
        return f"{name}: module {value.__name__}"
    if _is_pandas(value, "DataFrame"):
        order = sorted(range(value.shape[1]), key=lambda index: str(value.columns[index]) not in mentioned)
        kept = sorted(order[:_MAX_COLUMNS])
        columns = [f"{value.columns[i]!r} {column(value.columns[i], value.iloc[:20, i])}" for i in kept]
        more = f"; and {len(order) - len(kept)} more" if len(order) > len(kept) else ""
        index = f", index {list(value.index.names)}" if any(value.index.names) else ""
        return f"{name}: DataFrame, {len(value)} rows{index}, columns {'; '.join(columns)}{more}"
    if _is_pandas(value, "Series"):
        return f"{name}: Series of {len(value)}, {column(value.name, value)}"
    if _shape(value) is not None:
        types = getattr(value, "dtype", getattr(value, "schema", ""))
        return f"{name}: {kind}, shape {_shape(value)}, {types}"[:600]
    if isinstance(value, dict):
        items = [f"{reprlib.repr(key)}: {sample(key, item)}" for key, item in islice(value.items(), 8)]
        return f"{name}: {kind} of {len(value)}, {{{', '.join(items)}{', ...' if len(value) > 8 else ''}}}"
    if type(value) in (list, tuple, set):
        return f"{name}: {kind} of {len(value)}, {sample(name, value)}"
    return (
        f"{name}: {kind} = {sample(name, value)}"
        if isinstance(value, (str, int, float))
        else f"{name}: {kind}"
    )


@dataclass
class Outline:
    kind: str
    shape: tuple[int, ...] | None
    dtypes: dict[str, str]
    missing: int

    @classmethod
    def of(cls, value: Any) -> Outline:
        dtypes, missing = {}, 0
        if _is_pandas(value, "DataFrame"):
            dtypes = {str(key): str(dtype) for key, dtype in value.dtypes.items()}
            missing = value.size - value.count().sum()
        elif _is_pandas(value, "Series"):
            dtypes, missing = {"": str(value.dtype)}, value.size - value.count()
        elif type(value).__module__ == "numpy" and hasattr(value, "dtype"):
            dtypes = {"": str(value.dtype)}
            missing = (value != value).sum() if value.dtype.kind in "fc" else 0
        elif isinstance(value, float):
            missing = value != value
        shape = (len(value),) if type(value) in (list, tuple, set, dict) else _shape(value) or None
        return cls(type(value).__name__, shape, dtypes, int(missing))

    def __str__(self) -> str:
        size = " x ".join(map(str, self.shape or ()))
        return " ".join(filter(None, [self.kind, size, size and self.dtypes.get("")]))


def effect(name: str, value: Any, before: Outline | None, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """What a trial did to one variable. A new one is compared with the `inputs` that it may have come from."""
    after = Outline.of(value)
    text = f"{before} -> {after}" if before and str(before) != str(after) else str(after)
    if (
        not after.shape
        and not sounds_secret(name)
        and (after.shape == () or after.dtypes or isinstance(value, (int, float)))
    ):
        text += f" = {str(value)[:40]}"
    lost = 0
    if before:
        lost = before.shape[0] - after.shape[0] if before.shape and after.shape and after.dtypes else 0
        changed = [
            f"{key}: {before.dtypes.get(key, 'new')} -> {dtype}"
            for key, dtype in after.dtypes.items()
            if key and before.dtypes.get(key) != dtype
        ]
        dropped = [f"{key}: dropped" for key in before.dtypes if key and key not in after.dtypes]
        text = "; ".join([text, *(changed + dropped)[:8]])
    sources = [before] if before else [Outline.of(source) for source in inputs.values() if after.missing]
    new_missing = max(0, after.missing - sum(source.missing for source in sources))
    return {"name": name, "text": text, "rows_lost": max(0, lost), "new_nans": new_missing}


def table(value: Any) -> dict[str, Any] | None:
    if not (_is_pandas(value, "DataFrame") or _is_pandas(value, "Series")):
        return None
    head = value.iloc[:_PREVIEW_ROWS]
    head = (head.to_frame() if head.ndim == 1 else head).iloc[:, :_PREVIEW_COLUMNS]
    hidden = [False, *map(sounds_secret, head.columns)]
    rows = [
        ["<hidden>" if hide else _cell(item) for hide, item in zip(hidden, row)] for row in head.itertuples()
    ]
    return {
        "columns": [_cell(head.index.name or ""), *map(_cell, head.columns)],
        "rows": rows,
        "length": len(value),
    }


def brief(value: object) -> str:
    short = reprlib.Repr()
    short.maxlist = short.maxtuple = short.maxdict = short.maxset = 50
    short.maxstring = short.maxother = 2000
    return re.sub(r" at 0x\w+", "", short.repr(value))


def fingerprint(*results: list[Any]) -> str:
    return hashlib.sha256(ascii([list(map(brief, part)) for part in results]).encode()).hexdigest()[:16]


def _cell(item: object) -> str:
    return f"{item:.6g}" if isinstance(item, float) else str(item)[:40]


def _is_pandas(value: object, kind: str) -> bool:
    return any(base.__name__ == kind and base.__module__.startswith("pandas") for base in type(value).__mro__)


def _shape(value: object) -> tuple[int, ...] | None:
    eager = type(value).__module__.partition(".")[0] in (
        "numpy",
        "pandas",
        "polars",
        "scipy",
        "torch",
        "jaxlib",
        "xarray",
    )
    shape = getattr(value, "shape", None) if eager or _is_pandas(value, "DataFrame") else None
    return tuple(shape) if isinstance(shape, tuple) else None
