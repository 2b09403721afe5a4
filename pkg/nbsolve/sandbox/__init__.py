"""Runs commands under limits, and says which guarantees really hold."""

from nbsolve.sandbox.base import Sandbox
from nbsolve.sandbox.credentials import is_secret
from nbsolve.sandbox.detection import detect
from nbsolve.sandbox.policy import Policy
from nbsolve.sandbox.process import Completed, Process
from nbsolve.sandbox.python import Python

__all__ = ["Completed", "Policy", "Process", "Python", "Sandbox", "detect", "is_secret"]
