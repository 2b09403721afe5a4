"""Which of the attempts so far to offer, if the evidence is enough to offer any."""

import ast
import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from nbsolve.agent.prompts import is_small
from nbsolve.agent.run import Attempt, Run
from nbsolve.checks import Call, evidence
from nbsolve.strategies.agreement import Reading, decide, rival_mutants
from nbsolve.strategies.inputs import further_inputs
from nbsolve.strategies.ratings import reliefs
from nbsolve.task import CELL
from nbsolve.trial.forks import FORKS
from nbsolve.trial.witness import literal

_FURTHER_INPUTS, _MAX_OFFERED = 40, 3


@dataclass(frozen=True)
class Choice:
    attempts: Sequence[Attempt]
    question: str = ""  # with one, the user picks among the attempts
    remark: str = ""


class Chooser:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._inputs: dict[Call, list[str]] = {}
        self._outputs: dict[str, tuple[str, ...]] = {}
        self._reliefs: dict[str, float] | None = None  # until the model has been asked

    def choose(self, more: bool) -> Choice | None:
        """`more` says whether further candidates may still come."""
        run = self._run
        passed = [attempt for attempt in run.attempts if attempt.passed and attempt.candidate.edits]
        sure = [attempt for attempt in passed if not attempt.doubts]
        if not sure:
            return self._untried(more) or (None if more or not passed else _doubtful(passed))
        if sure[-1].candidate.origin == "model" and not is_small(run.model):
            return Choice(sure[-1:])  # a capable model has seen the goal, which no quick fix has
        paths = {path for attempt in sure for path in attempt.candidate.edits}
        behavioural = any(check.behavioural and not check.hidden for check in run.checks)
        mutated = any(attempt.candidate.origin == "quickfix" for attempt in sure)
        entry = (
            next((call for attempt in sure for _, v in attempt.verdicts for call in v.calls), None)
            if FORKS
            else None
        )
        if behavioural and (entry or mutated):
            choice = self._by_behaviour(sorted(paths), entry, more)
            return choice and _beside_the_doubted(choice, passed)
        return self._by_results(sure, more)

    def _untried(self, more: bool) -> Choice | None:
        """Candidates that the sandbox could not run. No other would run either, so the search ends here."""
        untried = _distinct([a for a in self._run.attempts if a.last.outcome == "could not run"])
        sure = [attempt for attempt in untried if not attempt.doubts]
        if not sure:
            return Choice(untried[:1]) if untried and not more else None
        if len(sure) > 1 and sure[0].candidate.origin == "quickfix":
            return Choice(
                sure[:_MAX_OFFERED],
                "There is more than one reading, and none could be tried. Which did you mean?",
            )
        return Choice(sure[:1])

    def _by_results(self, sure: Sequence[Attempt], more: bool) -> Choice | None:
        if fixes := _distinct([attempt for attempt in sure if attempt.candidate.origin == "quickfix"]):
            question = "Each of these runs. Which did you mean?" if len(fixes) > 1 else ""
            return Choice(fixes[:_MAX_OFFERED], question)
        camps: dict[str, list[Attempt]] = {}
        for attempt in sorted(sure, key=self._size):
            camps.setdefault(attempt.last.fingerprint, []).append(attempt)
        best, *others = sorted(camps.values(), key=len, reverse=True)
        repair = self._run.task.cell and self._run.task.cell.error
        if repair and others and len(others[0]) == len(best):
            return (
                None
                if more
                else Choice([best[0], others[0][0]], "Both run, with different results. Which is right?")
            )
        return Choice(best[:1])

    def _by_behaviour(self, paths: Sequence[str], entry: Call | None, more: bool) -> Choice | None:
        """A weak check lets wrong fixes pass, so the fixes are compared with each other on further inputs."""
        run = self._run
        attempts = [
            a for a in run.attempts if len(a.candidate.edits) == 1 and set(a.candidate.edits) <= set(paths)
        ]
        attempts = [a for a in attempts if not (a.doubts or a.is_refused)]
        attempts = [a for a in attempts if a.passed or a.candidate.origin == "model"]
        entry = self._entry(entry, attempts)
        inputs, source = self._inputs[entry] if entry else [], run.workspace.read(paths[0], {})
        outputs = self._outputs_of(attempts, paths, entry) if entry and inputs else {}
        if not (self._changed_calls(attempts) or _shows_a_change(attempts, outputs, source)):
            entry, inputs, outputs = None, [], {}  # all fixes would agree on a function that none affects
        readings = [_reading(attempt, outputs) for attempt in attempts]
        original = Reading(source, "quickfix", 0, False, outputs.get(source, ()))
        decision = decide(self._rated(readings), original, more)
        if more and not decision.settled and self._rate(attempts, rival_mutants(readings)):
            decision = decide(self._rated(readings), original, more)
        if decision.best is None or (more and not decision.settled):
            return None
        best = attempts[decision.best]
        if decision.rival is None:
            agreeing = len(_distinct([attempt for attempt in attempts if attempt.passed]))
            if agreeing > 1 and inputs:
                return Choice(
                    [best], remark=f"{agreeing} passing fixes agree on {len(inputs)} further inputs."
                )
            return Choice([best])
        difference = "No further input could be made to tell them apart."
        if entry and decision.separating is not None:
            one, other = (
                _shown(readings[i].outputs[decision.separating]) for i in (decision.best, decision.rival)
            )
            call = f"{entry.function}({inputs[decision.separating][1:-1].removesuffix(',')})"
            which = "this" if decision.settled else "the first"
            difference = f"`{call}` {one} with {which}, and {other} with the other."
        if decision.settled:
            return Choice([best], remark=f"A less likely fix passes too. {difference}")
        return Choice(
            [best, attempts[decision.rival]], f"Two fixes pass the checks. {difference} Which is right?"
        )

    def _outputs_of(
        self, attempts: Sequence[Attempt], paths: Sequence[str], entry: Call
    ) -> dict[str, tuple[str, ...]]:
        """For the further inputs, by the text of each version of these files, the original too."""
        run = self._run
        for path in paths:
            versions = (a.candidate.edits[path] for a in attempts if path in a.candidate.edits)
            texts = dict.fromkeys([run.workspace.read(path, {}), *versions])
            if fresh := [text for text in texts if text not in self._outputs]:
                run.activity("Comparing the fixes on further inputs")
                rows = evidence.outputs(run.trials, {}, path, fresh, entry, self._inputs[entry])
                self._outputs |= zip(fresh, map(tuple, rows), strict=True)
        return self._outputs

    def _rate(self, attempts: Sequence[Attempt], rivals: Sequence[Reading]) -> bool:
        """Ask the model about the rivals, once. False if it was not asked."""
        run = self._run
        can_rate = run.model and run.model.record.rates and run.is_selected("model")
        if not can_rate or self._reliefs is not None or len(rivals) < 2:
            return False
        files = {text: path for attempt in attempts for path, text in attempt.candidate.edits.items()}
        self._reliefs = reliefs(run, {r.source: run.workspace.read(files[r.source], {}) for r in rivals})
        return True

    def _rated(self, readings: Sequence[Reading]) -> list[Reading]:
        return [replace(reading, relief=(self._reliefs or {}).get(reading.source)) for reading in readings]

    def _entry(self, entry: Call | None, attempts: Sequence[Attempt]) -> Call | None:
        """The call that stands for the function to compare by. Its inputs are made once."""
        if entry is None or self._inputs:
            return next(iter(self._inputs), None)
        entry = (self._changed_calls(attempts) or [entry])[0]
        seen = dict.fromkeys(
            call.arguments
            for call in _passing_calls(attempts)
            if (call.path, call.function) == (entry.path, entry.function)
        )
        further = further_inputs([ast.literal_eval(arguments) for arguments in seen], _FURTHER_INPUTS)
        self._inputs[entry] = [text for arguments in further if (text := literal(arguments))]
        return entry

    def _changed_calls(self, attempts: Sequence[Attempt]) -> list[Call]:
        """Those of the failing check that a fix gives another result."""
        calls = set(_passing_calls(attempts))
        made = {replace(call, result=None) for call in calls}
        failed = self._run.baseline.last.calls
        return [call for call in failed if call not in calls and replace(call, result=None) in made]

    def _size(self, attempt: Attempt) -> float:
        """How much a repair changes, or how long a new cell is."""
        edits, cell = attempt.candidate.edits, self._run.task.cell
        if cell and cell.source and CELL in edits:
            return -difflib.SequenceMatcher(None, cell.source, edits[CELL]).ratio()
        return len(self._run.workspace.diff(edits))


def readings_of(attempts: Sequence[Attempt], path: str) -> list[Reading]:
    return [_reading(attempt, {}) for attempt in attempts if list(attempt.candidate.edits) == [path]]


def _passing_calls(attempts: Sequence[Attempt]) -> list[Call]:
    return [
        call for each in attempts if each.passed for _, verdict in each.verdicts for call in verdict.calls
    ]


def _shows_a_change(attempts: Sequence[Attempt], outputs: Mapping[str, tuple[str, ...]], source: str) -> bool:
    """A fix's time-out does not count, since a busy machine causes them too."""
    rows = (_reading(attempt, outputs).outputs for attempt in attempts if attempt.passed)
    pairs = (pair for row in rows for pair in zip(outputs.get(source, ()), row, strict=False))
    return any(old != new != "!Timeout" for old, new in pairs)


def _reading(attempt: Attempt, outputs: Mapping[str, tuple[str, ...]]) -> Reading:
    [source] = attempt.candidate.edits.values()
    return Reading(
        source, attempt.candidate.origin, attempt.candidate.cost, attempt.passed, outputs.get(source, ())
    )


def _doubtful(passed: Sequence[Attempt]) -> Choice:
    best = min(passed, key=lambda attempt: len(attempt.doubts))
    return Choice([best], f"This runs, but it may not be what you meant. {' '.join(best.doubts)}")


def _beside_the_doubted(choice: Choice, passed: Sequence[Attempt]) -> Choice:
    """The test that a small change breaks may record the very fault, so a likely one is not ruled out by it."""
    best, rival = choice.attempts[0], next((each for each in passed if each.candidate.doubt), None)
    if choice.question or not rival or not best.candidate.blind:
        return choice
    if rival.candidate.cost < best.candidate.cost:
        question = f"Two fixes pass the checks, and the second is in doubt. {rival.candidate.doubt}"
        return Choice([best, rival], f"{question} Which is right?")
    return replace(
        choice, remark=f"{choice.remark} Another fix was set aside. {rival.candidate.doubt}".strip()
    )


def _distinct(attempts: Sequence[Attempt]) -> list[Attempt]:
    return list({id(attempt): attempt for attempt in attempts}.values())


def _shown(output: str) -> str:
    return f"raises {output[1:]}" if output.startswith("!") else f"gives `{output}`"
