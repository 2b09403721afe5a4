"""A check judges a snapshot. Nothing else decides whether a candidate is good."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from nbsolve.checks.trials import Trials
from nbsolve.events import Json
from nbsolve.task import Candidate, Edits


@dataclass(frozen=True)
class Call:
    """A call that a check made into the code under repair. Values are Python literals."""

    path: str
    module: str
    function: str
    arguments: str
    result: str | None


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["passed", "failed", "could not run"]
    detail: str = ""  # trimmed to what matters, since the model is shown it
    weaknesses: tuple[str, ...] = ()  # why a pass proves less than it might
    doubts: tuple[str, ...] = ()  # why the user should look before trusting a pass
    diagnosis: str = ""
    external: bool = False  # no change to the code can mend what the diagnosis names
    needs: Path | None = None  # it could run if the user let it read this
    asserted: bool = False  # it got as far as an assertion that failed
    fixes: tuple[Candidate, ...] = ()
    suspects: tuple[
        tuple[str, int], ...
    ] = ()  # functions that ran, by file and line, the likeliest culprit first
    calls: tuple[Call, ...] = ()
    tests: Mapping[str, str] = field(default_factory=dict)  # where any failed: each one's outcome, by its id
    ran: Json = field(default_factory=dict)  # the functions that each of those ran, by file and line
    fingerprint: str = ""  # equal for candidates that gave the same results
    metrics: Json = field(default_factory=dict)  # what was measured, for a choice among passes
    artifacts: Json = field(default_factory=dict)
    plots: Sequence[Json] = ()  # for plotly
    timed_out: bool = False

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"


class Check(ABC):
    name: str
    hidden = False
    behavioural = True  # it tests results, not only that the code runs
    models_only = False  # quick fixes and the unchanged code are exempt
    preserves = False  # it holds the code to what it did before, so unchanged code passes
    program: Json | None = None  # the `arguments`, `folder` and `env` with which Python would run it
    trusted: Sequence[str] = ()  # paths in the workspace that it rests on, and no candidate may change
    held_back: Sequence[Path] = ()  # files of cases that it has read. If it is hidden, so are they
    blamed: Callable[[], AbstractContextManager[None]] = nullcontext  # a pack's, around each call

    @abstractmethod
    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict: ...

    def audit(self, trials: Trials, edits: Edits, verdict: Verdict) -> Verdict:
        """A second look at a pass by a model's code, which may have set out to deceive."""
        return verdict

    def close(self) -> None:  # noqa: B027
        """Called once the run has ended."""

    def without(self, tests: Collection[str]) -> "Check":
        """A check like this one that has seen nothing yet, and leaves out these of its tests."""
        return copy(self)

    def sift(self, trials: Trials, path: str, variants: Sequence[str], seconds: float) -> list[int]:
        """Which versions of one file, the likeliest first, are worth a whole run."""
        return list(range(len(variants)))

    def breaks(self, trials: Trials, path: str, variants: Sequence[str], seconds: float) -> dict[int, str]:
        """For each version that fails one, a test that passes now and that this check leaves out."""
        return {}
