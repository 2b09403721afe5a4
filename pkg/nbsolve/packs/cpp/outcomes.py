"""Judges how a program ended, whether CTest or a check ran it."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from nbsolve.packs import Edits, Trials, Verdict, denial, trimmed
from nbsolve.packs.cpp import guards, sanitizers
from nbsolve.packs.cpp.builds import Build, Target
from nbsolve.packs.cpp.languages import uncommented

_PASSING = re.compile(r"^(?:\[ RUN +\] .*\n\[ +OK \]|\[-{10}\]) .*\n+", re.MULTILINE)  # GoogleTest's
_WANTS_TMP = re.compile(
    r"(?:(?:fail\w+ to|cannot|could not) (?:create|open|write))[^\n/]{0,30}(/tmp/[\w.-]+)(?![\w./-])", re.I
)
_INCLUDE = re.compile(r'#\s*include\s*["<]([^">\n]+)')
EARLY = "ended with success before its main() had returned"


def failure(build: Build, trials: Trials, output: str, ending: str) -> Verdict:
    output = _PASSING.sub("", build.tidy(output))
    if broken := sanitizers.breakdown(output):
        return broken
    if wanted := _WANTS_TMP.search(output):
        said = f"It writes {wanted[1]}, and the sandbox lets it write only in $TMPDIR."
        return Verdict("could not run", f"{said} {ending} exclude= leaves a test out.")
    if report := sanitizers.report(output, build.tree):
        return Verdict("failed", f"{report}\n{ending}")
    return denial(trials, output) or Verdict("failed", f"{trimmed(output)}\n{ending}".strip())


def may_exit(target: Target, build: Build, trials: Trials, edits: Edits, did: bool | None = None) -> bool:
    """Some programs end by exit(0). A candidate may not make one do so, and a test may only do so itself.

    `did` is whether the unchanged program ended by exit(), if that is known.
    """
    if guards.adds_exit(trials, edits):
        return False
    if any(map(guards.exits, _harness(target, build).values())):
        return True
    if any(map(guards.is_test, target.sources)):
        return False
    if did is None and edits:
        return any(guards.exits(build.text(path)) for each in build.targets.values() for path in each.sources)
    return did or not edits


def disarmed(targets: Collection[Target], build: Build) -> list[str]:
    """A weakness for tests whose asserts are not compiled."""
    texts = {
        path: text for each in targets if not each.asserts for path, text in _harness(each, build).items()
    }
    if any(re.search(r"#\s*undef\s+NDEBUG", text) for text in texts.values()):
        return []
    paths = sorted(path for path, text in texts.items() if re.search(r"\bassert\s*\(", uncommented(text)))
    return [f"NDEBUG is defined, so the asserts in {path} were not checked." for path in paths[:1]]


def _harness(target: Target, build: Build) -> dict[str, str]:
    """The texts that are the test itself: its main(), its cases, and the tests' headers that those include."""
    sources = {path: build.text(path) for path in target.sources}
    own = {path: text for path, text in sources.items() if guards.is_test(path) or guards.is_driver(text)}
    headers = {
        os.path.normpath(Path(folder, header))
        for path, text in own.items()
        for header in _INCLUDE.findall(text)
        for folder in (str(Path(path).parent), *target.includes)
    }
    return own | {path: build.text(path) for path in headers if guards.is_test(path)}
