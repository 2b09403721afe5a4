"""A check after a one-file edit, beside the same check from an empty cache and a plain clean build.

python benchmarks/cpp_builds.py PROJECT FILE "cpp:ctest ..."

docs/benchmarks.md names the public projects and the arguments behind its figures.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from nbsolve.checks import Trials
from nbsolve.packs.cpp.toolchain import toolchain
from nbsolve.plan import prepare
from nbsolve.sandbox import scratch_folder

ROUNDS, SECONDS = 5, 900


@contextmanager
def session(project: Path, file: str, spec: str):
    with scratch_folder() as scratch:
        prepared = prepare("", scratch, workspace=project, edit=file, check=spec, model="none")
        repair = prepared.procedure
        trials = Trials(repair.task, repair.workspace, prepared.sandbox, prepared.python, scratch)
        with closing(trials):
            yield repair.checks[0], trials


def checked(check, trials, edits) -> float:
    start = time.perf_counter()
    verdict = check.run(trials, edits, SECONDS)
    assert verdict.passed, verdict.detail
    return time.perf_counter() - start


def plain_build(project: Path, check, folder: Path) -> float:
    """With no sandbox and no test, and with the same debug information."""
    tools, start = toolchain(), time.perf_counter()
    settings = (
        *(
            f"CMAKE_MAKE_PROGRAM={tools.ninja}",
            "CMAKE_POLICY_VERSION_MINIMUM=3.5",
            f"CMAKE_BUILD_TYPE={check.type}",
        ),
        *("CMAKE_CXX_FLAGS_DEBUG=-g1", "CMAKE_C_FLAGS_DEBUG=-g1", *check.define),
    )
    options = [f"-D{each}" for each in settings]
    for command in (
        [tools.cmake, "-GNinja", "-S", project / check.source, "-B", folder, *options],
        [tools.ninja, "-C", folder, *check.wanted],
    ):
        # In a session of its own, as a sandbox is, it gets the same share of a busy machine.
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, start_new_session=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("file")
    parser.add_argument("check")
    given = parser.parse_args()
    text = (given.project / given.file).read_text()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NBSOLVE_HOME"] = folder
        with session(given.project, given.file, given.check) as (check, trials):
            plain = plain_build(given.project, check, Path(folder, "plain"))
            first = checked(check, trials, {})
        with session(given.project, given.file, given.check) as (check, trials):
            again = checked(check, trials, {})
            edits = ({given.file: f"{text}\nint edit_{n}() {{ return {n}; }}\n"} for n in range(ROUNDS))
            edited = statistics.median(checked(check, trials, each) for each in edits)
    print(f"{toolchain()}; {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    print(f"plain clean build {plain:.1f} s; first check {first:.1f} s; in a new session {again:.2f} s")
    print(
        f"after an edit {edited:.2f} s (median of {ROUNDS}): {plain / edited:.1f}x faster than the clean build"
    )


if __name__ == "__main__":
    main()
