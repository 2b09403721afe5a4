"""`cpp:ctest`: every test that the project has must run to its end, and pass."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated
from xml.etree import ElementTree

from pydantic import Field

from nbsolve.packs import Edits, Json, Trials, UsageError, Verdict, counted, trimmed
from nbsolve.packs.cpp import guards, outcomes, sanitizers
from nbsolve.packs.cpp.builds import Build, Target
from nbsolve.packs.cpp.project import Builds
from nbsolve.packs.cpp.running import Ran
from nbsolve.packs.cpp.toolchain import toolchain

_MAX_SHOWN, _OUTPUT_BYTES, _GRACE_SECONDS = 3, 1_000_000, 5
_NO_PROGRAM = "Unable to find executable"


@dataclass
class Test:
    command: tuple[str, ...]  # empty while its program is not built
    properties: Json
    target: Target | None
    is_declared: bool  # by add_test, and not by asking its program
    outcome: str = "missing"  # or passed, failed, skipped
    reason: str = ""
    output: str = ""
    returned: bool = False

    @property
    def definition(self) -> tuple[object, ...]:
        # That line moves with any edit above the test.
        return self.command, self.properties | {"DEF_SOURCE_LINE": None}

    @property
    def has_exited(self) -> bool:
        """By a call, and not by a signal or the end of main()."""
        return not self.returned and (self.outcome == "passed" or self.reason == "Failed")

    @property
    def has_own_verdict(self) -> bool:
        """Whether its program may end with any status."""
        will_fail = self.properties.get("WILL_FAIL")
        return bool(will_fail or self.properties.get("PASS_REGULAR_EXPRESSION"))


@dataclass(kw_only=True, eq=False)
class CTest(Builds):
    tests: str = ""
    exclude: str = ""
    label: str = ""
    jobs: Annotated[int, Field(ge=1, le=256)] = 1
    _expected: dict[str, Test] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        for pattern in (self.tests, self.exclude, self.label):
            try:
                re.compile(pattern)
            except re.error as error:
                raise UsageError(f"{pattern} is not a regular expression: {error}.") from None

    def judge(self, build: Build, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        tests = self._listed(build, seconds) if build.configured else {}
        if not edits:
            # While a program does not build, its cases are a stand-in, or those of an earlier build.
            self._expected = {
                name: test for name, test in tests.items() if test.is_declared or not build.failure
            }
        if build.failure:
            return build.failure
        if objection := next(self._objections(tests, build, trials, edits), None):
            return Verdict("failed", objection)
        if not tests:
            is_narrowed = self.tests or self.exclude or self.label
            advice = (
                "See tests=, exclude= and label=."
                if is_narrowed
                else "An option may turn them on: see define=."
            )
            return Verdict(build.on_build_files, f"CTest finds no test to run. {advice}")
        ran = self._execute(build, tests, seconds)
        if ran.timed_out or all(test.outcome == "missing" for test in tests.values()):
            return outcomes.failure(
                build, trials, ran.stdout + ran.stderr, f"CTest did not finish. {ran.ending}"
            )
        return self._verdict(tests, build, trials, edits)

    def _ctest(self, build: Build, seconds: float, *options: str) -> Ran:
        chosen = {"-R": self.tests, "-E": self.exclude, "-L": self.label}
        filters = [word for option, pattern in chosen.items() if pattern for word in (option, pattern)]
        return build.runner.run([toolchain().ctest, *filters, *options], build.folder, seconds)

    def _listed(self, build: Build, seconds: float) -> dict[str, Test]:
        files = {str(target.file): target for target in build.targets.values()}
        tests = {}
        with suppress(ValueError):
            for each in json.loads(self._ctest(build, seconds, "--show-only=json-v1").stdout)["tests"]:
                command = tuple(each.get("command", ()))
                properties = {item["name"]: item["value"] for item in each.get("properties", ())}
                target = files.get(command[0]) if command else None
                tests[each["name"]] = Test(command, properties, target, "backtrace" in each)
        return tests

    def _objections(
        self, tests: dict[str, Test], build: Build, trials: Trials, edits: Edits
    ) -> Iterator[str]:
        for name, before in (self._expected or {}).items():
            if name not in tests:
                yield f"The test {name} is gone, and must stay."
            elif before.command and before.definition != tests[name].definition:
                yield f"The test {name} is run in another way than before, and must not be."
        for name, test in tests.items():
            for path in self._edited(test, build, trials, edits):
                if path not in self.task.edit:
                    yield guards.only_if_named(path, f"the test {name} runs it")

    def _edited(self, test: Test, build: Build, trials: Trials, edits: Edits) -> list[str]:
        named = (build.tidy(word).rpartition("=")[2] for word in test.command)
        drivers = guards.edited_drivers(test.target.sources, trials, edits) if test.target else []
        return [*drivers, *(path for path in named if path in edits)]

    def _execute(self, build: Build, tests: dict[str, Test], seconds: float) -> Ran:
        report = build.runner.new_file()
        sizes = (f"--test-output-size-{kind} {_OUTPUT_BYTES}" for kind in ("passed", "failed"))
        options = f"-j{self.jobs} --timeout {seconds:.0f} --test-output-truncation middle {' '.join(sizes)}"
        ran = self._ctest(build, seconds + _GRACE_SECONDS, *options.split(), "--output-junit", str(report))
        returns = list(ran.returns)
        with suppress(ElementTree.ParseError):
            for case in ElementTree.fromstring(build.runner.read(report)).iter("testcase"):
                test = tests.get(case.get("name", ""))
                if test and test.outcome != "failed":  # two folders may each have a test of one name
                    _note(test, case, returns)
        return ran

    def _verdict(self, tests: dict[str, Test], build: Build, trials: Trials, edits: Edits) -> Verdict:
        for name, test in tests.items():
            before = (self._expected or {}).get(name)
            was = before.outcome if before else "missing"
            is_cut_short = bool(test.target and build.is_witnessed and not test.returned)
            left = bool(edits) and was == "missing" and is_cut_short and test.reason.startswith("SKIP_")
            if test.outcome == "skipped" and (left or was in ("passed", "failed")):
                test.outcome, test.reason = "failed", "it is now skipped"
            elif test.outcome == "passed" and test.target and is_cut_short:
                if test.has_own_verdict:
                    is_fair = not guards.adds_exit(trials, edits)
                else:
                    did = None if not before or was == "missing" else before.has_exited
                    is_fair = outcomes.may_exit(test.target, build, trials, edits, did)
                if not is_fair:
                    test.outcome, test.reason = "failed", f"it {outcomes.EARLY}"
        failed = {name: test for name, test in tests.items() if test.outcome not in ("passed", "skipped")}
        passed = [test for test in tests.values() if test.outcome == "passed"]
        if unbuilt := [name for name, test in failed.items() if test.reason == _NO_PROGRAM]:
            return Verdict(
                build.on_build_files,
                f"CTest finds no program for {trimmed(', '.join(unbuilt))}. "
                "Build it with target=all,NAME, or leave the test out with exclude=.",
            )
        if failed:
            return _failure(failed, tests, build, trials)
        if not passed:
            return Verdict(build.on_build_files, "Every test is skipped or disabled.")
        edited = {path for test in tests.values() for path in self._edited(test, build, trials, edits)}
        unseen, skipped = sum(not test.returned for test in passed), len(tests) - len(passed)
        weaknesses = (
            *(
                f"{path} was edited, and a test runs it."
                for path in sorted(edited)
                if not guards.is_test(path)
            ),
            *outcomes.disarmed({test.target for test in passed if test.target}, build),
            *([f"Of {unseen} of the tests, only the exit status was seen."] if unseen else []),
            *([f"{skipped} of the tests did not run."] if skipped else []),
        )
        under = f" under the sanitizers ({', '.join(self.sanitize)})" if self.sanitize else ""
        return Verdict("passed", f"{counted(len(passed), 'test')} passed{under}", weaknesses)


@dataclass(kw_only=True, eq=False)
class Sanitize(CTest):
    sanitize: tuple[sanitizers.Sanitizer, ...] = ("address", "undefined")


def _note(test: Test, case: ElementTree.Element, returns: list[tuple[tuple[str, ...], int]]) -> None:
    status, test.output = case.get("status"), case.findtext("system-out") or ""
    test.reason = next((each.get("message", "") for each in case if each.tag in ("failure", "skipped")), "")
    # CTest also says `notrun` of a test whose program is missing.
    is_skipped = status == "disabled" or (status == "notrun" and test.reason.startswith("SKIP_"))
    is_passed = status == "run" and not sanitizers.reports(test.output)
    test.outcome = "passed" if is_passed else "skipped" if is_skipped else "failed"
    # Tests may share a command, and differ in their folder or environment.
    needs_zero = is_passed and not test.has_own_verdict
    statuses = [status for command, status in returns if command == test.command]
    fitting = sorted((each for each in statuses if not (needs_zero and each)), key=lambda each: not each)
    if fitting:
        returns.remove((test.command, fitting[0]))
        test.returned = True


def _failure(failed: dict[str, Test], tests: dict[str, Test], build: Build, trials: Trials) -> Verdict:
    verdicts = [
        outcomes.failure(
            build, trials, test.output, f"{name} failed{f': {test.reason}' if test.reason else ''}."
        )
        for name, test in list(failed.items())[:_MAX_SHOWN]
    ]
    if refusal := next((each for each in verdicts if each.outcome == "could not run"), None):
        return refusal
    summary = trimmed(f"{len(failed)} of {len(tests)} tests failed: {', '.join(failed)}")
    return Verdict(
        "failed",
        "\n\n".join([*(each.detail for each in verdicts), summary]),
        asserted=all(test.returned for test in failed.values()),
        tests={name: test.outcome for name, test in tests.items()},
    )
