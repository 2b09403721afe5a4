"""C and C++ projects, judged by their own compiler, tests and sanitizers."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nbsolve.packs import Pack


def register(api: "Pack") -> None:
    from nbsolve.packs.cpp import numerics
    from nbsolve.packs.cpp.ctest import CTest, Sanitize
    from nbsolve.packs.cpp.linting import Diagnostics
    from nbsolve.packs.cpp.programs import Equivalent, Runs
    from nbsolve.packs.cpp.project import Builds, Project
    from nbsolve.packs.cpp.tools import Workshop

    workshop = Workshop()
    checks: dict[str, type[Project]] = {
        "build": Builds,
        "ctest": CTest,
        "sanitize": Sanitize,
        "run": Runs,
        "equivalent": Equivalent,
        "diagnostics": Diagnostics,
    }
    for name, kind in checks.items():
        api.check(workshop.noting(kind), name)
    for tool in (workshop.cpp_build, workshop.cpp_test, workshop.cpp_run, workshop.cpp_diagnostics):
        api.tool(tool, effect="execute")
    numerics.register(api)
