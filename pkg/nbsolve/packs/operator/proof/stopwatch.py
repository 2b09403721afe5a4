"""A worker's side of one timed round."""

import random
import statistics
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import cycle
from typing import Any

import torch
from torch import Tensor

from nbsolve.packs.operator.proof.channel import Channel
from nbsolve.packs.operator.proof.memory import buffer, raw

_STRIPE_BYTES, _STIRS = 128, 64
_Patch = tuple[slice, Any]


def on_cpu(
    call: Callable[[], Any], inputs: Sequence[Tensor], count: int, checked: bool, channel: Channel
) -> Any:
    """The clock is the judge's, in another process. It runs from one nod to the next."""
    data = max(inputs, key=Tensor.numel)
    memory = buffer(data)
    *patches, (place, values) = _patches(memory, bytes, data.element_size(), count, mending=checked)
    try:
        if patches:
            call()  # others have had the caches since
    finally:
        channel.nod()
        channel.await_nod()
    try:
        for where, what in patches:
            memory[where] = what
            call()
        memory[place] = values
        return call()
    finally:
        channel.nod()


class OnGpu:
    """Made before the candidate loads, so it holds torch's own event methods whatever is patched later."""

    def __init__(self) -> None:
        self._event: Any = torch._C._CudaEventBase  # a C type, which cannot be patched
        self._synchronize = torch._C._cuda_synchronize
        self._stream = torch.cuda.current_stream()
        cache = torch.cuda.get_device_properties(self._stream.device).L2_cache_size
        self._flush = torch.empty(max(4 * cache, 1 << 28), dtype=torch.uint8, device="cuda").zero_

    @cached_property
    def _idle(self) -> float:
        """Measured at the first timing, when no other contestant uses the device."""
        return max(sorted(self._once(lambda: None)[1] for _ in range(20))[:-2])

    def __call__(
        self, call: Callable[[], Any], inputs: Sequence[Tensor], count: int, checked: bool
    ) -> tuple[float, Any]:
        data = max(inputs, key=Tensor.numel)
        memory, times, returned = raw(data), [], None
        for where, what in _patches(memory, torch.clone, data.element_size(), count, mending=checked):
            memory[where], returned = what, None
            seconds, tail, returned = self._once(call)
            # What the device still did after the stream had finished is work on another stream.
            times.append(seconds + (tail - self._idle if tail > 2 * self._idle else 0))
        return statistics.median(times), returned

    def _once(self, call: Callable[[], Any]) -> tuple[float, float, Any]:
        start, end, drained = (self._event(enable_timing=True) for _ in range(3))
        self._synchronize()
        self._flush()
        start.record(self._stream)
        returned = call()
        end.record(self._stream)
        self._synchronize()
        drained.record(self._stream)
        self._synchronize()
        return start.elapsed_time(end) / 1000, end.elapsed_time(drained) / 1000, returned


def stir(inputs: Sequence[Tensor]) -> None:
    """Changes the inputs a little, so that the true ones are first seen by a call that is checked."""
    data = max(inputs, key=Tensor.numel)
    memory = raw(data)
    for where, what in _patches(memory, torch.clone, data.element_size(), _STIRS, mending=False):
        memory[where] = what


def _patches(memory: Any, copy: Callable[[Any], Any], item: int, count: int, mending: bool) -> list[_Patch]:
    """One small write for before each call, so that no two calls see the same input.

    Each moves some values from one stripe to another. With `mending`, stripes are spoilt now, and the last
    patches put them right.
    """
    width = max(item, min(_STRIPE_BYTES, len(memory) // item // 8 * item))
    starts, chance = range(0, max(1, len(memory) - width + 1), width), random.SystemRandom()
    stripes = [slice(at, at + width) for at in chance.sample(starts, min(count, len(starts)))]
    others = (copy(memory[at : at + width]) for at in chance.choices(starts, k=len(stripes) + count))
    spoiling, moves = [(where, next(others)) for where in stripes], list(zip(cycle(stripes), others))
    if not mending:
        return moves
    mends = [(where, copy(memory[where])) for where in stripes]
    for where, what in spoiling:
        memory[where] = what
    return [*moves[len(mends) :], *mends]
