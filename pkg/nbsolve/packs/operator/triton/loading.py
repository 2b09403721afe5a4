"""Turns Triton source into a callable."""

import hashlib
import linecache
from collections.abc import Callable
from types import ModuleType
from typing import Any

from nbsolve.errors import NbsolveError

from ..compiler import Source


class KernelFault(NbsolveError):
    """The source does not compile, or a kernel did something that would be an error or a race on a GPU."""


def load(source: Source | str, name: str) -> Callable[..., Any]:
    text = source if isinstance(source, str) else source.text
    module = ModuleType(f"kernels_{hashlib.sha256(text.encode()).hexdigest()[:16]}")
    file = f"/{module.__name__}.py"
    linecache.cache[file] = (
        len(text),
        None,
        text.splitlines(keepends=True),
        file,
    )  # triton.jit reads the source
    exec(compile(text, file, "exec"), vars(module))
    if not callable(function := getattr(module, name, None)):
        raise KernelFault(f"the source defines no function called {name}")
    return function  # type: ignore[no-any-return]
