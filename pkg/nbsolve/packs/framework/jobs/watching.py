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


def leaves(losses: list[torch.Tensor]) -> list[torch.Tensor]:
    """The tensors that a backward pass gives gradients to."""
    pending, seen = [loss.grad_fn for loss in losses], {}
    while pending:
        if (node := pending.pop()) and node not in seen:
            seen[node] = getattr(node, "variable", None)
            pending += [earlier for earlier, _ in node.next_functions]
    return [leaf for _, leaf in tensors(list(seen.values()))]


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
        self._outermost(torch.nn.Module, "__call__", self._called)
        self._outermost(torch.autograd, "backward", self._differentiated)

    def after_forward(self, module: torch.nn.Module, inputs: object, outputs: object) -> None:
        """For each outermost module that is called while gradients are recorded."""
        raise NotImplementedError

    def after_backward(self, losses: list[torch.Tensor]) -> None:
        pass

    def before_step(self, optimiser: Optimizer) -> None:
        raise NotImplementedError

    def after_step(self, optimiser: Optimizer) -> None:
        raise NotImplementedError

    def _outermost(self, owner: object, name: str, listener: Callable[..., None]) -> None:
        """A model calls its parts, and a backward pass calls again those whose activations were not kept."""
        original = getattr(owner, name)

        @wraps(original)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            self._depth += 1
            try:
                result = original(*arguments, **keywords)
            finally:
                self._depth -= 1
            if not self._depth:
                listener(arguments, keywords, result)
            return result

        setattr(owner, name, watched)

    def _called(self, arguments: tuple[Any, ...], keywords: object, result: object) -> None:
        if torch.is_grad_enabled():
            self.after_forward(arguments[0], (arguments[1:], keywords), result)

    def _differentiated(self, arguments: tuple[Any, ...], keywords: Mapping[str, Any], _: object) -> None:
        self.after_backward([loss for _, loss in tensors(arguments[:1] or keywords.get("tensors"))])
