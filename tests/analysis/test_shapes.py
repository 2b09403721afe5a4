import pytest

from nbsolve.analysis import shape_flow
from nbsolve.errors import UsageError

HEAD = "import math\nimport numpy as np\nimport torch\nfrom torch import nn\n"
NETWORK = {
    "blocks.py": """\
        import torch.nn as nn
        import torch.nn.functional as F
        class Attention(nn.Module):
            def __init__(self, width, heads):
                super().__init__()
                self.heads = heads
                self.qkv = nn.Linear(width, 3 * width)
            def forward(self, x, mask=None):
                B, T, C = x.shape
                q, k, v = [t.view(B, T, self.heads, -1).transpose(1, 2) for t in self.qkv(x).chunk(3, dim=-1)]
                scores = q @ k.transpose(-2, -1) * k.size(-1) ** -0.5
                if mask is not None:
                    scores = scores.masked_fill(mask, float("-inf"))
                return (F.softmax(scores, dim=-1) @ v).transpose(1, 2).view(B, T, C)
        """,
    "model.py": """\
        from torch import nn
        from blocks import Attention
        class Model(nn.Module):
            def __init__(self, config, layers=2):
                super().__init__()
                self.embed = nn.Embedding(config.words, config.width)
                self.blocks = nn.ModuleList([Attention(config.width, 4) for _ in range(layers)])
                self.head = nn.Linear(config.width, config.words)
            def forward(self, ids):
                x = self.embed(ids)
                for block in self.blocks:
                    x = x + block(x)
                return self.head(x)
        """,
}


@pytest.fixture
def traced(code):
    def trace(body, **inputs):
        source = HEAD + "def f(x, y, n):\n" + "".join(f"    {line}\n" for line in body.split("\n"))
        return shape_flow(code({"a.py": source}), "a.py", "f", {"x": "float32[B, 3]"} | inputs)

    return trace


def test_the_failing_line_is_found_inside_another_files_layer(code):
    flow = shape_flow(code(NETWORK), "model.py", "Model", {"ids": "int64[B, T]", "config.width": "64"})
    [failure] = flow.failures
    assert (str(failure.place), list(map(str, failure.callers)), failure.certain) == (
        "blocks.py:14",
        ["model.py:12"],
        True,
    )
    assert "float32[B, T, 4, 16] non-contiguous cannot be viewed as [B, T, 64]" in failure.reason


def test_settings_that_are_not_given_stay_symbolic(code):
    files = {path: text.replace(".view(B, T, C)", ".reshape(B, T, C)") for path, text in NETWORK.items()}
    flow = shape_flow(code(files), "model.py", "Model.forward", {"ids": "int64[B, T]"})
    assert not flow.failures and str(flow.result) == "float32[B, T, config.words]"
    assert flow.inputs == {"ids": "int64[B, T]", "config": "not given", "layers": "2"}


@pytest.mark.parametrize(
    ("body", "result"),
    [
        ("return torch.cat([x, x[1:]]).reshape(-1)", "float32[6*B-3]"),
        ("return x if y else x[:, :2]", "float32[B, ?] layout?"),
        ("while y:\n    x = torch.cat([x, x], 1)\nreturn x", "float32[B, ?]"),
        ("for _ in range(n):\n    x = x * 2\nreturn x", "float32[B, 3]"),
        ("for _ in range(2):\n    x = x[None]\nreturn x", "float32[1, 1, B, 3]"),
        ("for _ in range(2):\n    x = x[None]\n    if y:\n        break\nreturn x", None),
        ("xs = [x]\nxs.append(x)\nreturn torch.stack(xs)", "float32[2, B, 3]"),
        ("xs = [x]\nif y:\n    xs.append(x)\nreturn torch.stack(xs)", None),
        ("xs = [x]\ny(xs)\nreturn torch.stack(xs)", None),
        ("xs = [x]\nd = {1: xs}\nd[1].pop()\nreturn xs[0]", None),
        ("same = x\nsame.t_()\nreturn x", None),
        ("return y(x)", None),
        ("return x / np.sqrt(x.shape[-1])", "float32[B, 3]"),
        ("def g():\n    nonlocal x\n    x = y\ng()\nreturn x", None),
        ("def g(t):\n    return t @ x.T\nreturn g(x)", "float32[B, B]"),
        ("try:\n    x = x.T\n    y()\nexcept Exception:\n    return x\nreturn x", None),
        ("with torch.autocast('cpu'):\n    return x @ x.T.bfloat16()", "?[B, B]"),
        ("return x.numpy() / math.sqrt(n) + np.zeros(3)", "float64[B, 3]"),
        ("return torch.zeros(2, len(y))", "float32[2, ?]"),
    ],
)
def test_control_flow_and_what_cannot_be_known(traced, body, result):
    flow = traced(body)
    assert not flow.failures and str(flow.result) == (result or "Some.VALUE")


@pytest.mark.parametrize(
    ("body", "line", "certain"),
    [
        ("a, b, c = x.shape", 1, True),
        ("assert x.shape[1] == 4", 1, True),
        ("if x.ndim != 3:\n    raise ValueError", 2, True),
        ("if x.ndim == 2:\n    x.view(-1, 3, 1)[0, 5]", 2, True),
        ("if y:\n    x + torch.ones(4)", 2, False),
        ("if y:\n    return\nx + torch.ones(4)", 3, False),
        ("for _ in y:\n    x + torch.ones(4)", 2, False),
        ("try:\n    x + torch.ones(4)\nexcept RuntimeError:\n    pass", 2, False),
        ("y and x + torch.ones(4)", 1, False),
        ("print(f'{x + torch.ones(4)}', x + torch.ones(4))", 1, True),
    ],
)
def test_a_failure_is_certain_only_if_its_line_is_reached(traced, body, line, certain):
    [failure] = traced(body).failures
    assert (failure.place.line - 5, failure.certain) == (line, certain)


def test_sizes_that_may_be_equal_are_a_condition_and_no_failure(traced):
    flow = traced("return x @ y", y="float32[C, 5]")
    assert not flow.failures and [text for _, text in flow.lines] == ["needs 3 == C", "returns float32[B, 5]"]


def test_annotations_scripts_and_code_that_must_not_run(code, tmp_path):
    source = f"""\
        import numpy as np
        open({str(tmp_path / "ran")!r}, "w")
        W = np.ones((3, 4), dtype=np.float32)
        def f(x: Float32[np.ndarray, "rows 3"]):
            return x @ W
        f(np.ones((2, 5)))
        """
    project = code({"a.py": source})
    assert str(shape_flow(project, "a.py", "f").result) == "float32[rows, 4]"
    assert [str(failure.place) for failure in shape_flow(project, "a.py").failures] == ["a.py:5"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "change",
    [
        "layer.weight = nn.Parameter(torch.ones(2, 3))",
        "layer.weight.data = torch.ones(2, 3)",
        "net[0].weight = nn.Parameter(torch.ones(2, 3))",
        "setattr(layer, 'weight', nn.Parameter(torch.ones(2, 3)))",
        "layer.weight.requires_grad = False",
    ],
)
def test_a_layer_with_other_weights_is_not_held_to_its_first_sizes(traced, change):
    flow = traced(f"layer = nn.Linear(5, 2)\nnet = nn.Sequential(layer)\n{change}\nreturn net(x), layer(x)")
    assert bool(flow.failures) == ("requires_grad" in change)


def test_attributes_that_other_methods_set_are_unknown(code):
    source = """\
        import numpy as np
        class A:
            def __init__(self):
                self.w, self.b = np.ones(2), np.ones(3)
            def fit(self, w):
                self.w = w
            def f(self):
                return self.w + self.b, self.b
        """
    assert shape_flow(code({"a.py": source}), "a.py", "A.f").lines[-1][1] == "returns (unknown, float64[3])"


@pytest.mark.parametrize(
    "inputs",
    [{"x": "float33[2]"}, {"x": "__import__('os')"}, {"x": "int64[-1]"}, {"x": "(" * 999}, {"z": "1"}],
)
def test_bad_inputs(traced, inputs):
    with pytest.raises(UsageError):
        traced("return x", **inputs)
