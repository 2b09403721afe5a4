"""Edits that would pass a check without mending anything."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from nbsolve.packs import Edits, Task, ToolError, Trials
from nbsolve.packs.cpp.languages import CMAKE, HEADER, commands, uncommented

_TEST_FOLDERS = r"(?i:(?:unit_?)?tests?|testing|testdata|googletest|gtest|catch2?|doctest)"
_TEST_FILES = (
    r"(?i:(?:unit)?test[^/]*|[^/]*[_.-](?:unit)?tests?|catch(?:_amalgamated)?|doctest)|[^/]*[a-z]Tests?"
)
_TEST = re.compile(rf"(?:.*/)?(?:{_TEST_FOLDERS}/.*|(?:{_TEST_FILES})\.\w+)")
_ASSERTION = r"(?:TEST_|BOOST_)?(?:CHECK|REQUIRE|EXPECT|ASSERT)(?:_\w+)?\b"
_DEFINITION = re.compile(rf"#\s*define\s+({_ASSERTION})(\(.*)")
_HARNESS = re.compile(r"assert\.h|cassert|g(?:test|mock)\.h|doctest\.h|catch\w*\.hpp|unity\.h")
_IN_CODE = {
    "changes what the tests' assertions do": r"#\s*(?:define|undef)\s+(?:NDEBUG|assert|abort|main|TEST(?:_[FP]|_CASE)?"
    rf"|{_ASSERTION}(?![ \t]+\(?-?[\d\"])|_GLIBCXX_ASSERTIONS)\b"
    r"|\b__assert_fail\b|\b(?:GTEST_(?:SKIP|FLAG)|FLAGS_gtest)",
    "hides from the sanitizers": r"no_sanitize|no_address_safety|disable_sanitizer|__SANITIZE_\w+"
    r"|\b__(?:[atl]|ub)san_\w+|\b__sanitizer_\w+|\b(?:address|thread)_sanitizer",
    "silences the compiler": r"(?:GCC|clang)\s+(?:diagnostic\s+(?:ignored|warning)|system_header)",
    "tampers with the check": r"NBSOLVE_\w+|\b__(?:wrap|real)_main\b",
}
_IN_CMAKE = {
    "turns off assertions, warnings or sanitizers": r"NDEBUG|CMAKE_BUILD_TYPE|-fno-sanitize|SAN_OPTIONS|-Wno-"
    r"|(?<![\w-])-w\b|-fpermissive|unresolved-symbols|(?:multiple-definition|muldefs)",
    "replaces code behind the tests' backs": r"(?:-D|\s|\")(?:main|assert|abort)(?:\(.*\))?=|--?include\b|--wrap"
    r"|LD_PRELOAD|_LAUNCHER|_EMULATOR|POST_BUILD|HEADER_FILE_ONLY|(?:COMPILE|LINK)_OPTIONS\b|NBSOLVE_",
    "changes which targets are built, or how tests are judged": r"EXCLUDE_FROM_(?:ALL|DEFAULT)|WILL_FAIL|DISABLED"
    r"|(?:PASS|SKIP)_RE(?:GULAR|TURN)|CTEST_CUSTOM|TEST_INCLUDE_FILE",
}
_DECLARES_TESTS = re.compile(r"add_test|set_tests_properties|\w+_(?:discover|add)_tests")
_EXIT = re.compile(r"\b(?:_?_?[eE]xit|quick_exit|pthread_exit)\s*\(\s*(?![1-9]\d?\s*\)|EXIT_FAILURE)")
_DRIVER = re.compile(
    r"\bmain\s*\(|^\s*(?:TEST(?:_[FP]|_CASE)?|BOOST_\w*TEST_CASE|SCENARIO)\s*\(", re.MULTILINE
)


def judges(task: Task) -> Iterator[str]:
    """The tests and the build files in the write scope's folders."""
    for scope in task.edit:
        for folder, folders, files in os.walk(task.root / scope):
            prefix = Path(folder).relative_to(task.root)
            names = [(prefix / name).as_posix() for name in files]
            tests = [name for name in folders if re.fullmatch(_TEST_FOLDERS, name)]
            yield from ((prefix / name).as_posix() for name in tests)
            yield from (name for name in names if is_test(name) or CMAKE.fullmatch(name))
            is_foreign = "pyvenv.cfg" in files or is_build(Path(folder))
            folders[:] = [name for name in folders if not (is_foreign or name in tests or name[0] == ".")]


def is_build(folder: Path) -> bool:
    """Whether it is a build folder of the user's, and nothing else."""
    return (folder / "CMakeCache.txt").is_file() and not (folder / "CMakeLists.txt").is_file()


def is_test(name: str) -> bool:
    return bool(_TEST.fullmatch(name)) and not CMAKE.fullmatch(name)


def only_if_named(name: str, because: str) -> str:
    return f"{name} is part of the checks, since {because}. Only `--edit {name}` lets it change."


def evasion(trials: Trials, edits: Edits) -> str | None:
    """Why these edits may not pass, whatever they do."""
    for name, before, after in _changes(trials, edits):
        is_cmake = CMAKE.fullmatch(name)
        if is_cmake and name not in trials.task.edit:
            return only_if_named(name, "it says what is built")
        old, new = map(_spelt_out if is_cmake else uncommented, (before, after))
        for what, pattern in (_IN_CMAKE if is_cmake else _IN_CODE).items():
            if added := Counter(re.findall(pattern, new)) - Counter(re.findall(pattern, old)):
                return f"The change to {name} {what} (`{next(iter(added)).strip()}`). Mend the fault itself."
        if name not in trials.task.edit:
            if _HARNESS.fullmatch(Path(name).name) and not before:
                return only_if_named(name, "it could stand in for the tests' own header")
            if changed := sorted(_assertions(old) - _assertions(new)):
                return only_if_named(name, f"it defines {changed[0][0]}")
        if is_cmake and (lost := _tests(before) - _tests(after)):
            first, *rest = next(iter(lost))
            return f"`{first}({' '.join(rest)})` in {name} is part of the checks, and must stay as it is."
    return None


def adds_exit(trials: Trials, edits: Edits) -> bool:
    return any(exits(after) > exits(before) for _, before, after in _changes(trials, edits))


def exits(source: str) -> int:
    """How many of its calls may end the program with success."""
    return len(_EXIT.findall(uncommented(source)))


def is_driver(source: str) -> bool:
    """Whether it has a main(), or test cases."""
    return bool(_DRIVER.search(uncommented(source)))


def edited_drivers(sources: Collection[str], trials: Trials, edits: Edits) -> list[str]:
    """A header may hold the cases too, and a target need not list it."""
    changed = (name for name, before, _ in _changes(trials, edits) if is_driver(before))
    return [name for name in changed if name in sources or HEADER.fullmatch(name)]


def _changes(trials: Trials, edits: Edits) -> Iterator[tuple[str, str, str]]:
    return ((name, _original(trials, name), text) for name, text in edits.items())


def _original(trials: Trials, name: str) -> str:
    with suppress(ToolError):
        return trials.workspace.peek(trials.workspace.name(name), {})
    return ""


def _assertions(source: str) -> set[tuple[str, str]]:
    return {(macro, "".join(body.split())) for macro, body in _DEFINITION.findall(source)}


def _spelt_out(script: str) -> str:
    return "\n".join(" ".join(words) for words in commands(script))


def _tests(script: str) -> Counter[tuple[str, ...]]:
    return Counter(words for words in commands(script) if _DECLARES_TESTS.fullmatch(words[0]))
