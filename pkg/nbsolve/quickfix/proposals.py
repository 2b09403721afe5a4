"""Asks each kind of quick fix in turn."""

from collections.abc import Mapping

from nbsolve.quickfix.code import Fix
from nbsolve.quickfix.failure import Failure
from nbsolve.quickfix.keys import misspelt_keys


def propose(source: str, error: BaseException, filename: str, namespace: Mapping[str, object]) -> list[Fix]:
    try:
        return list(misspelt_keys(Failure(source, error, filename, namespace)))
    except Exception:
        return []
