"""Where candidates come from. Each source yields batches, and can see how its earlier ones fared."""

import ast
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from nbsolve.agent.actions import code_of
from nbsolve.agent.loop import Conversation
from nbsolve.agent.meter import Meter
from nbsolve.agent.prompts import Opening, is_small, lone_module, opening, single_target
from nbsolve.agent.run import Attempt, Run
from nbsolve.errors import ModelError, ToolError
from nbsolve.strategies.choice import readings_of
from nbsolve.strategies.drafts import draft_request, with_function
from nbsolve.strategies.grafts import functions_of, into_cell, into_file
from nbsolve.strategies.mutations import mutants
from nbsolve.syntax import parse
from nbsolve.task import CELL, Candidate, Edits

Batches = Iterator[Iterable[Candidate]]

_MAX_SUSPECTS, _MAX_SURVIVORS = 4, 40
_SIFT_SECONDS = 10  # for each function, and again for the whole checks of its survivors


@dataclass(frozen=True)
class Suspect:
    path: str
    function: str


def quick_fixes(run: Run) -> Batches:
    yield run.baseline.last.fixes


def mutations(run: Run) -> Batches:
    check = run.baseline.verdicts[-1][0]
    survivors: list[Candidate] = []
    for suspect in _suspects(run)[:_MAX_SUSPECTS] if check.behavioural else ():
        run.activity(f"Trying small changes to {suspect.function}")
        found = mutants(run.workspace.read(suspect.path, {}), suspect.function)
        for index in (
            check.sift(run.trials, suspect.path, [m.source for m in found], _SIFT_SECONDS) if found else ()
        ):
            with suppress(ToolError):
                edits = run.workspace.edited({}, suspect.path, found[index].source)
                survivors.append(Candidate(edits, "quickfix", found[index].note, found[index].cost))
    yield _within(_SIFT_SECONDS, sorted(survivors, key=lambda candidate: candidate.cost)[:_MAX_SURVIVORS])


def model(run: Run) -> Batches:
    assert run.model
    start = furthest(run)
    first = opening(
        run.task, run.workspace, run.model, run.tools, run.guidance, start.candidate.edits, _failure(start)
    )
    meter = Meter(run, run.model)
    if is_small(run.model):
        yield from _resampled(run, meter, first, start.candidate.edits)
    else:
        yield from _conversed(run, Conversation(run, meter, first, run.tools, start.candidate.edits))


def furthest(run: Run) -> Attempt:
    """The code with the quick fixes that each got it past one error, as long as there was only one reading."""
    attempt = run.baseline
    while len(attempt.last.fixes) == 1:
        after = next((a for a in run.attempts if a.candidate.edits == attempt.last.fixes[0].edits), attempt)
        if after is attempt or after.last.detail.splitlines()[-1:] == attempt.last.detail.splitlines()[-1:]:
            break
        attempt = after
    return attempt


def _conversed(run: Run, conversation: Conversation) -> Batches:
    """A capable model does best when it is told why it failed."""
    while True:
        desk = conversation.desk
        before, reply = desk.edits, conversation.until_reply()
        try:
            # After edits, a block in the reply only shows them.
            edits = _grafted(run, before, code_of(reply)) if desk.edits == before else desk.edits
        except ToolError as error:
            conversation.tell(str(error))
            continue
        tried = len(run.attempts)
        yield [Candidate(edits, "model")]
        attempt = run.attempts[tried]
        objection = (
            " ".join(attempt.doubts) + " Keep what the code meant." if attempt.passed else _failure(attempt)
        )
        conversation.tell(f"That was not accepted:\n{objection}")


def _resampled(run: Run, meter: Meter, first: Opening, edits: Edits) -> Batches:
    """A small model cannot use tools or feedback, and does best with many fresh tries."""
    assert run.model
    suspects = [] if edits or not run.baseline.verdicts[-1][0].behavioural else _suspects(run)[:3]
    if not suspects and not single_target(run.workspace, run.model):
        raise ModelError(
            f"{run.model.record.name} is too small to explore a project: name one small file with --edit."
        )
    request = replace(
        first.request, samples=run.model.record.batch, temperature=0.7, start="```python\n", stop=("```",)
    )
    while True:
        drawn, batch = run.session.state.calls, []
        suspect = suspects[drawn // request.samples % len(suspects)] if suspects else None
        if suspect:
            source, readings = run.workspace.read(suspect.path, {}), readings_of(run.attempts, suspect.path)
            draft = draft_request(
                run.task.goal,
                source,
                suspect.function,
                _failure(run.baseline),
                drawn // len(suspects),
                readings,
            )
            replies = meter.ask(draft, {"code": draft.start})
        else:
            replies = meter.ask(request, first.sections)
        for code in (code_of(reply.message.text) for reply in replies if reply.whole):
            with suppress(ToolError):
                if not suspect:
                    batch.append(Candidate(_grafted(run, edits, code), "model"))
                elif code and (merged := with_function(source, suspect.function, code)):
                    batch.append(Candidate(run.workspace.edited({}, suspect.path, merged), "model"))
        yield batch


def _grafted(run: Run, edits: Edits, code: str | None) -> Edits:
    """The edits that a block of code stands for. Raises ToolError, with what to tell the model."""
    workspace, target = run.workspace, single_target(run.workspace, run.model)
    if code and not target:
        target = _definer(run, edits, code) or (None if edits else lone_module(workspace))
    if not code or not target:
        if edits and not single_target(workspace, run.model):
            return edits
        raise ToolError(
            "Reply with one code block." if target else "Nothing has been changed yet. Use the tools."
        )
    if target == CELL and run.task.cell:
        return workspace.edited(edits, CELL, into_cell(run.task.cell, workspace.read(CELL, edits), code))
    return workspace.edited(
        edits, target, into_file(workspace.read(target, edits), code) if target.endswith(".py") else code
    )


def _definer(run: Run, edits: Edits, code: str) -> str | None:
    """The one editable file that has the functions that this code defines."""
    try:
        names = [name.rpartition(".")[2] for name in functions_of(parse(code))]
    except SyntaxError:
        return None
    files = []
    for path in run.workspace.editable:
        with suppress(ToolError):
            if path.endswith(".py") and any(
                f"def {name}(" in run.workspace.peek(path, edits) for name in names
            ):
                files.append(path)
    return files[0] if len(files) == 1 else None


def _suspects(run: Run) -> list[Suspect]:
    """The functions that failing checks ran, those that the goal names first."""
    found = []
    for path, line in run.baseline.last.suspects:
        with suppress(SyntaxError, ToolError):
            for name, node in functions_of(parse(run.workspace.read(path, {}))).items():
                first = min(part.lineno for part in (node, *node.decorator_list))
                tests = name.startswith(("test", "check")) and any(
                    isinstance(n, ast.Assert) for n in node.body
                )
                if first <= line <= (node.end_lineno or line) and not tests:
                    found.append(Suspect(path, name))
    return sorted(
        dict.fromkeys(found), key=lambda suspect: suspect.function.rpartition(".")[2] not in run.task.goal
    )


def _failure(attempt: Attempt) -> str:
    return "" if attempt.passed else f"{attempt.last.detail}\n{attempt.last.diagnosis}".strip()


def _within(seconds: float, candidates: Sequence[Candidate]) -> Iterator[Candidate]:
    deadline = time.monotonic() + seconds
    for index, candidate in enumerate(candidates):
        if index < 3 or time.monotonic() < deadline:
            yield candidate
