"""Builds C kernels and compares them with their reference, for the tests of the CPU back end."""

import ctypes
import mmap

import torch

from nbsolve.packs.operator import c, compiler
from nbsolve.packs.operator.proof.tolerance import Expected, results


def load(program, schedule=None):
    module = {}
    exec(c.emit(program, schedule or c.schedules(program)[0], "kernel").text, module)
    return module["kernel"]


def build(function, *inputs, schedule=None):
    return load(compiler.capture(function, inputs), schedule)


def fenced(tensor, at_end):
    """A copy next to a page that cannot be touched, so that a stray access crashes."""
    if not tensor.numel():
        return tensor
    count = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    size, page = count * tensor.element_size(), mmap.PAGESIZE
    room = -(-size // page) * page
    memory = mmap.mmap(-1, room + 2 * page)
    flat = torch.frombuffer(memory, dtype=tensor.dtype, count=count, offset=page + (room - size) * at_end)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for fence in (start, start + page + room):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence), ctypes.c_size_t(page), 0) == 0
    return flat.copy_(tensor.detach().as_strided((count,), (1,))).as_strided(tensor.shape, tensor.stride())


def assert_matches(function, inputs, schedule=None):
    program = compiler.capture(function, inputs)
    kernel = load(program, schedule)
    expected = Expected(program.reference, program.tensors, mutated=program.mutated)
    for at_end in (False, True):
        arguments = [fenced(each, at_end) for each in program.tensors]
        outputs = results(kernel(*arguments))
        assert [each.stride() for each in outputs] == [each.strides for each in program.outputs]
        failure = expected.compare([*outputs, *(arguments[at] for at in program.mutated)]).failure
        assert not failure, failure
