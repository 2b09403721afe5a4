"""Sessions on disk, in the user's data folder."""

from nbsolve.store.session import Session, Unsaved, write_whole
from nbsolve.store.store import Age, Store

__all__ = ["Age", "Session", "Store", "Unsaved", "write_whole"]
