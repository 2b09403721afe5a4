"""Compares results with an fp64 reference, at a tolerance tied to eager's own error."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from nbsolve.packs.operator.proof import rounding
from nbsolve.packs.operator.proof.memory import aliases, copied

_MARGIN = 4  # times eager's error
_SAMPLE = 4096
_CHUNK = {"cpu": 1 << 16, "cuda": 1 << 26}  # on a CPU, fp64 temporaries that stay in the cache


@dataclass(frozen=True)
class Comparison:
    ratio: float  # the worst error over its tolerance: at most 1 passes
    failure: str = ""


def results(returned: Any) -> tuple[Any, ...]:
    return tuple(tree_leaves(returned))


class Expected:
    """What `reference` gives for `inputs`, against which any number of candidates can be compared.

    The new values of the `mutated` inputs, which it updates in place, follow its results.
    """

    def __init__(
        self,
        reference: Callable[..., Any],
        inputs: Sequence[Tensor],
        repeats: bool = False,
        mutated: Sequence[int] = (),
    ) -> None:
        self._reference, self.inputs, self._repeats, self.mutated = reference, inputs, repeats, mutated
        own = self._own(inputs)
        self.eager = self._run(own)
        self.aliases = aliases(own, self.eager[: len(self.eager) - len(mutated)])
        self._exact = self._in_fp64()

    def compare(self, returned: Any) -> Comparison:
        outputs = results(returned)
        if len(outputs) != len(self.eager):
            return Comparison(math.inf, f"it returned {len(outputs)} results, not {len(self.eager)}")
        worst = 0.0
        for number, (got, eager) in enumerate(zip(outputs, self.eager, strict=True)):
            name = self._name(number)
            if _form(got) != _form(eager):
                return Comparison(math.inf, f"{name} is {_form(got)}, not {_form(eager)}")
            # The spread takes a dozen more runs, and most results pass without it.
            found = self._measure(name, number, got, None)
            if found.failure:
                found = self._measure(name, number, got, self._spread[number])
            if found.failure:
                return found
            worst = max(worst, found.ratio)
        return Comparison(worst)

    def _measure(self, name: str, number: int, got: Tensor, spread: Tensor | None) -> Comparison:
        eager, exact = self.eager[number], self._exact[number]
        worst, wrong, example = 0.0, 0, ""
        for start, ratios, tolerance in _ratios(got.detach().to(eager.device), eager, exact, spread):
            top = float(ratios.max())
            wrong += int((ratios > 1).sum()) if top > 1 else 0
            if top > max(worst, 1):
                at = int(ratios.argmax())
                index = _unravel(start + at, got.shape)
                example = (
                    f"at {list(index)} it is {got[index].item():.9g}, "
                    f"not {exact[index].item():.9g} ± {tolerance[at].item():.2g}"
                )
            worst = max(worst, top)
        failure = f"{name} is wrong in {wrong:,} of {got.numel():,} elements: {example}"
        return Comparison(worst, failure if wrong else "")

    @cached_property
    def _spread(self) -> list[Tensor]:
        dtypes = {one.dtype for one in (*self.inputs, *self.eager) if one.is_floating_point()}
        coarsest = max(dtypes, key=lambda dtype: torch.finfo(dtype).eps, default=torch.float32)
        return rounding.spread(self._in_fp64, self._exact, coarsest, self._repeats)

    def _in_fp64(self) -> tuple[Tensor, ...]:
        return self._run(self._own([_widened(one) for one in self.inputs]))

    def _own(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return [copied(one) if place in self.mutated else one for place, one in enumerate(inputs)]

    def _run(self, own: Sequence[Tensor]) -> tuple[Tensor, ...]:
        with torch.no_grad():
            return *results(self._reference(*own)), *(own[place] for place in self.mutated)

    def _name(self, number: int) -> str:
        returned = len(self.eager) - len(self.mutated)
        if number >= returned:
            return f"input {self.mutated[number - returned]}, which is updated in place,"
        return f"output {number}" if returned > 1 else "the output"


def _ratios(
    got: Tensor, eager: Tensor, exact: Tensor, spread: Tensor | None
) -> Iterator[tuple[int, Tensor, Tensor]]:
    """Chunk by chunk: where it starts, each element's error over its tolerance, and that tolerance."""
    got, eager, exact = (one.reshape(-1) for one in (got, eager, exact))
    spread = None if spread is None else spread.reshape(-1)
    if not got.numel():
        return
    if not eager.is_floating_point():
        # An index is right or wrong, except where rounding decides it.
        undecided = eager != exact if spread is None else (eager != exact) | (spread > 0)
        yield 0, torch.where((got == exact) | undecided, 0.0, math.inf), torch.zeros(()).expand(got.shape)
        return
    relative, floor = _least_tolerance(eager, exact, spread)
    size = _CHUNK[eager.device.type]
    for start in range(0, got.numel(), size):
        part = slice(start, start + size)
        mine, theirs, true = got[part], eager[part], exact[part].double()
        tolerance = true.abs().mul_(relative).add_(floor)
        tolerance.add_((theirs - true).abs_(), alpha=_MARGIN)
        if spread is not None:
            tolerance += spread[part]
        ratios = (mine - true).abs_().div_(tolerance)
        if not float((ratios + tolerance).max()) < math.inf:
            ratios = _settled(ratios, mine, theirs, true)
            if spread is not None:
                ratios.masked_fill_(spread[part].isinf(), 0)
        yield start, ratios, tolerance.nan_to_num_(nan=0.0, posinf=0.0)


def _settled(ratios: Tensor, got: Tensor, eager: Tensor, exact: Tensor) -> Tensor:
    """Where a ratio means nothing: NaN and infinity are right if they are the same."""
    special = ~exact.isfinite() | ~eager.isfinite()
    disputed = special & ~_same(eager, exact)  # eager overflows, say, so the contract has no one answer
    right = disputed | _same(got, eager)
    return ratios.masked_fill(special | ratios.isnan(), math.inf).masked_fill_(right, 0)


def _least_tolerance(eager: Tensor, exact: Tensor, spread: Tensor | None) -> tuple[float, float]:
    """Relative and absolute parts, for the elements where eager happened to round well."""
    kind, single = torch.finfo(eager.dtype), torch.finfo(torch.float32)
    some = torch.randint(eager.numel(), (_SAMPLE,), generator=torch.Generator().manual_seed(0))
    some = some.to(eager.device)
    typical = _MARGIN * _typical(eager[some].double() - exact[some])
    if spread is not None:
        typical += 2 * _typical(spread[some])
    underflow = max(kind.tiny * kind.eps, min(kind.tiny, single.tiny))  # devices may flush fp32's subnormals
    return kind.eps + _MARGIN * min(kind.eps, single.eps), typical + underflow


def _typical(errors: Tensor) -> float:
    """A quantile, since a few elements that fell on the other side of a step would swamp a mean."""
    return float(errors.abs().nan_to_num(nan=0.0, posinf=0.0).quantile(0.9))


def _same(one: Tensor, other: Tensor) -> Tensor:
    return (one == other) | (one.isnan() & other.isnan())


def _widened(tensor: Tensor) -> Tensor:
    """In fp64 with the same strides, which the traced views count on."""
    if not tensor.is_floating_point():
        return tensor
    span = tensor.untyped_storage().nbytes() // tensor.element_size()
    memory = tensor.as_strided((span,), (1,), 0).double()
    return memory.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def _form(value: object) -> str:
    if not isinstance(value, Tensor):
        return f"a {type(value).__name__}"
    return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"


def _unravel(flat: int, shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(flat // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape))
