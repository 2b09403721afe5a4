"""Mends the arithmetic of Triton's interpreter: bf16, tf32, libdevice, and reductions with their own combiner.

Each entry of `patches` replaces a private part of Triton, and has a test that fails if that part moves.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.language.extra import libdevice
from triton.language.extra.cuda import libdevice as cuda_libdevice
from triton.runtime.interpreter import ReduceOps, TensorHandle, interpreter_builder

SAME_IN_TORCH = """
    exp exp2 expm1 log log2 log10 log1p sqrt rsqrt pow sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh
    atanh erf erfc erfinv lgamma floor ceil trunc fmod hypot copysign abs isnan isinf signbit
"""
LIBDEVICE = {name: name for name in SAME_IN_TORCH.split()} | {
    "rint": "round", "nearbyint": "round", "fast_expf": "exp", "fast_logf": "log", "fast_dividef": "div",
}  # fmt: skip


def is_bf16(handle: Any) -> bool:
    return (
        isinstance(handle, TensorHandle)
        and handle.dtype.scalar == tl.bfloat16
        and handle.data.dtype == np.uint16
    )


def widened(handle: Any) -> Any:
    """The interpreter holds bf16 as its bits, and would do integer arithmetic on them."""
    return (
        TensorHandle((handle.data.astype(np.uint32) << 16).view(np.float32), tl.float32)
        if is_bf16(handle)
        else handle
    )


def narrowed(data: Any) -> Any:
    rounded = torch.from_numpy(np.array(data, np.float32)).to(torch.bfloat16)
    return TensorHandle(rounded.view(torch.uint16).numpy(), tl.bfloat16)


def through_fp32(operation: Callable[..., Any], *operands: Any) -> Any:
    result = operation(*map(widened, operands))
    if result.data.dtype == np.bool_:  # a comparison comes back labelled with its operands' type
        return TensorHandle(result.data, tl.int1)
    return (
        narrowed(result.data) if any(map(is_bf16, operands)) and result.data.dtype == np.float32 else result
    )


def cast(original: Callable[..., Any], source: Any, target: Any, *rounding: Any) -> Any:
    source = widened(source)
    if target.scalar == tl.bfloat16:
        return narrowed(source.data)
    return (
        source
        if source.data.dtype == np.float32 and target.scalar == tl.float32
        else original(source, target, *rounding)
    )


def dot(original: Callable[..., Any], a: Any, b: Any, total: Any, precision: Any, *rest: Any) -> Any:
    if precision.name == "TF32" and a.data.dtype == np.float32:  # tensor cores ignore the last 13 bits
        a, b = (
            TensorHandle((each.data.view(np.uint32) & 0xFFFFE000).view(np.float32), tl.float32)
            for each in (a, b)
        )
    return original(widened(a), widened(b), total, precision, *rest)


def library_function(name: str, *operands: Any) -> Any:
    tensors = [tl.core.to_tensor(each) for each in operands]
    if any(each.dtype not in (tl.float32, tl.float64) for each in tensors[:1]):
        raise TypeError(f"libdevice has no {name} for {tensors[0].dtype}")
    data = getattr(torch, name)(*(torch.from_numpy(np.array(each.handle.data)) for each in tensors)).numpy()
    dtype = tl.int1 if data.dtype == np.bool_ else tensors[0].dtype
    blocks = any(each.type.is_block() for each in tensors)
    return tl.tensor(TensorHandle(data, dtype), tl.block_type(dtype, list(data.shape)) if blocks else dtype)


def tree_reduce(self: Any, operands: Any) -> list[Any]:
    """Combines halves, as a GPU does. The interpreter's own way, an element at a time, takes minutes."""
    rank = operands[0].handle.data.ndim
    operands, axis = self.unravel(operands, self.axis)
    while operands[0].handle.data.shape[axis] > 1:
        halves = [
            [self.to_tensor(half, each.dtype) for half in np.split(each.handle.data, 2, axis)]
            for each in operands
        ]
        merged = self.combine_fn(*(half[0] for half in halves), *(half[1] for half in halves))
        operands = [merged] if isinstance(merged, tl.tensor) else list(merged)
    arrays = [each.handle.data for each in operands]
    if not self.keep_dims:
        arrays = [array.squeeze(axis) for array in arrays]
    elif self.axis is None:
        arrays = [array.reshape([1] * rank) for array in arrays]
    return [self.to_tensor(array, each.dtype) for array, each in zip(arrays, operands, strict=True)]


def patches() -> Iterator[tuple[Any, str, Any]]:
    builder = interpreter_builder
    for name in ("binary_op", "unary_op", "create_clampf", "create_fma"):
        yield builder, name, partial(through_fp32, getattr(builder, name))
    for name in ("cast_impl", "create_fp_to_fp"):
        yield builder, name, partial(cast, getattr(builder, name))
    yield builder, "create_dot", partial(dot, builder.create_dot)
    yield builder, "get_bf16", lambda value: narrowed([value])
    yield ReduceOps, "generic_reduce", tree_reduce
    plain_sum = ReduceOps.sum
    yield (
        ReduceOps,
        "sum",
        lambda self, x: tree_reduce(self, [x])[0] if is_bf16(x.handle) else plain_sum(self, x),
    )
    for name, equivalent in LIBDEVICE.items():
        for library in (libdevice, cuda_libdevice):
            yield library, name, partial(library_function, equivalent)
