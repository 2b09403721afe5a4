"""The code that runs inside the sandbox, in the user's own Python (3.9 or newer), on the standard library alone.

A job is a module with `run(job) -> report`. Both are JSON.
"""
