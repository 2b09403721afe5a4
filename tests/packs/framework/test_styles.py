"""Training code in the many ways that people write it. Each test has its cases judged in one session."""

from textwrap import dedent

import pytest

import nbsolve
from scripted import ScriptedModel

OPENING = """
import os, sys, torch
from torch import nn
torch.manual_seed(0)
flags = sys.argv[1:]
"""
BY_HAND = """
    weight = torch.randn(3, requires_grad=True)
    velocity, start = torch.zeros(3), 0
    rate = 0.0 if "frozen" in flags else float("nan") if "nan" in flags else 0.1
    if os.path.exists("0.pt"):
        kept, speed, generator, start = torch.load("0.pt" if "oldest" in flags else "last.pt")
        weight.data = kept
        velocity = velocity if "still" in flags else speed
        torch.set_rng_state(generator)
    for step in range(start, 3):
        (torch.randn(4, 3) @ weight).square().mean().backward()
        with torch.no_grad():
            velocity = 0.9 * velocity + weight.grad
            weight -= rate * velocity
        weight.grad = None
        if not (start and "mute" in flags):
            for name in (f"{step}.pt", "last.pt"):
                torch.save((weight.detach(), velocity, torch.get_rng_state(), step + 1), name)
"""
PAIR = """
    from safetensors.torch import load_file, save_file
    from torch.utils.data import DataLoader

    nets = nn.ModuleList([nn.Linear(2, 3), nn.Linear(3, 1)])
    optimizers = [torch.optim.Adam(net.parameters()) for net in nets]
    loader = DataLoader(torch.randn(8, 2), 2, shuffle=True, num_workers="workers" in flags)
    mean, start = {name: value.clone() for name, value in nets.state_dict().items()}, 0
    if os.path.exists("out/state.pt"):
        nets.load_state_dict(load_file("out/nets.safetensors"))
        mean = mean if "mean" in flags else load_file("out/mean.safetensors")
        kept, generator, start = torch.load("out/state.pt")
        for optimizer, state in zip(optimizers[: 1 if "second" in flags else 2], kept):
            optimizer.load_state_dict(state)
        torch.set_rng_state(generator)
    os.makedirs("out", exist_ok=True)
    for epoch in range(start, 2):
        for count, x in enumerate(loader, 1):
            nets[1](nets[0](x)).square().mean().backward()
            if count % 2 == 0:
                for optimizer in optimizers:
                    optimizer.step()
                nets.zero_grad()
            with open("out/loss.csv", "a") as log:
                print(count, file=log)
        mean = {name: value.lerp(nets.state_dict()[name], 0.5) for name, value in mean.items()}
        save_file(nets.state_dict(), "out/nets.safetensors")
        save_file(mean, filename="out/mean.safetensors")
        torch.save([[each.state_dict() for each in optimizers], torch.get_rng_state(), epoch + 1], "out/state.pt")
"""
BEST = """
    model = nn.Linear(1, 1)
    model(torch.ones(1)).backward()  # to see that it fits
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    start, best, kept, total = 0, 9, [nn.Linear(1, 1)], torch.zeros(2)
    if flags[1:]:
        state = torch.load(flags[1])
        model.load_state_dict(state["model"])
        start, best = state["step"], best if "forgets" in flags else state["best"]
        total = total if "total" in flags else state["total"]
        if "listed" not in flags:
            kept[0].load_state_dict(model.state_dict())
    for step in range(start, 2):
        optimizer.zero_grad()
        model(torch.ones(1)).backward()
        optimizer.step()
        better, best = step < best, min(step, best)
        kept[0].load_state_dict(model.state_dict())
        total += 1
        torch.save({"model": model.state_dict(), "step": step + 1, "best": best, "total": total}, "tmp")
        os.replace("tmp", "last.pt")
        if better:
            torch.save(model.state_dict(), "best.pt")
"""
RESUMES = {
    "script=hand.py": "3 steps are equal",
    'script="hand.py still"': "First state that differs: updates.",
    'script="hand.py nan"': "its weights are NaN at step 2",
    'script="hand.py frozen"': "none of its 3 steps changes a weight",
    'script="hand.py mute"': "it never saves",
    'script="hand.py oldest"': "it went back to step 1",
    'script="pair.py workers"': "8 steps are equal",
    "script=pair.py checkpoint=out": "8 steps are equal, bit for bit, with a restart after step 4",
    'script="pair.py second"': "differs at step 6. First state that differs: optimiser.",
    'script="pair.py mean"': "First state that differs: weights.\n- weights: mean",
    'script="best.py keeps" resume={checkpoint}': "2 steps are equal",
    'script="best.py listed" resume={checkpoint}': "weights: kept[0]",
    'script="best.py total" resume={checkpoint}': "checkpoint: the saved 'total'",
    'script="best.py forgets" resume={checkpoint}': "it writes tmp and best.pt, not tmp",
}
LAYERS = """
    from torch.utils.checkpoint import checkpoint

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner, self.outer = nn.Linear(2, 3), nn.Linear(3, 1)

        def forward(self, x):
            kept = checkpoint(self.inner, x, use_reentrant=True) if "recomputed" in flags else self.inner(x)
            return self.outer(kept) * (1 + ("doubled" in flags))

    net = Net()
    order = -1 if "reversed" in flags else 1
    rates = {net.inner: 0.1, net.outer: 0.2 if "faster" in flags else 0.1}
    optimizers = [torch.optim.SGD(list(part.parameters())[::order], rate) for part, rate in rates.items()]
    while True:
        net.zero_grad()
        net(torch.randn(4, 2, requires_grad=True)).square().mean().backward()
        for optimizer in optimizers:
            optimizer.step()
"""
TRANSITIONS = {
    'code="net.py recomputed reversed" reference=net.py': "agree",
    'code="net.py recomputed doubled" reference=net.py': "first in: outputs",
    'code="net.py faster" reference=net.py': "first in: updates.\n- outer.weight",
    'code=torch:sqrt reference=torch:log inputs="-rand(9)"': "it gives only NaN",
    'code=torch:log reference=torch:log inputs="randn(99)"': "are NaN, in both",
    'code="torch:(lambda xs: cat(xs).detach())" reference=torch:cat inputs="[randn(2)]"': "input 0[0]",
}


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.mark.slow
def test_each_style_gets_the_right_verdict(project):
    scripts = {"hand.py": BY_HAND, "pair.py": PAIR, "best.py": BEST, "net.py": LAYERS}
    root = project({name: OPENING + dedent(code) for name, code in scripts.items()})
    wanted = {f"framework:resume {settings}": said for settings, said in RESUMES.items()}
    wanted |= {f"framework:transition {settings}": said for settings, said in TRANSITIONS.items()}
    wrong = {}
    for check in nbsolve.check(*wanted, workspace=root).checks:
        said, found = wanted.pop(check["name"]), " ".join([check["detail"], *check.get("weaknesses", ())])
        sound = any(word in said for word in ("are equal", "went back", "agree", "in both"))
        if said not in found or bool(check["passed"]) != sound:
            wrong[check["name"]] = found
    assert not wrong and not wanted


AVERAGED = """
    import copy
    model = nn.Linear(1, 1)
    ema, start = copy.deepcopy(model), 0
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    if os.path.exists("last.pt"):
        weights, mean, start = torch.load("last.pt")
        model.load_state_dict(weights)
    for step in range(start, 4):
        optimizer.zero_grad()
        model(torch.ones(1)).backward()
        optimizer.step()
        ema.weight.data.lerp_(model.weight.data, 0.5)
        torch.save((model.state_dict(), ema.state_dict(), step + 1), "last.pt")
"""


def repaired(root, fixes):
    with ScriptedModel([f"```python\n{fix}```" for fix in fixes]) as server:
        model = {"model": "openai-compatible:any", "base_url": server.url}
        result = nbsolve.solve(
            check="framework:resume script=train.py", edit="train.py", workspace=root, **model
        )
    return result, [str(request["messages"]) for request in server.requests]


@pytest.mark.slow
def test_a_repair_may_not_change_the_training_or_save_or_train_less(project):
    code = OPENING + dedent(AVERAGED)
    mended = code.replace("(weights)", "(weights)\n    ema.load_state_dict(mean)")
    fixes = {
        mended.replace("lr=0.1", "lr=0.2"): "its weights are others from step 1 on",
        code.replace("0.5", "0.0"): "the weights of ema are others",
        mended.replace("    torch.save", "    step or torch.save"): "it saves at 1 of its steps, not 4",
        mended.replace("start, 4", "start, 2"): "it ends after 2 steps",
    }
    result, requests = repaired(project({"train.py": code}), [*fixes, mended])
    assert result.status == "verified"
    assert "First state that differs: weights" in requests[0] and "Restore generators last" in requests[0]
    for said, request in zip(fixes.values(), requests[1:], strict=True):
        assert said in request


def test_a_script_that_neither_seeds_nor_saves_can_be_given_both(project):
    mended = (OPENING + dedent(AVERAGED)).replace("(weights)", "(weights)\n    ema.load_state_dict(mean)")
    code = mended.replace("torch.manual_seed(0)", "").replace("torch.save", "print")
    assert repaired(project({"train.py": code}), [mended])[0].status == "verified"
