"""Turns values into portraits, which are JSON, so that a process which ran neither side can compare them."""

from __future__ import annotations

import base64
import hashlib
import inspect
import json
import math
import pickle
import re
import statistics
import sys
from array import array
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from types import ModuleType
from typing import Any

Portrait = dict[str, Any]  # a `kind`, and one of `text`, `number`, `floats` and `parts`

_MAX_FLOATS, _MAX_PARTS, _MAX_DEPTH, _MAX_TEXT, _LONG = 1_500_000, 100_000, 30, 200, 1000
_MANY = 64  # parts
_ARRAY_LIBRARIES = ("pandas", "numpy", "torch")
_SLACK = {2: 1e7, 4: 1e4}  # narrow floats, by their bytes, round that much more
_DECIMAL = re.compile(r"(-?\d+\.\d+(?:e[-+]?\d+)?)")


class Painter:
    """What is too large to carry is kept as a digest, and so has to match exactly."""

    def __init__(self) -> None:
        self._floats_left, self._parts_left = _MAX_FLOATS, _MAX_PARTS
        self._given: set[str] = set()
        self._is_noting = False
        self._open: set[int] = set()

    def note(self, inputs: Iterable[object]) -> None:
        """Floats that come out as they went in need not be carried."""
        self._is_noting = True
        for value in inputs:
            self.paint(value)
        self._is_noting, self._parts_left = False, _MAX_PARTS

    def paint(self, value: Any) -> Portrait:
        library = library_of(value)
        if library == "numpy" and getattr(value, "shape", None) == () and value.dtype.kind in "biufcUS":
            if value.dtype.kind == "f":
                return {"kind": "float", "number": float(value), "slack": _SLACK.get(value.itemsize, 1)}
            value = value.item()
        kind = type(value).__name__
        if isinstance(value, Enum) or value is None or isinstance(value, (str, bytes, bytearray, range)):
            return _exact(kind, repr(value))
        if isinstance(value, float) or (isinstance(value, int) and value.bit_length() < 64):
            return {"kind": kind, "number": value}
        if isinstance(value, int):
            return _exact(kind, hex(value))
        if isinstance(value, (ModuleType, type)) or inspect.isroutine(value):
            return _exact("code", "")
        if id(value) in self._open:
            return _exact(kind, "itself")
        if len(self._open) > _MAX_DEPTH:
            return _pickled(value)
        self._open.add(id(value))
        try:
            return self._compound(value, kind, library)
        finally:
            self._open.discard(id(value))

    def printed(self, text: str) -> Portrait:
        pieces = _DECIMAL.split(text)
        words = re.sub(r" at 0x\w+", "", "#".join(pieces[::2]))
        return self.parts("text", [("", words), (" (its numbers)", list(map(float, pieces[1::2])))])

    def parts(self, kind: str, parts: Iterable[tuple[str, object]]) -> Portrait:
        painted = [[label, self.paint(part)] for label, part in parts]
        self._parts_left -= len(painted)
        if self._parts_left < 0 and len(painted) > _MANY:
            return _exact(kind, _digest(json.dumps(painted).encode()))
        return {"kind": kind, "parts": painted}

    def _compound(self, value: Any, kind: str, library: str) -> Portrait:
        if isinstance(value, complex):
            return self.parts(kind, [(".real", value.real), (".imag", value.imag)])
        if isinstance(value, Mapping):
            items = self.parts("dict", ((f"[{_key(key)}]", item) for key, item in value.items()))
            return items if kind == "dict" else {**items, "subtype": kind}
        if isinstance(value, (set, frozenset)):
            return _exact(kind, "{" + ", ".join(sorted(map(_key, value))) + "}")
        if isinstance(value, (list, tuple, deque)):
            return self._sequence(kind, value)
        if library == "numpy" and hasattr(value, "ravel") and value.ndim:
            return self._array(value)
        if library == "torch" and hasattr(value, "numpy"):
            data = value.detach().cpu()
            data = data.float() if str(data.dtype) == "torch.bfloat16" else data
            return self.parts(kind, [(".dtype", str(value.dtype)), ("", data.numpy())])
        if library == "pandas" and hasattr(value, "to_numpy") and hasattr(value, "__len__"):
            return self.parts(kind, _table(value))
        if library == "polars" and hasattr(value, "to_numpy"):
            columns = value.get_columns() if hasattr(value, "get_columns") else [value]
            return self.parts(kind, ((f"[{one.name!r}: {one.dtype}]", one.to_list()) for one in columns))
        is_scalar = "pandas._libs" in type(value).__module__ or (
            library == "numpy" and hasattr(value, "ravel")
        )
        if is_scalar or library in ("datetime", "decimal", "fractions", "pathlib"):
            return _exact(kind, repr(value))
        if library == "matplotlib":  # what it draws is compared instead
            return _exact(kind, "")
        if hasattr(value, "__dict__") and library != "pandas" and vars(value):
            return self.parts(kind, ((f".{name}", item) for name, item in sorted(vars(value).items())))
        return _pickled(value)

    def _sequence(self, kind: str, items: Any) -> Portrait:
        if len(items) > _LONG:
            if all(isinstance(item, float) for item in items):
                return self._floats(kind, array("d", items).tobytes(), 1)
            if all(type(item) in (str, int, bool) or item is None for item in items):
                return _exact(kind, f"{len(items)} items, {_digest(ascii(list(items)).encode())}")
        return self.parts(kind, ((f"[{index}]", item) for index, item in enumerate(items)))

    def _array(self, value: Any) -> Portrait:
        flat = sys.modules["numpy"].asarray(value).ravel()
        if value.dtype.kind == "f":
            data = self._floats("values", flat.astype("d").tobytes(), _SLACK.get(value.itemsize, 1))
        elif value.dtype.kind in "OcT" or value.size <= _LONG:
            data = self._sequence("values", flat.tolist())
        else:
            data = _exact("values", _digest(flat.tobytes()))
        outline = [(".shape", str(value.shape)), (".dtype", str(value.dtype))]
        if hasattr(value, "mask"):
            outline.append((".mask", value.mask))
        whole = self.parts(type(value).__name__, outline)
        whole["parts"].append(["", data])
        return whole

    def _floats(self, kind: str, data: bytes, slack: float) -> Portrait:
        digest, carried = _digest(data), ""
        if self._is_noting:
            self._given.add(digest)
        elif (digest not in self._given or len(data) <= 8 * _LONG) and len(data) // 8 <= self._floats_left:
            self._floats_left -= len(data) // 8
            carried = base64.b64encode(data).decode()
        return {"kind": kind, "floats": carried, "digest": digest, "slack": slack}


@dataclass(frozen=True)
class Difference:
    place: str  # such as `['price'][3]`
    how: str  # with no value in it
    values: str = ""


@dataclass(frozen=True)
class Likeness:
    """Unless it is `strict`, 2 is like 2.0, and a dict's order is of no account."""

    strict: bool = True
    tolerance: float = 1e-9

    def difference(self, wanted: Portrait, got: Portrait, place: str = "") -> Difference | None:
        """The first one."""
        are_numbers = "number" in wanted and "number" in got
        if wanted["kind"] != got["kind"] and (self.strict or not are_numbers):
            return Difference(place, f"is of type {got['kind']}, not {wanted['kind']}")
        # A Counter can stand in for a dict, but not the other way round.
        if self.strict and "subtype" in wanted and wanted["subtype"] != got.get("subtype"):
            return Difference(place, f"is of type {got.get('subtype', 'dict')}, not {wanted['subtype']}")
        if are_numbers:
            slack = max(wanted.get("slack", 1), got.get("slack", 1))
            near_zero = not self.strict and 0 in (wanted["number"], got["number"])
            if self._close(wanted["number"], got["number"], slack, near_zero):
                return None
            return Difference(place, "is another number", f"{got['number']!r}, not {wanted['number']!r}")
        if "parts" in wanted and "parts" in got:
            return self._among(wanted, got, place)
        if "floats" in wanted and "floats" in got:
            return None if wanted["digest"] == got["digest"] else self._between(wanted, got, place)
        if wanted == got:
            return None
        values = f"{got.get('text', '...')}, not {wanted.get('text', '...')}"
        return Difference(
            place, f"is {values}" if place.endswith((".dtype", ".shape")) else "differs", values
        )

    def _among(self, wanted: Portrait, got: Portrait, place: str) -> Difference | None:
        theirs, ours = dict(wanted["parts"]), dict(got["parts"])
        if len(theirs) != len(ours) and wanted["kind"] in ("list", "tuple", "deque", "values"):
            return Difference(place, f"has {len(ours)} items, not {len(theirs)}")
        for one, other, how in ((theirs, ours, "is missing"), (ours, theirs, "should not be there")):
            if extra := [label for label in one if label not in other]:
                return Difference(place + extra[0], how)
        found = (self.difference(part, ours[label], place + label) for label, part in theirs.items())
        if first := next(filter(None, found), None):
            return first
        is_ordered = self.strict or wanted["kind"] != "dict"
        return Difference(place, "is in another order") if is_ordered and [*theirs] != [*ours] else None

    def _between(self, wanted: Portrait, got: Portrait, place: str) -> Difference | None:
        theirs, ours = (array("d", base64.b64decode(side["floats"])) for side in (wanted, got))
        if len(theirs) != len(ours) or not theirs:
            return Difference(place, "differs")
        # What cancels out, as in `x - x.mean()`, is only as exact as the numbers around it.
        sizes = [abs(number) for number in theirs[:: len(theirs) // _LONG + 1] if math.isfinite(number)]
        scale = statistics.median(sizes or [0])
        for index, (one, other) in enumerate(zip(theirs, ours)):
            if one != other and not self._close(one, other, wanted["slack"], scale):
                how = "is another number" if one == one and other == other else "is NaN in only one"
                return Difference(f"{place}[{index}]", how, f"{other!r}, not {one!r}")
        return None

    def _close(self, one: float, other: float, slack: float, scale: float) -> bool:
        if isinstance(one, int) and isinstance(other, int):
            return one == other
        share = self.tolerance * slack
        are_nan = one != one and other != other
        return are_nan or math.isclose(one, other, rel_tol=share, abs_tol=share * scale / 1000)


def library_of(value: object) -> str:
    """A subclass of a table or an array counts as that library's."""
    homes = [str(kind.__module__).partition(".")[0] for kind in type(value).__mro__]
    return next((home for home in homes if home in _ARRAY_LIBRARIES), homes[0])


def _table(value: Any) -> list[tuple[str, object]]:
    if hasattr(value, "columns") and value.ndim == 2:
        names = list(map(_key, value.columns))
        labels = [f"[{name}]" + (f"#{i}" if name in names[:i] else "") for i, name in enumerate(names)]
        columns = [(label, value.iloc[:, index].array) for index, label in enumerate(labels)]
        heads = str(list(value.columns.names))
        return [(".shape", str(value.shape)), (".index", value.index), (".columns.names", heads), *columns]
    dtype = value.dtype
    parts: list[tuple[str, object]] = [(".dtype", str(dtype))]
    parts += [(".name", str(getattr(value, "names", None) or getattr(value, "name", None)))]
    parts += [(".index", value.index)] if hasattr(value, "iloc") else []
    parts += (
        [(".categories", dtype.categories), (".ordered", dtype.ordered)] if str(dtype) == "category" else []
    )
    is_text = str(dtype) in ("str", "string")
    return [*parts, ("", value.to_numpy(object, na_value=None) if is_text else value.to_numpy())]


def _key(key: Any) -> str:
    if type(key) is tuple:
        return f"({', '.join(map(_key, key))})"
    return repr(key.item() if type(key).__module__ == "numpy" else key)


def _exact(kind: str, text: str) -> Portrait:
    if len(text) > _MAX_TEXT:
        text = f"{text[:_MAX_TEXT]}... ({_digest(text.encode(errors='backslashreplace'))})"
    return {"kind": kind, "text": text}


def _pickled(value: object) -> Portrait:
    try:
        return _exact(type(value).__name__, _digest(pickle.dumps(value)))
    except Exception:
        return {"kind": type(value).__name__, "opaque": True}


def opaque_in(portrait: Portrait) -> set[str]:
    """The types of which nothing but the type could be compared."""
    if "opaque" in portrait:
        return {portrait["kind"]}
    return {kind for _, part in portrait.get("parts", ()) for kind in opaque_in(part)}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]
