"""Runs jobs, each in a process of its own with a hard time limit, on this machine or on a Dask cluster."""

from nbsolve.pool.job import Job, allow
from nbsolve.pool.pools import Submit, as_they_end, open_pool, validate_pool

__all__ = ["Job", "Submit", "allow", "as_they_end", "open_pool", "validate_pool"]
