"""`nbsolve.tune` on live functions. Where a kernel must win, eager has dozens of ops to dispatch."""

import os
import runpy
import sys
import threading

import pytest
import torch

import nbsolve
from nbsolve import config
from scripted import ScriptedModel

LAYERS = """\
import torch


def ripple(x, *, gain, steps=4):
    for _ in range(steps):
        x = torch.relu(x * gain + 0.25) - 0.5
    return x
"""
RANKS = '''\
```python
import torch

SOURCE = r"""
#include <stdint.h>
int32_t (*parallel_for)(int64_t, int64_t, int64_t, void (*)(int64_t, int64_t, void *), void *);
void run(float **tensors) {
    float *x = tensors[0], *out = tensors[1];
    for (int i = 0; i < 6; i++) {
        int j = i;
        for (; j && (out[j - 1] ORDER x[i] || out[j - 1] != out[j - 1]); j--) out[j] = out[j - 1];
        out[j] = x[i];
    }
}
"""


def fused_ranked(x):
    out = torch.empty_like(x)
    _compile_c(SOURCE).run(_pack("2P", x.data_ptr(), out.data_ptr()))
    return out
```'''

# Stands in for Nsight Systems, but does run what it is given.
NSYS = f"""\
#!{sys.executable}
import sqlite3, subprocess, sys
subprocess.run(sys.argv[-2:], check=True)
sqlite3.connect("profile.sqlite").executescript(
    "CREATE TABLE StringIds AS SELECT 1 AS id, '<hot>' AS value;"
    "CREATE TABLE COMPOSITE_EVENTS AS SELECT 1 AS id, 0 AS start;"
    "CREATE TABLE SAMPLING_CALLCHAINS AS SELECT 1 AS id, 1 AS symbol, 0 AS stackDepth;"
)
"""


@pytest.fixture
def nsys(tmp_path, monkeypatch):
    (program := tmp_path / "nsight" / "nsys").parent.mkdir()
    program.write_text(NSYS)
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)


def ranked(x):
    for _ in range(20):
        x = x.sort().values
    return x


def test_a_kernel_is_verified_applied_undone_and_remembered(project):
    file = project({"layers.py": LAYERS}) / "layers.py"
    ripple = runpy.run_path(str(file))["ripple"]
    x, gain, shown = torch.randn(7, 33), torch.randn(33), []

    def watch(state, doing, share):
        shown.append((bool(state.findings.get("best")), state.attempts))

    call = {"keywords": {"steps": 12, "gain": gain}, "compile": False}
    result = nbsolve.tune(ripple, x, **call, watch=watch)
    assert (result.status, result.origin, result.calls, result.route) == (
        "verified",
        "lowering",
        0,
        "operator",
    )
    assert (True, 0) in shown  # the first kernel shows before it is timed
    assert [check["name"] for check in result.checks] == ["proof", "timing"]
    assert [one["name"] for one in result.tuning["contract"]["arguments"]] == ["x", "gain"]
    assert {"eager", "roofline (a copy)", "best so far", "schedule"} <= {
        trace.name.partition(":")[0] for trace in result.figure.data
    }
    assert "whenever a gradient is needed" in result._repr_html_()
    assert "import nbsolve" not in result.code

    with torch.profiler.profile() as profile:
        fast = result.kernel(x, gain=gain, steps=12)
    assert "aten::relu" not in {event.name for event in profile.events()}
    torch.testing.assert_close(fast, ripple(x, gain=gain, steps=12), rtol=1e-3, atol=1e-3)
    assert torch.equal(result.kernel(x, gain=gain), ripple(x, gain=gain))
    assert result.kernel(x.clone().requires_grad_(), gain=gain, steps=12).requires_grad

    assert file.read_text() == LAYERS
    nbsolve.session(result.session).apply()
    applied = runpy.run_path(str(file))["ripple"]
    assert torch.equal(applied(x, gain=gain, steps=12), fast)

    again = nbsolve.tune(applied, x, **call)
    assert (again.status, again.tuning["cached"], len(again.tuning["trials"])) == ("verified", True, 1)
    nbsolve.session(result.session).undo()
    assert file.read_text() == LAYERS


def test_a_lone_vendor_call_is_already_best():
    layer = torch.nn.Linear(8, 4, bias=False)
    result = nbsolve.tune(layer, torch.randn(3, 8))
    assert (result.status, result.code, result.figure) == ("unchanged", None, None)
    assert "baseline is already best" in result.reason
    assert result.kernel is layer


def test_what_cannot_be_lowered_is_refused_with_its_line():
    result = nbsolve.tune(ranked, torch.randn(6))
    line = ranked.__code__.co_firstlineno + 2
    assert result.status == "failed"
    assert f"line {line}, `x = x.sort().values`: cannot lower aten.sort" in result.reason
    assert result.kernel is ranked


def test_a_model_writes_what_cannot_be_lowered_under_the_same_proof(nsys):
    script = [RANKS.replace("ORDER", "<"), RANKS.replace("ORDER", ">"), "I cannot do better."]
    with ScriptedModel(script) as server:
        model = {"model": "openai-compatible:m", "base_url": server.url}
        result = nbsolve.tune(ranked, torch.randn(6), compile=False, **model)
    assert (result.status, result.origin, result.calls) == ("verified", "model", 3)
    first, second, third = (request["messages"][-1]["content"] for request in server.requests)
    assert "cannot lower aten.sort" in first
    assert "On the normal inputs" in second
    assert "roofline" in third
    assert "A model wrote it" in repr(result)
    assert "Nsight Systems was not run" in result.tuning["notes"][0]
    x = torch.randn(6)
    assert torch.equal(result.kernel(x), x.sort().values)


def test_a_model_sees_the_profile_and_a_stop_keeps_the_verified_kernel(project, nsys):
    config.remember("unsandboxed")
    ripple = runpy.run_path(str(project({"layers.py": LAYERS}) / "layers.py"))["ripple"]

    def cancels(request):
        nbsolve.sessions()[0].log.post("cancel")
        return "```python\ndef fused_ripple(x, gain):\n    return x\n```"

    with ScriptedModel([cancels]) as server:
        model = {"model": "openai-compatible:m", "base_url": server.url, "sandbox": "none"}
        result = nbsolve.tune(ripple, torch.randn(5), keywords={"gain": torch.randn(5), "steps": 12}, **model)
    asked = server.requests[0]["messages"][-1]["content"]
    assert ("kernel_0" in asked, "roofline" in asked, "def _compile_c" in asked) == (True, True, False)
    assert (result.status, result.origin) == ("cancelled", "lowering")
    assert result.kernel is not ripple
    assert "Hot spots: <hot> 100%" in asked
    assert "&lt;hot&gt; 100%" in result._repr_html_()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((ranked, torch.ones(2)), {"backend": "cuda"}, "one of auto, triton, c"),
        ((ranked,), {}, "missing a required argument"),
        ((ranked, [1.0]), {}, "at least one tensor"),
        ((torch.nn.ReLU, torch.ones(2)), {}, "make an instance"),
        ((torch.ones(2),), {}, "this is a Tensor"),
        ((nbsolve.__file__,), {}, "does not define Model or get_inputs"),
        (("absent.py",), {}, "no file absent.py"),
        ((ranked, torch.ones(2)), {"check": "pytest"}, "takes no check"),
    ],
)
def test_a_wrong_request_starts_no_session(arguments, options, message):
    with pytest.raises(nbsolve.UsageError, match=message):
        nbsolve.tune(*arguments, **options)
    assert nbsolve.sessions() == []


def test_without_the_extra_there_is_one_clear_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)  # which is how Python spells a missing module
    with pytest.raises(
        nbsolve.UsageError, match=r"^Tuning needs triton: run `.*pip install .*'nbsolve\[operator\]'`\.$"
    ):
        nbsolve.tune(ranked, torch.ones(2), backend="triton")


def test_an_operator_that_cannot_be_copied_is_named():
    lock = threading.Lock()

    def locked(x):
        with lock:
            return x + 1

    result = nbsolve.tune(locked, torch.ones(2))
    assert (result.status, result.kernel) == ("failed", locked)
    assert "`locked` cannot be copied into the sandbox" in result.reason
