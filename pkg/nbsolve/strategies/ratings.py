"""A small model's opinion of small changes. A true fix makes code less surprising, and a lucky one more."""

from collections.abc import Sequence
from dataclasses import dataclass

from nbsolve.agent.meter import Meter
from nbsolve.agent.run import Run
from nbsolve.models import Message, Request
from nbsolve.strategies.drafts.prompts import reply_begun
from nbsolve.strategies.grafts import functions_of
from nbsolve.strategies.mutations.site import Site
from nbsolve.strategies.samples import Sampler
from nbsolve.syntax import lines_of, parse

_MAX_RATED, _MAX_CHARACTERS = 10, 12_000


@dataclass(frozen=True)
class _Change:
    """A function before and after, as far as the line after the last that differs: later ones say little."""

    function: str
    before: str
    after: str


def reliefs(run: Run, source: str, versions: Sequence[str]) -> dict[str, float]:
    """By how many nats the first versions of a file each surprise the model less than `source`. It is one call."""
    assert run.model
    changes = {each: change for each in versions[:_MAX_RATED] if (change := _change(source, each))}
    while changes and _size(request := _request(list(changes.values()))) > _MAX_CHARACTERS:
        changes.popitem()
    if len(changes) < 2:
        return {}
    run.mark("model", "activated")
    replies = Sampler(run, Meter(run, run.model)).replies(request, {"code": request.start})
    surprise = {reply.message.text: reply.surprise for reply in replies}
    return {
        version: surprise[change.before] - surprise[change.after]
        for version, change in changes.items()
        if {change.before, change.after} <= surprise.keys()  # an earlier run may have rated others
    }


def _change(source: str, version: str) -> _Change | None:
    """None unless it is all inside one function."""
    old, new = lines_of(source), lines_of(version)
    first, last, growth = _alike(old, new) + 1, len(old) - _alike(old[::-1], new[::-1]), len(new) - len(old)
    for name, node in functions_of(parse(source)).items():
        end = node.end_lineno or node.lineno
        if node.lineno <= first <= end + 1 and last <= end:
            site, end = Site(source, name), min(end, max(first, last) + 1)
            before, after = old[node.lineno - 1 : end], new[node.lineno - 1 : end + growth]
            return _Change(node.name, reply_begun(site, "".join(before)), reply_begun(site, "".join(after)))
    return None


def _alike(one: Sequence[str], other: Sequence[str]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _request(changes: Sequence[_Change]) -> Request:
    texts = sorted({text for change in changes for text in (change.before, change.after)})
    first, last = lines_of(texts[0]), lines_of(texts[-1])
    start = "".join(first[: _alike(first, last)])  # whole lines, so that no secret is cut and goes unhidden
    asked = Message("user", f"Write the Python function `{changes[0].function}`.")
    return Request((asked,), max_tokens=0, start=start, rated=tuple(text[len(start) :] for text in texts))


def _size(request: Request) -> int:
    return len(request.start) + sum(map(len, request.rated))
