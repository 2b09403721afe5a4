"""Other inputs of the same form as a kernel's variables."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

from nbsolve.trial.measure.likeness import library_of

_MAX_DEPTH, _PROSE, _SHARE = 4, 200, 0.2


@dataclass
class Perturbation:
    seed: int
    rows: int = 0  # longer data is cut to this many
    resample: bool = False
    nudge: bool = False
    numbers: Sequence[float] = ()  # put in here and there
    untidy: bool = False  # some texts get spaces and another case
    missing: bool = False
    without: Mapping[str, Sequence[str]] = field(default_factory=dict)  # each table's columns to leave out

    def apply(self, namespace: dict[str, Any], names: Iterable[str]) -> bool:
        """Whether there was anything to vary."""
        self._random, self._varied = Random(self.seed), False
        for name in names:
            value = namespace[name]
            if name in self.without and library_of(value) == "pandas" and value.ndim == 2:
                value = value.drop(columns=self.without[name], errors="ignore")
            namespace[name] = self._value(value, 0)
        return self._varied

    def _value(self, value: Any, depth: int) -> Any:
        kind, library = type(value), library_of(value)
        if depth > _MAX_DEPTH:
            return value
        if isinstance(value, float) or kind is int or (library == "numpy" and "int" in kind.__name__):
            return self._number(value, is_item=depth > 0)
        if kind is str:
            return self._text(value, is_item=depth > 0)
        if kind is list:
            items = value if depth else [value[place] for place in self._places(len(value))]
            return [self._value(item, depth + 1) for item in items]
        if kind is set and not depth:
            return set(self._value(sorted(value, key=repr), depth))
        if kind is tuple:
            return tuple(self._value(item, depth + 1) for item in value)
        if isinstance(value, dict):
            changed = copy.copy(value)
            for key, item in value.items():
                changed[key] = self._value(item, depth + 1)
            return changed
        if library == "pandas" and hasattr(value, "iloc"):
            return self._table(value.iloc[: self._length(len(value))].copy())
        if library == "numpy" and kind.__name__ == "ndarray" and value.ndim:
            return self._array(value[self._places(len(value))])
        return value

    def _length(self, length: int) -> int:
        """Data of one length stay so."""
        return min(self.rows, length - length // 10) if self.rows else length

    def _places(self, length: int) -> list[int]:
        kept = self._length(length)
        self._varied |= kept < length
        return self._drawn(kept, is_unique=True)

    def _drawn(self, length: int, is_unique: bool) -> list[int]:
        places = list(range(length))
        if not self.resample:
            return places
        self._varied |= length > 1
        return self._random.sample(places, length) if is_unique else self._random.choices(places, k=length)

    def _table(self, table: Any) -> Any:
        if table.ndim == 1:
            return self._column(table)
        for index in range(table.shape[1]):
            table.isetitem(index, self._column(table.iloc[:, index]).array)
        return table

    def _column(self, column: Any) -> Any:
        """A key stays a key."""
        is_unique = (column.map(repr) if column.dtype == object else column).is_unique
        values = column.array.take(self._drawn(len(column), is_unique))
        if str(column.dtype).startswith(("int", "uint", "float")):
            is_key = is_unique and column.dtype.kind != "f"
            values = values if is_key and not self.nudge else self._array(values.to_numpy(copy=True))
        elif str(column.dtype) in ("object", "str", "string"):
            values = [self._text(item, True) if isinstance(item, str) else item for item in values]
        return sys.modules["pandas"].Series(values, index=column.index, dtype=column.dtype, name=column.name)

    def _array(self, values: Any) -> Any:
        if values.dtype.kind not in "iuf" or not values.size:
            return values
        flat, is_float = values.reshape(-1).copy(), values.dtype.kind == "f"
        if self.nudge:
            flat = (flat * self._random.uniform(0.6, 0.9) if is_float else flat + 1).astype(values.dtype)
        odd = [number for number in self.numbers if is_float or _fits(number, values.dtype)]
        if self.missing and is_float:
            odd.append(float("nan"))
        for turn in range(min(int(flat.size * _SHARE) + 1, 20 * len(odd))):
            flat[self._random.randrange(flat.size)] = odd[turn % len(odd)]
        self._varied |= self.nudge or bool(odd)
        return flat.reshape(values.shape)

    def _number(self, value: Any, is_item: bool) -> Any:
        is_float = isinstance(value, float)
        if self.nudge:
            self._varied = True
            return value * self._random.uniform(0.6, 0.9) if is_float else value + 1
        odd = [*self.numbers, *([float("nan")] if self.missing and is_float else [])]
        if not (is_item and odd and self._random.random() < _SHARE):
            return value
        self._varied = True
        number = self._random.choice(odd)
        return float(number) if is_float else int(number)

    def _text(self, text: str, is_item: bool) -> str:
        if is_item and self.untidy and self._random.random() < _SHARE:
            self._varied = True
            return f" {text.swapcase()} "
        if not is_item and self.resample and len(text) > _PROSE:
            self._varied = True
            return text[: len(text) * 9 // 10]
        return text


def _fits(number: float, dtype: Any) -> bool:
    limits = sys.modules["numpy"].iinfo(dtype)
    return number == int(number) and bool(limits.min <= number <= limits.max)
