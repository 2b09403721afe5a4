"""A kept kernel gives way, or is refused, wherever it would differ from the user's code."""

import os
import random
import time
from functools import partial, wraps
from types import MethodType

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from nbsolve.packs.operator.compiler import Unsupported, record
from nbsolve.packs.operator.delivery import Unguardable, deliver, execute, insert, load
from nbsolve.packs.operator.edit import unwrapping
from nbsolve.packs.operator.tuning.request import Request

X, LABELS = torch.randn(4, 8), torch.arange(4)


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def delivered(operator, *inputs, device="cpu"):
    text = "def run(*tensors):\n    return 'kernel'"
    return deliver(text, "run", record(operator, inputs), operator, inputs, device)


def tuned(operator, *inputs):
    fast = load(delivered(operator, *inputs), operator)
    assert fast(*inputs) == "kernel"
    return fast


def test_a_nan_is_the_same_as_a_nan():
    fast = tuned(lambda x, fill: x.masked_fill(x < 0, fill), X, float("nan"))
    assert torch.equal(fast(X, 0.0), X.relu())


def test_classes_helpers_defaults_and_decorators_are_guarded():
    class Settings:
        scale = 2.0

    def helper(x, settings, shift=1.0):
        return x * settings.scale + shift

    state = {"gain": 2.0}

    def gained(function):
        return wraps(function)(lambda x: function(x) * state["gain"])

    @gained
    def operator(x):
        return helper(x, Settings)

    for change in [
        lambda: setattr(Settings, "scale", 5.0),
        lambda: setattr(helper, "__defaults__", (3.0,)),
        lambda: setattr(helper, "__code__", (lambda x, settings, shift: x - shift).__code__),
        lambda: state.update(gain=9.0),
    ]:
        fast, whole = tuned(operator, X), tuned(partial(operator), X)
        change()
        assert torch.equal(fast(X), operator(X))
        assert torch.equal(whole(X), operator(X))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda x: x.relu(), lambda x: x.tanh()),
        (partial(F.leaky_relu, negative_slope=0.1), partial(F.leaky_relu, negative_slope=0.5)),
        ({"double"}, set()),
    ],
)
def test_another_callable_or_set_goes_to_the_original(first, second):
    def operator(x, option):
        return option(x) if callable(option) else x * (1 + len(option))

    assert torch.equal(tuned(operator, X, first)(X, second), operator(X, second))


def test_a_changed_default_is_the_one_that_is_passed():
    def operator(x, scale=2.0, *, shift=1.0):
        return x * scale + shift

    fast = tuned(operator, X)
    assert fast(X, 2.0, shift=1.0) == "kernel"
    operator.__defaults__ = (3.0,)
    assert torch.equal(fast(X), X * 3 + 1)
    operator.__kwdefaults__ = {"shift": 5.0}
    assert torch.equal(fast(X), X * 3 + 5)
    fast.__defaults__, fast.__kwdefaults__["shift"] = (4.0,), 6.0  # as after Apply, when it has the name
    assert torch.equal(fast(X), X * 4 + 6)


def test_a_decorator_gets_the_arguments_as_they_were_given():
    def plain(x, *, scale=1.0):
        return x * scale

    doubled = wraps(plain)(lambda *inputs, **keywords: plain(*inputs, **{"scale": 2.0} | keywords))
    fast = tuned(doubled, X)
    assert torch.equal(fast(X, scale=1.0), X)
    assert torch.equal(fast(X[0]), X[0] * 2)
    assert tuned(torch.no_grad()(plain), X)(x=X, scale=1.0) == "kernel"


@pytest.mark.parametrize(
    "change",
    [
        lambda module: setattr(module, "gain", 3.0),
        lambda module: setattr(module, "shift_1", 3.0),
        lambda module: setattr(type(module), "act", lambda self, x: x.tanh()),
        lambda module: setattr(module.layer, "__class__", type("Linear", (nn.Identity,), {})),
        lambda module: torch.set_default_dtype(torch.float64),
    ],
)
def test_new_attributes_overrides_namesakes_and_the_default_dtype_are_noticed(change, request):
    class Base(nn.Module):
        def act(self, x):
            return x.relu()

    class Net(Base):
        def forward(self, x):
            shift = getattr(self, f"shift_{x.ndim - 1}") + torch.ones(8)
            return self.act(self.layer(x)) * getattr(self, "gain", 1.0) + shift

    request.addfinalizer(partial(torch.set_default_dtype, torch.float32))
    module = Net()
    module.layer, module.shift_1 = nn.Linear(8, 8), 1.0
    fast = tuned(module, X)
    change(module)
    assert torch.equal(fast(X), module(X))


def test_a_helper_with_a_kernel_of_its_own_is_still_the_same_helper():
    def helper(x):
        return x + 1

    fast = tuned(lambda x: helper(x) * 2, X)
    helper = tuned(helper, X)
    assert fast(X) == "kernel"


@pytest.mark.parametrize(
    ("operator", "wrong"),
    [(lambda i: F.cross_entropy(X, i), 8), (lambda i: F.cross_entropy(X, i), -1), (lambda i: X[i + 1], 3)],
)
def test_an_index_out_of_range_raises_as_in_eager(operator, wrong):
    fast = tuned(operator, LABELS % 3)
    with pytest.raises(IndexError):
        fast(torch.full((4,), wrong))


def test_indices_that_eager_accepts_keep_the_kernel():
    assert tuned(F.cross_entropy, X, LABELS)(X, torch.tensor([0, -100, 7, 1])) == "kernel"
    assert tuned(lambda i: X[i], LABELS)(-LABELS) == "kernel"
    assert tuned(lambda x: x.gather(1, x.argmax(1, keepdim=True)), X)(-X) == "kernel"


def test_side_effects_are_refused_and_taken_back():
    class Counting(nn.Module):
        step = 0

        def forward(self, x):
            self.step += 1
            return x * self.step

    module, log, state = Counting(), [], random.getstate()
    for operator, reason in [
        (module, "assignment to step"),
        (lambda x: log.append(x) or x + 1, "a list"),
        (lambda x: x * random.random(), "random numbers"),
        (lambda x: x * np.random.beta(1, 1), "random numbers"),
        (lambda x: x * time.perf_counter(), "other ops each time"),
    ]:
        with pytest.raises(Unsupported, match=reason):
            record(operator, [X])
    assert (module.step, log, random.getstate()) == (0, [], state)


class Doubled(nn.ReLU):
    def __call__(self, x):
        return super().__call__(x) * 2


@pytest.mark.parametrize(
    ("operator", "reason"),
    [
        (lambda x: x * float(os.environ.get("SCALE", "2")), "`os`"),
        (partial(lambda source, x: x + 1, iter([])), "no guard can see"),
        (Doubled(), "overrides __call__"),
        (lambda x: x + 1 if x.is_cuda else x - 1, "which device"),
        (lambda x: x + 1 if x.device.type == "cuda" else x - 1, "which device"),
        (lambda x: (x[:, :4], x + 1), "a view"),
        (lambda x: F.one_hot(x.long(), 8) * 2, "one_hot"),
        (lambda x: X[x.long()], "range cannot be checked"),
    ],
)
def test_what_no_guard_can_tell_is_refused(operator, reason):
    with pytest.raises(Unguardable, match=reason):
        delivered(operator, X.clone(), device="cuda")


def test_code_that_asks_about_gradients_or_identity_gets_its_answer():
    fast = tuned(lambda x: x * 2 if torch.is_grad_enabled() else x * 3, X)
    with torch.enable_grad():
        assert torch.equal(fast(X), X * 2)
    assert torch.equal(tuned(lambda q, k: q * 2 if q is k else q + k * 3, X, -X)(X, X), X * 2)


@pytest.mark.parametrize(
    "change",
    [
        lambda module: module.register_forward_hook(lambda _, inputs, result: result * 2),
        lambda module: setattr(module, "forward", torch.tanh),
        lambda module: setattr(module[1], "forward", MethodType(lambda _, x: x.tanh(), module[1])),
    ],
)
def test_later_hooks_and_replaced_forwards_are_run(change):
    module = nn.Sequential(nn.LayerNorm(8), nn.ReLU())
    fast = tuned(module, X)
    change(module)
    assert torch.equal(fast(X), module(X))


def test_an_update_in_place_returns_its_tensor_and_shares_no_memory():
    def step(p, g):
        return p.mul_(0.9).add_(g)

    p, total = X.clone(), torch.ones(4, 8)
    assert load(delivered(step, p, X), step)(p, X) is p
    with torch.inference_mode():  # where a tensor has no version to raise; the stand-in kernel writes nothing
        assert torch.equal(load(delivered(step, p, X), step)(X.clone(), X), X)
    assert torch.equal(tuned(lambda x: total.mul_(2) + x, X)(total), torch.full((4, 8), 4.0))


def test_a_file_is_loaded_by_the_first_call(tmp_path):
    file = tmp_path / "problem.py"
    file.write_text("raise SystemExit\nModel = get_inputs = get_init_inputs = list")
    kernel = Request.of(file).loaded(vars(delivered(nn.ReLU(), X)))
    file.write_text("from torch.nn import ReLU as Model\nget_inputs = get_init_inputs = list")
    assert kernel(X) == "kernel"
    assert torch.equal(kernel(X[0]), X[0].relu())


@pytest.mark.parametrize("source", ["import torch\nf = torch.nn.ReLU()", "f = lambda x: x.relu()"])
def test_the_statement_for_undo_takes_the_kernel_off(source):
    names = execute(source)
    delivery = delivered(names["f"], X)
    exec(cell := insert("", delivery, "f"), names)
    assert names["f"](X) == "kernel"
    exec(unwrapping(cell, delivery), names)
    assert torch.equal(names["f"](X), X.relu())
