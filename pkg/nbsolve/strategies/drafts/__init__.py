"""Asks a small model for new versions of one function, and puts its replies into the file."""

from nbsolve.strategies.drafts.merge import with_function
from nbsolve.strategies.drafts.prompts import draft_request, drafted_code

__all__ = ["draft_request", "drafted_code", "with_function"]
