"""The plots that checks have drawn."""

import json
from contextlib import suppress

from nbsolve.errors import UsageError
from nbsolve.events import Json
from nbsolve.store import Session


def plots(log: Session, hidden: bool = True) -> list[Json]:
    """Of the verdicts that the card shows, as plotly's own dicts."""
    found: list[Json] = []
    for check in (log.state.proposal or {}).get("checks", log.state.checks):
        with suppress(UsageError, OSError):  # a plot is no evidence, so a lost one is only left out
            if check.get("plots") and (hidden or not check["hidden"]):
                found += json.loads(log.blob(check["plots"]))
    return found
