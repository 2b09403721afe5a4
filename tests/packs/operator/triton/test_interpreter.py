"""These also pin the private parts of Triton that the interpreter replaces."""

import pytest
import torch
import triton.language as tl
from triton.runtime import JITFunction

from nbsolve.packs.operator.compiler import capture
from nbsolve.packs.operator.triton import KernelFault, compile_ahead, interpret

TEMPLATE = """
import torch, triton, triton.language as tl
from triton.language.extra import libdevice

{decorator}
@triton.jit
def kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + at, mask=at < n)
    {body}

def f(x):
    out = torch.{allocate}(x.shape, dtype=x.dtype, device=x.device)
    kernel[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, out, x.numel(), {block})
    return out
"""


def source(body, allocate="empty", decorator=""):
    return TEMPLATE.format(
        body=body, allocate=allocate, decorator=decorator, block="" if decorator else "BLOCK=16"
    )


def storing(value, **options):
    return source(f"tl.store(out_ptr + at, {value}, mask=at < n)", **options)


def test_launches_and_bytes_are_counted_and_triton_is_left_as_it_was():
    before = JITFunction.run, tl.load, tl.core.reduce, tl.tensor.__add__
    out, run = interpret(storing("x + 1"), "f", torch.zeros(40))
    assert out.tolist() == [1] * 40
    assert (run.launches, run.bytes_read, run.bytes_written) == (1, 160, 160)
    assert before == (JITFunction.run, tl.load, tl.core.reduce, tl.tensor.__add__)


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("tl.store(out_ptr + at, x)", "writes element 40 of out_ptr, which is out of bounds"),
        ("tl.load(x_ptr + at - 1)", "reads element -1 of x_ptr, which is out of bounds"),
        ("tl.atomic_add(x_ptr + at, 1.0)", "updates element 40 of x_ptr, which is out of bounds"),
        ("tl.store(out_ptr + at % 16, x)", "writes element 0 of out_ptr, which another program writes"),
        ("tl.store(out_ptr + at, x, mask=at < n); tl.load(out_ptr)", "reads .* which another program writes"),
        ("tl.store(out_ptr + at, x, mask=at < n - 1)", "1 of the 40 elements of output 0 were never written"),
        ("tl.atomic_add(out_ptr + at, x, mask=at < n)", "which nothing has written"),
        ("tl.store(out_ptr + at, missing)", "kernel failed: NameError"),
    ],
)
def test_faults(body, fault):
    with pytest.raises(KernelFault, match=fault):
        interpret(source(body), "f", torch.zeros(40))


def test_the_gaps_in_a_view_are_out_of_bounds():
    with pytest.raises(KernelFault, match="element 1 of x_ptr"):
        interpret(storing("x"), "f", torch.zeros(80)[::2])


def test_programs_may_share_an_element_atomically():
    out, _ = interpret(source("tl.atomic_add(out_ptr, x.sum())", allocate="zeros"), "f", torch.ones(48))
    assert out[0] == 48


def test_a_masked_lane_with_no_fill_is_not_zero():
    out, _ = interpret(storing("tl.sum(x)"), "f", torch.ones(10))
    assert out.isnan().all()


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("x * x + x", lambda x: x * x + x),
        ("x.to(tl.float32) * 1.2345", lambda x: (x.float() * 1.2345).bfloat16()),
        ("tl.where(x < -0.5, x, 0.25)", lambda x: torch.where(x < -0.5, x, 0.25)),
        ("tl.sum(tl.full((4,), 1.5, tl.bfloat16))", lambda x: torch.full_like(x, 6)),
        ("libdevice.tanh(x.to(tl.float32))", torch.tanh),
    ],
)
def test_bf16_is_rounded_as_in_torch(value, expected):
    x = torch.randn(64, generator=torch.Generator().manual_seed(0)).bfloat16()
    assert torch.equal(interpret(storing(value), "f", x)[0], expected(x))


@pytest.mark.parametrize(("precision", "exact"), [("ieee", True), ("tf32", False)])
def test_a_tf32_dot_loses_precision(precision, exact):
    one = "(at[:, None] == at[None, :]).to(tl.float32)"
    value = f'tl.sum(tl.dot({one} * x[:, None], {one}, input_precision="{precision}"), 1)'
    x = torch.linspace(1, 2, 16)
    assert torch.equal(interpret(storing(value), "f", x)[0], x) == exact


def test_an_autotuned_kernel_takes_its_first_configuration():
    text = storing(
        "x", decorator='@triton.autotune([triton.Config({"BLOCK": b}) for b in (32, 64)], key=["n"])'
    )
    assert interpret(text, "f", torch.ones(40))[0].all()
    assert compile_ahead(text, capture(torch.clone, [torch.ones(40)]), "f")[0].fits


def test_source_that_does_not_compile_is_a_fault():
    with pytest.raises(KernelFault, match="kernel does not compile"):
        compile_ahead(storing("tl.arange(0, 3)"), capture(torch.clone, [torch.ones(40)]), "f")
