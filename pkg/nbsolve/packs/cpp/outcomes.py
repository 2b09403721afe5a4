"""Judges how a program ended, whether CTest or a check ran it."""

import re

from nbsolve.packs import Edits, Trials, Verdict, denial, trimmed
from nbsolve.packs.cpp import guards, sanitizers
from nbsolve.packs.cpp.builds import Build, Target

_PASSING = re.compile(r"^(?:\[ RUN +\] .*\n\[ +OK \]|\[-{10}\]) .*\n+", re.MULTILINE)  # GoogleTest's
_WANTS_TMP = re.compile(
    r"(?:(?:fail\w+ to|cannot|could not) (?:create|open|write))[^\n/]{0,30}(/tmp/[\w.-]+)(?![\w./-])", re.I
)
EARLY = "ended with success before its main() had returned"


def failure(build: Build, trials: Trials, output: str, ending: str) -> Verdict:
    output = _PASSING.sub("", build.tidy(output))
    if broken := sanitizers.breakdown(output):
        return broken
    if wanted := _WANTS_TMP.search(output):  # as GoogleTest's death tests do
        said = f"It writes {wanted[1]}, and the sandbox lets it write only in $TMPDIR."
        return Verdict("could not run", f"{said} {ending} exclude= leaves a test out.")
    if report := sanitizers.report(output, build.tree):
        return Verdict("failed", f"{report}\n{ending}")
    return denial(trials, output) or Verdict("failed", f"{trimmed(output)}\n{ending}".strip())


def may_exit(target: Target, build: Build, trials: Trials, edits: Edits, always_did: bool = False) -> bool:
    """Some programs end by exit(0). A candidate may not make one do so, and a test may only do so itself."""
    is_own = any(guards.exits(text) and guards.is_driver(text) for text in map(build.text, target.sources))
    is_usual = (always_did or not edits) and not any(map(guards.is_test, target.sources))
    return (is_own or is_usual) and not guards.adds_exit(trials, edits)
