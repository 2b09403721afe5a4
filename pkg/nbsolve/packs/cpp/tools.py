"""What a model can do with a C++ project. It builds as the task's own check does, so they share a cache."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import wraps
from typing import Any, TypeVar

from nbsolve.packs import Desk, ToolError, UsageError, trimmed
from nbsolve.packs.cpp import diagnostics, outcomes
from nbsolve.packs.cpp.builds import built
from nbsolve.packs.cpp.ctest import CTest
from nbsolve.packs.cpp.linting import Diagnostics
from nbsolve.packs.cpp.project import Project
from nbsolve.packs.cpp.sanitizers import Sanitizer
from nbsolve.packs.cpp.toolchain import toolchain

_SECONDS, _MAX_TARGETS = 120, 60
T = TypeVar("T", bound=Project)


class Workshop:
    def __init__(self) -> None:
        self._checks: list[Project] = []

    def noting(self, kind: type[Project]) -> Callable[..., Project]:
        """`kind`, whose checks then give the tools their settings."""

        @wraps(kind, updated=())
        def make(**settings: Any) -> Project:
            self._checks.append(kind(**settings))
            return self._checks[-1]

        return make

    def cpp_build(self, desk: Desk) -> str:
        """Build the C++ project with your edits. Gives the errors, or else the toolchain and the targets."""
        with _explained(), self._like(desk, Project).build(desk.trials, desk.edits) as build:
            if build.failure:
                return build.failure.detail
            targets = [f"{name} ({each.kind.lower()})" for name, each in build.targets.items() if each.file]
            warnings = diagnostics.listing(build.diagnostics) if build.diagnostics else ""
            return f"It builds with {toolchain()}.\nTargets: {', '.join(targets[:_MAX_TARGETS])}\n{warnings}".strip()

    def cpp_test(self, desk: Desk, tests: str = "", sanitize: Sanitizer | None = None) -> str:
        """Build, and run the CTest tests whose names match a regular expression, under a sanitizer if you name one."""
        with _explained():
            check = self._like(desk, CTest, tests=tests, **({"sanitize": (sanitize,)} if sanitize else {}))
            return _judged(check, desk)

    def cpp_run(self, desk: Desk, target: str, args: str = "", stdin: str = "") -> str:
        """Build one executable target, and run it in the project's folder. There is no shell."""
        with (
            _explained(),
            built(desk.trials, desk.edits, self._like(desk, Project).recipe, [target]) as build,
        ):
            if build.configured and target not in build.executables:
                raise ToolError(
                    f"{target} is not one of the executable targets: {', '.join(build.executables)}"
                )
            if build.failure:
                return build.failure.detail
            ran = build.run(target, shlex.split(args), _seconds(desk), stdin, cwd=build.tree)
            if ran.succeeded:
                return trimmed(build.tidy(f"{ran.stdout}{ran.stderr}\n{ran.ending}"))
            return outcomes.failure(build, desk.trials, ran.stdout + ran.stderr, ran.ending).detail

    def cpp_diagnostics(self, desk: Desk, path: str) -> str:
        """clangd's errors and warnings for one C++ file, headers too."""
        with _explained():
            check = self._like(desk, Diagnostics)
            check.named = [desk.workspace.name(path)]
            return _judged(check, desk)

    def _like(self, desk: Desk, kind: type[T], **own: Any) -> T:
        visible = next((check for check in self._checks if not check.hidden), None)
        shared = (
            {each.name: getattr(visible, each.name) for each in fields(Project) if each.init}
            if visible
            else {}
        )
        settings: dict[str, Any] = {**shared, "task": desk.trials.task, "clean": False, **own}
        return kind(**settings)


def _judged(check: Project, desk: Desk) -> str:
    with check.build(desk.trials, desk.edits) as build:
        return check.judge(build, desk.trials, desk.edits, _seconds(desk)).detail


def _seconds(desk: Desk) -> float:
    return desk.trials.task.budget.trial_seconds or _SECONDS


@contextmanager
def _explained() -> Iterator[None]:
    """A model's wrong argument is for the model to mend."""
    try:
        yield
    except (UsageError, ValueError) as error:
        raise ToolError(str(error)) from None
