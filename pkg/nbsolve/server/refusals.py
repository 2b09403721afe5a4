"""The errors that only a server has, and the HTTP status of each error."""

from nbsolve.errors import Conflict, NbsolveError, Paused, UsageError
from nbsolve.hosts.root import Forbidden


class Missing(NbsolveError):
    pass


class Busy(NbsolveError):
    pass


def status_of(error: NbsolveError) -> int:
    statuses = {UsageError: 400, Forbidden: 403, Missing: 404, Conflict: 409, Paused: 409, Busy: 429}
    return next((status for kind, status in statuses.items() if isinstance(error, kind)), 500)
