"""Tests a model's settings."""

import time
from pathlib import Path

from nbsolve.errors import NbsolveError
from nbsolve.models.ledger import Ledger
from nbsolve.models.protocol import Message, Model, Request

_SECONDS = 120  # a server may have to load the model first
_TOOL = {"name": "note", "description": "Keep a note.", "parameters": {"type": "object", "properties": {}}}
_GREETING = Message("user", "Call the tool note, if you have it. Else say OK.")
_MOST_SENT, _REPLY = 600, 32  # tokens; a service adds its own words about tools


def probe(model: Model, home: Path, cap: float | None = None) -> tuple[bool, str]:
    """Whether one tiny request works, and a line that says so, or how to mend it. It is in the ledger."""
    record = model.record
    if record.continues and model.count("").method != "tokenizer":
        return True, f"{record.name} is not tested: its first use downloads it."
    # With a tool, since a server that has no parser for them refuses it or leaves it out.
    tools = (_TOOL,) if record.native_tools else ()
    request, began = (
        Request((_GREETING,), _REPLY + record.thinking, tools, seconds=_SECONDS),
        time.monotonic(),
    )
    try:
        reservation = Ledger(home).reserve("", record, _MOST_SENT, request.max_tokens, cap)
        used = reservation.spend(lambda: model.complete(request, lambda *_: None))
    except NbsolveError as error:
        return False, str(error)
    ignored = bool(tools) and used.replies[0].whole and not used.replies[0].message.calls
    remarks = [
        f"{record.name} answered in {time.monotonic() - began:.1f} s.",
        "It called no tool: if its server has no tool parser, set native_tools = false." if ignored else "",
        "It reports no usage, so tokens are estimated." if used.estimated else "",
        "It is unpriced." if used.dollars is None else "",
    ]
    return True, " ".join(filter(None, remarks))
