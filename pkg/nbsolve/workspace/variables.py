"""Copies of a kernel's variables, for trials. The kernel is never forked: a child shares its files and locks."""

import pickle
import shutil
import sys
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import IO, Any

import cloudpickle

from nbsolve.errors import NbsolveError
from nbsolve.events import Json
from nbsolve.trial.live import trial_namespace

_OUT_OF_BAND_BYTES = 1 << 16
_ALIGNMENT = 64
_SHELLS_OWN = ("get_ipython", "open", "exit", "quit")


class Uncopyable(NbsolveError):
    variable = ""


class Handed(dict[str, object]):
    """A namespace in a worker: stand-ins, with what the kernel said of the real values and its copy of them.

    Only trials unpickle that copy, so the user's modules are never imported outside the sandbox.
    """

    failure: Json  # as from `examine`
    schemas: list[str]  # without examples, and with them
    saved: Json  # as from `Variables.export`
    copied: list[str]  # in the order of the pickle
    refusals: dict[str, str]

    def export(self, names: Collection[str], attributes: Collection[str], folder: Path) -> Json:
        modules = {name: value.__name__ for name in names if isinstance(value := self.get(name), ModuleType)}
        wanted = sorted(self.keys() & names - modules.keys())
        for name in wanted:
            if name not in self.copied:
                unasked = f"`{name}` was not handed over by the kernel: name it in the goal."
                raise Uncopyable(self.refusals.get(name, unasked))
        if self.saved["folder"] != str(folder):
            folder.mkdir(exist_ok=True)
            for file in Path(self.saved["folder"]).iterdir():
                shutil.move(file, folder)
            self.saved["folder"] = str(folder)
        return self.saved | {
            "count": 1 + max(map(self.copied.index, wanted), default=-1),
            "modules": modules,
            "submodules": _reached(modules.values(), attributes, set(self.saved["submodules"])),
        }


def _reached(modules: Iterable[str], attributes: Collection[str], loaded: Container[str]) -> list[str]:
    """After `import a.b.c`, the variable is `a`, and importing that alone may not bring the others."""
    names = [f"{module}.{attribute}" for module in modules for attribute in dict.fromkeys(attributes)]
    found = [name for name in names if name in loaded]
    return found and found + _reached(found, attributes, loaded)


def is_the_shells(name: str, value: object) -> bool:
    return name in _SHELLS_OWN and callable(value)


class _KernelGlobals(dict[str, Any]):
    """Stands for the kernel's namespace in a pickle, so that copied functions see the trial's variables."""

    def __reduce__(self) -> tuple[Any, ...]:
        return trial_namespace, ()


class Variables:
    def __init__(self, namespace: Mapping[str, object], folder: Path) -> None:
        self._namespace = namespace
        self._folder = folder
        self.saved: list[str] | None = None
        self._spans: list[tuple[int, int]] = []
        self._modules: dict[str, str] = {}

    def export(self, names: Collection[str] = (), attributes: Collection[str] = ()) -> Json:
        """What `trial.live.load` needs to rebuild these variables and all earlier ones. Raises Uncopyable."""
        if isinstance(self._namespace, Handed):
            return self._namespace.export(names, attributes, self._folder)
        values = {name: self._namespace[name] for name in names if name in self._namespace}
        values = {name: value for name, value in values.items() if not is_the_shells(name, value)}
        self._modules |= {
            name: value.__name__ for name, value in values.items() if isinstance(value, ModuleType)
        }
        wanted = [name for name in values if name not in self._modules and name not in (self.saved or ())]
        if self.saved is None or wanted:
            # One pickle for all, so that two names for one object stay one object.
            self._save([*(self.saved or ()), *wanted])
        submodules = _reached(self._modules.values(), attributes, sys.modules)
        generators = {"random": "getstate", "numpy.random": "get_state"}
        states = {
            name: getattr(sys.modules[name], get)() for name, get in generators.items() if name in sys.modules
        }
        (self._folder / "random").write_bytes(
            pickle.dumps({name: pickle.dumps(state) for name, state in states.items()})
        )
        files = {"folder": str(self._folder), "count": len(self.saved or ()), "spans": self._spans}
        return {**files, "modules": self._modules, "submodules": submodules}

    def _save(self, names: Sequence[str]) -> None:
        self.saved, self._spans = None, []
        self._folder.mkdir(exist_ok=True)
        files, name = (self._folder / "variables", self._folder / "buffers"), None
        try:
            with files[0].open("wb") as stream, files[1].open("wb") as buffers:
                pickler = cloudpickle.Pickler(stream, 5, partial(self._set_aside, buffers))
                pickler.globals_ref[id(self._namespace)] = _KernelGlobals(__name__="__main__")
                for name in names:  # the pickler's memo lasts from one dump to the next
                    pickler.dump((name, self._namespace[name]))
        except Exception as error:
            for file in files:  # they may have filled the disk
                file.unlink(missing_ok=True)
            if name is None:
                raise
            kind = type(self._namespace[name])
            called = f"{kind.__module__}.{kind.__name__}".removeprefix("builtins.")
            refusal = Uncopyable(f"`{name}` ({called}) cannot be copied into the sandbox: {error}")
            refusal.variable = name
            raise refusal from None
        self.saved = list(names)

    def _set_aside(self, buffers: IO[bytes], buffer: pickle.PickleBuffer) -> bool:
        raw = buffer.raw()
        if raw.nbytes < _OUT_OF_BAND_BYTES:
            return True
        buffers.write(bytes(-buffers.tell() % _ALIGNMENT))
        self._spans.append((buffers.tell(), raw.nbytes))
        buffers.write(raw)
        return False
