"""The cache: it saves work, and never changes a verdict."""

import os
import shutil

import pytest

from cmake_projects import CMAKE, GEARS, RIGHT, WRONG, judging, session
from nbsolve.packs.cpp import shelf
from nbsolve.packs.cpp.builds import built, prebuilt
from nbsolve.packs.cpp.recipe import program


def compiled(check, trials, edits):
    with check.build(trials, edits) as build:
        return build.compiled, build.run("selfcheck", [], 60).succeeded


def test_only_what_changed_is_compiled_and_no_stale_object_passes(project):
    root = project(GEARS)
    before = sorted(root.rglob("*"))
    with session(root, "cpp:ctest") as (check, trials):
        assert compiled(check, trials, {}) == (3, False)
        assert compiled(check, trials, {"src/gears.cpp": RIGHT}) == (1, True)
        assert compiled(check, trials, {"src/gears.cpp": RIGHT}) == (0, True)
        assert compiled(check, trials, {"src/idler.cpp": ""}) == (1, False)
    assert sorted(root.rglob("*")) == before

    # Another session, after a change that keeps the file's size and its date.
    source = root / "src/gears.cpp"
    saved = source.stat()
    source.write_text(RIGHT)
    os.utime(source, ns=(saved.st_atime_ns, saved.st_mtime_ns))
    with session(root, "cpp:ctest") as (check, trials):
        assert compiled(check, trials, {}) == (1, True)
        hiding = {"first/gears.hpp": "int geared(int);\n#define geared(turns) 0\n"}
        assert compiled(check, trials, hiding) == (3, False)


def test_what_a_candidate_writes_while_it_builds_or_runs_is_gone_for_the_next(project, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("not for the sandbox")
    with session(project(GEARS), "cpp:ctest") as (check, trials):
        with check.build(trials, {}) as build:
            build.runner.run(["/bin/cp", "/bin/true", "selfcheck"], build.folder, 60)
            assert build.run("selfcheck", [], 60).succeeded
            build.runner.run(["/bin/ln", "-s", secret, "link"], build.folder, 60)
            assert build.read("link") == b""
        assert compiled(check, trials, {}) == (0, False)

        rewrite = f'file(WRITE src/gears.cpp [[{RIGHT}]])\nfile(WRITE ${{CMAKE_BINARY_DIR}}/left "")\n'
        assert compiled(check, trials, {"CMakeLists.txt": CMAKE + rewrite}) == (1, True)
        with check.build(trials, {"src/idler.cpp": ""}) as build:
            assert not build.run("selfcheck", [], 60).succeeded
            assert not (build.folder / "left").exists()


@pytest.mark.slow
def test_cmakes_cache_and_generated_headers_follow_the_files(project):
    options = (
        'option(MENDED "" OFF)\nconfigure_file(src/mode.hpp.in mode.hpp)\nset(CMAKE_INCLUDE_CURRENT_DIR ON)\n'
    )
    cmake = CMAKE.replace("add_library", f"{options}add_library")
    source = f'#include "mode.hpp"\n#ifdef MENDED\n{RIGHT}#else\n{WRONG}#endif\n'
    files = {"CMakeLists.txt": cmake, "src/mode.hpp.in": "#cmakedefine MENDED\n", "src/gears.cpp": source}
    with session(project(GEARS | files), "cpp:ctest") as (check, trials):
        assert compiled(check, trials, {}) == (3, False)
        assert compiled(check, trials, {"CMakeLists.txt": cmake.replace("OFF", "ON")}) == (1, True)
        assert compiled(check, trials, {"NOTES.md": "new"}) == (0, False)


@pytest.mark.slow
def test_a_header_that_is_installed_with_an_old_date_is_seen(project, tmp_path):
    root = project({"main.cpp": "#include <vendor.h>\nint main() { return STATUS; }\n"})
    vendor = tmp_path / "a vendor"
    vendor.mkdir()
    with session(root, "cpp:build sources=main.cpp") as (_, trials):
        for status in (3, 4):
            (vendor / "vendor.h").write_text(f"#define STATUS {status}\n")
            os.utime(vendor / "vendor.h", (0, 0))
            with built(trials, {}, program(["main.cpp"], include=[vendor])) as build:
                assert build.run("program", [], 60).returned == status


@pytest.mark.slow
def test_a_dependency_is_built_once_and_its_users_cannot_change_it(project):
    root = project({"main.cpp": "int main() { return seven(); }\n"})
    files = {"deps.hpp": "int seven();\n", "deps.cpp": "int seven() { return 7; }\n"}
    dependency = program(["deps.cpp"], files=files, header="deps.hpp", kind="static")
    with session(root, "cpp:build sources=main.cpp") as (_, trials):
        folder = prebuilt(trials, dependency)
        made = (folder / "libprogram.a").stat().st_ctime_ns
        assert (prebuilt(trials, dependency) / "libprogram.a").stat().st_ctime_ns == made
        flags = ["-include", str(folder / "deps.hpp"), "-Werror=invalid-pch"]
        with built(trials, {}, program(["main.cpp"], link=[folder / "libprogram.a"], flags=flags)) as build:
            assert build.run("program", [], 60).returned == 7
            assert not build.runner.run(["/bin/rm", folder / "deps.hpp.gch"], build.folder, 60).succeeded


@pytest.mark.slow
def test_a_damaged_cache_is_built_again(project, home):
    with judging(project(GEARS | {"src/gears.cpp": RIGHT}), "cpp:ctest") as judge:
        assert judge().passed
        [blobs] = home.glob("builds/*/blobs")
        shutil.rmtree(blobs)
        assert judge().passed
    blobs.with_name("index.json").write_text("{")
    assert not shelf.Shelf(blobs.parent).images


def test_the_shelves_that_were_used_longest_ago_make_room(tmp_path, monkeypatch):
    monkeypatch.setattr(shelf, "MAX_SHELVES", 3)
    for age, key in enumerate("abc"):
        with shelf.shelf_for(tmp_path, key, lambda: None):
            os.utime(tmp_path / "builds" / key / "blobs", (age, age))
    with shelf.shelf_for(tmp_path, "a", lambda: None), shelf.shelf_for(tmp_path, "d", lambda: None):
        pass  # `a` is in use
    with shelf.shelf_for(tmp_path, "e", lambda: None):
        assert sorted(path.parent.name for path in tmp_path.glob("builds/*/blobs")) == ["c", "d", "e"]


@pytest.mark.slow
def test_a_program_can_write_into_an_ignored_folder_but_not_read_a_secret_there(project):
    source = '#include <stdio.h>\nint main() { return !fopen("out/log", "w") || fopen("keys/.env", "r"); }\n'
    root = project({"a.cpp": source, ".gitignore": "out/\nkeys/\n", "out/keep": "", "keys/.env": "KEY=1"})
    with judging(root, "cpp:run sources=a.cpp") as judge:
        assert judge().passed
    assert not (root / "out/log").exists()
