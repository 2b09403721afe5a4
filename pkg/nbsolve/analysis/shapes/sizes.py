"""Sizes as polynomials over named unknowns, and questions about them that may have no answer."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

_MAX_TERMS, _MAX_BITS = 32, 128
_fresh = itertools.count()


class Unknown(Exception):
    """Static analysis cannot tell."""


@dataclass(frozen=True, order=True)
class Atom:
    name: str
    low: int


_Terms = Iterable[tuple[tuple[Atom, ...], int]]


@dataclass(frozen=True)
class Size:
    terms: tuple[tuple[tuple[Atom, ...], int], ...]

    @staticmethod
    def of(value: "Size | int") -> "Size":
        return value if isinstance(value, Size) else _sum([((), value)])

    @staticmethod
    def named(name: str, low: int = 2) -> "Size":
        """A name stands for 2 or more: a size of 1 broadcasts, and has every layout at once."""
        return Size((((Atom(name, low),), 1),))

    @staticmethod
    def unknown(low: int = 0) -> "Size":
        return Size.named(f"?{next(_fresh)}", low)

    def __add__(self, other: "Size | int") -> "Size":
        return _sum(self.terms + Size.of(other).terms)

    def __sub__(self, other: "Size | int") -> "Size":
        return self + Size.of(other) * -1

    def __mul__(self, other: "Size | int") -> "Size":
        pairs = itertools.product(self.terms, Size.of(other).terms)
        return _sum((tuple(sorted(a + b)), m * n) for (a, m), (b, n) in pairs)

    def __floordiv__(self, other: "Size | int") -> "Size":
        other = Size.of(other)
        if not other.at_least(1):
            raise Unknown
        if quotient := self.exactly(other):
            return quotient
        if divisor := other.value:
            whole = _sum((atoms, n // divisor) for atoms, n in self.terms)
            rest = self - whole * divisor
            if rest.value is not None:
                return whole
        if self.low is None or (not divisor and self.low < 0):
            raise Unknown
        return Size.named(f"({self._grouped}//{other._grouped})", self.low // divisor if divisor else 0)

    def exactly(self, divisor: "Size") -> "Size | None":
        """The quotient, if there is never a remainder."""
        if len(divisor.terms) != 1:
            return Size.of(1) if self == divisor and self.terms else None
        [(factors, by)] = divisor.terms
        terms = []
        for atoms, n in self.terms:
            if n % by or any(atoms.count(atom) < factors.count(atom) for atom in factors):
                return None
            rest = list(atoms)
            for atom in factors:
                rest.remove(atom)
            terms.append((tuple(rest), n // by))
        return _sum(terms)

    @property
    def value(self) -> int | None:
        return None if any(atoms for atoms, _ in self.terms) else sum(n for _, n in self.terms)

    @property
    def low(self) -> int | None:
        """The least value, where it plainly grows with each unknown."""
        shifted = Size.of(0)
        for atoms, n in self.terms:
            shifted += product(Size.named(atom.name, 0) + atom.low for atom in atoms) * n
        grows = all(n > 0 for atoms, n in shifted.terms if atoms)
        return dict(shifted.terms).get((), 0) if grows else None

    def at_least(self, other: "Size | int") -> bool:
        """True only if it always is."""
        low = (self - other).low
        return low is not None and low >= 0

    def equals(self, other: "Size | int") -> bool | None:
        other = Size.of(other)
        if self == other:
            return True
        return False if self.at_least(other + 1) or other.at_least(self + 1) else None

    @property
    def is_known(self) -> bool:
        return "?" not in self._spelt

    def __str__(self) -> str:
        return self._spelt if self.is_known else "?"

    @property
    def _spelt(self) -> str:
        parts = [
            ("-" if n < 0 else "")
            + "*".join(([str(abs(n))] if abs(n) != 1 or not atoms else []) + [a.name for a in atoms])
            for atoms, n in sorted(self.terms, key=lambda term: (term[1] < 0, not term[0]))
        ]
        return "+".join(parts).replace("+-", "-") or "0"

    @property
    def _grouped(self) -> str:
        return self._spelt if self._spelt.isalnum() else f"({self._spelt})"


def product(sizes: Iterable[Size]) -> Size:
    return reduce(Size.__mul__, sizes, Size.of(1))


def _sum(terms: _Terms) -> Size:
    total: dict[tuple[Atom, ...], int] = {}
    for atoms, n in terms:
        total[atoms] = total.get(atoms, 0) + n
    if len(total) > _MAX_TERMS or any(n.bit_length() > _MAX_BITS or len(a) > 12 for a, n in total.items()):
        raise Unknown
    return Size(tuple(sorted((atoms, n) for atoms, n in total.items() if n)))


ONE = Size.of(1)
