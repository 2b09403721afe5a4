"""Sessions on disk, in the user's data folder."""

from nbsolve.store.session import Session, Store

__all__ = ["Session", "Store"]
