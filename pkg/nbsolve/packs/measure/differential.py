"""A function must do what a reference does, or what it did before, on generated inputs."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath
from random import Random

from nbsolve.checks import Call, command_check, evidence
from nbsolve.checks.observing import Unobserved, observed
from nbsolve.packs import FORKS, Check, Edits, Json, ToolError, Trials, UsageError, Verdict, first_line, parse
from nbsolve.packs.measure import inputs
from nbsolve.strategies.grafts import functions_of
from nbsolve.trial.measure.likeness import Likeness, Painter, opaque_in

_INPUTS, _MAX_INPUTS, _PROBES, _SHRINKS, _SIFTED, _FEW = 100, 10_000, 16, 6, 16, 10
_SECONDS, _BUILT_SECONDS, _PATIENCE = (
    1,
    30,
    3,
)  # of CPU time for a call, and how many times that a candidate gets
_MAX_SHOWN = 300
_FUNCTION = re.compile(r".+:[^\W\d][\w.]*")


class Differential(Check):
    """The reference always runs on the unchanged project, so no edit can reach it."""

    def __init__(
        self,
        target: str,
        reference: str | None = None,
        examples: str = "",
        count: str = "",
        tolerance: str = "1e-9",
    ) -> None:
        path, _, self.function = target.rpartition(":")
        self.path = PurePath(path).as_posix()
        if not (_FUNCTION.fullmatch(target) and self.path.endswith(".py")):
            raise UsageError(f"target={target} must be FILE.py:FUNCTION.")
        if PurePath(path).is_absolute() or ".." in PurePath(path).parts:
            raise UsageError(f"target={target} must be a path inside the workspace, from its root.")
        if reference is not None and not _FUNCTION.fullmatch(reference):
            raise UsageError(f"reference={reference} must be MODULE:FUNCTION or FILE.py:FUNCTION.")
        self._count = int(count or _INPUTS)
        if not (0 < self._count <= _MAX_INPUTS and 0 <= float(tolerance) < 1):
            raise UsageError(f"count= is from 1 to {_MAX_INPUTS:,}, and tolerance= is from 0 to below 1.")
        self.preserves = not reference
        self.name = f"{target} " + (f"matches {reference}" if reference else "does what it did before")
        self._target, self._reference = target, reference or target
        self._likeness = Likeness(self.preserves, float(tolerance))
        self._examples = _listed(examples)
        # An example that builds its arguments, such as `list(range(10**5))`, may be meant to be slow.
        self._seconds = _SECONDS if all(map(inputs.is_plain, self._examples)) else _BUILT_SECONDS
        self.known_calls: Iterable[Call] | None = None  # those of the other checks; None has them run
        self.may_guess = True
        self._hints: inputs.Hints | None = None
        self._origin = ""  # of the inputs
        self._fixed: list[str] = []
        self._expected: dict[tuple[str, str], Json] = {}  # by the snapshot and the input

    @property
    def workload(self) -> Json:
        """For timing it, once it has run."""
        return self._order(self._target, self._fixed)

    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        try:
            self._fixed = self._fixed or self._first_inputs(trials, edits, seconds)
            answers = self._expect(trials, self._fixed, seconds)
        except Unobserved as problem:
            return replace(problem.verdict, outcome="could not run", detail=f"The reference: {problem}")
        except ToolError as error:
            return Verdict("could not run", str(error))
        if not any("result" in answer for answer in answers):
            return Verdict("could not run", f"{self._reference} answers none of the inputs: give examples=.")
        try:
            return self._compared(trials, edits, seconds)
        except Unobserved as problem:
            return problem.verdict

    def sift(self, trials: Trials, path: str, variants: Sequence[str], seconds: float) -> list[int]:
        if not (FORKS and (plain := self._plain(trials, seconds))):
            return super().sift(trials, path, variants, seconds)
        calls = [self._call(text) for text, _ in plain]
        rows = evidence.outputs(trials, {}, path, variants, calls[0], [call.arguments for call in calls])
        return [
            index
            for index, row in enumerate(rows)
            if all(self._may_match(answer, output) for (_, answer), output in zip(plain, row, strict=True))
        ]

    def _may_match(self, answer: Json, output: str) -> bool:
        with suppress(ValueError, SyntaxError):
            return not self._likeness.difference(answer["result"], Painter().paint(ast.literal_eval(output)))
        return not output.startswith("!")

    def _compared(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        fresh = [text for text in self._drawn(Random()) if text not in self._fixed]
        for batch in (self._fixed, fresh):
            if found := self._mismatches(trials, edits, batch, seconds):
                text, complaint = self._smallest(trials, edits, found, seconds)
                if text not in self._fixed:
                    self._fixed.append(text)
                call = f"{self.function}({text[:_MAX_SHOWN]}) {complaint}"
                if self.preserves and not edits:
                    return Verdict("could not run", f"It does not repeat its own results: {call}")
                return Verdict("failed", call, asserted=True, suspects=self._suspects(trials))
        answers = self._expect(trials, [*self._fixed, *fresh], seconds)
        results = [answer["result"] for answer in answers if "result" in answer]
        opaque = sorted({kind for result in results for kind in opaque_in(result)})
        weaknesses = {
            f"Only {len(results)} inputs gave a result to compare.": len(results) < _FEW,
            f"The types of the arguments of `{self.function}` were guessed.": "guess" in self._origin,
            f"Of `{'`, `'.join(opaque)}` objects, only the type was compared.": opaque,
        }
        count = sum("slow" not in answer for answer in answers)
        detail = f"Equal on {count} inputs from {self._origin}, {len(fresh)} of them drawn for this verdict"
        # By these, fixes that all pass are compared with each other.
        calls = tuple(self._call(text) for text, _ in self._plain(trials, seconds))
        held = tuple(text for text, holds in weaknesses.items() if holds)
        return Verdict("passed", detail, held, calls=() if self.preserves else calls)

    def _plain(self, trials: Trials, seconds: float) -> list[tuple[str, Json]]:
        """A few inputs that are plain data, each with the reference's answer."""
        answers = zip(self._fixed, self._expect(trials, self._fixed, seconds), strict=True)
        plain = [(text, answer) for text, answer in answers if "result" in answer and inputs.is_plain(text)]
        return [] if "." in self.function else plain[:: len(plain) // _SIFTED + 1]

    def _call(self, text: str) -> Call:
        return Call(self.path, "", self.function, f"({text}{',' if text else ''})", None)

    def _first_inputs(self, trials: Trials, edits: Edits, seconds: float) -> list[str]:
        """The user's examples say what the domain is. Without them, the tests' calls and the type hints do."""
        origins = ["your examples"] if self._examples else []
        node = _definition(trials, self.path, self.function, edits)
        if not node and self.preserves:
            raise ToolError(f"{self.path} defines no function {self.function}.")
        hints = inputs.hints_of(node) if node else None
        if not self._examples:
            self._examples = self._calls_of_tests(trials, seconds)
            if self._examples:
                origins.append("the tests' calls")
            if hints is not None and inputs.are_known(hints):
                self._hints = hints
                origins.append("its type hints")
        if not origins and hints and self.may_guess:
            self._hints = self._guessed(trials, hints, seconds)
            origins.append("a guess at its types")
        if not origins:
            raise ToolError(f"No inputs can be made for {self._target}: give examples=.")
        self._origin = " and ".join(origins)
        return list(dict.fromkeys([*self._examples, *self._drawn(Random(0))]))

    def _calls_of_tests(self, trials: Trials, seconds: float) -> list[str]:
        calls = self.known_calls
        if calls is None:
            commands = [each for each in trials.task.checks if not each.lstrip().startswith("diff:")]
            has_tests = any(re.search(r"(^|/)test_[^/]*\.py$", name) for name in trials.workspace.sources({}))
            checks = (
                command_check(each, trials.task.root)
                for each in commands or (["pytest"] if has_tests else [])
            )
            calls = [
                call for check in checks if check.program for call in check.run(trials, {}, seconds).calls
            ]
        own = (call for call in calls if (call.path, call.function) == (self.path, self.function))
        return list(dict.fromkeys(inputs.spelt(ast.literal_eval(call.arguments)) for call in own))

    def _guessed(self, trials: Trials, hints: inputs.Hints, seconds: float) -> inputs.Hints:
        """The first types for which the reference mostly answers, or else those for which it does most."""
        probes = [(each, inputs.from_hints(each, _PROBES, Random(0))) for each in inputs.guesses(hints)]
        self._expect(trials, [text for _, texts in probes for text in texts], seconds)

        def share(texts: Sequence[str]) -> float:
            return min(
                0.5, sum("result" in each for each in self._expect(trials, texts, seconds)) / len(texts)
            )

        return max(probes, key=lambda probe: share(probe[1]))[0]

    def _drawn(self, random: Random) -> list[str]:
        hinted = [] if self._hints is None else inputs.from_hints(self._hints, self._count, random)
        return list(dict.fromkeys([*hinted, *inputs.like(self._examples, self._count, random)]))

    def _order(self, function: str, texts: Sequence[str]) -> Json:
        each = self._seconds * _PATIENCE
        return {"subject": "calls", "function": function, "inputs": list(texts), "each": each, "timeouts": 1}

    def _expect(self, trials: Trials, texts: Sequence[str], seconds: float) -> list[Json]:
        snapshot = trials.workspace.digest(trials.workspace.joined({}))
        if new := [text for text in dict.fromkeys(texts) if (snapshot, text) not in self._expected]:
            order = self._order(self._reference, new) | {"each": self._seconds, "timeouts": _PATIENCE}
            outcomes = observed(trials, {}, seconds, "results", order)["outcomes"]
            self._expected |= {(snapshot, text): each for text, each in zip(new, outcomes, strict=True)}
        return [self._expected[snapshot, text] for text in texts]

    def _mismatches(
        self, trials: Trials, edits: Edits, texts: Sequence[str], seconds: float
    ) -> dict[str, str]:
        answers = zip(texts, self._expect(trials, texts, seconds), strict=True)
        expected = {text: answer for text, answer in answers if "slow" not in answer}
        outcomes = observed(trials, edits, seconds, "results", self._order(self._target, [*expected]))
        found = {}
        for (text, answer), outcome in zip(expected.items(), outcomes["outcomes"], strict=True):
            if complaint := self._complaint(answer, outcome):
                found[text] = complaint
            if "slow" in outcome:  # the later ones may not have been tried
                break
        return found

    def _complaint(self, wanted: Json, got: Json) -> str:
        other = "the code before" if self.preserves else "the reference"
        if "slow" in got:
            return f"was still running after {self._seconds * _PATIENCE} s, and {other} {_told(wanted)}."
        raised = wanted.get("raised"), got.get("raised")
        # A reference has exceptions of its own.
        if raised[0] != raised[1] and (self.preserves or None in raised):
            return f"{_told(got)}, and {other} {_told(wanted)}."
        if "result" in wanted and (apart := self._likeness.difference(wanted["result"], got["result"])):
            where = f" {f'At {apart.place}, it' if apart.place else 'It'} {apart.how}."
            is_plain = not apart.place and apart.values
            return f"{_told(got)}, and {other} {_told(wanted)}.{'' if is_plain else where}"
        if apart := self._likeness.difference(wanted["arguments"], got["arguments"]):
            return f"leaves its arguments otherwise than {other} does: {apart.place} {apart.how}."
        if self.preserves and (apart := self._likeness.difference(wanted["printed"], got["printed"])):
            return f"prints something else than {other}: {apart.values or apart.how}."
        return ""

    def _smallest(
        self, trials: Trials, edits: Edits, found: dict[str, str], seconds: float
    ) -> tuple[str, str]:
        """An input on which the reference answers teaches more than one on which it raises."""

        def size(text: str) -> tuple[bool, int, str]:
            return "raised" in self._expect(trials, [text], seconds)[0], len(text), text

        best = min(found, key=size)
        for _ in range(0 if "still running" in found[best] else _SHRINKS):
            found |= self._mismatches(trials, edits, inputs.simpler(best), seconds)
            if best == (best := min(found, key=size)):
                break
        return best, found[best]

    def _suspects(self, trials: Trials) -> tuple[tuple[str, int], ...]:
        node = _definition(trials, self.path, self.function, {})
        return ((self.path, first_line(node)),) if node and not self.preserves else ()


class SameFunctions(Check):
    """`diff:before` for each public function that an edit changes, or that a check calls in a changed file."""

    name = "the functions give what they gave before"
    behavioural = False  # there may be none that inputs can be made for

    def __init__(self) -> None:
        self.known_calls: Sequence[Call] = ()
        self._checks: dict[str, Differential] = {}

    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        verdicts = {}
        for target in self._targets(trials, edits):
            check = self._checks.setdefault(target, Differential(target))
            check.known_calls, check.may_guess = self.known_calls, False
            # A function that does not repeat its own results cannot be held to them.
            if check.run(trials, {}, seconds).passed:
                verdicts[check.function] = verdict = check.run(trials, edits, seconds)
                if verdict.outcome == "failed":
                    return verdict
        weaknesses = [weakness for verdict in verdicts.values() for weakness in verdict.weaknesses]
        if not verdicts:
            weaknesses.append("No function could be compared with its old self on further inputs.")
        detail = "; ".join(f"`{name}`: {verdict.detail}" for name, verdict in verdicts.items())
        return Verdict("passed", detail or "None was compared", tuple(weaknesses))

    def _targets(self, trials: Trials, edits: Edits) -> Iterator[str]:
        called = {(call.path, call.function) for call in self.known_calls}
        for path in (name for name in edits if name.endswith(".py")):
            with suppress(SyntaxError, ToolError):
                old, new = (functions_of(parse(trials.workspace.read(path, each))) for each in ({}, edits))
                for name, node in old.items():
                    is_changed = name not in new or ast.dump(node) != ast.dump(new[name])
                    if (path, name) in called or (is_changed and "." not in name and name[0] != "_"):
                        yield f"{path}:{name}"


def _definition(
    trials: Trials, path: str, function: str, edits: Edits
) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
    for version in ({}, edits):
        with suppress(SyntaxError):
            if node := functions_of(parse(trials.workspace.read(path, version))).get(function):
                return node
    return None


def _listed(examples: str) -> list[str]:
    """Argument lists, between semicolons."""
    texts: list[str] = []
    pending = ""
    for piece in examples.split(";") if examples.strip() else ():
        pending += piece
        try:
            ast.parse(f"call({pending})", mode="eval")
        except SyntaxError:
            pending += ";"  # it may be inside a string
            continue
        texts, pending = [*texts, pending.strip().rstrip(",")], ""
    if pending:
        raise UsageError(f"examples= takes argument lists between semicolons, and {pending[:-1]!r} is none.")
    return list(filter(None, texts))


def _told(outcome: Json) -> str:
    if "raised" in outcome:
        return f"raises {outcome['raised']}" + (f" ({outcome['shown']})" if outcome["shown"] else "")
    return f"gives {outcome['shown']}"
