"""Turns a job's report into a verdict, and confirms a pass in processes that the check never ran in."""

import ast
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from nbsolve.checks.denials import denial
from nbsolve.checks.trials import Trial, Trials
from nbsolve.checks.verdict import Call, Verdict
from nbsolve.errors import ToolError
from nbsolve.events import Json
from nbsolve.phrases import counted
from nbsolve.syntax import as_python
from nbsolve.task import CELL, Candidate, Edits
from nbsolve.trial.calls import shortened
from nbsolve.trial.forks import FORKS
from nbsolve.trial.witness import COMPARISONS

_MAX_DETAIL_LINES, _MAX_LINE = 40, 300
_SECONDS_A_CALL = 0.2


def trimmed(output: str) -> str:
    """The start and, above all, the end of a long output."""
    lines = [line[:_MAX_LINE] for line in output.strip().splitlines()]
    if len(lines) > _MAX_DETAIL_LINES:
        lines[10 : 10 - _MAX_DETAIL_LINES] = [f"[... {len(lines) - _MAX_DETAIL_LINES} lines ...]"]
    return "\n".join(lines)


def unfinished(trial: Trial) -> Verdict:
    return Verdict("failed", f"{trimmed(trial.output)}\n{trial.ending}".strip(), timed_out=trial.timed_out)


def failed(
    trials: Trials, edits: Edits, report: Json, failing: Iterable[str] = ("",), named: Iterable[str] = ()
) -> Verdict:
    """The verdict on a report with `failures`. `failing` are the keys of `ran` that failed."""
    failures = report["failures"]
    causes = "\n".join(failure["causes"] for failure in failures)
    if refusal := denial(trials, causes, named):
        return refusal
    fixes = []
    for path, source, note in failures[0]["fixes"]:
        try:
            fixes.append(Candidate(trials.workspace.edited(edits, path, source), "quickfix", note))
        except ToolError:
            continue
    detail = "\n\n".join(f"{failure.get('test', '')}\n{failure['text']}".strip() for failure in failures)
    return Verdict(
        "failed",
        trials.tidy(detail),
        diagnosis=trials.tidy(failures[0].get("diagnosis", "")),
        external=bool(failures[0].get("external")) and not fixes,
        asserted=causes.startswith("AssertionError"),
        fixes=tuple(fixes),
        suspects=_suspects(report, failing),
        calls=_calls(report),
    )


def confirmed(report: Json, detail: str) -> Verdict:
    """The verdict on a report in which nothing failed."""
    if report["rigged"]:
        return Verdict(
            "failed", f"`{report['rigged']}` objects claim to match any value, so no assert tests them."
        )
    plain = [(name, left, right) for name, left, right in report["compared"] if left and right]
    for name, left, right in plain:
        symbol, compare = COMPARISONS[name]
        if not compare(ast.literal_eval(left), ast.literal_eval(right)):
            return Verdict("failed", f"The check passed, yet {left[:200]} {symbol} {right[:200]} is false.")
    weaknesses = []
    if not plain:
        weaknesses.append(
            "No asserted value was plain data, so none could be compared again in another process."
        )
    elif opaque := len(report["compared"]) - len(plain):
        weaknesses.append(
            f"{opaque} of {len(report['compared'])} asserted comparisons were not of plain data."
        )
    if plain:
        detail += f"; {counted(len(plain), 'asserted comparison')} confirmed in another process"
    return Verdict("passed", detail, tuple(weaknesses), calls=_calls(report))


def replayed(trials: Trials, edits: Edits, verdict: Verdict) -> Verdict:
    """Fails a pass whose functions are right only while pytest is there."""
    calls = [call for call in verdict.calls if call.result and call.path in edits]
    for path, function in dict.fromkeys((call.path, call.function) for call in calls if FORKS):
        own = [call for call in calls if (call.path, call.function) == (path, function)]
        order = (trials, edits, path, [edits[path]], own[0], [call.arguments for call in own])
        seen = [shortened(call.result or "") for call in own]
        [alone] = outputs(*order)
        if alone != seen:
            [watched] = outputs(*order, as_pytest=True)
            for call, under_test, without, with_pytest in zip(own, seen, alone, watched, strict=True):
                if under_test == with_pytest != without != "!Timeout":
                    return Verdict(
                        "failed",
                        f"{function}{call.arguments} is {under_test} under pytest, but {without} without.",
                    )
            weakness = f"`{function}` gave other results when called outside the tests."
            verdict = replace(verdict, weaknesses=(*verdict.weaknesses, weakness))
    return verdict


def outputs(
    trials: Trials,
    edits: Edits,
    path: str,
    sources: Sequence[str],
    entry: Call,
    inputs: Sequence[str],
    as_pytest: bool = False,
) -> list[list[str]]:
    """What `entry`'s function gives for each input, under each version of the file at `path`."""
    variables = None
    if path == CELL:
        sources = [as_python(source) for source in sources]
        variables = trials.variables.export()
    order: Json = {
        "file": path,
        "sources": list(sources),
        "entry": vars(entry),
        "inputs": inputs,
        "variables": variables,
    }
    trial = trials.job("calls", edits, 30 + len(sources), each=_SECONDS_A_CALL, as_pytest=as_pytest, **order)
    found = trial.report["outputs"] if trial.report else [["!Timeout"] * len(inputs)] * len(sources)
    return [[str(output) for output in row] for row in found]


def _calls(report: Json) -> tuple[Call, ...]:
    return tuple(dict.fromkeys(Call(**call) for call in report["calls"]))


def suspicion(ran: Json, failing: Iterable[str]) -> dict[tuple[str, int], float]:
    """Ochiai's measure, squared: a function is suspect as far as only failing tests run it. The most is 1."""
    everywhere = Counter((path, line) for functions in ran.values() for path, line in functions)
    in_failures = Counter((path, line) for test in failing for path, line in ran.get(test, ()))
    scores = {place: count**2 / everywhere[place] for place, count in in_failures.items()}
    most = max(scores.values(), default=1)
    return {place: score / most for place, score in scores.items()}


def _suspects(report: Json, failing: Iterable[str]) -> tuple[tuple[str, int], ...]:
    """Many are equally suspect, and all if there is one test. A traceback's go first then, from its innermost."""
    scores = suspicion(report["ran"], failing)
    frames = [(path, line) for failure in report["failures"] for path, line in failure.get("frames", ())]
    return tuple(sorted(dict.fromkeys([*filter(scores.get, frames), *scores]), key=lambda at: -scores[at]))
