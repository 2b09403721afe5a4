"""Keeps a project's files from standing in for the modules that nbsolve and its libraries import.

A kernel has its folder on `sys.path`, ahead of the libraries. So a project's `yaml.py` would run in the process that
holds the keys, as would its `brotli.py` when httpx looks whether that is installed. The user's own imports go on as
before, also those of a tool that nbsolve calls.
"""

import os
import sys
from collections.abc import Sequence
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import FrameType

_LOOKING = ("importlib.util", "find_spec")
_admitted: set[str] = set()


def guard_imports() -> None:
    if _Guard not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Guard)


def admit(package: str) -> None:
    """Lets nbsolve import this from the project, which the user has trusted."""
    _admitted.add(package)


def library_path() -> list[str]:
    """`sys.path` without the project's folders."""
    return _divided(sys.path, 0)[1]


class _Guard:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        # A plain package has a list, and lies in one place. A namespace package has a part in each folder.
        if isinstance(path, list) or name.partition(".")[0] in _admitted:
            return None
        project, libraries = _divided(sys.path if path is None else path, name.count("."))
        if not (PathFinder.find_spec(name, project) and _is_for_nbsolve(sys._getframe(1))):
            return None
        later = sys.meta_path[sys.meta_path.index(PathFinder) + 1 :]  # those of editable installs
        others = (finder.find_spec(name, path) for finder in later)
        if spec := PathFinder.find_spec(name, libraries) or next(filter(None, others), None):
            return spec
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def _divided(path: Sequence[str], depth: int) -> tuple[list[str], list[str]]:
    """The project's entries, and the rest. Each lies `depth` packages below an entry of `sys.path`."""
    try:
        here = os.getcwd()  # noqa: PTH109
    except OSError:  # it has been deleted
        here = ""
    entries = [entry for entry in path if isinstance(entry, str)]
    project = [entry for entry in entries if _is_projects(entry, depth, here)]
    return project, [entry for entry in entries if entry not in project]


@lru_cache(maxsize=256)
def _is_projects(entry: str, depth: int, here: str) -> bool:
    """A relative folder, the current one or one above it, unless Python or its packages are installed there."""
    folder = Path(os.path.normpath(Path(entry, *[os.pardir] * depth)))
    installed = folder in (Path(os.__file__).parent, Path(__file__).parents[1])
    if installed or folder.name in ("site-packages", "dist-packages"):
        return False
    return not folder.is_absolute() or Path(here).is_relative_to(os.path.realpath(folder))


def _is_for_nbsolve(frame: FrameType | None) -> bool:
    """Whether nbsolve's code is nearer on the stack than the user's. Asking where a module is runs none of it."""
    own, libraries = Path(__file__).parent, library_path()
    while frame:
        file, module = Path(frame.f_code.co_filename), frame.f_globals.get("__name__")
        if file.is_relative_to(own):
            return not file.is_relative_to(own / "trial")  # that runs the project's code, in the sandbox
        is_library = file.name.startswith("<") or any(map(file.is_relative_to, libraries))
        if not is_library or module == "__main__" or (module, frame.f_code.co_name) == _LOOKING:
            return False
        frame = frame.f_back
    return False
