"""Requests that a small model can answer: short, and with the reply begun for it."""

from collections.abc import Sequence

from nbsolve.models.protocol import Message, Request
from nbsolve.strategies.agreement import Reading
from nbsolve.strategies.drafts.merge import head_of
from nbsolve.strategies.mutations.site import Site


def draft_request(
    goal: str, source: str, function: str, failure: str, drawn: int, readings: Sequence[Reading]
) -> Request:
    """The next batch of samples, after `drawn` of them."""
    site = Site(source, function)
    text = f"Write this Python function.\n```python\n{head_of(site)}```"
    if drawn // 4 % 2:
        text = f"{goal}\n```python\n{site.text(site.function)}\n```\nIt fails:\n{failure}"
    start = f"```python\n{head_of(site)}"
    return Request((Message("user", text),), 300, samples=4, temperature=0.8, start=start, stop=("```",))
