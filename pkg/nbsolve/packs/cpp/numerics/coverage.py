"""Code that no input reached. A written Jacobian can be wrong there, and no comparison would show it."""

import json
import re
from contextlib import suppress

from nbsolve.packs.cpp.builds import Build
from nbsolve.packs.cpp.numerics.taping import Line, is_users
from nbsolve.packs.cpp.toolchain import toolchain

_MAX_SHOWN, _SECONDS = 5, 60
_NO_NUMBERS = re.compile(r"^\W*$|\b(?:throw|abort|assert)\b")


def unreached(build: Build, line: Line) -> list[str]:
    """A weakness, if any, from the counts that the `coverage` command has left."""
    compiler = toolchain().cc.resolve()
    gcov = compiler.with_name(compiler.name.replace("gcc", "gcov"))
    ran = build.runner.run(
        [gcov, "--json-format", "--stdout", *build.folder.rglob("*.gcda")], build.folder, _SECONDS
    )
    missed: set[tuple[str, int]] = set()
    for report in ran.stdout.splitlines():
        with suppress(ValueError, KeyError, TypeError):  # the program could write the counts
            for file in json.loads(report)["files"]:
                called = {each["name"] for each in file["functions"] if each["execution_count"]}
                missed.update(
                    (build.tidy(file["file"]), each["line_number"])
                    for each in file["lines"]
                    if each["unexecuted_block"] and each.get("function_name") in called
                )
    places = [
        f"{path}:{number}"
        for path, number in sorted(missed)
        if is_users(path) and not _NO_NUMBERS.search(line(path, number))
    ]
    listed = ", ".join(places[:_MAX_SHOWN]) + (", ..." if len(places) > _MAX_SHOWN else "")
    return (
        [f"No input takes the branch at {listed}, so nothing checks your Jacobian there."] if places else []
    )
