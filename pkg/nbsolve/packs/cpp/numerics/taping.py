"""Why a function cannot be taped, in terms of the user's own lines."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from nbsolve.packs import counted
from nbsolve.packs.cpp.diagnostics import Diagnostic
from nbsolve.packs.cpp.numerics.units import MAIN

Line = Callable[[str, int], str]  # a workspace file's line, by its number
_MAX_SHOWN = 6
_PLACE = re.compile(r"(?P<path>[^:]+):(?P<line>\d+)")
_ALIAS = re.compile(r"'[^']*' \{aka '([^']*)'\}")
_BRANCH = "CppAD::CondExpLt(left, right, if_less, otherwise), or its Le, Gt, Ge and Eq forms"
_CHOICE = r"\b(?:min|max|fmin|fmax|clamp)\b"
# The first whose patterns match the compiler's message and the user's line.
_CAUSES = (
    ("", r"\b(?:floor|ceil|l?round|trunc|fmod|remainder)\(", "rounding, which CppAD has no overload for"),
    ("", _CHOICE, f"a branch on a value. Use {_BRANCH}, with all four of the scalar's type"),
    (
        r"no matching function for call to .(?:std::)?(?P<name>\w+)\(",
        r"std::{name}\b",
        "argument-dependent lookup is off: `std::{name}` has no overload for CppAD's scalar. "
        "Write `using std::{name};`, and call `{name}` with no prefix",
    ),
    (r"operands to .\?:", "", f"the two sides of `?:` differ in type. If it tests a value, use {_BRANCH}"),
    (
        r"(?:convert|conversion from|cast\W+from) .*CppAD::.* to (?:type )?.(?:const )?(?:double|float|int)\b",
        "",
        "a fixed scalar type. This variable, parameter or cast must have the template's scalar type",
    ),
    (
        r"conversion from .(?:const )?(?:double|int|float).*non-scalar|convert .*(?:double|int|float)\W+ to .*CppAD::",
        "",
        "a number does not become CppADCodeGen's scalar by itself. Write T(number)",
    ),
    (r"CppAD::", "", "this does not accept CppAD's scalar. Check that each type here follows the template's"),
)


@dataclass
class Exit:
    """A line at which a value leaves the tape."""

    path: str
    line: int
    operation: str  # a comparison's sign, or the name of CppAD's function
    outcomes: set[str] = field(default_factory=set)

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}" if self.path else "a line outside the workspace"

    @property
    def is_branch(self) -> bool:
        return not self.operation[:1].isalpha()

    @property
    def is_steady(self) -> bool:
        return self.is_branch and len(self.outcomes) == 1

    def is_allowed(self, branches: str) -> bool:
        return self.is_branch if branches == "any" else self.is_steady and branches == "steady"

    @property
    def cause(self) -> str:
        if not self.is_branch:
            return (
                f"CppAD::{self.operation} takes a value off the tape, where it stays as it was first recorded"
            )
        went = "one way here (branches=steady allows that)" if self.is_steady else "both ways"
        return (
            f"a branch on a value (`{self.operation}`), which went {went}. "
            f"A tape keeps only the side that it recorded. Use {_BRANCH}"
        )


def exits(remarks: Iterable[tuple[str, str]], tidy: Callable[[str], str]) -> list[Exit]:
    """From the `sites` command: addr2line's output, and then the stack of each exit."""
    places: dict[str, list[str]] = {}
    found: dict[tuple[str, int, str], Exit] = {}
    chain: list[str] = []
    for kind, words in remarks:
        if kind == "place" and words.startswith("0x"):
            chain = places[words[2:].lstrip("0")] = []
        elif kind == "place":
            chain.append(tidy(words))
        elif kind == "exit" and len(parts := words.split()) > 1:
            operation, outcome, *stack = parts
            key = (*_innermost(place for address in stack for place in places.get(address, ())), operation)
            found.setdefault(key, Exit(*key)).outcomes.add(outcome)
    return sorted(found.values(), key=lambda each: (each.is_steady, each.path, each.line))


def of_exits(found: Sequence[Exit], line: Line) -> str:
    causes: dict[tuple[str, int], str] = {}
    for each in found:
        causes.setdefault((each.path, each.line), each.cause)
    return _listed([(*place, cause) for place, cause in causes.items()], line)


def of_signature(errors: Sequence[Diagnostic]) -> str:
    """What `native/call.hpp` has against the function's signature."""
    found = next(filter(None, (re.search(r"failed: nbsolve: (.*)", each.message) for each in errors)), None)
    return f"The function cannot be called: {found[1]}." if found else ""


def blame_scalars(errors: Sequence[Diagnostic]) -> bool:
    """Whether CppAD's scalars are what the compiler objects to."""
    return any("CppAD::" in each.message for each in errors)


def of_errors(errors: Sequence[Diagnostic], line: Line) -> str:
    found: dict[tuple[str, int], str] = {}
    for error in errors:
        required = (note for note in error.notes if " required " in note)
        place = _innermost([f"{error.path}:{error.line}", *required])
        message = _ALIAS.sub(r"'\1'", error.message)
        cause = _cause(message, line(*place))
        found.setdefault(place, f"{cause}{'. ' if cause else ''}The compiler: {message[:200]}")
    if len(found) > 1:  # an error with no line of the user's only repeats another
        found.pop(("", 0), None)
    return _listed([(*place, cause) for place, cause in sorted(found.items())], line)


def is_users(path: str) -> bool:
    return path != MAIN and not path.startswith(("/", "<", "?"))


def _cause(message: str, source: str) -> str:
    for in_message, in_source, cause in _CAUSES:
        if (said := re.search(in_message, message)) and re.search(
            in_source.format(**said.groupdict()), source
        ):
            return cause.format(**said.groupdict())
    return ""


def _innermost(places: Iterable[str]) -> tuple[str, int]:
    """The first that is in the workspace."""
    for found in filter(None, map(_PLACE.match, places)):
        path = os.path.normpath(found["path"])
        if is_users(path):
            return path, int(found["line"])
    return "", 0


def _listed(found: Sequence[tuple[str, int, str]], line: Line) -> str:
    lines = [
        f"{path}:{number}: {cause}.\n    {line(path, number)}" if path else f"Outside the workspace: {cause}."
        for path, number, cause in found[:_MAX_SHOWN]
    ]
    return "\n".join([*lines, f"It cannot be taped: {counted(len(found), 'place')} to change."])
