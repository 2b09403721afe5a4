"""Runs commands under limits, and says which guarantees really hold."""

from nbsolve.sandbox.base import Sandbox
from nbsolve.sandbox.credentials import is_secret
from nbsolve.sandbox.detection import detect, native
from nbsolve.sandbox.image import examined
from nbsolve.sandbox.policy import Policy
from nbsolve.sandbox.process import Completed, Process
from nbsolve.sandbox.python import Python
from nbsolve.sandbox.rules import Rules
from nbsolve.sandbox.scratch import scratch_folder
from nbsolve.sandbox.turns import turn

__all__ = [
    "Completed",
    "Policy",
    "Process",
    "Python",
    "Rules",
    "Sandbox",
    "detect",
    "examined",
    "is_secret",
    "native",
    "scratch_folder",
    "turn",
]
