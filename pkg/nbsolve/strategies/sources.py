"""Where candidates come from. Each source yields batches, and can see how its earlier ones fared."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from textwrap import shorten

from nbsolve.agent.context import first_request
from nbsolve.agent.loop import Conversation
from nbsolve.agent.meter import Meter
from nbsolve.agent.prompts import Opening, is_small, language_of, single_target
from nbsolve.agent.run import Attempt, Run
from nbsolve.errors import ModelError, ToolError
from nbsolve.strategies.choice import readings_of
from nbsolve.strategies.drafts import draft_request, drafted_code, with_function
from nbsolve.strategies.grafts import readings
from nbsolve.strategies.mutations import Sources, mutants
from nbsolve.strategies.recall import recalled, remember
from nbsolve.strategies.revision import earlier_fix
from nbsolve.strategies.samples import Sampler
from nbsolve.strategies.stuck import Rut
from nbsolve.strategies.suspects import suspects
from nbsolve.task import Candidate, Edits
from nbsolve.workspace import is_notebook
from nbsolve.workspace.habits import ended_like

Batches = Iterator[Iterable[Candidate]]

_MAX_DRAFTED, _MAX_SURVIVORS = 3, 40
_MAX_ECHO = 1500  # characters of the diff that a reply was taken to mean
_MAX_NOTE = 300
_SIFT_SECONDS = 10  # for each function, and again for the whole checks of its survivors


def quick_fixes(run: Run) -> Batches:
    yield run.baseline.last.fixes


def mutations(run: Run) -> Batches:
    if recalled(run, "mutations"):
        return
    check, _ = run.baseline.verdicts[-1]
    survivors: list[Candidate] = []
    for path, function in suspects(run):
        run.activity(f"Trying small changes to {function}")
        found = mutants(run.workspace.read(path, {}), function)
        sources = Sources(found)
        alive = check.sift(run.trials, path, sources, _SIFT_SECONDS) if found else []
        # Among thousands, some pass a chosen test by luck.
        broken = check.breaks(run.trials, path, Sources([found[index] for index in alive]), _SIFT_SECONDS)
        for place, index in enumerate(alive):
            doubt = f"It breaks {broken[place]}, which passes now." if place in broken else ""
            with suppress(ToolError):
                edits, mutant = run.workspace.edited({}, path, sources[index]), found[index]
                survivors.append(
                    Candidate(edits, "quickfix", mutant.note, mutant.cost, blind=True, doubt=doubt)
                )
    survivors.sort(key=lambda candidate: candidate.cost)
    doubted, sound = (
        [each for each in survivors if each.doubt],
        [each for each in survivors if not each.doubt],
    )
    yield _within(_SIFT_SECONDS, doubted[:1] + sound[:_MAX_SURVIVORS])
    if all(attempt.last.outcome == "failed" for attempt in run.attempts):
        remember(run, "mutations", {"in vain": len(survivors)})


def model(run: Run) -> Batches:
    assert run.model
    start = earlier_fix(run) or furthest(run)
    first = first_request(run, start.candidate.edits, failure_text(start))
    meter, edits = Meter(run, run.model), start.candidate.edits
    read = partial(readings, run)
    if not is_small(run.model):
        conversation = Conversation(run, meter, first, run.tools, edits)
        yield from conversed(run, conversation, read, count(), Rut(run).advice)
    elif drafted := [] if edits else suspects(run)[:_MAX_DRAFTED]:
        sampler = Sampler(run, meter)
        for turn in count():
            drawn = turn // len(drafted) * run.model.record.batch
            yield _drafted(run, sampler, *drafted[turn % len(drafted)], drawn)
    elif single_target(run.workspace, run.model):
        yield from resampled(run, meter, first, partial(read, edits))
    else:
        name = run.model.record.name
        raise ModelError(f"{name} is too small to explore a project: name one small file with --edit.")


def furthest(run: Run) -> Attempt:
    """The code with the quick fixes that each got it past one error, as long as there was only one reading."""
    attempt = run.baseline
    while len(attempt.last.fixes) == 1:
        after = next((a for a in run.attempts if a.candidate.edits == attempt.last.fixes[0].edits), attempt)
        if after is attempt or after.last.detail.splitlines()[-1:] == attempt.last.detail.splitlines()[-1:]:
            break
        attempt = after
    return attempt


def conversed(
    run: Run,
    conversation: Conversation,
    read: Callable[[Edits, str], list[Edits]],
    turns: Iterable[int],
    advice: Callable[[str, Attempt | None], str] = lambda objection, attempt: "",
) -> Batches:
    """A capable model does best when it is told why it failed. `read` says what a reply may stand for."""
    desk = conversation.desk
    for _ in turns:
        before, reply = desk.edits, conversation.until_reply()
        try:
            # After edits, a block in the reply only shows them.
            options = read(before, reply) if desk.edits == before else [desk.edits]
        except ToolError as error:
            conversation.tell(f"{error}{advice(str(error), None)}")
            continue
        tried = len(run.attempts)
        note = _quoted(run.secrets.hide(reply)) if desk.edits != before else ""
        for edits in options:
            yield [Candidate(edits, "model", note)]
        attempt = run.attempts[tried]
        objection = failure_text(attempt) or f"{' '.join(attempt.doubts)} Keep what the code meant."
        change = run.workspace.diff(attempt.candidate.edits)[:_MAX_ECHO] if desk.edits == before else ""
        conversation.tell(f"{change}That was not accepted:\n{objection}{advice(objection, attempt)}")


def _quoted(reply: str) -> str:
    """Its words up to any code, on one line. It cannot close the quotation, and so speak as a check."""
    said = shorten(reply.partition("```")[0], _MAX_NOTE).replace("”", '"')
    return f"The model says: “{said}”" if said else ""


def resampled(run: Run, meter: Meter, first: Opening, read: Callable[[str], list[Edits]]) -> Batches:
    """A small model cannot use tools or feedback, and does best with many fresh tries."""
    assert run.model
    target = single_target(run.workspace, run.model)
    start = f"```{language_of(target) if target and not is_notebook(target) else 'python'}\n"
    request = replace(
        first.request, samples=run.model.record.batch, temperature=0.7, start=start, stop=("```",)
    )
    sampler = Sampler(run, meter)
    while True:
        batch = []
        for reply in sampler.draw(request, first.sections):
            with suppress(ToolError):
                batch.append(Candidate(read(reply)[0], "model"))
        yield batch


def _drafted(run: Run, sampler: Sampler, path: str, function: str, drawn: int) -> list[Candidate]:
    source, known = run.workspace.read(path, {}), readings_of(run.attempts, path)
    request = draft_request(run.task.goal, source, function, failure_text(run.baseline), drawn, known)
    batch = []
    for reply in sampler.draw(request, {"code": request.start}):
        with suppress(ToolError):
            merged = with_function(source, function, drafted_code(request, reply)) or source
            if edits := run.workspace.edited({}, path, ended_like(source, merged)):
                batch.append(Candidate(edits, "model"))
    return batch


def failure_text(attempt: Attempt) -> str:
    return "" if attempt.passed else f"{attempt.last.detail}\n{attempt.last.diagnosis}".strip()


def _within(seconds: float, candidates: Sequence[Candidate]) -> Iterator[Candidate]:
    deadline = time.monotonic() + seconds
    for index, candidate in enumerate(candidates):
        if index < 3 or time.monotonic() < deadline:
            yield candidate
