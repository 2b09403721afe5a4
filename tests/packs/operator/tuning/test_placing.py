"""Apply puts a kernel where the model will call it, or says how to."""

import importlib
import re
import sys

import pytest
import torch

from nbsolve.packs.operator.compiler import capture
from nbsolve.packs.operator.delivery import deliver
from nbsolve.packs.operator.tuning.placing import beyond_the_cell, home_of
from nbsolve.packs.operator.tuning.request import Request
from nbsolve.task import Task
from nbsolve.workspace import Workspace

MODEL = """\
import torch


def rotate(x):
    return sum(x * n for n in (1, 2))


class Block(torch.nn.Module):
    def forward(self, x):
        return rotate(x) + 1
"""
SEVENS = "import torch\ndef run(x):\n    return torch.full_like(x, 7)\n"
X = torch.ones(3)


@pytest.fixture
def module(project, monkeypatch):
    monkeypatch.syspath_prepend(project({"some_model.py": MODEL}))
    yield importlib.import_module("some_model")
    del sys.modules["some_model"]


@pytest.mark.parametrize(
    ("text", "home"),
    [
        (MODEL.replace("def rotate", "def tuned(f):\n    return f\n\n\n@tuned\ndef rotate"), "some_model.py"),
        (MODEL.replace("(1, 2)", "(1, 3)"), None),
    ],
)
def test_a_function_is_found_in_its_file_if_only_its_lines_have_moved(module, project, tmp_path, text, home):
    root = project({"some_model.py": text})
    assert home_of(Request.of(module.rotate, (X,)), Workspace(Task("", root), tmp_path / "scratch")) == home


@pytest.mark.parametrize(("variable", "result"), [("rotate", 8), ("block", 7)])
def test_the_advice_for_a_cell_gives_the_kernel_to_the_whole_model(module, variable, result):
    names = {"rotate": module.rotate, "block": module.Block()}
    operator = names[variable]
    delivery = deliver(SEVENS, "run", capture(operator, (X,)), operator, (X,), "cpu")
    advice = beyond_the_cell(Request.of(operator, (X,), variable=variable), vars(delivery))
    exec(f"{delivery.text}\n{re.search('`(.+)`', advice)[1]}", names)
    assert module.Block()(X).tolist() == [result] * 3
