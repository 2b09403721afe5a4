"""Packs, and the rules that route a task to one."""

from nbsolve.packs.pack import GENERAL, Pack, check_for
from nbsolve.packs.routing import route

__all__ = ["GENERAL", "Pack", "check_for", "route"]
