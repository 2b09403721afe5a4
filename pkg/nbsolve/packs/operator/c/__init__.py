"""The CPU back end: C with SIMD and threads, inside a Python module that compiles it on first use."""

from .module import emit
from .schedule import Schedule
from .search import schedules

__all__ = ["Schedule", "emit", "schedules"]
