"""The one registry from an ATen op to its lowering."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import fx

from ..scalars import Operand
from ..tensors import Point, Tensor


@dataclass(frozen=True)
class Site:
    """The node that is being lowered. Shape, strides and dtype are those of its first result."""

    node: fx.Node
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    vendor: bool  # keep the vendor's matmul and convolution
    products: list[Tensor]  # where matmuls and convolutions are listed for fusion

    @property
    def written(self) -> bool:
        """Whether the user's code ran this very op, rather than one that decomposes into it."""
        return self.node.meta.get("written") is self.node.target

    def tensor(self, body: Callable[[Point], Operand]) -> Tensor:
        return Tensor(self.shape, self.dtype, body)


Lowering = TypeVar("Lowering", bound=Callable[..., Any])
LOWERINGS: dict[str, Callable[..., Any]] = {}


def lowers(ops: str) -> Callable[[Lowering], Lowering]:
    """Registers `lowering(site, *args, **kwargs)` for all overloads of the ops, which are ATen's unless qualified."""

    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update({op if "::" in op else f"aten::{op}": lowering for op in ops.split()})
        return lowering

    return register
