"""The state of one task at work, and the only way in which a candidate gets judged."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from nbsolve.agent.questions import Approved
from nbsolve.agent.secrets import Secrets
from nbsolve.checks import Check, Trials, Verdict
from nbsolve.errors import Cancelled, ModelError, NbsolveError, OutOfBudget, PackError, Paused
from nbsolve.events import Json
from nbsolve.models import Model
from nbsolve.store import Session
from nbsolve.task import Candidate, Edits, Task
from nbsolve.tools import Tool
from nbsolve.tools.tool import jsonable
from nbsolve.workspace import Workspace

_ASSERTED_SECONDS, _PLAIN_SECONDS, _LEAST_SECONDS = 120, 900, 10
_MAX_SUMMARY = 240


class Stuck(ModelError):
    pass


@dataclass(frozen=True)
class Attempt:
    candidate: Candidate
    verdicts: tuple[tuple[Check, Verdict], ...]  # up to the first that did not pass
    seconds: float = 0
    is_recalled: bool = False  # from an earlier run, so it may be stale

    @property
    def passed(self) -> bool:
        return all(verdict.passed for _, verdict in self.verdicts)

    @property
    def last(self) -> Verdict:
        return self.verdicts[-1][1]

    @property
    def reach(self) -> tuple[int, int]:
        """How many checks it passes, and how many tests of the others."""
        tests = [outcome for _, verdict in self.verdicts for outcome in verdict.tests.values()]
        passed = [check for check, verdict in self.verdicts if verdict.passed and not check.models_only]
        return len(passed), tests.count("passed")

    @property
    def is_refused(self) -> bool:
        """By the user, so that it must never run."""
        return any(isinstance(check, Approved) and not verdict.passed for check, verdict in self.verdicts)

    @property
    def doubts(self) -> list[str]:
        found = [doubt for _, verdict in self.verdicts for doubt in verdict.doubts]
        return [*found, self.candidate.doubt] if self.candidate.doubt else found

    @property
    def metrics(self) -> Json:
        return {name: value for _, verdict in self.verdicts for name, value in verdict.metrics.items()}


def _weight(verdict: Verdict) -> tuple[bool, ...]:
    """The verdict that matters most, or that gives the most to go on, comes last."""
    return not verdict.passed, verdict.outcome == "could not run", bool(verdict.suspects or verdict.fixes)


def _sound(verdict: object) -> Verdict:
    """As the log can hold it: a pack's may have numpy's numbers and plotly's figures."""
    if not isinstance(verdict, Verdict):
        raise TypeError(f"A check gives a Verdict, not {verdict!r}")
    if verdict.outcome not in ("passed", "failed", "could not run") or not isinstance(verdict.detail, str):
        raise TypeError('A Verdict is "passed", "failed" or "could not run", with a text for its detail')
    shown = {"metrics": verdict.metrics, "plots": verdict.plots, "artifacts": verdict.artifacts}
    try:
        json.dumps(shown)
    except TypeError:
        verdict = replace(verdict, **jsonable(shown))
    if not all(isinstance(part, dict) for part in (verdict.metrics, verdict.artifacts, *verdict.plots)):
        raise TypeError("A Verdict's metrics are a dict, and its plots a list of plotly figures")
    if (table := verdict.artifacts.get("table")) and not {"columns", "rows", "length"} <= set(table):
        raise TypeError("A Verdict's table has columns, rows and a length")
    return verdict


@dataclass
class Run:
    task: Task
    session: Session
    workspace: Workspace
    trials: Trials
    checks: Sequence[Check]
    model: Model | None
    tools: Sequence[Tool]
    guidance: str
    watch: Callable[[str, float | None], None]
    hooked: Callable[[Tool], Tool] = lambda tool: tool  # with the packs' hooks around it
    used: dict[int, Check] = field(default_factory=dict)  # to be closed; children and lanes share it
    attempts: list[Attempt] = field(default_factory=list)  # one for each candidate, repeats included
    baseline: Attempt = field(default=Attempt(Candidate({}, "quickfix"), ()))
    name: str = ""  # of a child; its conversations are filed under it
    conversations: int = 0
    _doing: tuple[str, float | None] = ("", None)
    _verdicts: dict[tuple[str, str], Attempt] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.trials.tick = self.tick

    @cached_property
    def secrets(self) -> Secrets:
        return Secrets.around(self.task, self.model)

    @property
    def seconds_left(self) -> float:
        return self.task.budget.seconds - self.session.state.seconds_at(time.time())

    def giving_up(self, reason: str) -> NbsolveError:
        """What to raise when the work gets no further. With no call left, it is the budget that has ended it."""
        state = self.session.state
        if state.calls < state.plan["budget"]["calls"]:
            return Stuck(reason.strip())
        return OutOfBudget(f"The model calls are spent (--max-calls). {reason}".strip())

    @contextmanager
    def child(self, name: str, task: Task, edits: Edits, checks: Sequence[Check] = ()) -> Iterator["Run"]:
        """A run of a narrower task on the same log and budget, to which `edits` are the code as it is.

        It takes over the trials, with their warm process, until the block ends.
        """
        trials, outer = self.trials, (self.trials.workspace, self.trials.tick)
        trials.workspace = trials.workspace.upon(edits, task.edit)
        child = replace(
            self,
            task=task,
            workspace=trials.workspace,
            checks=checks,
            name=f"{self.name}{name}/",
            attempts=[],
            conversations=0,
            _verdicts={},
        )
        child.secrets = self.secrets
        try:
            yield child
        finally:
            trials.workspace, trials.tick = outer

    def activity(self, doing: str, share: float | None = None) -> None:
        """Say what is going on now, and how much of it is done. This is shown, and never logged."""
        self._doing = doing, share
        self.tick()

    def tick(self) -> None:
        """Called several times a second by whatever waits."""
        self.watch(*self._doing)
        self.session.beat()
        self.session.receive()
        state = self.session.state
        if state.order == "cancel":
            raise Cancelled("It was cancelled.")
        if state.order == "pause" and not state.is_waiting:  # a reply that is paid for is worth the wait
            raise Paused("You paused it.")
        if self.seconds_left <= 0:
            raise OutOfBudget(f"The {self.task.budget.seconds:g} s allowed are spent (--timeout).")

    def is_selected(self, capability: str) -> bool:
        return bool(self.session.state.plan["capabilities"].get(capability, {}).get("selected"))

    def mark(self, capability: str, stage: Literal["activated", "delivered"]) -> None:
        if not self.session.state.plan["capabilities"][capability][stage]:
            self.session.log("capability", name=capability, stage=stage)

    def report(self, by: str, name: str, status: str, text: str, **details: Any) -> Json:
        """Log how a stage stands. The result is its record."""
        summary = self.secrets.hide(f"{name} ({status}): {' '.join(text.split())}")[:_MAX_SUMMARY]
        record = {"by": by, "name": name, "status": status, "summary": summary, **details}
        self.session.log("stage", **record)
        self._doing = summary, None
        return record

    def begin(self) -> Attempt:
        """Check the code as it is."""
        self.activity("Running the checks on the code as it is")
        self.baseline = self.judge(Candidate({}, "quickfix"), hidden=False)
        return self.baseline

    def start_over(self) -> None:
        """Forget all that the log does not hold, as a resume does."""
        self.attempts, self._verdicts, self.conversations = [], {}, 0

    def attempt(self, candidate: Candidate) -> Attempt:
        if self.is_new(candidate):
            self.activity(f"Trying: {candidate.note or 'what the model wrote'}")
            self.record(self.judge(candidate, hidden=False))
        self.attempts.append(self._verdicts[self._key(candidate)])
        return self.attempts[-1]

    def is_new(self, candidate: Candidate) -> bool:
        return self._key(candidate) not in self._verdicts

    def record(self, attempt: Attempt) -> None:
        """Log a judgement, and keep it for when the same candidate comes again."""
        candidate = attempt.candidate
        self._verdicts[self._key(candidate)] = attempt
        outcome = (attempt.last.detail.splitlines() or ["fails"])[-1][:160]
        outcome = "passes" if attempt.passed and not attempt.metrics else outcome
        summary = f"{candidate.note.rstrip('.') or 'Written by the model'}: {outcome}"
        self.session.log(
            "attempt",
            summary=self.secrets.hide(summary),
            origin=candidate.origin,
            diff=self.kept_diff(candidate.edits),
            checks=self.records(attempt, shown=False),
            metrics=self.secrets.hide_all(attempt.metrics),
        )

    def kept_diff(self, edits: Edits) -> str:
        return self.session.keep(self.workspace.diff(edits).encode(errors="replace"))

    def judge(self, candidate: Candidate, hidden: bool) -> Attempt:
        started, verdicts = time.monotonic(), []
        approval = [Approved(self.session.state)] if self.task.asks_first and candidate.edits else []
        for check in [*approval, *self.checks]:
            if check.hidden == hidden and (candidate.origin == "model" or not check.models_only):
                self.tick()
                verdicts.append((check, self._verdict(check, candidate)))
                # Every check sees the unchanged code, to learn what it must report later.
                if not verdicts[-1][1].passed and candidate.edits and not hidden:
                    break
        verdicts.sort(key=lambda pair: _weight(pair[1]))
        return Attempt(candidate, tuple(verdicts), time.monotonic() - started)

    def records(self, attempt: Attempt, shown: bool = True) -> list[Json]:
        """Plots and tables are kept only for an attempt that is `shown`."""
        snapshot = self.workspace.digest(self.workspace.joined(attempt.candidate.edits))
        records, hide = [], self.secrets.hide_all
        for check, verdict in attempt.verdicts:
            record = {
                "name": hide(check.name),
                "passed": verdict.passed,
                "hidden": check.hidden,
                "outcome": verdict.outcome,
                "detail": hide(verdict.detail),
                "weaknesses": hide(verdict.weaknesses),
                "snapshot": snapshot,
                "metrics": hide(verdict.metrics),
            }
            if shown and verdict.plots:
                record["plots"] = self.session.keep(json.dumps(hide(verdict.plots)).encode())
            if shown and not attempt.candidate.edits and (table := verdict.artifacts.get("table")):
                record["table"] = hide(table)
            records.append(record)
        return records

    def _key(self, candidate: Candidate) -> tuple[str, str]:
        return self.workspace.digest(candidate.edits), candidate.origin

    def _verdict(self, check: Check, candidate: Candidate) -> Verdict:
        edits = candidate.edits
        seconds = _ASSERTED_SECONDS if check.behavioural else _PLAIN_SECONDS
        if not edits:  # a fault that loops for ever must leave time to mend it
            seconds = min(seconds, int(self.task.budget.seconds / 2) + 1)
        elif self.baseline.verdicts and self.baseline.last.asserted and not check.hidden:
            # The check ran its course before, so a candidate that takes far longer is looping.
            seconds = min(seconds, max(_LEAST_SECONDS, int(20 * self.baseline.seconds)))
        self.used[id(check)] = check
        try:
            with check.blamed():
                verdict = _sound(check.run(self.trials, edits, self.task.budget.trial_seconds or seconds))
                if not verdict.passed:
                    self.trials.require_room()
                suspect = verdict.passed and candidate.origin == "model"
                return _sound(check.audit(self.trials, edits, verdict)) if suspect else verdict
        except PackError as error:
            # With edits it is a failure, since what could not run can still be applied.
            return Verdict("failed" if edits else "could not run", str(error))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            if candidate.origin != "model":
                raise
            # A report is written in the candidate's own process, so it can be anything.
            return Verdict("failed", f"The check's report makes no sense ({error!r}).")
