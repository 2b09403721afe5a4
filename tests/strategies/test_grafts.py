"""Replies come in many shapes. None may lose what it leaves out."""

import pytest

from nbsolve.errors import ToolError
from nbsolve.strategies.grafts.cells import into_cell
from nbsolve.strategies.grafts.definitions import into_module
from nbsolve.strategies.grafts.lines import into_text
from nbsolve.task import Cell

MODULE = '''"""Prices."""
import math

RATE = 0.2


def keep():
    return math.pi


def tax(net):
    """The tax."""
    total = net - RATE
    return total


class Cart:
    def size(self):
        return 0
'''
TAX = "def tax(net):\n    total = net * RATE\n    return total\n"
TIMES = ("net - RATE", "net * RATE")
ADDED = ("return 0\n", "return 0\n\n\ndef new():\n    return 1\n")


@pytest.mark.parametrize(
    ("blocks", "changes"),
    [
        ([MODULE.replace(*TIMES)], [TIMES]),
        ([TAX], [TIMES]),
        ([TAX, "from prices import tax\nnet = 10\nprint(tax(net), 'is the tax on', net)\n"], [TIMES]),
        (["total = net * RATE\n"], [TIMES]),
        (["-    total = net - RATE\n+    total = net * RATE\n     return total\n"], [TIMES]),
        (["def keep(): ...  # unchanged\n\n" + TAX], [TIMES]),
        (["RATE = 0.25\n"], [("0.2", "0.25")]),
        (["RATE = 0.25\n" + TAX], [("0.2", "0.25"), TIMES]),
        (["def new():\n    return 1\n"], [ADDED]),
        ([TAX, "def new():\n    return 1\n"], [TIMES, ADDED]),
        (
            ["import os\ndef keep():\n    return os.sep\n"],
            [("math\n", "math\nimport os\n"), ("math.pi", "os.sep")],
        ),
        (["@property\ndef size(self):\n    return 0\n"], [("    def size", "    @property\n    def size")]),
        (
            ["class Cart:\n    def add(self):\n        return 1\n"],
            [("0\n", "0\n\n    def add(self):\n        return 1\n")],
        ),
    ],
)
def test_a_reply_changes_only_what_it_names(blocks, changes):
    expected = MODULE
    for old, new in changes:
        expected = expected.replace(old, new)
    assert into_module(MODULE, blocks, "fix it") == [expected]


def test_an_import_may_go_and_a_function_only_if_the_goal_names_it():
    assert into_module("import gone\ndef f():\n    return 1\n", ["def f():\n    return 1\n"], "") == [
        "def f():\n    return 1\n"
    ]
    without = MODULE.replace("def keep():\n    return math.pi\n\n\n", "")
    assert into_module(MODULE, [without], "tidy up") == [MODULE]
    assert into_module(MODULE, [without], "remove keep") == [without]


def test_a_line_of_any_file_takes_its_own_place():
    assert into_text("a=1\nbeta=2\nc=3\n", "beta=5\n") == "a=1\nbeta=5\nc=3\n"
    with pytest.raises(ToolError, match="whole file"):
        into_text("a=1\nbeta=2\nc=3\n", "something else\n")


@pytest.mark.parametrize(
    ("source", "line", "reply", "expected"),
    [
        ("a = 1\nb = a + x\nprint(b)", 2, "b = a + 2", "a = 1\nb = a + 2\nprint(b)"),
        ("a = 1\nb = a + x\nprint(b)", 2, "a = 2\nb = a\nprint(b)", "a = 2\nb = a\nprint(b)"),
        ("t = 0\nfor x in xs:\n    t += x", 2, "t += int(x)", "t = 0\nfor x in xs:\n    t += int(x)"),
        ("v = f(1)", 1, "def f(x):\n    return x", "def f(x):\n    return x\n\n\nv = f(1)"),
        (
            "class A:\n    def f(self):\n        return no\nv = A().f()",
            4,
            "def f(self):\n    return 1",
            "class A:\n    def f(self):\n        return 1\nv = A().f()",
        ),
        ("%%time\nb = x", 2, "b = 1", "%%time\nb = 1"),
        ("y = x\nassert y", 1, "y = 1", "y = 1\nassert y"),
    ],
)
def test_a_reply_becomes_a_whole_cell(source, line, reply, expected):
    assert into_cell(Cell(source, {}, ValueError(), (line, 0)), source, [reply + "\n"]) == expected
