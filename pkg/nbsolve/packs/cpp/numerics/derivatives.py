"""`cpp:tape` and `cpp:jacobian`: a function's tapes and derivatives, on seeded inputs."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, FiniteFloat

from nbsolve.packs import Edits, Trials, UsageError, Verdict
from nbsolve.packs.cpp.numerics.check import Measured, Numerical, Program
from nbsolve.packs.cpp.numerics.comparing import Names, Truth
from nbsolve.packs.cpp.numerics.differences import differences
from nbsolve.packs.cpp.numerics.driver import Array, Driver, Stopped
from nbsolve.packs.cpp.numerics.units import Symbol, Unit

Numbers = tuple[FiniteFloat, ...]
_MAX_INPUTS = 1000
_DRAWS = 64  # times the samples, in the search for a function's domain


@dataclass(frozen=True)
class Known:
    points: Array
    values: Truth
    slopes: Truth | None = None

    def filled(self, other: "Known") -> "Known":
        slopes = self.slopes and other.slopes and self.slopes.filled(other.slopes)
        return Known(self.points, self.values.filled(other.values), slopes)


@dataclass(kw_only=True, eq=False)
class Jacobian(Numerical):
    """Finite differences against CppAD, CppADCodeGen and the user's own Jacobian, dense and sparse."""

    function: str = field()
    inputs: tuple[str, ...]
    outputs: Annotated[int, Field(ge=0, le=100_000)] = 0
    low: Numbers = ()
    high: Numbers = ()
    at: Numbers = ()
    reference: str = "unchanged"
    has_derivatives: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._shapes = list(map(_shape, self.inputs))
        self._size = sum(rows * columns for rows, columns in self._shapes)
        if not (self._function and 0 < self._size <= _MAX_INPUTS):
            raise UsageError(
                f"Give function=FILE:NAME, and inputs= that add up to 1 to {_MAX_INPUTS} numbers."
            )
        if self.tapes == "none" and not self.jacobian:
            raise UsageError("With tapes=none, there is nothing to check but a jacobian=FILE:NAME.")
        self._low = sized(self.low or (-1,), self._size, "low")
        self._high = sized(self.high or (1,), self._size, "high")
        if (self._low > self._high).any():
            raise UsageError("Each number of low= must be at most that of high=, which is 1 unless given.")
        if len(self.at) > 1 and len(self.at) % self._size:
            raise UsageError(f"at= takes one number, or {self._size} for each point, not {len(self.at)}.")
        is_named = self.reference not in ("unchanged", "none")
        named = Symbol.of(self.reference, self.task, may_be_outside=True) if is_named else None
        self._reference = named or self._function
        self._source = f"the reference {named.name}" if named else "the unchanged function"

    def _judge(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        return self._examined(trials, edits, seconds)[0]

    def _draws(self) -> Iterator[Array]:
        random = np.random.default_rng(self.seed)
        return (random.uniform(self._low, self._high, (self.samples, self._size)) for _ in range(_DRAWS))

    def _points(self, driver: Driver, more: Sequence[Array]) -> Array:
        """The seeded inputs, and then the given ones.

        The function must be finite all over a range that the user gives. With none, its domain is the range.
        """
        inside = np.zeros((0, self._size))
        for drawn in self._draws():
            kept = ... if self.low or self.high else np.isfinite(driver.ask_each("values", drawn)).all(axis=1)
            if len(inside := np.vstack([inside, drawn[kept]])) >= self.samples:
                given = np.tile(self.at, self._size if len(self.at) == 1 else 1)
                return np.vstack([inside[: self.samples], given.reshape(-1, self._size), *more])
        raise Stopped("The function is finite at hardly any inputs from -1 to 1: set low= and high=.")

    def _names(self, rows: int) -> Names:
        inputs = [f"x[{index}]" for index in range(self._size)]
        return Names(inputs, [f"y[{index}]" for index in range(rows)], inputs)

    def _examined(
        self, trials: Trials, edits: Edits, seconds: float, *more: Array
    ) -> tuple[Verdict, Measured, Known]:
        known = self._referred(trials, edits, seconds, more)
        with self._started(
            trials, edits, seconds, self._unit(trials, edits), self._shapes, self.outputs
        ) as program:
            verdict, found, own = self._held(trials, edits, program, known, more)
        if edits and not known:
            weakness = (
                "Nothing held the function to its values: only its derivatives were compared with them."
            )
            verdict = replace(verdict, weaknesses=(*verdict.weaknesses, weakness))
        return verdict, found, own

    def _referred(self, trials: Trials, edits: Edits, seconds: float, more: Sequence[Array]) -> Known | None:
        """From a process and a sandbox that have none of the candidate's code."""
        if self.reference == "none" or (self.reference == "unchanged" and not edits):
            return None
        try:
            with self._started(trials, {}, seconds, self._old(trials), self._shapes, self.outputs) as program:
                return self._known(program.driver, self._points(program.driver, more), self._source)
        except Stopped as stopped:
            if self.reference == "unchanged":  # the task may be to write it
                return None
            raise unusable("reference", stopped) from None

    def _old(self, trials: Trials) -> Unit:
        return replace(self._plain(trials, {}, self._reference), role="reference")

    def _known(self, driver: Driver, points: Array, source: str) -> Known:
        values = driver.ask_each("values", points)[..., None]
        if not values.size:
            raise Stopped("The function gives no results.")
        scales = np.where(self._high > self._low, (self._high - self._low) / 2, 1 + abs(self._high))
        slopes = differences(driver, points, values, scales) if self.has_derivatives else None
        return Known(points, Truth.exact(source, values), slopes)

    def _held(
        self, trials: Trials, edits: Edits, program: Program, known: Known | None, more: Sequence[Array] = ()
    ) -> tuple[Verdict, Measured, Known]:
        points = known.points if known else self._points(program.driver, more)
        found = self._measure(trials, edits, program, points)
        if (points[: self.samples] != next(self._draws())).any():
            found.weaknesses.append("Inputs at which the function is not finite were left out.")
        own = self._known(program.driver, points, "the function on double")
        if known:
            rows, wanted = (each.values.numbers.shape[1] for each in (own, known))
            if rows != wanted:
                raise Stopped(f"The function gives {rows} results, and {self._source} gives {wanted}.")
            own = known.filled(own)
        names = self._names(own.values.numbers.shape[1])
        return self._compared(found, names, points, own.values, own.slopes), found, own


@dataclass(kw_only=True, eq=False)
class Tape(Jacobian):
    """The function compiles on CppAD's scalars, and a tape from one input gives its values at all others."""

    jacobian: str = field(default="", init=False)
    has_derivatives: ClassVar[bool] = False


def sized(numbers: Sequence[float], size: int, key: str) -> Array:
    with suppress(ValueError):
        return np.broadcast_to(np.array(numbers, dtype=float), size)
    raise UsageError(f"{key}= takes one number or {size}, not {len(numbers)}.")


def unusable(what: str, stopped: Stopped) -> Stopped:
    return Stopped(Verdict("could not run", f"{stopped.verdict.detail}\nThe {what} does not run."))


def _shape(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"([1-9]\d{0,5})(?:x([1-9]\d{0,5}))?", text)):
        raise UsageError(f"inputs= takes each argument's size, such as 4,2 or 3x3, not {text!r}.")
    return int(found[1]), int(found[2] or 1)
