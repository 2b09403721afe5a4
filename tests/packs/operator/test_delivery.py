"""The stand-in kernel gives a constant, so each result shows which way the call went."""

import ast
import collections
import copy
import difflib
import inspect
import random
from textwrap import dedent

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from nbsolve.errors import Conflict
from nbsolve.packs.operator.compiler import capture
from nbsolve.packs.operator.delivery import Unguardable, deliver, execute, insert, load

MARK = -123.0
KERNEL = f"import torch\nMARK = {MARK}\ndef run(*tensors):\n    return torch.full((1,), MARK)\n"
GAIN, OFFSET = 2.0, torch.ones(8)
Pair = collections.namedtuple("Pair", "low high")


def delivered(operator, *inputs, text=KERNEL, device="cpu"):
    return deliver(text, "run", capture(operator, inputs), operator, inputs, device)


def tuned(operator, *inputs, **options):
    return load(delivered(operator, *inputs, **options), operator)


def by_kernel(result):
    return result.flatten().tolist() == [MARK]


def norm(x, w, eps=1e-6, *, dims=(-1,)):
    """Root mean square."""
    return x * (x.pow(2).mean(dims, keepdim=True) + eps).rsqrt() * w


class Block(nn.Module):
    def __init__(self, slope=0.1):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8))
        self.slope, self.note = slope, "unread"

    def forward(self, x):
        return self.activate(self.layers(x))

    def activate(self, x):
        return F.leaky_relu(x, self.slope)


X, W = torch.randn(4, 8), torch.randn(8)


def test_the_contract_goes_to_the_kernel_however_it_is_spelt():
    fast = tuned(norm, X, W)
    assert all(map(by_kernel, [fast(X, W), fast(X + 1, w=W, eps=1e-6), fast(X, W, dims=(-1,))]))
    assert (inspect.signature(fast), fast.__doc__) == (inspect.signature(norm), norm.__doc__)


@pytest.mark.parametrize(
    ("inputs", "options"),
    [
        ((X[:3], W), {}),
        ((X.T.contiguous().T, W), {}),
        ((X.double(), W), {}),
        ((X, 2.0), {}),
        ((X, W, 0.5), {}),
        ((X, W, W.abs()), {}),
        ((X, W), {"dims": (0,)}),
        ((X._neg_view(), W), {}),
    ],
)
def test_anything_else_goes_to_the_original(inputs, options):
    assert torch.equal(tuned(norm, X, W)(*inputs, **options), norm(*inputs, **options))


def test_so_do_other_devices_autocast_and_transforms():
    fast = tuned(norm, X, W)
    assert fast(X.to("meta"), W.to("meta")).is_meta
    assert not by_kernel(tuned(norm, X, W, device="cuda")(X, W))
    with torch.autocast("cpu"):
        assert not by_kernel(fast(X, W))
    assert torch.allclose(torch.vmap(fast, (0, None))(X[None], W)[0], norm(X, W))
    assert torch.allclose(torch.compile(fast, backend="eager", fullgraph=True)(X, W), norm(X, W))
    assert by_kernel(fast(X, W))


def test_gradients_are_the_originals():
    fast, w = tuned(norm, X, W), W.clone().requires_grad_()
    assert torch.equal(*(torch.autograd.grad(one(X, w).sum(), w)[0] for one in (fast, norm)))
    with torch.autograd.forward_ad.dual_level():
        result = fast(X, torch.autograd.forward_ad.make_dual(W, W))
        assert torch.autograd.forward_ad.unpack_dual(result).tangent is not None
    with torch.no_grad():
        assert by_kernel(fast(X, w))


@torch.no_grad()
def test_a_modules_parameters_are_read_at_each_call():
    block = Block().eval()
    fast = tuned(block, X, text="def run(x, weight, *rest):\n    return weight")
    block.layers[0].weight = nn.Parameter(torch.ones(8, 8))
    block.note = "changed"
    assert fast(X) is block.layers[0].weight


@pytest.mark.parametrize(
    "change",
    [
        lambda block: block.train(),
        lambda block: setattr(block, "slope", 0.5),
        lambda block: setattr(block.layers[1], "eps", 0.5),
        lambda block: setattr(block.layers[0], "bias", None),
        lambda block: block.layers.append(nn.Tanh()),
        lambda block: block.layers.__setitem__(1, nn.Tanh()),
        lambda block: block.layers[0].register_forward_hook(lambda *_: X),
    ],
)
@torch.no_grad()
def test_a_changed_module_goes_to_the_original(change):
    block = Block().eval()
    fast = tuned(block, X)
    assert by_kernel(fast(X))
    change(block)
    assert torch.equal(fast(X), block(X))


def test_globals_and_closures_are_guarded_and_read_at_each_call(monkeypatch):
    power = 2

    def operator(x):
        return x**power * GAIN + OFFSET

    fast = tuned(operator, X, text="def run(x, offset):\n    return offset")
    monkeypatch.setitem(globals(), "OFFSET", torch.zeros(8))
    assert fast(X) is OFFSET
    power = 3
    assert torch.equal(fast(X), operator(X))
    power = 2
    monkeypatch.setitem(globals(), "GAIN", 5.0)
    assert torch.equal(fast(X), operator(X))


@pytest.mark.parametrize(
    ("operator", "inputs"),
    [
        (torch.softmax, (X, 1)),
        (F.softmax, (X, 1)),
        (nn.LayerNorm(8), (X,)),
        (lambda outputs, kernel, /, *rest, type=None, **more: outputs * kernel * rest[0], (X, W, W)),
        (lambda pair, named: pair[0] * pair[1] + named["w"], ([X, X], {"w": W})),
        (lambda x, layer: layer(x), (X, nn.Linear(8, 8))),
        (Block().activate, (X,)),
    ],
)
@torch.no_grad()
def test_any_kind_of_callable(operator, inputs):
    fast = tuned(operator, *inputs)
    assert by_kernel(fast(*inputs))
    other = ([X[:1], X[:1]] if isinstance(inputs[0], list) else X[:1], *inputs[1:])
    assert torch.equal(fast(*other), operator(*other))


@pytest.mark.parametrize(
    "operator",
    [
        lambda x: (x + 1, x - 1),
        lambda x: {"a": [x + 1], "b": (x - 1,)},
        lambda x: x.max(0),
        lambda x: Pair(-x, x + 1),
    ],
)
def test_results_keep_their_structure(operator):
    result = tuned(operator, X, text="def run(x):\n    return 'first', 'second'")(X)
    assert torch.utils._pytree.tree_flatten(result) == (
        ["first", "second"],
        torch.utils._pytree.tree_structure(operator(X)),
    )


@pytest.mark.parametrize(
    "text", ["import no_triton_here", "def run(*tensors):\n    raise OSError('no compiler')"]
)
def test_a_missing_toolchain_warns_once_and_falls_back(text):
    fast = tuned(norm, X, W, text=text)
    with pytest.warns(UserWarning, match="norm runs without its kernel") as caught:
        assert all(torch.equal(fast(X, W), norm(X, W)) for _ in range(3))
    assert len(caught) == 1


def test_the_kernels_text_keeps_its_meaning():
    text = 'TEXT = """a\n b"""\ncalls = 0\ndef run(x, w):\n    global calls\n    calls += 1\n    return TEXT, calls'
    assert tuned(norm, X, W, text=text)(X, W) == ("a\n b", 1)


def test_hooks_are_refused():
    layer = nn.Linear(8, 8)
    layer.register_forward_hook(lambda module, inputs, result: result * 2)
    with pytest.raises(Unguardable, match="hooks"):
        delivered(layer, X)


SOURCE = dedent("""\
    import torch

    # Doubles.
    @torch.no_grad()
    def double(x):  # ünï
        return x * 2

    class Model(torch.nn.Module):
        def forward(self, x):
            return x + 1
    """)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_edit_only_adds_lines_and_can_be_repeated(newline):
    source = edited = SOURCE.replace("\n", newline)
    names = execute(source)
    deliveries = [
        delivered(names["double"], X),
        delivered(names["Model"](), X, text=KERNEL.replace("-123", "7")),
    ]
    for delivery in [*deliveries, *random.Random(0).choices(deliveries, k=5)]:
        edited = insert(edited, delivery)
    assert edited == insert(insert(source, deliveries[0]), deliveries[1])
    changes = difflib.SequenceMatcher(None, source.split(newline), edited.split(newline), autojunk=False)
    assert {kind for kind, *_ in changes.get_opcodes()} == {"equal", "insert"}
    assert "nbsolve" not in edited
    assert "\n" not in edited.replace(newline, "")
    names = execute(edited)
    assert (names["double"](X).item(), names["Model"]()(X).item()) == (MARK, 7)
    assert torch.equal(names["double"](W), W * 2)


def test_a_cell_with_magics_keeps_them():
    cell = "%%time\nfiles = !ls\ndef norm(x, w):\n    return x % w\n%tune norm(x, w)"
    edited = insert(cell, delivered(norm, X, W))
    assert edited.startswith("%%time\nfiles = !ls\ndef tuned_norm(")
    assert edited.endswith("@tuned_norm\ndef norm(x, w):\n    return x % w\n%tune norm(x, w)")


@torch.no_grad()
def test_a_module_defined_elsewhere_is_wrapped_by_name():
    cell = "import torch\nlayer = torch.nn.LayerNorm(8)"
    delivery = delivered(nn.LayerNorm(8), X)
    with pytest.raises(Conflict, match="not defined"):
        insert(cell, delivery)
    edited = insert(cell, delivery, "layer")
    assert insert(edited, delivery, "layer") == edited
    assert ast.parse(edited)
    assert by_kernel(copy.deepcopy(execute(edited)["layer"])(X))
    assert not by_kernel(nn.LayerNorm(8)(X))


def test_the_calls_that_went_each_way_are_counted():
    x, w = torch.randn(2, 8), torch.randn(8)
    fast = tuned(norm, x, w)
    for rows in (x, x, x[:1]):
        fast(rows, w)
    assert fast.calls == {"kernel": 2, "original": 1}
