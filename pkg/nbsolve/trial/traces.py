"""Whether code has left a trace in the project's data, which would mislead the next run in this process."""

from __future__ import annotations

import io
import os
import pickle
import sys
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

from nbsolve.trial.forks import forked

_MAX_BYTES = 64_000  # more would take longer to compare than a new process takes to start
# The functions that tell what a library keeps for the whole process.
_KEPT = {
    "random": "getstate",
    "numpy.random": "get_state",
    "torch": "get_rng_state",
    "matplotlib.pyplot": "get_fignums",
}
_PICKLING = ("__getstate__", "__reduce__", "__reduce_ex__")


class Traces:
    """Watches the modules that are loaded from `folder`, and some `more` objects."""

    def __init__(self, folder: str, more: object, seconds: float) -> None:
        self._folder, self._more = os.path.join(folder, ""), more
        self._loaded = 0
        self._own: dict[str, ModuleType] = {}
        self._find_modules()
        # Pickling runs the objects' own code, which may change them or never end.
        _, self._before = forked(lambda send: send(self._digest()), seconds)

    def are_possible(self) -> bool:
        with suppress(Exception):
            return not self._before or self._before != [self._digest()]
        return True

    def _digest(self) -> str:
        """Raises if the data is large, or cannot be seen into."""
        self._find_modules()
        kept = [getattr(sys.modules[name], call)() for name, call in _KEPT.items() if name in sys.modules]
        process = sys.argv, os.getcwd(), dict(os.environ), kept
        data = [_data_of(module) for module in self._own.values()]
        file = _Bounded()
        _Describer(file, {*self._own, "__main__"}).dump([process, self._more, data])
        return str(hash(file.getvalue()))

    def _find_modules(self) -> None:
        if self._loaded != len(sys.modules):
            self._loaded = len(sys.modules)
            self._own = {name: module for name, module in list(sys.modules.items()) if self._holds(module)}
            self._own.pop("__main__", None)  # a script gets a new one for each run

    def _holds(self, module: object) -> bool:
        return type(module) is ModuleType and str(vars(module).get("__file__")).startswith(self._folder)


class _Bounded(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > _MAX_BYTES:
            raise OverflowError
        return super().write(data)


class _Describer(pickle.Pickler):
    """Pickle only names a function or a class. This adds what the project's own keep between calls."""

    def __init__(self, file: io.BytesIO, own: set[str]) -> None:
        super().__init__(file, protocol=5)
        self._own = own

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, ModuleType):
            return str, ()
        if isinstance(item, property):
            return str, (), (item.fget, item.fset)
        if isinstance(item, (staticmethod, classmethod)):
            return str, (), item.__func__
        if getattr(item, "__module__", None) not in self._own:
            return NotImplemented
        if hasattr(type(item), "cache_info"):
            return str, (), tuple(item.cache_info())
        if isinstance(item, FunctionType):
            enclosed = [cell.cell_contents for cell in item.__closure__ or ()]
            return str, (), (item.__defaults__, item.__kwdefaults__, enclosed, vars(item))
        if isinstance(item, type):
            return str, (), _data_of(item)
        kinds = (kind for kind in type(item).__mro__ if kind.__module__ in self._own)
        if any(name in vars(kind) for kind in kinds for name in _PICKLING):
            raise pickle.PicklingError("It may leave out what it keeps.")
        return NotImplemented


def _data_of(owner: object) -> dict[str, object]:
    return {name: value for name, value in vars(owner).items() if callable(value) or not name.endswith("__")}
