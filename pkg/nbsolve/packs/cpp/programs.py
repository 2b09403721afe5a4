"""`cpp:run` and `cpp:equivalent`: checks that run one built program."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from nbsolve.packs import Edits, Trials, Verdict, decoded
from nbsolve.packs.cpp import guards, outcomes, sanitizers
from nbsolve.packs.cpp.builds import Build
from nbsolve.packs.cpp.outputs import difference
from nbsolve.packs.cpp.project import Project
from nbsolve.packs.cpp.running import Ran

Tolerance = Annotated[float, Field(ge=0, allow_inf_nan=False)]


@dataclass(kw_only=True, eq=False)
class Program(Project):
    target: str = ""
    args: str = ""
    input: str = ""
    rtol: Tolerance = 0
    atol: Tolerance = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._arguments = shlex.split(self.args)
        self._stdin = self.given(self.input) if self.input else b""

    @property
    def wanted(self) -> Sequence[str]:
        return [self.target] if self.target else []

    def chosen(self, build: Build) -> str:
        return self.target or (next(iter(build.executables)) if len(build.executables) == 1 else "")

    def execute(
        self, target: str, build: Build, trials: Trials, edits: Edits, seconds: float
    ) -> Ran | Verdict:
        """A verdict says why the program did not run well."""
        if build.configured and target not in build.executables:
            known = ", ".join(build.executables) or "none"
            return Verdict(build.on_build_files, f"Name an executable target. There are: {known}.")
        if build.failure:
            return build.failure
        ran = build.run(target, self._arguments, seconds, self._stdin, cwd=build.tree)
        if not ran.succeeded or sanitizers.reports(ran.stderr):
            return outcomes.failure(build, trials, ran.stdout + ran.stderr, ran.ending)
        return ran

    def compared(self, expected: str, ran: Ran, build: Build, detail: str) -> Verdict:
        differs = difference(expected, build.tidy(ran.stdout), self.rtol, self.atol)
        return Verdict("failed", differs, asserted=True) if differs else Verdict("passed", detail)


@dataclass(kw_only=True, eq=False)
class Runs(Program):
    expect: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._expected = (
            decoded(self.given(self.expect), errors="backslashreplace")[0] if self.expect else None
        )

    def judge(self, build: Build, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        name = self.chosen(build)
        if isinstance(ran := self.execute(name, build, trials, edits, seconds), Verdict):
            return ran
        if self._expected is not None:
            return self.compared(self._expected, ran, build, "It printed what was expected")
        target = build.targets[name]
        drivers = guards.edited_drivers(target.sources, trials, edits)
        if unnamed := [path for path in drivers if path not in self.task.edit]:
            return Verdict("failed", guards.only_if_named(unnamed[0], "it decides the exit status"))
        if ran.returned == 0:
            weaknesses = (f"{path} was edited, and it decides the exit status." for path in drivers)
            return Verdict(
                "passed", "Its main() returned 0", (*weaknesses, *outcomes.disarmed([target], build))
            )
        if build.is_witnessed and not outcomes.may_exit(target, build, trials, edits):
            return Verdict("failed", f"It {outcomes.EARLY} 0.")
        return Verdict(
            "passed", ran.ending, ("Only the exit status was seen, and code under test can set that.",)
        )


@dataclass(kw_only=True, eq=False)
class Equivalent(Program):
    """The output is that of the `reference` target, or else of this one, in a clean build of the unchanged code."""

    reference: str = ""
    clean: bool = True
    _expected: str | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.preserves = not self.reference

    @property
    def wanted(self) -> Sequence[str]:
        return [*super().wanted, *([self.reference] if self.target and self.reference else [])]

    def judge(self, build: Build, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        if not edits and (refusal := self._record(build, trials, seconds)):
            return refusal
        if self._expected is None:
            return Verdict("could not run", "The unchanged code gives no output to compare with.")
        if isinstance(ran := self.execute(self.chosen(build), build, trials, edits, seconds), Verdict):
            return ran
        detail = f"It prints the same as {self.reference or 'the unchanged code'}"
        return self.compared(
            self._expected, ran, build, detail + (", from a clean build" if self.clean else "")
        )

    def _record(self, build: Build, trials: Trials, seconds: float) -> Verdict | None:
        outputs = []
        for _ in range(2):
            ran = self.execute(self.reference or self.chosen(build), build, trials, {}, seconds)
            if isinstance(ran, Verdict):
                return Verdict(
                    "could not run", f"There is no output to compare with.\n{ran.detail}", needs=ran.needs
                )
            outputs.append(build.tidy(ran.stdout))
        if not outputs[0].strip():
            return Verdict(
                "could not run", "The program prints nothing, so there is no output to compare with."
            )
        if differs := difference(outputs[0], outputs[1], self.rtol, self.atol):
            return Verdict(
                "could not run", f"Two runs of the unchanged program do not print the same.\n{differs}"
            )
        self._expected = outputs[0]
        return None
