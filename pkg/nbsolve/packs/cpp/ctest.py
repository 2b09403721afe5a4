"""`cpp:ctest`: every test that the project has must run to its end, and pass."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated
from xml.etree import ElementTree

from pydantic import Field

from nbsolve.packs import Edits, Json, Trials, Verdict, trimmed
from nbsolve.packs.cpp import guards, outcomes, sanitizers
from nbsolve.packs.cpp.builds import Build, Target
from nbsolve.packs.cpp.project import Builds
from nbsolve.packs.cpp.running import Ran
from nbsolve.packs.cpp.toolchain import toolchain

_MAX_SHOWN, _OUTPUT_BYTES, _GRACE_SECONDS = 3, 1_000_000, 5
_OWN_VERDICT = {"WILL_FAIL", "PASS_REGULAR_EXPRESSION"}  # with these, main() may return anything


@dataclass
class Test:
    command: tuple[str, ...]  # empty while its program is not built
    properties: Json
    target: Target | None
    outcome: str = "missing"  # or passed, failed, skipped
    reason: str = ""
    output: str = ""
    returned: bool = False

    @property
    def definition(self) -> tuple[object, ...]:
        return self.command, self.properties | {
            "DEF_SOURCE_LINE": None
        }  # it moves with any edit above the test


@dataclass(kw_only=True, eq=False)
class CTest(Builds):
    tests: str = ""
    exclude: str = ""
    label: str = ""
    jobs: Annotated[int, Field(ge=1, le=256)] = 1
    _expected: dict[str, Test] | None = field(default=None, init=False)

    def judge(self, build: Build, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        tests = self._listed(build, seconds) if build.configured else {}
        if not edits:
            # GoogleTest's and Catch2's modules list a stand-in until their program is built.
            self._expected = {name: test for name, test in tests.items() if "_NOT_BUILT" not in name}
        if build.failure:
            return build.failure
        if objection := next(self._objections(tests, build, trials, edits), None):
            return Verdict("failed", objection)
        if not tests:
            return Verdict(build.on_build_files, "CTest finds no test to run.")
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
                tests[each["name"]] = Test(command, properties, files.get(command[0]) if command else None)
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
                always_did = bool(before and was == "passed" and not before.returned)
                if not outcomes.may_exit(test.target, build, trials, edits, always_did):
                    test.outcome, test.reason = "failed", f"it {outcomes.EARLY}"
        failed = {name: test for name, test in tests.items() if test.outcome not in ("passed", "skipped")}
        passed = [test for test in tests.values() if test.outcome == "passed"]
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
            *[f"Of {unseen} of the tests, only the exit status was seen."] * bool(unseen),
            *[f"{skipped} of the tests did not run."] * bool(skipped),
        )
        under = f" under the sanitizers ({', '.join(self.sanitize)})" * bool(self.sanitize)
        return Verdict("passed", f"{len(passed)} test{'s' * (len(passed) > 1)} passed{under}", weaknesses)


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
    if own := next((each for each in returns if each[0] == test.command), None):
        returns.remove(own)
        test.returned = not own[1] or not is_passed or not _OWN_VERDICT.isdisjoint(test.properties)


def _failure(failed: dict[str, Test], tests: dict[str, Test], build: Build, trials: Trials) -> Verdict:
    verdicts = [
        outcomes.failure(
            build, trials, test.output, f"{name} failed{f': {test.reason}' * bool(test.reason)}."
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
