"""Tensors as the bytes under them."""

import torch
from torch import Tensor


def raw(tensor: Tensor) -> Tensor:
    """All of the tensor's storage, gaps between strides included, as a view of bytes."""
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def copied(tensor: Tensor) -> Tensor:
    """Unlike `clone`, with the same strides whatever they are."""
    memory = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
    return memory.set_(
        tensor.untyped_storage().clone(), tensor.storage_offset(), tensor.shape, tensor.stride()
    )


def same_bits(one: Tensor, other: Tensor) -> bool:
    return torch.equal(raw(one), raw(other))
