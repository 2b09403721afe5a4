"""Copies a call for the sandbox. Tensors travel as their layout and a few of their values, so size costs nothing."""

import marshal
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from operator import getitem
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import torch

from nbsolve.packs import Python
from nbsolve.packs.operator.proof.inputs import sample, stand_in
from nbsolve.packs.operator.tuning.request import Request
from nbsolve.workspace.variables import Uncopyable

# A kernel that was applied earlier travels as its original.
_GUARDED = re.compile(r"tuned_\w+\.<locals>\.guarded")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if type(value) is CodeType:  # cloudpickle would drop its file's name, which a refusal needs
            return marshal.loads, (marshal.dumps(value),)
        if type(value) is FunctionType and _GUARDED.fullmatch(value.__code__.co_qualname):
            return getitem, ([vars(value)["__wrapped__"]], 0)
        if type(value) not in (torch.Tensor, torch.nn.Parameter) or value.layout != torch.strided:
            return super().reducer_override(value)
        layout = tuple(value.shape), value.stride(), value.dtype
        return stand_in, (
            *layout,
            type(value) is not torch.Tensor,
            [] if value.is_complex() else sample(value),
        )


def export(request: Request, path: Path) -> None:
    with ExitStack() as stack, path.open("wb") as stream:
        for module in _users_modules():
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            _Pickler(stream).dump((request.operator, request.inputs, dict(request.keywords)))
        except Exception as error:
            raise Uncopyable(f"`{request.name}` cannot be copied into the sandbox: {error}") from None


def _users_modules() -> Iterator[ModuleType]:
    """Their code goes as it is in memory: the file may have changed since, or may not be importable."""
    installed = tuple(str(path) for path in Python.current().runtime)
    skipped = {"__main__", "nbsolve", "torch", *sys.stdlib_module_names}
    skipped |= cloudpickle.list_registry_pickle_by_value()
    for name, module in list(sys.modules.items()):
        facts = vars(module) if type(module) is ModuleType else {}
        file = facts.get("__file__") or ""
        is_own = file.endswith(".py") and not file.startswith(installed) and facts.get("__name__") == name
        if is_own and not {name, name.partition(".")[0]} & skipped:
            yield module
