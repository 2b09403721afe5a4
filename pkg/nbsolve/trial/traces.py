"""Whether code has left a trace in the project's data, which would mislead the next run in this process."""

from __future__ import annotations

import io
import os
import pickle
import sys
from types import FunctionType, ModuleType
from typing import Any

_MAX_BYTES = 64_000  # more would take longer to compare than a new process takes to start


class Traces:
    """Watches the modules that are loaded from `folder`, and some `more` objects."""

    def __init__(self, folder: str, more: object) -> None:
        self._folder, self._more = os.path.join(folder, ""), more
        self._loaded = 0
        self._own: dict[str, ModuleType] = {}
        self._before = self._state()

    def are_possible(self) -> bool:
        return self._before is None or self._state() != self._before

    def _state(self) -> bytes | None:
        """None if the data is large, or cannot be seen into."""
        if self._loaded != len(sys.modules):
            self._loaded = len(sys.modules)
            self._own = {name: module for name, module in list(sys.modules.items()) if self._holds(module)}
            self._own.pop("__main__", None)  # a script gets a new one for each run
        file = _Bounded()
        try:
            data = [_data_of(module) for module in self._own.values()]
            _Describer(file, {*self._own, "__main__"}).dump([sys.argv, os.getcwd(), self._more, data])
        except Exception:
            return None
        return file.getvalue()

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
        if isinstance(item, (ModuleType, property, staticmethod, classmethod)):
            return str, ()
        if not callable(item) or getattr(item, "__module__", None) not in self._own:
            return NotImplemented
        if hasattr(item, "cache_info"):
            return str, (), tuple(item.cache_info())
        if isinstance(item, FunctionType):
            enclosed = [cell.cell_contents for cell in item.__closure__ or ()]
            return str, (), (item.__defaults__, item.__kwdefaults__, enclosed, vars(item))
        if isinstance(item, type):
            return str, (), (_data_of(item), vars(item).get("__init__"))
        return NotImplemented


def _data_of(owner: object) -> dict[str, object]:
    return {name: value for name, value in vars(owner).items() if not name.endswith("__")}
