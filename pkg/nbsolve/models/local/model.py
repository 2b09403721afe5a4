"""The embedded model behind the Model protocol. Heavy libraries load on first use."""

import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nbsolve.errors import ModelError, NbsolveError
from nbsolve.models.counting import estimate
from nbsolve.models.local import CONTEXT
from nbsolve.models.local.install import install, locate, locked
from nbsolve.models.local.shape import Shape
from nbsolve.models.protocol import Count, Progress, Record, Request, Response
from nbsolve.models.waiting import TICK, watch

if TYPE_CHECKING:
    from nbsolve.models.local.chat import Chat
    from nbsolve.models.local.network import Network

_MEMORY_A_BYTE = 1.4  # of the weights, with the cache of a usual request

# The process keeps one network loaded, and it serves one request at a time.
_loaded: "dict[Path, Network]" = {}
_turn = threading.Lock()


class LocalModel:
    def __init__(self, name: str, home: Path, overrides: Mapping[str, Any]) -> None:
        self._source, self._folder = locate(name, home)
        self._name, self._home, self._overrides = f"local:{name}", home, overrides
        self._requests = 0

    @property
    def record(self) -> Record:
        context = Shape.read(self._folder).context if self._folder.exists() else CONTEXT
        free = Record(self._name, context, native_tools=False, batch=4, input_price=0, output_price=0)
        return replace(free, continues=True, rates=True, **self._overrides)

    def count(self, text: str) -> Count:
        if not self._folder.exists():
            return estimate(text)
        return Count(len(_chat(self._folder).encode(text)), "tokenizer")

    def complete(self, request: Request, progress: Progress) -> Response:
        if request.tools:
            raise ModelError(f"{self._name} has no native tool calls: set native_tools to false")
        install(self._source, self._folder, progress)  # a first download is not held to the deadline
        self._requests += 1
        seed = (self._overrides.get("seed", 0) << 32) + self._requests
        return watch(partial(self._generate, request, seed), progress, request.seconds)

    def _generate(self, request: Request, seed: int, report: Progress) -> Response:
        from numpy.random import default_rng

        from nbsolve.models.local.generate import generate
        from nbsolve.models.local.rate import rate

        with _turn:
            try:
                if self._folder not in _loaded:
                    _loaded.clear()
                    _loaded[self._folder] = _load(self._folder, self._home, report)
                network, chat = _loaded[self._folder], _chat(self._folder)
                if request.rated:
                    return rate(network, chat, request, report)
                return generate(network, chat, request, default_rng(seed), report)
            except NbsolveError:
                raise
            except Exception as error:  # onnxruntime's errors share no narrower base
                _loaded.clear()
                reason = " ".join(str(error).split()) or type(error).__name__
                raise ModelError(f"{self._name} failed to run from {self._folder}: {reason}") from error


def _load(folder: Path, home: Path, report: Progress) -> "Network":
    """One process at a time, and only into free memory: Linux kills a process, perhaps a kernel, to make room."""
    import psutil

    from nbsolve.models.local.network import Network

    needed = (folder / "weights.bin").stat().st_size * _MEMORY_A_BYTE
    with locked(home / "loading", report):
        while psutil.LINUX and psutil.virtual_memory().available + psutil.swap_memory().free < needed:
            report(f"waiting for {needed / 1e9:.1f} GB of free memory", None)
            time.sleep(TICK)
        report("loading", None)
        return Network(folder)


@lru_cache(maxsize=1)
def _chat(folder: Path) -> "Chat":
    from nbsolve.models.local.chat import Chat

    return Chat(folder)
