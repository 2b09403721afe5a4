"""Runs jobs, each in a process of its own with a hard time limit, on this machine or on a Dask cluster."""

from nbsolve.pool.job import Job, extend
from nbsolve.pool.pools import Submit, as_they_end, open_pool, outcome_of

__all__ = ["Job", "Submit", "as_they_end", "extend", "open_pool", "outcome_of"]
