"""Each instruction set has its own code for these, so they run on all that this CPU can stand in for."""

import os
import platform

import pytest
import torch

from c_kernels import build

NARROWER = ["-mno-avx512f", "-mno-avx"] if platform.machine() == "x86_64" else []
ULPS = {
    "exp": 1.5, "expm1": 2, "log": 1.5, "log1p": 2, "tanh": 3, "erf": 1.5, "sigmoid": 3, "sin": 2.5, "cos": 2.5,
    "sqrt": 0.5, "rsqrt": 1.5, "floor": 0, "ceil": 0, "trunc": 0, "round": 0,
}  # fmt: skip
EDGES = torch.tensor(
    [0.0, torch.inf, torch.nan, 1, 0.5, 2.5, 1e-45, 1e-39, 88.7, 88.8, 103, 3.4e38, 65519, 65520]
)


@pytest.fixture(autouse=True, params=["", *NARROWER])
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("CC", f"{os.environ.get('CC', 'cc')} {request.param}")


def floats():
    generator = torch.Generator().manual_seed(0)
    any_bits = torch.randint(2**31, (40_000,), generator=generator).int().view(torch.float32)
    positive = torch.cat([EDGES, any_bits, torch.linspace(0, 6, 20_000), torch.linspace(6, 8000, 20_000)])
    return torch.cat([positive, -positive])


def assert_within(ulps, got, exact, name):
    rounded = exact.float()
    spacing = torch.nextafter(rounded.abs(), torch.tensor(torch.inf)) - rounded.abs()
    error = (got - exact).abs() / spacing
    same = (got == rounded) | (got.isnan() & rounded.isnan())
    assert error[~same].nan_to_num(torch.inf).le(ulps).all(), (name, error[~same].max())


def test_functions_are_accurate_for_every_size_of_argument():
    x = floats()
    results = build(lambda x: [getattr(x, name)() for name in ULPS], x)(x)
    for (name, ulps), got in zip(ULPS.items(), results, strict=True):
        exact = getattr(x.double(), name)()
        if name == "sigmoid":  # eager too gives 0 once exp(-x) overflows
            exact[x.sigmoid() == 0] = 0
        assert_within(ulps, got, exact, name)


def test_powers():
    edges = torch.cat([EDGES, -EDGES])
    usual = torch.rand(20_000, 2, generator=torch.Generator().manual_seed(0)) * torch.tensor([30, 50])
    x, y = torch.cat([torch.cartesian_prod(edges, edges), usual - torch.tensor([0, 25])]).t().contiguous()
    assert_within(2, build(torch.pow, x, y)(x, y), x.double() ** y.double(), "pow")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_converts_exactly(dtype):
    def convert(halves, singles):
        return halves.float(), singles.to(dtype)

    halves = torch.arange(1 << 16).short().view(dtype)
    ordered = halves.float().sort().values
    singles = torch.cat([floats(), ordered[1:] / 2 + ordered[:-1] / 2])
    results = build(convert, halves, singles)(halves, singles)
    torch.testing.assert_close(results, convert(halves, singles), rtol=0, atol=0, equal_nan=True)


def test_shuffles_tails_and_reductions():
    def mixed(x):
        stepped = x[:, ::2][:, :19] + x[:, ::3][:, :19] + x[:, ::4]
        return stepped, x.amax(1), x.amin(0), x.argmax(1), x.cumsum(1), x.sum(1), torch.where(x > 0, x, 2)

    x = torch.randint(-99, 99, (5, 75), generator=torch.Generator().manual_seed(0)).float()
    x[2, 70] = torch.nan
    torch.testing.assert_close(build(mixed, x)(x), mixed(x), rtol=0, atol=0, equal_nan=True)
