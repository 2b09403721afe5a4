"""Tensors as the bytes under them."""

import ctypes
import sys
from collections.abc import Sequence

import torch
from torch import Tensor

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """Or glibc gives each large tensor new pages, and faulting them in takes longer than the maths."""
    if sys.platform == "linux":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def raw(tensor: Tensor) -> Tensor:
    """All of the tensor's storage, gaps between strides included, as a view of bytes."""
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def buffer(tensor: Tensor) -> memoryview:
    """A CPU tensor's storage, valid while the tensor lives."""
    storage = tensor.untyped_storage()
    return memoryview((ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr())).cast("B")


def copied(tensor: Tensor, device: str | None = None) -> Tensor:
    """Unlike `clone`, with the same strides whatever they are."""
    memory = raw(tensor).to(device or tensor.device, copy=True)
    blank = torch.empty(0, dtype=tensor.dtype, device=memory.device)
    return blank.set_(memory.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())


def same_bits(one: Tensor, other: Tensor) -> bool:
    here, there = raw(one), raw(other).to(one.device)
    if len(here) == len(there) and len(here) % 8 == 0 and len(here):  # eight times fewer to compare
        here, there = here.view(torch.int64), there.view(torch.int64)
    return torch.equal(here, there)


def overlap(one: Tensor, other: Tensor) -> bool:
    here, there = one.untyped_storage(), other.untyped_storage()
    end = min(here.data_ptr() + here.nbytes(), there.data_ptr() + there.nbytes())
    return max(here.data_ptr(), there.data_ptr()) < end


def aliases(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> list[str]:
    return [
        f"output {number} shares memory with {kind} {place}"
        for number, output in enumerate(outputs)
        for kind, others in (("input", inputs), ("output", outputs[:number]))
        for place, other in enumerate(others)
        if overlap(output, other)
    ]
