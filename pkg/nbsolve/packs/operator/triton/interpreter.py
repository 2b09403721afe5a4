"""Runs Triton source on CPU tensors, and checks every access to memory. Its time says nothing about speed."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import MethodType, SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import triton.language as tl
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes
from triton.runtime import Autotuner, JITFunction
from triton.runtime import interpreter as stock

from ..compiler import Source
from . import numerics
from .ahead import first_configuration, root_cause
from .loading import KernelFault, load
from .memory import Allocations, Launch, elements


class Run:
    """What the kernels have done so far. Bytes are those asked for, as if there were no cache."""

    def __init__(self) -> None:
        self.launches = self.bytes_read = self.bytes_written = 0
        self._allocations = Allocations()
        self._functions: dict[Any, Any] = {}
        self._launch: Launch

    def check_written(self, result: Any) -> None:
        """Raises if a tensor in the result has an element that was allocated but never written."""
        for number, tensor in enumerate(pytree.tree_leaves(result)):
            written = self._allocations.written(tensor) if isinstance(tensor, torch.Tensor) else None
            if written is not None and (missing := int((~elements(written, tensor)).sum())):
                raise KernelFault(
                    f"{missing} of the {tensor.numel()} elements of output {number} were never written"
                )

    def _interpreted(self, kernel: Any) -> Any:
        if kernel.fn not in self._functions:
            self._functions[kernel.fn] = stock.FunctionRewriter(kernel.fn).rewrite_ast()
        return self._functions[kernel.fn]

    def _run(self, kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> None:
        if warmup:
            return
        named = [*zip(kernel.arg_names, args, strict=False), *kwargs.items()]
        tensors = [
            (name, each)
            for name, value in named
            for each in pytree.tree_leaves(value)
            if torch.is_tensor(each)
        ]
        self._launch = Launch(kernel.__name__, tensors, self._allocations)
        self.launches += 1
        # Patched for the whole launch, so that tl's own jit functions, which see only tl.core, can be called.
        language = stock._patch_lang(SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
        try:
            with _disable_current_modes(), np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                stock.GridExecutor(self._interpreted(kernel), kernel.arg_names, grid)(*args, **kwargs)
        except stock.InterpreterError as error:
            if isinstance(error.__cause__, KernelFault):
                raise error.__cause__ from None
            raise KernelFault(f"{kernel.__name__} failed: {root_cause(error)}") from error
        finally:
            language.restore()

    def _touch(self, action: str, pointers: Any, mask: Any) -> None:
        addresses, active = np.broadcast_arrays(
            pointers.data, True if mask is None else mask.data.astype(np.bool_)
        )
        addresses = addresses[active]
        builder = stock.interpreter_builder
        self._launch.touch(
            action, addresses, int(np.ravel_multi_index(builder.grid_idx, builder.grid_dim)) + 1
        )
        size = addresses.size * max(pointers.get_element_ty().primitive_bitwidth // 8, 1)
        if action != "writes":
            self.bytes_read += size
        if action != "reads":
            self.bytes_written += size

    def _patches(self) -> Iterator[tuple[Any, str, Any]]:
        builder = stock.interpreter_builder

        def read(original: Callable[..., Any], pointers: Any, mask: Any, other: Any, *rest: Any) -> Any:
            self._touch("reads", pointers, mask)
            loaded = original(pointers, mask, other, *rest)
            if other is None and loaded.dtype.is_floating():  # a masked lane is undefined: let any use show
                loaded.data[~mask.data.astype(np.bool_)] = 0xFFFF if numerics.is_bf16(loaded) else np.nan
            return loaded

        def write(original: Callable[..., Any], pointers: Any, value: Any, mask: Any, *rest: Any) -> Any:
            self._touch("writes", pointers, mask)
            return original(pointers, value, mask, *rest)

        def update(
            original: Callable[..., Any], op: Any, pointers: Any, value: Any, mask: Any, *rest: Any
        ) -> Any:
            self._touch("updates", pointers, mask)
            return original(op, pointers, value, mask, *rest)

        def swap(original: Callable[..., Any], pointers: Any, *rest: Any) -> Any:
            self._touch("updates", pointers, None)
            return original(pointers, *rest)

        hooks: dict[str, Callable[..., Any]] = {
            "masked_load": read,
            "masked_store": write,
            "atomic_rmw": update,
            "atomic_cas": swap,
        }
        for name, hook in hooks.items():
            yield builder, f"create_{name}", partial(hook, getattr(builder, f"create_{name}"))
        yield JITFunction, "run", lambda kernel, *args, **kwargs: self._run(kernel, *args, **kwargs)
        yield (
            JITFunction,
            "__call__",
            lambda kernel, *args, **kwargs: self._interpreted(kernel)(*args, **kwargs),
        )
        yield (
            JITFunction,
            "__get__",
            lambda kernel, tile, _=None: kernel if tile is None else MethodType(kernel, tile),
        )
        yield Autotuner, "run", first_configuration


@contextmanager
def interpreting() -> Iterator[Run]:
    """Inside, every `triton.jit` kernel is interpreted, whenever it was defined. One thread at a time.

    A launch raises `KernelFault` if it goes out of bounds, touches what another of its programs writes, or
    reads what was allocated inside the block and never written.
    """
    run = Run()
    with ExitStack() as stack:
        for owner, name, replacement in [*numerics.patches(), *run._patches()]:
            stack.enter_context(patch.object(owner, name, replacement, create=True))
        stack.enter_context(run._allocations)
        yield run


def interpret(source: Source | str, name: str, *arguments: torch.Tensor) -> tuple[Any, Run]:
    """Calls the source's function under `interpreting`, and checks that all of its result was written."""
    with interpreting() as run:
        result = load(source, name)(*arguments)
    run.check_written(result)
    return result, run
