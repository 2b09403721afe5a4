"""Seeded random operators, for the property tests of both back ends.

`graph(seed)` gives a function and its example inputs: a few ops of every family, over odd shapes, with
transposed, sliced and broadcast inputs.
"""

import random
from dataclasses import dataclass

import torch
import torch.nn.functional as F

SIZES = [1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 33, 70]
LARGEST = 3000  # elements

UNARY = [
    "torch.relu(x)", "torch.tanh(x)", "torch.sigmoid(x)", "F.gelu(x)", "F.silu(x)", "F.softplus(x)", "F.elu(x)",
    "F.leaky_relu(x, 0.2)", "F.hardswish(x)", "x.abs().add(1).sqrt()", "x.clamp(-1, 2)", "1.5 - x * 0.5", "-x",
    "x.square()", "torch.log1p(x.abs())", "F.mish(x)",
]  # fmt: skip
BINARY = [
    "x + {y}",
    "x - {y}",
    "x * {y}",
    "x / ({y}.abs() + 1)",
    "torch.maximum(x, {y})",
    "torch.where({y} > 0, x, {y})",
]


@dataclass(frozen=True)
class Graph:
    text: str  # the function's source, to show when a test fails
    function: object
    inputs: list


class Builder:
    def __init__(self, seed, dtype):
        self.random, self.dtype = random.Random(seed), dtype
        self.generator = torch.Generator().manual_seed(seed)
        self.inputs = {}
        shape = [self.random.choice(SIZES) for _ in range(self.random.randint(1, 4))]
        while torch.Size(shape).numel() > LARGEST:
            shape[shape.index(max(shape))] //= 2
        if self.random.random() < 0.04:
            shape[0] = 0
        self.x = self.inputs[self.tensor(shape)]

    def tensor(self, shape):
        """A new input, often with its dimensions permuted, gaps between its elements, or a stride of 0."""
        order = list(range(len(shape)))
        if self.random.random() < 0.35:
            self.random.shuffle(order)
        step = self.random.choice([1, 1, 1, 2])
        stored = [shape[dim] for dim in order]
        if stored and self.inputs and self.random.random() < 0.1:
            stored[0] = min(stored[0], 1)
        values = torch.randn([*stored, step], generator=self.generator).to(self.dtype)[..., -1]
        name = f"t{len(self.inputs)}"
        self.inputs[name] = values.permute([order.index(dim) for dim in range(len(shape))]).expand(shape)
        return name

    def dim(self):
        return self.random.randrange(-self.x.ndim, self.x.ndim)

    def dims(self):
        return self.random.sample(range(self.x.ndim), self.random.randint(1, self.x.ndim))

    def unary(self):
        return self.random.choice(UNARY)

    def binary(self):
        shape = [size if self.random.random() < 0.6 else 1 for size in self.x.shape]
        return self.random.choice(BINARY).format(y=self.tensor(shape[self.random.randint(0, len(shape)) :]))

    def residual(self):
        return self.random.choice(
            ["x + t0", f"x - x.mean({self.dims()}, keepdim=True)", f"x * x.amax({self.dim()}, True)"]
        )

    def reduction(self):
        op = self.random.choice(["sum", "mean", "amax", "amin", "logsumexp", "var"])
        extra = ", correction=0" * (op == "var")
        return f"x.{op}({self.dims()}, keepdim={self.random.random() < 0.5}{extra})"

    def norm(self):
        dim, channels = self.dim(), self.x.shape[1 % self.x.ndim]
        last = list(self.x.shape[self.random.randrange(self.x.ndim) :])
        groups = self.random.choice([each for each in range(1, channels + 1) if channels % each == 0] or [1])
        return self.random.choice([
            lambda: f"x.softmax({dim})",
            lambda: f"x.log_softmax({dim})",
            lambda: f"F.layer_norm(x, {last}, {self.tensor(last)}, eps=0.1)",
            lambda: f"F.rms_norm(x, {last}, {self.tensor(last)}, 0.1)",
            lambda: f"F.group_norm(x, {groups}, {self.tensor([channels])}, {self.tensor([channels])}, 0.1)",
            lambda: "F.instance_norm(x, eps=0.1)",
            lambda: "F.batch_norm(x, None, None, training=True, eps=0.1)",
        ])()  # fmt: skip

    def layout(self):
        dim = self.dim()
        return self.random.choice([
            f"x.transpose({dim}, {self.dim()})", f"x.flip({dim})", f"x.flatten({dim})", f"x.unsqueeze({dim})",
            f"x.reshape({list(self.x.shape)[::-1]})", f"torch.cat([x, x * 2], {dim})", "x[..., 1::2]",
            f"x.select({dim}, -1)", "F.pad(x, (1, 2), value=0.5)", f"x.chunk(2, {dim})[-1]",
        ])  # fmt: skip

    def scan(self):
        return self.random.choice(["x.cumsum({})", "torch.sigmoid(x + 3).cumprod({})"]).format(self.dim())

    def matmul(self):
        inner, width = self.x.shape[-1], self.random.choice(SIZES)
        if self.random.random() < 0.5:
            return f"F.linear(x, {self.tensor([width, inner])}, {self.tensor([width])})"
        return f"x @ {self.tensor([*self.x.shape[:-2], inner, width])}"

    def convolution(self):
        rank, channels = max(self.x.ndim - 2, 1), self.x.shape[1 % self.x.ndim]
        groups = self.random.choice([1, channels, 2 - channels % 2]) or 1
        outputs = groups * self.random.choice([1, 2] if groups > 2 else [1, 5, 18])
        window = [self.random.randint(1, 3) for _ in range(rank)]
        transposed = self.random.random() < 0.4
        weight = [channels, outputs // groups] if transposed else [outputs, channels // groups]
        stride, padding, dilation = (
            self.random.randint(1, 2),
            self.random.randint(0, 1),
            self.random.randint(1, 2),
        )
        operands = f"x, {self.tensor(weight + window)}, {self.tensor([outputs])}"
        return f"F.conv{'_transpose' * transposed}{rank}d({operands}, {stride}, {padding}, {groups=}, {dilation=})"

    def pool(self):
        rank, window, ceil_mode = (
            max(self.x.ndim - 2, 1),
            self.random.randint(2, 3),
            self.random.random() < 0.3,
        )
        geometry = f"{window}, {self.random.randint(1, 3)}, {self.random.randint(0, 1)}, {ceil_mode=}"
        return self.random.choice([
            f"F.max_pool{rank}d(x, {geometry})",
            f"F.avg_pool{rank}d(x, {geometry}, count_include_pad={self.random.random() < 0.5})",
            f"F.adaptive_avg_pool{rank}d(x, {window})",
        ])  # fmt: skip

    def line(self):
        """Draws ops until one suits the current value, which eager is left to judge."""
        families = [self.unary, self.binary]
        if self.x.ndim:
            families += [self.residual, self.reduction, self.norm, self.norm, self.layout, self.layout]
            families += [self.scan, self.matmul, self.convolution, self.pool]
        while True:
            before = dict(self.inputs)
            text = self.random.choice(families)()
            try:
                result = eval(text, {"torch": torch, "F": F, "x": self.x, **self.inputs})
                if result.numel() <= 2 * LARGEST and result.isfinite().all():
                    self.x = result
                    return f"x = {text}"
            except (RuntimeError, ValueError, IndexError):
                pass
            self.inputs = before


def graph(seed, dtype=torch.float32):
    builder = Builder(seed, dtype)
    lines = ["x = t0", *(builder.line() for _ in range(builder.random.randint(1, 5)))]
    extra = (
        builder.random.choice(["", "", "", ", t0.argmax()", ", t0.min(0).indices", ", x.sum()"])
        if builder.inputs["t0"].numel()
        else ""
    )
    text = f"def operator({', '.join(builder.inputs)}):\n" + "".join(
        f"    {line}\n" for line in [*lines, f"return x{extra}"]
    )
    scope = {"torch": torch, "F": F}
    exec(text, scope)
    return Graph(text, scope["operator"], list(builder.inputs.values()))
