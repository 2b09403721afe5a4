import inspect
import pickle

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from nbsolve.errors import UsageError
from nbsolve.packs.operator.compiler import Unsupported, capture, fuse, load_problem, shrink


def meta(*shape):
    return torch.empty(shape, device="meta")


def test_arguments_are_inputs_then_state_then_captured_tensors():
    scale = torch.rand(4)

    class Scaled(nn.Linear):
        def forward(self, rows, gain):
            return super().forward(rows) * scale * gain

    module, rows = Scaled(3, 4), torch.rand(3, 5).T
    program = capture(module, [rows, 2.0])
    assert [each.name for each in program.arguments] == ["rows", "weight", "bias", "scale"]
    assert program.arguments[0].strides == (1, 5)
    torch.testing.assert_close(program.reference(*program.tensors), module(rows, 2.0))


def test_the_reference_stays_in_fp64_through_casts():
    program = capture(lambda x: (x.float() + 1e-12).to(x.dtype), [torch.ones(2, dtype=torch.bfloat16)])
    assert program.reference(torch.ones(2, dtype=torch.float64))[0].item() == 1 + 1e-12


@pytest.mark.parametrize("enclosed", [False, True])
def test_capturing_changes_no_state_and_lists_what_a_call_would(enclosed):
    norm = nn.BatchNorm1d(3)
    program = capture((lambda x: norm(x)) if enclosed else norm, [torch.rand(4, 3)])
    mutated = {program.arguments[each].name.removeprefix("norm_") for each in program.mutated}
    assert mutated == {"running_mean", "running_var", "num_batches_tracked"}
    assert norm.num_batches_tracked == 0 and not norm.running_mean.any()
    assert not capture(norm.eval(), [torch.rand(4, 3)]).mutated


def sorts(x):
    return x.sort().values


def drops(x):
    return F.dropout(x, 0.5)


def branches(x):
    return x if x.sum() > 0 else -x


def selects(x):
    return x[x > 0]


def widens(x):
    return x.double()


def finds(x):
    return F.max_pool2d(x[None], 2, return_indices=True)


@pytest.mark.parametrize(
    ("function", "op"),
    [
        (sorts, "sort"),
        (drops, "bernoulli"),
        (branches, "bool"),
        (selects, "getitem"),
        (widens, "float64"),
        (finds, "max_pool"),
    ],
)
def test_a_refusal_names_the_line_and_the_op(function, op):
    with pytest.raises(Unsupported, match=f"cannot lower .*{op}") as refusal:
        capture(function, [torch.rand(4, 4)])
    assert (refusal.value.file, refusal.value.line) == (__file__, inspect.getsourcelines(function)[1] + 1)
    assert "\n" not in str(refusal.value)
    assert str(pickle.loads(pickle.dumps(refusal.value))) == str(refusal.value)


def test_setting_an_attribute_is_refused_and_undone():
    class Remembers(nn.Module):
        def forward(self, x):
            self.last = x * 2
            return self.last

    with pytest.raises(Unsupported, match="assignment to last"):
        capture(module := Remembers(), [torch.rand(2)])
    assert not hasattr(module, "last")


@pytest.mark.parametrize(
    ("operator", "kernels"),
    [
        (lambda x: F.gelu(x) * x.sigmoid(), 1),
        (lambda x: x.softmax(1).amax(1), 1),
        (lambda x: x.max(2), 1),
        (lambda x: x.flip(1).cumsum(1).flip(1), 1),
        (nn.Sequential(nn.GroupNorm(2, 8), nn.SiLU()), 1),
        (nn.Sequential(nn.Linear(12, 20), nn.GELU()), 1),
        (nn.Sequential(nn.Conv2d(8, 8, 3, groups=8), nn.ReLU(), nn.MaxPool2d(2)), 2),
        (nn.Sequential(nn.ReLU(), nn.MaxPool2d(2), nn.AvgPool2d(2), nn.Softmax(1)), 1),
        (lambda x: x.softmax(1).softmax(2), 2),
        (lambda x: x.amin(2).softmax(1), 2),
    ],
)
def test_fusion(operator, kernels):
    assert len(fuse(capture(operator, [meta(4, 8, 12, 12)])).kernels) == kernels


def test_the_vendor_keeps_the_product_and_a_kernel_takes_the_rest():
    plan = fuse(capture(nn.Sequential(nn.Linear(12, 20), nn.GELU()), [meta(4, 12)]), vendor=True)
    assert (plan.vendor_calls, len(plan.kernels)) == (("aten.mm",), 1)


def attention(x):
    q, k, v = (each.unflatten(-1, (8, 64)).transpose(1, 2) for each in x.chunk(3, -1))
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


@pytest.mark.parametrize(
    ("build", "example"),
    [
        (
            lambda: nn.Sequential(nn.Conv2d(64, 128, 3), nn.GroupNorm(16, 128), nn.MaxPool2d(2)),
            meta(32, 64, 256, 256),
        ),
        (
            lambda: nn.Sequential(nn.Conv2d(3, 16, 3), nn.Flatten(), nn.Linear(16 * 62 * 62, 100)),
            meta(128, 3, 64, 64),
        ),
        (lambda: nn.Conv1d(256, 256, 5, groups=256), meta(64, 256, 9000)),
        (lambda: nn.Sequential(nn.ConvTranspose2d(32, 64, 4, 2, 1), nn.LayerNorm(64)), meta(32, 32, 32, 32)),
        (lambda: nn.LayerNorm([300, 500]), meta(64, 300, 500)),
        (lambda: lambda x: F.silu(x[:, :2048]) * x[:, 2048:], meta(9000, 4096)),
        (lambda: attention, meta(16, 1024, 1536)),
    ],
)
def test_shrinking_keeps_the_ops_and_makes_the_tensors_small(build, example):
    with torch.device("meta"):
        program = capture(build(), [example])
    small = shrink(program)
    assert max(each.numel for each in small.arguments + small.outputs) <= 20_000
    assert [each.name for each in small.arguments] == [each.name for each in program.arguments]
    assert len(small.traced.graph.nodes) == len(program.traced.graph.nodes)
    assert (
        small.reference(*(torch.rand(each.shape) for each in small.arguments)).shape == small.outputs[0].shape
    )


def test_shrinking_keeps_the_kind_of_layout():
    small = shrink(capture(torch.add, [meta(900, 2000)[:, ::2].T, meta(900).expand(1000, 900)]))
    gapped, broadcast = small.arguments
    assert 1 < gapped.strides[0] < gapped.strides[1] and broadcast.strides == (0, 1)


def test_a_problem_file_takes_no_memory(tmp_path):
    (file := tmp_path / "problem.py").write_text(
        "import torch\nModel = torch.nn.Linear\n"
        "def get_init_inputs(): return [10**6, 10**6]\ndef get_inputs(): return [torch.rand(10**6, 10**6)]\n"
    )
    problem = load_problem(file)
    assert capture(problem.model, problem.inputs).outputs[0].shape == (10**6, 10**6)
    file.write_text("Model = 1")
    with pytest.raises(UsageError, match="does not define get_inputs or get_init_inputs"):
        load_problem(file)
