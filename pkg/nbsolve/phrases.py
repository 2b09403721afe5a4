"""Small pieces of wording that messages share."""

from collections.abc import Sequence

_MAX_LISTED = 3


def counted(number: int, noun: str) -> str:
    """As in "1 test" and "2 tests"."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def listed(names: Sequence[str]) -> str:
    """The first few, and how many more there are."""
    shown, more = ", ".join(names[:_MAX_LISTED]), len(names) - _MAX_LISTED
    return f"{shown} and {more:,} more" if more > 0 else shown


def last_line(text: str) -> str:
    """Where a program that fails says why."""
    return text.strip().rpartition("\n")[2]
