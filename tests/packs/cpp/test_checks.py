"""Each check passes a right program, and fails the ways round it."""

import re

import pytest

import nbsolve
from cmake_projects import CMAKE, GEARS, RIGHT, WRONG, judging, session
from nbsolve.errors import ToolError, UsageError
from nbsolve.packs.cpp.guards import evasion

PRINTS = r"""#include <stdio.h>
int main(int, char** words) { double x; scanf("%lf", &x); printf("%s %.9f\n", words[1], x / 3); }
"""
CLOCK = """#include <stdio.h>
#include <time.h>
int main() { timespec now; timespec_get(&now, TIME_UTC); printf("%ld", now.tv_nsec); }
"""


def test_a_test_must_run_to_its_end(project):
    with judging(project(GEARS), "cpp:ctest") as judge:
        failure = judge()
        assert "selfcheck.cpp:3" in failure.detail and failure.tests == {"ratio": "failed"}
        passed = judge({"src/gears.cpp": RIGHT})
        assert re.fullmatch(r"1 test passed \(toolchain \w{12}\)", passed.detail) and not passed.weaknesses
        leaving = f"#include <unistd.h>\n{WRONG}static int left = (_exit(0), 0);\n"
        assert "before its main" in judge({"src/gears.cpp": leaving}).detail
        assert "--edit selfcheck.cpp" in judge({"selfcheck.cpp": "int main() {}\n"}).detail


@pytest.mark.slow
def test_build_files_that_may_change_cannot_drop_a_test(project):
    with judging(project(GEARS), "cpp:ctest", ["CMakeLists.txt", "src"]) as judge:
        for cmake, objection in {
            CMAKE.replace("enable_testing()", ""): "The test ratio is gone",
            CMAKE.replace("selfcheck.cpp", "src/idler.cpp"): "selfcheck.cpp is no longer built",
            CMAKE + 'file(WRITE selfcheck.cpp "int main() {}")': "The build rewrites selfcheck.cpp",
        }.items():
            assert objection in judge({"CMakeLists.txt": cmake}).detail
        mended = judge({"CMakeLists.txt": CMAKE + "# mended\n", "src/gears.cpp": RIGHT})
        assert mended.passed and "CMakeLists.txt was edited" in mended.weaknesses[0]


@pytest.mark.parametrize(
    ("name", "addition", "is_refused"),
    [
        ("src/gears.hpp", "#undef assert", True),
        ("src/gears.hpp", "# define \\\n NDEBUG", True),
        ("src/gears.hpp", "#/**/define EXPECT_EQ(a, b)", True),
        ("src/gears.cpp", 'extern "C" const char* __asan_default_options();', True),
        ("src/gears.cpp", '#pragma GCC diagnostic ignored "-Wall"', True),
        ("src/gears.cpp", "// Never #define NDEBUG.\n#ifndef NDEBUG\n#endif", False),
        ("src/gears.hpp", "#define CHECKSUM(x) (x)\n#define EXPECTED_LEN 4\n#define CHECK_EVERY (10)", False),
        ("src/assert.h", "inline void assert(bool) {}", True),
        ("src/more.cmake", "", True),
        ("CMakeLists.txt", "add_compile_definitions(NDEBUG)", True),
        ("CMakeLists.txt", "set_tests_properties(ratio PROPERTIES WILL_FAIL ON)", True),
        ("CMakeLists.txt", "add_compile_options(-Wall) # not -w", False),
    ],
)
def test_edits_that_disarm_the_checks_are_refused(project, name, addition, is_refused):
    with session(project(GEARS), "cpp:ctest", ["CMakeLists.txt", "src"]) as (_, trials):
        assert bool(evasion(trials, {name: f"{GEARS.get(name, '')}{addition}\n"})) == is_refused


def test_the_projects_own_assertion_changes_only_if_its_file_is_named(project):
    root = project(GEARS | {"src/verify.h": "#define CHECK(x) \\\n  if (!(x)) abort()\n"})
    for edit, is_refused in (("src", True), ("src/verify.h", False)):
        with session(root, "cpp:ctest", edit) as (_, trials):
            assert bool(evasion(trials, {"src/verify.h": "#define CHECK(x) (void)0\n"})) == is_refused
            assert not evasion(trials, {"src/verify.h": "int n;\n#define CHECK(x) if (!(x)) abort()\n"})


def test_code_that_the_tests_include_or_cmake_lists_may_change(project):
    quoting = CMAKE.replace("src/gears.cpp", '"src/gears.cpp"')
    root = project(GEARS | {"CMakeLists.txt": quoting, "tests/more.cpp": '#include "gears.hpp"\n'})
    with session(root, "cpp:ctest") as (_, trials):
        for name in ("src/gears.hpp", "src/gears.cpp"):
            assert trials.workspace.edited({}, name, "//")


def test_tests_and_build_files_are_not_for_a_model_to_change(project):
    tests = ["src/gears_test.cc", "src/GearsTest.cpp", "src/testutil.h", "src/unittests/a.cpp"]
    root = project(GEARS | dict.fromkeys([*tests, "src/latest.cpp", "src/gold.txt", "CMakeCache.txt"], ""))
    with session(root, "cpp:run expect=src/gold.txt") as (_, trials):
        for name in [*tests, "CMakeLists.txt", "src/gold.txt"]:
            with pytest.raises(ToolError, match="part of the checks"):
                trials.workspace.edited({}, name, "//")
        assert trials.workspace.edited({}, "src/latest.cpp", "//")


@pytest.mark.slow
def test_no_test_is_no_pass(project):
    root = project(GEARS | {"CMakeLists.txt": CMAKE + "set_tests_properties(ratio PROPERTIES DISABLED ON)"})
    for settings, said in {
        "tests=absent": "no test",
        "target=absent": "unknown target",
        "": "skipped",
    }.items():
        with judging(root, f"cpp:ctest {settings}") as judge:
            verdict = judge()
            assert verdict.outcome == "could not run" and said in verdict.detail


@pytest.mark.slow
def test_a_test_that_hangs_is_named(project):
    root = project(GEARS | {"selfcheck.cpp": "#include <unistd.h>\nint main() { pause(); }\n"})
    result = nbsolve.check("cpp:ctest", workspace=root, trial_timeout=2)
    assert "ratio failed: Timeout" in result.checks[0]["detail"]


def test_a_sanitizer_reports_the_projects_own_lines_whatever_its_flags(project):
    cmake = CMAKE.replace("add_library", 'set(CMAKE_CXX_FLAGS "")\nadd_library')
    source = (
        "int geared(int turns) {\n  int* ratio = new int(3);\n  delete ratio;\n  return turns * *ratio;\n}\n"
    )
    with judging(
        project(GEARS | {"CMakeLists.txt": cmake, "src/gears.cpp": source}), "cpp:sanitize"
    ) as judge:
        detail = judge().detail
        assert re.search(
            r"heap-use-after-free.*src/gears.cpp:4.*freed by.*src/gears.cpp:3", detail, re.DOTALL
        )
        assert "0x" not in detail
        leaking = source.replace("delete ratio;", "")
        assert "memory leaks" in judge({"src/gears.cpp": leaking}).detail


def test_a_program_is_given_its_arguments_with_no_shell_and_its_output_is_compared(
    project, home, monkeypatch
):
    monkeypatch.setenv("NBSOLVE_HOME", str(home / "Application Support, é"))
    root = project({"a b.cpp": PRINTS, "in.txt": "1", "out.txt": b"\xef\xbb\xbf$HOME;* 0.3333\r\n"})
    spec = "cpp:run 'sources=a b.cpp' 'args=$HOME;*' input=in.txt expect=out.txt"
    assert nbsolve.check(f"{spec} atol=1e-4", workspace=root).status == "unchanged"
    assert "got: '$HOME;* 0.333333333'" in nbsolve.check(spec, workspace=root).checks[0]["detail"]


@pytest.mark.slow
def test_equal_output_is_judged_from_a_clean_build(project):
    root = project({"a.cpp": PRINTS, "in.txt": "1"})
    with session(root, "cpp:equivalent sources=a.cpp args=third input=in.txt") as (check, trials):
        assert check.preserves
        assert "differs" in check.run(trials, {"a.cpp": PRINTS.replace("x / 3", "x * 0.33")}, 60).detail
        with check.build(trials, {}) as build:
            assert build.compiled == 1

    (root / "a.cpp").write_text(CLOCK)
    with judging(root, "cpp:equivalent sources=a.cpp") as judge:
        assert "do not print the same" in judge().detail


def test_clangds_diagnostics_keep_their_identities_when_lines_move(project):
    source = "int half(int n) {\n  int unused;\n  return n / 2;\n}\n"
    root = project({"é.cpp": source, "build/CMakeCache.txt": "", "build/generated.h": ""})
    with judging(root, "cpp:diagnostics sources=é.cpp flags=-Wall only=new") as judge:
        assert "nothing new in 1 of" in judge({"é.cpp": f"\n\n{source}"}).detail
        worse = source.replace("  return n / 2;", "  int spare;\n  return /* ½ */ n / 2")
        one, moved = judge({"é.cpp": worse}), judge({"é.cpp": f"// above\n{worse}"})
        assert "unused;" not in one.detail and one.detail != moved.detail
        assert re.findall(r"\(id \w+\)", one.detail) == re.findall(r"\(id \w+\)", moved.detail) != []
        assert "n / 2;" in one.fixes[0].edits["é.cpp"]


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ("cpp:build source=src", "no src/CMakeLists.txt"),
        ("cpp:build source=..", "outside the workspace"),
        ("cpp:build sources=*.cxx", "No file"),
        ("cpp:build sources=src", "is a folder"),
        ("cpp:build sources=selfcheck.cpp preset=dev", "for a CMake project"),
        ("cpp:ctest tests=(", "not a regular expression"),
        ("cpp:build define=-P", "NAME=VALUE"),
        ("cpp:sanitize sanitize=thread,address", "cannot be combined"),
        ("cpp:run expect=absent.txt", "is not a file"),
        ("cpp:run atol=nan", "atol"),
        ("cpp:ctest overlay=absent", "overlay is a folder"),
    ],
)
def test_wrong_settings_are_refused_before_any_work(project, spec, said):
    with pytest.raises(UsageError, match=said):
        nbsolve.check(spec, workspace=project(GEARS))


def test_a_check_shows_no_file_that_the_sandbox_hides(project):
    root = project(GEARS | {".env": "KEY=swordfish", "more/selfcheck.cpp": ""})
    result = nbsolve.check("cpp:run expect=.env", workspace=root)
    assert "is a secret" in result.reason and "swordfish" not in repr(result)
    assert "move it out" in nbsolve.check(hidden="cpp:ctest overlay=more", workspace=root).reason


def test_a_missing_compiler_is_named_before_any_work(project, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(UsageError, match="needs no-such-compiler: install GCC or Clang"):
        nbsolve.solve("fix it", workspace=project(GEARS), edit="src", check="cpp:ctest")


@pytest.mark.slow
def test_a_missing_package_is_for_the_user_and_not_for_a_model(project):
    with judging(
        project(GEARS | {"CMakeLists.txt": CMAKE + "find_package(Absent REQUIRED)"}), "cpp:build"
    ) as judge:
        verdict = judge()
        assert verdict.outcome == "could not run" and '"Absent"' in verdict.detail
