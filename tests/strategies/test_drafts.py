import inspect
import textwrap

import pytest

from nbsolve.strategies.agreement import Reading
from nbsolve.strategies.drafts import draft_request, drafted_code, with_function

FILE = '''\
"""Shapes."""

import os
from functools import cache

SCALE = 2


def unrelated():
    return os.sep


@cache
def area(r: float) -> float:  # of a circle
    """The area."""
    size = r * SCALE
    return size * 3


class Box:
    def __init__(self):
        self.items = []

    def count(self):
        return len(self.items) + 1

    def other(self):
        pass
'''
FAILURE = "assert area(1) == 4\nAssertionError: 6 == 4 is false"
OLD_BODY = "    size = r * SCALE\n    return size * 3\n"


def test_only_the_body_is_taken():
    code = 'def area(r):\n    """Mine."""\n    # simple\n    return r\n\nx = area(2)\nprint(x)\nassert x\n'
    assert with_function(FILE, "area", code) == FILE.replace(OLD_BODY, "    # simple\n    return r\n")


def test_a_changed_default_changes_the_signature():
    source = 'def f(xs=[]):\n    """Doc."""\n    return xs\n'
    merged = with_function(source, "f", "def f(xs=None):\n    return xs or []")
    assert merged == 'def f(xs=None):\n    """Doc."""\n    return xs or []\n'


@pytest.mark.parametrize(
    "code",
    [
        "def count(self):\n  return len(self.items)",
        "    def count(self):\n        return len(self.items)",
        "class Box:\n    def __init__(self): pass\n    def count(self): return len(self.items)",
    ],
)
def test_a_method_may_come_in_any_wrapping(code):
    assert with_function(FILE, "Box.count", code) == FILE.replace(" + 1", "")


def test_tabs_and_line_ends_are_the_users_but_strings_are_not_moved():
    source = "class A:\r\n\tdef f(self):\r\n\t\treturn 1\r\nx = 1"
    merged = with_function(source, "A.f", "def f(self):\n    if self:\n        return '''a\n    b'''\n")
    assert merged == "class A:\r\n\tdef f(self):\r\n\t\tif self:\r\n\t\t\treturn '''a\r\n    b'''\r\nx = 1"


def test_a_one_line_function_grows_a_block():
    assert with_function("def f(d={1: 2}): return d", "f", "def f(d={1: 2}):\n    return 0") == (
        "def f(d={1: 2}):\n    return 0\n"
    )


@pytest.mark.parametrize(
    "code",
    [
        "",
        "return 1",
        "def area(r:",
        "def other(r): return r",
        'def area(r):\n    "Doc."',
        "def area(r): break",
        "\0",
    ],
)
def test_unusable_code_gives_none(code):
    assert with_function(FILE, "area", code) is None


@pytest.mark.parametrize("name", ["dedent", "indent", "TextWrapper.wrap", "indent.prefixed_lines"])
def test_a_files_own_function_changes_nothing(name):
    source = inspect.getsource(textwrap)
    assert with_function(source, name, source) == source


def test_batches_mend_and_rewrite_in_turn():
    mend, rewrite = (draft_request("fix it", FILE, "area", FAILURE, drawn, []) for drawn in (0, 4))
    assert FAILURE in mend.messages[0].text
    assert OLD_BODY in mend.messages[0].text
    assert "size" not in rewrite.messages[0].text + rewrite.start
    for request in (mend, rewrite):
        assert request.samples <= 4
        assert "SCALE = 2" in request.start
        assert request.start.endswith('"""The area."""')
        assert "unrelated" not in request.messages[0].text + request.start


def test_the_reply_is_begun_up_to_the_suspect_line():
    mutant = Reading(FILE.replace("* 3", "* 2"), "quickfix", 1, True, ())
    request = draft_request("fix it", FILE, "area", FAILURE, 0, [mutant])
    assert request.start.endswith("size = r * SCALE")
    code = request.start.removeprefix("```python\n") + "\n    return size * 2\n"
    assert with_function(FILE, "area", code) == mutant.source


@pytest.mark.parametrize("drawn", [0, 4, 8])
def test_a_method_with_no_docstring_is_always_shown_with_the_goal(drawn):
    request = draft_request("count must be the number of items", FILE, "Box.count", FAILURE, drawn, [])
    assert "len(self.items) + 1" in request.messages[0].text
    assert "number of items" in request.messages[0].text
    assert "self.items = []" in request.start
    code = request.start.removeprefix("```python\n") + "\n        return len(self.items)\n"
    assert with_function(FILE, "Box.count", code) == FILE.replace(" + 1", "")


@pytest.mark.parametrize("more", ["```\nDone.", "\n    def other(self):", "    @property", "\n\nclass Bag:"])
def test_a_reply_ends_with_its_function(more):
    request = draft_request("fix it", FILE, "Box.count", FAILURE, 0, [])
    written = f"\n        def size(): return len(self.items)\n        return size()\n{more}"
    end = min(written.index(stop) + len(stop) for stop in request.stop if stop in written)
    merged = with_function(FILE, "Box.count", drafted_code(request, request.start + written[:end]))
    assert merged == FILE.replace("return len(self.items) + 1", "\n".join(written.split("\n")[1:3]).strip())


def test_code_in_a_string_does_not_end_the_reply():
    request = draft_request("", 'def template():\n    return """\ndef f(): pass"""\n', "template", "", 0, [])
    assert "\ndef " not in request.stop and "\nclass " in request.stop


def test_only_the_imported_names_that_the_function_uses_are_shown():
    source = "from .tools import (\n    rake,\n    spade as dig,\n)\n\ndef plant():\n    dig()\n"
    assert "from .tools import spade as dig\n" in draft_request("", source, "plant", "", 0, []).start


def test_an_import_inside_the_function_stays_if_the_draft_needs_it():
    source = "def f(x):\n    import math\n    import json\n    return x\n"
    merged = with_function(source, "f", "def f(x):\n    return math.floor(x)\n")
    assert merged == "def f(x):\n    import math\n    return math.floor(x)\n"
    assert with_function(source, "f", source.replace("return x", "return math.e")).count("import math") == 1


@pytest.mark.parametrize(
    ("above", "is_sent"),
    [
        ("# Halves x.\n", True),
        ("# Copyright 2020\n# Halves x.\n", False),
        ('"""Halves x."""\n\n', True),
        ('"""Halves x."""\ndef g(): ...\n', False),
    ],
)
def test_what_the_file_says_of_a_function_stands_in_for_its_docstring(above, is_sent):
    request = draft_request("fix it", f"{above}def f(x):\n    return x\n", "f", FAILURE, 0, [])
    assert ("Halves x." in request.messages[0].text) == is_sent
