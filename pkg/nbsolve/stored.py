"""The part of the API that finds sessions. It loads nothing that a run needs, so `show` and `apply` start quickly."""

import os
from collections import deque
from contextlib import suppress

from nbsolve import places
from nbsolve.errors import UsageError
from nbsolve.result import Result
from nbsolve.store import Age, Session, Store

NEWEST: deque[Result] = deque(maxlen=1)


def last() -> Result:
    """The newest result in this process."""
    if not NEWEST:
        raise UsageError("Nothing has been solved in this process yet.")
    return NEWEST[0]


def session(name: str) -> Result:
    """A stored session, by its name, its id, or a start or end of that. Its evidence is reviewed, not rerun."""
    result = opened(name)
    result.review()
    return result


def sessions(
    *,
    status: str | None = None,
    workspace: str | os.PathLike[str] | None = None,
    match: str = "",
    since: Age | None = None,
    limit: int | None = None,
) -> list[Result]:
    """The sessions of all workspaces, newest first. `match` is text in the name or goal; `since` is an age."""
    store, found = Store(places.home()), []
    for row in store.matching(status, workspace, match, since, limit):
        with suppress(UsageError):  # it has been deleted or damaged since
            found.append(Result(Session(store.folder / row["session"])))
    return found


def clean(older_than: Age, *, dry_run: bool = False) -> list[str]:
    """Delete the sessions that have been idle for an age such as "30d", but none that runs or has a name."""
    return Store(places.home()).clean(older_than, dry_run)


def opened(result: Result | str) -> Result:
    if not isinstance(result, str):
        return result
    log = Store(places.home()).open(result)
    if NEWEST and NEWEST[0].session == log.id and NEWEST[0].live:
        NEWEST[0].log.follow()
        return NEWEST[0]
    return Result(log)
