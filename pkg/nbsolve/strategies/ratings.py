"""A small model's opinion of small changes. A true fix makes code less surprising, and a lucky one more."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nbsolve.agent.meter import Meter
from nbsolve.agent.run import Run
from nbsolve.errors import OutOfBudget
from nbsolve.models import Message, Request
from nbsolve.strategies.drafts.prompts import reply_begun
from nbsolve.strategies.grafts import functions_of
from nbsolve.strategies.mutations.site import Site
from nbsolve.strategies.samples import Sampler
from nbsolve.syntax import lines_of, parse, shared_start

_MAX_RATED, _MAX_CHARACTERS = 10, 12_000


@dataclass(frozen=True)
class _Change:
    """A function before and after, as far as the line after the last that differs: later ones say little."""

    function: str
    before: str
    after: str


def reliefs(run: Run, originals: Mapping[str, str]) -> dict[str, float]:
    """By how many nats the first versions of files each surprise the model less than their originals, in one call."""
    assert run.model
    first = list(originals.items())[:_MAX_RATED]
    changes = {version: change for version, source in first if (change := _change(source, version))}
    while changes and _size(request := _request(list(changes.values()))) > _MAX_CHARACTERS:
        changes.popitem()
    if len(changes) < 2:
        return {}
    try:
        replies = Sampler(run, Meter(run, run.model)).replies(request, {"code": request.start})
    except OutOfBudget:
        return {}  # a request for samples may still fit
    run.mark("model", "activated")
    texts = (request.start + ending for ending in request.rated)
    surprise = {text: reply.surprise or 0 for text, reply in zip(texts, replies, strict=True)}
    return {version: surprise[change.before] - surprise[change.after] for version, change in changes.items()}


def _change(source: str, version: str) -> _Change | None:
    """None unless it is all inside one function."""
    try:
        functions = functions_of(parse(source))
    except SyntaxError:  # that was the fault, or it is not Python
        return None
    old, new = lines_of(source), lines_of(version)
    first, last = shared_start(old, new) + 1, len(old) - shared_start(old[::-1], new[::-1])
    growth = len(new) - len(old)
    for name, node in functions.items():
        end = node.end_lineno or node.lineno
        if node.lineno <= first <= end + 1 and last <= end:
            site, end = Site(source, name), min(end, max(first, last) + 1)
            before, after = old[node.lineno - 1 : end], new[node.lineno - 1 : end + growth]
            return _Change(node.name, reply_begun(site, "".join(before)), reply_begun(site, "".join(after)))
    return None


def _request(changes: Sequence[_Change]) -> Request:
    texts = sorted({text for change in changes for text in (change.before, change.after)})
    first, last = lines_of(texts[0]), lines_of(texts[-1])
    start = "".join(
        first[: shared_start(first, last)]
    )  # whole lines, so that no secret is cut and goes unhidden
    asked = Message("user", f"Write the Python function `{changes[0].function}`.")
    return Request((asked,), max_tokens=0, start=start, rated=tuple(text[len(start) :] for text in texts))


def _size(request: Request) -> int:
    return len(request.start) + sum(map(len, request.rated))
