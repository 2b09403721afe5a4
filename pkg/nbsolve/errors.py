"""Every error that nbsolve raises on purpose. Each message is one line that a user can act on.

NbsolveError
├── UsageError      a wrong option, path or setting
├── Conflict        a file or cell changed since it was read
├── ModelError      the model could not be reached, or its reply cannot be used
├── SandboxError    the sandbox could not start
├── PackError       a pack's own code is at fault
├── ToolError       an action of the model's was refused; the model is told why
├── OutOfBudget
├── Cancelled
├── Paused
└── NeedsInput      a question that only the user can answer
"""

from typing import Any


class NbsolveError(Exception):
    pass


class UsageError(NbsolveError):
    pass


class Conflict(NbsolveError):
    pass


class ModelError(NbsolveError):
    pass


class SandboxError(NbsolveError):
    pass


class PackError(NbsolveError):
    pass


class ToolError(NbsolveError):
    pass


class OutOfBudget(NbsolveError):
    pass


class Cancelled(NbsolveError):
    pass


class Paused(NbsolveError):
    pass


class NeedsInput(NbsolveError):
    def __init__(self, question: dict[str, Any]) -> None:
        super().__init__(question["text"])
        self.question = question
