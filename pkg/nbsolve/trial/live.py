"""Rebuilds a kernel's variables inside a trial."""

from __future__ import annotations

import functools
import importlib
import mmap
import os
import pickle
import sys
from types import ModuleType
from typing import Any


@functools.lru_cache
def trial_namespace() -> dict[str, Any]:
    main = sys.modules["__main__"] = ModuleType("__main__")
    return vars(main)


def load(saved: dict[str, Any]) -> None:
    namespace = trial_namespace()
    for name in saved["submodules"]:
        importlib.import_module(name)
    namespace.update({name: importlib.import_module(module) for name, module in saved["modules"].items()})
    buffers = []
    if saved["spans"]:
        with open(os.path.join(saved["folder"], "buffers"), "rb") as file:
            # Copy-on-write: a trial pays only for the pages that it changes.
            mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        buffers = [mapped[start : start + size] for start, size in saved["spans"]]
    with open(os.path.join(saved["folder"], "variables"), "rb") as file:
        unpickler = pickle.Unpickler(file, buffers=buffers)
        namespace.update([unpickler.load() for _ in range(saved["count"])])
    with open(os.path.join(saved["folder"], "random"), "rb") as file:
        for name, state in pickle.load(file).items():
            if name.partition(".")[0] in sys.modules:  # so that a seed that the user set holds here too
                module = importlib.import_module(name)
                (getattr(module, "setstate", None) or module.set_state)(pickle.loads(state))
