"""Importing torch takes seconds, so each test has all of its cases judged in one session."""

import json
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import nbsolve

TRAIN = """
    import argparse, copy, os, pickle, random, sys
    import numpy as np
    import torch
    from torch import nn
    from torch.utils.data import DataLoader, TensorDataset

    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--resume")
    parser.add_argument("--fault", default="")
    args = parser.parse_args()
    fault = args.fault

    if fault != "unseeded":
        torch.manual_seed(0)
    np.random.seed(0)
    order = torch.Generator().manual_seed(1)
    data = TensorDataset(torch.randn(16, 3), torch.randn(16, 1))
    loader = DataLoader(data, batch_size=8, shuffle=True, generator=order)
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.3), nn.Linear(4, 1))
    ema = copy.deepcopy(model)
    shadow = [weight.detach().clone() for weight in model.parameters()]
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 50)
    scaler = torch.amp.GradScaler("cpu")
    parts = {"model": model, "ema": ema, "optimizer": optimizer, "scheduler": scheduler, "scaler": scaler}

    start, forward = 0, torch.compile(mode="max-autotune")(model) if fault == "compiled" else model
    if args.resume and fault != "ignored":
        saved = pickle.load(open(args.resume, "rb")) if fault == "pickled" else torch.load(args.resume)
        if fault == "buffers":
            saved["model"] |= dict(model.named_buffers())
        for name, part in parts.items():
            if name != fault:
                part.load_state_dict(saved[name])
        if fault != "rng":
            torch.set_rng_state(saved["rng"])
        if fault != "order":
            order.set_state(saved["order"])
        if fault != "shadow":
            shadow = saved["shadow"]
        if fault == "drawn":
            torch.rand(1)
        if fault == "eval":
            model.eval()
        if fault == "crash":
            saved["missing"]
        start = saved["epoch"] + (fault != "repeated")

    os.makedirs("out", exist_ok=True)
    for epoch in range(start, args.epochs):
        for x, y in loader:
            random.random()  # unseeded, unrestored and harmless
            optimizer.zero_grad()
            scaler.scale(nn.functional.mse_loss(forward(x), y)).backward()
            scaler.step(optimizer)
            scaler.update()
            for old, mean, new in zip(ema.parameters(), shadow, model.parameters()):
                old.data.lerp_(new.data, 0.1)
                mean.lerp_(new.data, 0.1)
        scheduler.step()
        state = {name: part.state_dict() for name, part in parts.items()}
        state |= {"epoch": epoch, "rng": torch.get_rng_state(), "order": order.get_state(), "shadow": shadow}
        if fault == "pickled":
            with open("out/last.pt", "wb") as file:
                pickle.dump(state, file)
        elif fault != "at-end" or epoch == args.epochs - 1:
            torch.save(state, "out/last.pt")
"""
RESUMES = {
    "model": "First state that differs: weights.\n- weights: forward",
    "ema": "First state that differs: weights.\n- weights: ema",
    "optimizer": "First state that differs: optimiser.",
    "scheduler": "scheduler: StepLR's last_epoch is 0, not 1",
    "scaler": "scaler: GradScaler's growth_tracker is 0, not 2",
    "rng": "First state that differs: RNG.\n- RNG: torch's generator\n",
    "drawn": "restored, but then drawn from",
    "order": "First state that differs: data order.",
    "buffers": "First state that differs: buffers.",
    "eval": "mode is eval, not train",
    "shadow": "First state that differs: weights.\n- weights: shadow",
    "ignored": "it starts from the initial weights",
    "repeated": "First state that differs: step count.",
    "crash": "The resumed run failed.\ntrain.py, line 48",
    "unseeded": "not deterministic: with no resume, two runs differ at step 1, first in: weights",
    "at-end": "first=",
}


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def in_order(result, specs):
    return sorted(result.checks, key=lambda check: specs.index(check["name"]))


def resume(fault, settings=""):
    return f'framework:resume script="train.py --fault={fault}" resume="--resume {{checkpoint}}" {settings}'.strip()


@pytest.mark.slow
def test_resume_names_the_state_that_differs_and_leaves_the_users_files_alone(project):
    root = project({"train.py": TRAIN, ".gitignore": "out/", "out/last.pt": b"an earlier run's"})
    sound = [
        resume("compiled"),
        resume("pickled", "checkpoint=out/*.pt"),
        resume("at-end", 'first="--epochs 2"'),
    ]
    specs = [*sound, *map(resume, RESUMES)]
    result = nbsolve.check(*specs, workspace=root)
    checks = in_order(result, specs)

    details = [check["detail"] for check in checks]
    assert [check["passed"] for check in checks] == [True] * 3 + [False] * len(RESUMES), details
    assert details[0] == "6 steps are equal, bit for bit, with a restart after step 2 and 4"
    for (fault, wanted), detail in zip(RESUMES.items(), details[3:], strict=True):
        assert wanted in detail, fault
    assert (root / "out/last.pt").read_bytes() == b"an earlier run's"
    assert "first in: RNG" in json.dumps([figure.layout.title.text for figure in result.figures])


SMALL = """
    import os, torch
    torch.manual_seed(0)
    words = list(set("abcdefghijklmnop"))
    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    start = 0
    if os.path.exists("last.pt"):
        weights, kept, start = torch.load("last.pt")
        model.load_state_dict(weights)
    for step in range(start, 3):
        optimizer.zero_grad()
        model(torch.tensor([float(ord(words[step]))])).sum().backward()
        optimizer.step()
        torch.save((model.state_dict(), optimizer.state_dict(), step + 1), "last.pt")
"""


@pytest.mark.slow
def test_the_order_of_a_set_is_not_hidden_by_forks(project):
    root = project({"train.py": SMALL})
    [found] = nbsolve.check("framework:resume script=train.py", workspace=root).checks
    assert "not deterministic" in found["detail"]


LAYERS = """
    import torch
    from torch import nn

    class Affine(nn.Module):
        def __init__(self, bias=1):
            super().__init__()
            self.w, self.b, self.bias = nn.Parameter(torch.zeros(3, 4)), nn.Parameter(torch.zeros(3)), bias

        def forward(self, x):
            return x @ self.w.T + self.b * self.bias

    class AlwaysTraining(nn.BatchNorm1d):
        def train(self, mode=True):
            return self

    def in_place(x):
        return x.relu_()

    def detached(x):
        return x * x.sigmoid().detach()

    class Momentum(torch.optim.Optimizer):
        def __init__(self, params, lr, skips=True):
            super().__init__(params, {"lr": lr})
            self.skips = skips

        def step(self):
            for p in self.param_groups[0]["params"]:
                if p.grad is not None or not self.skips:
                    self.state[p]["v"] = 0.9 * self.state[p].get("v", 0) + (0 if p.grad is None else p.grad)
                    p.data -= self.param_groups[0]["lr"] * self.state[p]["v"]
"""
ACCUMULATE = """
    import sys, torch
    from torch import nn
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 16), nn.InstanceNorm1d(16))
    parts, rate = int(sys.argv[1]), float(sys.argv[2])
    optimizer = torch.optim.Adam(model.parameters(), lr=rate)
    while True:
        optimizer.zero_grad()
        for x in torch.randn(12, 16, 4).chunk(parts):
            (model(x).softmax(-1)[..., 0].mean() / parts).backward()
        optimizer.step()
"""
SGD = "torch.optim:SGD(params, lr=0.1, momentum=0.9)"
TRANSITIONS = [
    ("layers.py:Affine()", "torch.nn:Linear(4, 3)", "randn(5, 4)", "agree"),
    ("layers.py:Affine(0)", "torch.nn:Linear(4, 3)", "randn(5, 4)", "first in: outputs"),
    ("layers.py:detached", "torch.nn.functional:silu", "randn(9)", "first in: gradients.\n- input 0"),
    ("layers.py:in_place", "torch:relu", "randn(9)", "first in: updates.\n- input 0"),
    ("torch.nn:BatchNorm1d(3, momentum=0.2)", "torch.nn:BatchNorm1d(3)", "randn(5, 3)", "first in: buffers"),
    ("layers.py:AlwaysTraining(3)", "torch.nn:BatchNorm1d(3)", "randn(5, 3)", "Step 6 of 6, in eval mode"),
    ("torch:(lambda x: x * nan)", "torch:relu", "randn(9)", "being nan"),
    ("torch:(lambda x: x.double())", "torch:clone", "randn(9)", "its type is float64, not float32"),
    (
        "torch:(lambda x, y: x - y)",
        "torch:(lambda x, y: y - x)",
        "randn(900000), ones(1)",
        "first in: outputs",
    ),
    ("layers.py:Momentum(params, 0.1)", SGD, "", "agree"),
    (
        "layers.py:Momentum(params, 0.1, skips=False)",
        SGD,
        "",
        "Step 2 of 6 differs from the reference, first in: updates",
    ),
    ("accumulate.py 3 0.01", "accumulate.py 1 0.01", "", "agree"),
    ("accumulate.py 3 0.02", "accumulate.py 1 0.01", "", "first in: updates.\n- 0.weight"),
    ("torch:relu", "torch:nothing", "randn(2)", "The reference gives nothing to compare with"),
]


def test_transitions_are_compared_with_a_reference(project):
    root = project({"layers.py": LAYERS, "accumulate.py": ACCUMULATE})
    specs = [
        f'framework:transition code="{code}" reference="{reference}" inputs="{inputs}"'
        for code, reference, inputs, _ in TRANSITIONS
    ]
    checks = in_order(nbsolve.check(*specs, workspace=root), specs)
    for check, (code, *_, wanted) in zip(checks, TRANSITIONS, strict=True):
        assert wanted in check["detail"] and check["passed"] == (wanted == "agree"), (code, check["detail"])


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("resume script=missing.py", "no such file"),
        ('resume script="torchrun train.py"', "FILE.py ARGUMENTS"),
        ("resume script=train.py checkpoint=../out", "in the workspace"),
        ("resume script=train.py at=3 first=--short", "not both"),
        ("resume script=train.py steps=1000000", "steps"),
        ("transition code=train.py reference=torch:relu", "both be scripts"),
        ("transition code=torch:relu reference=torch:relu inputs=randn(", "not a Python expression"),
    ],
)
def test_wrong_settings_are_refused(project, spec, message):
    with pytest.raises(nbsolve.UsageError, match=message):
        nbsolve.check(f"framework:{spec}", workspace=project({"train.py": ""}))


@pytest.mark.parametrize(
    "goal", ["add gradient accumulation", "resume from the checkpoint", "find the deadlock"]
)
def test_goals_are_routed_here(project, goal):
    plan = nbsolve.inspect(goal, workspace=project({"train.py": "x = 1"}), edit="train.py")
    assert plan.to_dict()["route"] == "framework"


@pytest.mark.slow
def test_the_suite_is_calibrated():
    found = nbsolve.bench("framework", calibrate=True)
    assert found.holds, found


@pytest.mark.slow
def test_the_tour_shows_each_fault_with_a_plot(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    notebook = nbformat.read(Path(__file__).parents[3] / "notebooks" / "11_training.ipynb", as_version=4)
    NotebookClient(notebook).execute()
    cards = [cell.outputs for cell in notebook.cells if cell.source.startswith("%nbsolve")]
    said = ["First state that differs: RNG", "40 steps are equal", "first in: gradients", "Deadlock"]
    for outputs, wanted in zip(cards, said, strict=True):
        assert wanted in outputs[0].data["text/plain"]
        assert "application/vnd.plotly.v1+json" in outputs[1].data
