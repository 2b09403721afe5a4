"""A small CMake project, and a way to judge edits to it as a session would."""

from contextlib import closing, contextmanager

from nbsolve.checks import Trials
from nbsolve.plan import prepare
from nbsolve.sandbox import scratch_folder

CMAKE = """\
cmake_minimum_required(VERSION 3.24)
project(gears CXX)
add_library(gears src/gears.cpp src/idler.cpp)
target_include_directories(gears PUBLIC first src)
enable_testing()
add_executable(selfcheck selfcheck.cpp)
target_link_libraries(selfcheck PRIVATE gears)
add_test(NAME ratio COMMAND selfcheck)
"""
RIGHT = '#include "gears.hpp"\n\nint geared(int turns) { return turns * kRatio; }\n'
WRONG = RIGHT.replace("*", "+")
GEARS = {
    "CMakeLists.txt": CMAKE,
    "src/gears.hpp": "#pragma once\nconstexpr int kRatio = 3;\nint geared(int turns);\n",
    "src/gears.cpp": WRONG,
    "src/idler.cpp": "int idler() { return 1; }\n",
    "selfcheck.cpp": "#include <assert.h>\n#include <gears.hpp>\nint main() { assert(geared(4) == 12); }\n",
}


@contextmanager
def session(root, spec, edit="."):
    """Gives the check, and the trials to run it on."""
    with scratch_folder() as scratch:
        prepared = prepare("", scratch, workspace=root, edit=edit, check=spec, model="none")
        repair = prepared.procedure
        with closing(
            Trials(repair.task, repair.workspace, prepared.sandbox, prepared.python, scratch)
        ) as trials:
            yield repair.checks[0], trials


@contextmanager
def judging(root, spec, edit="."):
    """Gives a function from edits to a verdict."""
    with session(root, spec, edit) as (check, trials):
        yield lambda edits={}: check.run(trials, edits, 60)
