"""Holds measured values and derivatives to what is known to be right, and says how they differ."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nbsolve.packs import Json
from nbsolve.packs.cpp.numerics.driver import Array, spelt

ROUNDING = 256 * np.finfo(float).eps
_LARGEST_CANCELLED = 1e3  # so that one huge result does not excuse the others
_MAX_SHOWN, _MAX_ROWS = 5, 20
_SIDE = 3  # inputs on each side of a threshold before it counts as one


@dataclass(frozen=True)
class Truth:
    """Both arrays are by sample, row and column. Values are a single column."""

    source: str
    numbers: Array  # not finite where nothing is known
    slack: Array  # how far off they may be themselves

    @classmethod
    def exact(cls, source: str, numbers: Array) -> "Truth":
        """A number that should be 0 is left with the rounding of its neighbours."""
        sizes = _sizes(numbers)
        rows = np.median(sizes.max(axis=2, keepdims=True), axis=0)
        slack = 1e-10 * rows + ROUNDING * min(sizes.max(), _LARGEST_CANCELLED)
        return cls(source, numbers, np.broadcast_to(slack, numbers.shape))

    def filled(self, other: "Truth") -> "Truth":
        known = np.isfinite(self.numbers + self.slack)
        return Truth(
            self.source,
            np.where(known, self.numbers, other.numbers),
            np.where(known, self.slack, other.slack),
        )

    def unsure(self, precision: float) -> float:
        """The share of entries that, at most inputs, are not known to this share of their row's largest."""
        largest = _sizes(self.numbers).max(axis=(0, 2), keepdims=True)
        is_sure = (self.slack <= precision * largest) | (self.numbers == 0)
        return float(np.mean(np.mean(is_sure & np.isfinite(self.slack), axis=0) < 0.5))


def _sizes(numbers: Array) -> Array:
    return np.abs(np.where(np.isfinite(numbers), numbers, 0))


@dataclass(frozen=True)
class Names:
    inputs: Sequence[str]  # of each number in a point
    rows: Sequence[str]
    columns: Sequence[str] = ("",)
    form: str = "{row}"

    def entry(self, row: int, column: int) -> str:
        return self.form.format(row=self.rows[row], column=self.columns[column], i=row, j=column)


@dataclass(frozen=True)
class Comparison:
    names: Names
    points: Array
    truth: Truth
    found: Mapping[str, Array]  # by method
    tolerance: float
    stored: Mapping[str, Array]  # of a sparse method: how often it has each entry

    @cached_property
    def excess(self) -> dict[str, Array]:
        """Each error, over what is allowed."""
        allowed = self.tolerance * np.abs(self.truth.numbers) + self.truth.slack + np.finfo(float).tiny
        errors = {
            method: np.abs(found - self.truth.numbers) / allowed for method, found in self.found.items()
        }
        return {
            method: np.where(np.isfinite(self.found[method]), np.nan_to_num(error), np.inf)
            for method, error in errors.items()
        }

    @cached_property
    def faults(self) -> list[tuple[int, int, list[str]]]:
        """Each wrong entry, with the methods that have it wrong."""
        wrong = {method: excess.max(axis=0) > 1 for method, excess in self.excess.items()}
        entries = np.argwhere(np.any(list(wrong.values()), axis=0)).tolist()
        return [
            (row, column, [each for each in wrong if wrong[each][row, column]]) for row, column in entries
        ]

    @property
    def worst(self) -> float:
        return max(
            float(np.nan_to_num(np.abs(each - self.truth.numbers)).max()) for each in self.found.values()
        )

    @property
    def diagnosis(self) -> str:
        total = self.truth.numbers[0].size
        lines = [self._explained(*fault) for fault in self.faults[:_MAX_SHOWN]]
        row, column, (method, *_) = self.faults[0]
        point = self.points[self.excess[method][:, row, column].argmax()]
        verdict = f"Against {self.truth.source}, {len(self.faults)} of {total} entries are wrong."
        return "\n".join(
            [*lines, f"The first is furthest off at {spelt(point)}.", *self._transposed(), verdict]
        )

    @property
    def table(self) -> Json:
        rows = []
        for row, column, methods in self.faults[:_MAX_ROWS]:
            found, wanted = self._furthest(methods[0], row, column)
            rows.append([self.names.entry(row, column), ", ".join(methods), f"{found:.6g}", f"{wanted:.6g}"])
        return {"columns": ["entry", "from", "is", "should be"], "rows": rows, "length": len(self.faults)}

    def threshold(self, wrong: Array) -> tuple[int, str] | None:
        """An input that alone tells the wrong samples from the right ones, and how."""
        bad, good = self.points[wrong > 1], self.points[wrong <= 1]
        for index, name in enumerate(self.names.inputs if min(len(bad), len(good)) >= _SIDE else ()):
            for label, size in ((name, np.positive), (f"|{name}|", np.abs)):
                inside, outside = size(bad[:, index]), size(good[:, index])
                if inside.max() < outside.min():
                    return index, f"{label} <= {inside.max():.3g}"
                if inside.min() > outside.max():
                    return index, f"{label} >= {inside.min():.3g}"
        return None

    def _furthest(self, method: str, row: int, column: int) -> tuple[float, float]:
        at = self.excess[method][:, row, column].argmax(), row, column
        return float(self.found[method][at]), float(self.truth.numbers[at])

    def _explained(self, row: int, column: int, methods: Sequence[str]) -> str:
        method, excess = methods[0], self.excess[methods[0]][:, row, column]
        found, wanted = self._furthest(method, row, column)
        where = self.threshold(excess)
        extent = (
            f"at {(excess > 1).sum()} of {len(excess)} inputs{f', those with {where[1]}' if where else ''}"
        )
        head = f"{self.names.entry(row, column)} from {', '.join(methods)} is {found:.6g}"
        head += f", not {wanted:.6g}" if np.isfinite(wanted) else ""
        return f"{head}: {self._pattern(method, row, column)} {extent}."

    def _pattern(self, method: str, row: int, column: int) -> str:
        at = self.excess[method][:, row, column] > 1, row, column
        found, wanted = self.found[method][at], self.truth.numbers[at]
        if not np.isfinite(found).all():
            return "not finite (sqrt, log or a division at or past 0, even on the unused side of a CondExp)"
        if method in self.stored and not self.stored[method][at].any():
            return "missing from the sparse entries"
        if method in self.stored and (self.stored[method][at] > 1).all():
            return "stored more than once, and repeats add up,"
        if not found.any():
            return "zero"
        if len(found) > 1 and np.allclose(found / wanted, ratio := found[0] / wanted[0], rtol=1e-5, atol=0):
            return "of the wrong sign" if np.isclose(ratio, -1) else f"{ratio:.6g} times what it should be"
        if len(found) > 1 and np.allclose(found - wanted, offset := found[0] - wanted[0], rtol=1e-5, atol=0):
            return f"off by a constant {offset:.6g}"
        return "wrong"

    def _transposed(self) -> Iterator[str]:
        count, rows, columns = self.truth.numbers.shape
        for method in self.faults[0][2] if min(rows, columns) > 1 else ():
            by_columns = self.found[method].reshape(count, columns, rows).transpose(0, 2, 1)
            if np.allclose(by_columns, self.truth.numbers, rtol=1e-5, atol=2 * self.truth.slack):
                yield f"The matrix from {method} is transposed: it is right if read column by column."
