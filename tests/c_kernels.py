"""Builds C kernels and compares them with their reference, for the tests of the CPU back end."""

import ctypes
import mmap

import pytest
import torch

from nbsolve.packs.operator import c, compiler
from nbsolve.packs.operator.c import layout
from nbsolve.packs.operator.proof.tolerance import Expected, results


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "nbsolve" / "kernels"


@pytest.fixture
def threaded(monkeypatch):
    """A schedule with threads, split reductions and several tiles, even on small tensors."""
    monkeypatch.setattr(layout, "WORTH_THREADS", 0)
    return c.Schedule(threads=3, tile=32, unroll=2)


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
        assert not expected.compare([*outputs, *(arguments[at] for at in program.mutated)]).failure
