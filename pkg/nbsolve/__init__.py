"""A coding agent that lives in Jupyter and proves its work."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from nbsolve.api import answer, ask, check, fork, inspect, recheck, resume, solve, tune
    from nbsolve.benchmark import bench
    from nbsolve.errors import Conflict, NbsolveError, UsageError
    from nbsolve.index import repo_map, search
    from nbsolve.notebook import Notebook
    from nbsolve.plan import Plan
    from nbsolve.result import Result
    from nbsolve.stored import clean, last, session, sessions

__all__ = [
    "Conflict", "NbsolveError", "Notebook", "Plan", "Result", "UsageError",
    "answer", "ask", "bench", "check", "clean", "fork", "inspect", "last", "recheck", "repo_map", "resume", "search",
    "session", "sessions", "solve", "tune",
]  # fmt: skip

_HOMES = {
    "Conflict": "errors",
    "NbsolveError": "errors",
    "UsageError": "errors",
    "bench": "benchmark",
    "Notebook": "notebook",
    "repo_map": "index",
    "search": "index",
    "Plan": "plan",
    "Result": "result",
    **dict.fromkeys(("clean", "last", "session", "sessions"), "stored"),
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `%load_ext nbsolve` costs next to nothing.
    if name not in __all__:
        raise AttributeError(f"module 'nbsolve' has no attribute {name!r}")
    return getattr(_loaded(_HOMES.get(name, "api")), name)


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: "InteractiveShell") -> None:
    _loaded("ipython").load(shell)


def unload_ipython_extension(shell: "InteractiveShell") -> None:
    _loaded("ipython").unload(shell)


def _loaded(module: str) -> Any:
    import_module("nbsolve.shadows").guard_imports()
    return import_module(f"nbsolve.{module}")
