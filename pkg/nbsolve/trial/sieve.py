"""Screens many small variants of one function, at a fork each. Whatever survives still faces the real check."""

from __future__ import annotations

import gc
import os
import time
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

from nbsolve.trial.forks import forked


class Sieve:
    def __init__(self, order: dict[str, Any]) -> None:
        self.alive = list(range(len(order["splices"])))
        self._order = order
        self._deadline = time.monotonic() + order["seconds"]

    def source(self, index: int) -> str:
        start, end, text = self._order["splices"][index]
        return str(self._order["source"][:start] + text + self._order["source"][end:])

    def keep(self, test: Callable[[str], object]) -> None:
        """Keep the variants for whose source `test` returns."""

        def survives(index: int) -> bool:
            return forked(lambda send: test(self.source(index)), self._order["each"])[0]

        # A second test is run on the few that are left, even when the first used all of the time.
        first = len(self.alive) == len(self._order["splices"])
        self.alive = [
            i for i in self.alive if not (first and time.monotonic() > self._deadline) and survives(i)
        ]

    def keep_swapped(self, test: Callable[[], object]) -> None:
        """The same, for a module that is already imported: its functions' code is replaced in place."""
        filename = self._order["file"]
        original = list(_codes(compile(self._order["source"], filename, "exec", dont_inherit=True)))
        loaded = [item for item in gc.get_objects() if type(item) is FunctionType]
        functions = [
            (f, original.index(f.__code__))
            for f in loaded
            if f.__code__ in original and os.path.realpath(f.__code__.co_filename) == filename
        ]

        def swapped(source: str) -> None:
            variants = list(_codes(compile(source, filename, "exec", dont_inherit=True)))
            for function, index in functions:
                name = original[index].co_name
                nth = [code.co_name for code in original[:index]].count(name)
                variant = [code for code in variants if code.co_name == name][nth : nth + 1]
                if variant and variant[0].co_freevars == function.__code__.co_freevars:
                    function.__code__ = variant[0]
            test()

        self.keep(swapped)


def _codes(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _codes(constant)
