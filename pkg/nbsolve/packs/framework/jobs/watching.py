"""Sees the steps of a script that knows nothing of it, through PyTorch's own entry points."""

import importlib
import random
from collections.abc import Callable, Iterator, Mapping
from functools import cache, wraps
from typing import Any

import numpy
import torch
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook


@cache
def warm() -> None:
    """For the fork server. The first optimiser imports this, which takes as long as torch itself."""
    importlib.import_module("torch._dynamo")


def seed(value: int | None) -> None:
    """With None, the generators are as unpredictable as in a new process. A fork would inherit them."""
    random.seed(value)
    numpy.random.seed(value)
    torch.default_generator.manual_seed(random.getrandbits(63))


def tensors(value: object, name: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    """Those in nested containers, each with its path."""
    if isinstance(value, torch.Tensor):
        yield name, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from tensors(item, f"{name}[{key!r}]")
    elif isinstance(value, (list, tuple)):
        for index, item in enumerate(value):
            yield from tensors(item, f"{name}[{index}]")


def parameters(optimiser: Optimizer) -> list[torch.Tensor]:
    return [parameter for group in optimiser.param_groups for parameter in group["params"]]


def follow(owner: object, name: str, listener: Callable[..., object]) -> None:
    """Has `listener` called after each call of a function, with the same arguments."""
    original = getattr(owner, name)

    @wraps(original)
    def followed(*arguments: Any, **keywords: Any) -> Any:
        result = original(*arguments, **keywords)
        listener(*arguments, **keywords)
        return result

    setattr(owner, name, followed)


class Watcher:
    """A step is one call of an optimiser's `step`. Subclasses say what to note."""

    def __init__(self) -> None:
        self.loss = 0.0  # the sum of all that was differentiated since the last step
        self._depth = 0

    def install(self) -> None:
        torch.compiler.set_stance("force_eager")  # a compiled graph would hide the calls
        # Its wrapper stays, since that renames a checkpoint's keys. Only to import its own back end takes seconds.
        wrap = torch.compile
        vars(torch)["compile"] = lambda model=None, **_: (
            wrap(model, backend="eager") if model is not None else torch.compile
        )
        register_optimizer_step_pre_hook(lambda optimiser, *_: self.before_step(optimiser))
        register_optimizer_step_post_hook(lambda optimiser, *_: self.after_step(optimiser))
        follow(torch.autograd, "backward", self._note_loss)
        call = torch.nn.Module.__call__

        def watched(module: torch.nn.Module, /, *arguments: Any, **keywords: Any) -> Any:
            self._depth += 1
            try:
                result = call(module, *arguments, **keywords)
            finally:
                self._depth -= 1
            if not self._depth and torch.is_grad_enabled():
                self.after_forward(module, (arguments, keywords), result)
            return result

        torch.nn.Module.__call__ = watched  # type: ignore[method-assign]

    def after_forward(self, module: torch.nn.Module, inputs: object, outputs: object) -> None:
        """For each outermost module that is called while gradients are recorded."""
        raise NotImplementedError

    def before_step(self, optimiser: Optimizer) -> None:
        raise NotImplementedError

    def after_step(self, optimiser: Optimizer) -> None:
        raise NotImplementedError

    def _note_loss(self, losses: object, *_: object, **__: object) -> None:
        self.loss += sum(float(loss.detach()) for _, loss in tensors(losses) if loss.numel() == 1)
