"""Projects as people really lay them out. They are in C, which compiles fastest."""

import json
import socket

import pytest

import nbsolve
from cmake_projects import judging

TOP = "cmake_minimum_required(VERSION 3.24)\nproject(p C)\nenable_testing()\n"
RETURNS_N = '#include "n.h"\nint main(void) { return N; }\n'


def test_a_header_that_cmake_copies_is_copied_again(project):
    cmake = f"""{TOP}set(headers include)
file(COPY ${{headers}} DESTINATION .)
add_executable(app main.c)
target_include_directories(app PRIVATE ${{CMAKE_BINARY_DIR}}/include)
"""
    files = {"CMakeLists.txt": cmake, "main.c": RETURNS_N, "include/n.h": "#define N 0\n"}
    root = project({f"my app/{name}": text for name, text in files.items()})
    with judging(root, "cpp:run 'source=my app'") as judge:
        assert judge().passed
        assert "exited with 3" in judge({"my app/include/n.h": "#define N 3\n"}).detail


@pytest.mark.slow
def test_a_link_that_leads_to_an_older_file_is_seen(project):
    root = project({"main.c": RETURNS_N, "0.h": "#define N 0\n", "1.h": "#define N 1\n"})
    for status in (0, 1):
        (root / "n.h").unlink(missing_ok=True)
        (root / "n.h").symlink_to(f"{status}.h")
        with judging(root, "cpp:run sources=main.c") as judge:
            assert judge().passed == (status == 0)


@pytest.mark.slow
def test_a_program_that_was_not_asked_for_is_never_run_from_an_earlier_build(project):
    cmake = TOP + "".join(
        f"add_executable({name} {name}.c)\nadd_test(NAME {name} COMMAND {name})\n" for name in "ab"
    )
    root = project({"CMakeLists.txt": cmake, "a.c": RETURNS_N, "b.c": RETURNS_N, "n.h": "#define N 0\n"})
    with judging(root, "cpp:ctest") as judge:
        assert judge().passed
    project({"b.c": "int main(void) { return 1; }\n"})
    with judging(root, "cpp:ctest target=a") as judge:
        verdict = judge()
        assert verdict.outcome == "could not run" and "no program for b" in verdict.detail


def test_ctests_properties_and_a_harness_that_exits_are_honoured(project):
    cmake = f"""{TOP}add_executable(cases tests/cases.c fatal.c)
add_executable(summed tests/summed.c)
add_test(NAME refuses COMMAND cases 1)
add_test(NAME prints COMMAND cases 2)
add_test(NAME captures COMMAND cases WORKING_DIRECTORY ${{CMAKE_SOURCE_DIR}}/tests)
add_test(NAME lost COMMAND cases)
add_test(NAME sums COMMAND summed)
set_tests_properties(refuses lost PROPERTIES WILL_FAIL ON)
set_tests_properties(prints PROPERTIES PASS_REGULAR_EXPRESSION "fatal 2" FIXTURES_SETUP first)
set_tests_properties(captures PROPERTIES FIXTURES_REQUIRED first)
"""
    head = "#include <stdio.h>\n#include <stdlib.h>\n"
    fatal = head + 'void fatal(const char* why) { printf("fatal %s", why); exit(1); }\n'
    cases = """void fatal(const char*);
int main(int count, char** words) {
  char name[] = "/tmp/captured_stream.XXXXXX";  /* as GoogleTest's death tests have it */
  if (count > 1) fatal(words[1]);
  return !fopen("cases.c", "r") || mkstemp(name) < 0 || remove(name);
}
"""
    files = {
        "CMakeLists.txt": cmake,
        "fatal.c": fatal,
        "tests/cases.c": head + cases,
        "tests/sum.h": head + "#define FINISH(failures) exit(failures)\n",
        "tests/summed.c": '#include "sum.h"\nint main(void) { FINISH(0); }\n',
    }
    with judging(project(files), "cpp:ctest") as judge:
        assert judge().detail.startswith("5 tests passed")
        assert judge({"fatal.c": fatal.replace("exit(1)", "exit(0)")}).tests["prints"] == "failed"


@pytest.mark.slow
def test_a_program_that_always_ended_by_exit_can_be_mended(project):
    files = {
        "CMakeLists.txt": f"{TOP}add_executable(app main.c end.c)\nadd_test(NAME app COMMAND app)\n",
        "main.c": '#include "n.h"\nvoid end(int);\nint main(void) { end(N); }\n',
        "end.c": "#include <stdlib.h>\nvoid end(int status) { exit(status); }\n",
        "n.h": "#define N 1\n",
    }
    for spec in ("cpp:ctest", "cpp:run"):
        with judging(project(files), spec) as judge:
            verdict = judge({"n.h": "#define N 0\n"})
            assert verdict.passed and "exit status" in verdict.weaknesses[0]


@pytest.mark.slow
def test_a_header_that_holds_the_test_is_part_of_the_checks(project):
    root = project({"all.c": '#include "cases.h"\n', "cases.h": "int main(void) { return 1; }\n"})
    with judging(root, "cpp:run sources=all.c") as judge:
        assert "--edit cases.h" in judge({"cases.h": "int main(void) { return 0; }\n"}).detail


@pytest.mark.slow
def test_cases_that_an_earlier_build_discovered_are_not_missed(project):
    cmake = f"""{TOP}include(GoogleTest)
add_executable(cases cases.c)
gtest_discover_tests(cases)
"""
    cases = '#include <stdio.h>\n#include "n.h"\nint main(void) { puts("Suite.\\n  Old"); return N; }\n'
    root = project({"CMakeLists.txt": cmake, "cases.c": cases, "n.h": "#define N 0\n"})
    with judging(root, "cpp:ctest") as judge:
        assert judge().passed
    project({"cases.c": cases.replace("Old", "New"), "n.h": ""})
    with judging(root, "cpp:ctest") as judge:
        assert judge({"n.h": "#define N 0\n"}).passed


@pytest.mark.slow
def test_a_preset_is_used_and_asserts_that_it_turns_off_are_named(project):
    variables = {"TESTS": "ON", "CMAKE_BUILD_TYPE": "Release"}
    preset = {"name": "dev", "generator": "Unix Makefiles", "binaryDir": "out", "cacheVariables": variables}
    files = {
        "CMakePresets.json": json.dumps({"version": 3, "configurePresets": [preset]}),
        "CMakeLists.txt": f"{TOP}add_executable(t t.c)\nif(TESTS)\nadd_test(NAME t COMMAND t)\nendif()\n",
        "t.c": "#include <assert.h>\nint main(void) { assert(0); }\n",
    }
    with judging(project(files), "cpp:ctest preset=dev") as judge:
        verdict = judge()
        assert verdict.passed and "asserts in t.c were not checked" in verdict.weaknesses[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "use",
    [
        "add_subdirectory(../common common)",
        "add_executable(app ../common/main.c)",
        "add_executable(app main.c)\ninclude_directories(../common)",
    ],
)
def test_a_folder_beside_the_workspace_is_asked_for(project, tmp_path, use):
    (common := tmp_path / "common").mkdir()
    for name in ("CMakeLists.txt", "main.c", "n.h"):
        (common / name).touch()
    with judging(project({"CMakeLists.txt": TOP + use, "main.c": RETURNS_N}), "cpp:build") as judge:
        verdict = judge()
        assert verdict.outcome == "could not run" and verdict.needs.is_relative_to(common)


@pytest.mark.slow
def test_a_download_names_the_flag_that_allows_it(project):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/x.zip"
        fetch = f"include(FetchContent)\nFetchContent_Declare(x URL {url})\nFetchContent_MakeAvailable(x)"
        result = nbsolve.check("cpp:build", workspace=project({"CMakeLists.txt": TOP + fetch}))
    assert "--allow-network" in result.checks[0]["detail"]
