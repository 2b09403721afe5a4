"""Where several small changes pass a weak check, a small model says which is the likeliest."""

import json
from types import SimpleNamespace

import pytest

import nbsolve
from nbsolve.errors import ModelError
from nbsolve.hosts.timeline import worded
from nbsolve.models import Message, Record, Reply, Response, estimate
from nbsolve.strategies.ratings import reliefs

CODE = "class Other:\n    pass\n\n\ndef grow(a, b):\n    return a - b\n"
CHECK = "from calc import grow\nassert grow(2, 2) == 4\n"


@pytest.fixture
def solve(project, monkeypatch):
    def solve(liked, check=CHECK, files=None, **options):
        class Small:
            record, count = Record("small", continues=True, rates=True), staticmethod(estimate)

            def complete(self, request, progress):
                if not (liked and request.rated):
                    raise ModelError("It cannot be loaded.")
                texts = [request.start + ending for ending in request.rated]
                replies = [Reply(Message("assistant", t), True, 30 * (f"{liked}\n" not in t)) for t in texts]
                return Response(tuple(replies), 50, 0)

        monkeypatch.setattr("nbsolve.plan.open_model", lambda *_, **__: Small())
        files = files or {"calc.py": CODE}
        root = project({**files, "check.py": check})
        return nbsolve.solve(
            workspace=root, edit=list(files), check="python check.py", model="local", **options
        )

    return solve


@pytest.mark.parametrize("liked", ["return a + b", "return a * b"])
def test_one_call_settles_a_tie(solve, liked):
    result = solve(liked)
    assert (result.status, result.origin, result.calls) == ("verified", "quickfix", 1)
    assert f"+    {liked}\n" in result.diff


def test_a_rating_is_not_shown_as_a_reply_and_keeps_no_secret(solve):
    key = "sk-" + "a1B2c3D4" * 6
    code = CODE.replace("    return", f"    print(end='{key}'[:0])\n    return")
    result = solve("return a * b", files={"calc.py": code}, max_calls=1)
    assert (result.status, result.calls) == ("verified", 1)
    exchange = [event for event in result.log.events() if event.kind in ("request", "response")]
    assert key not in str(exchange)
    lines = [worded(event, 0)["text"] for event in exchange]
    assert lines == ["Asked the model to rate the rival fixes", "The model rated them: 50 tokens in"]
    assert {step["step"] for step in json.loads(result.export("trajectory"))["steps"]} == {"attempt"}
    page = result.export("html")
    assert "Its surprise at each" in page
    assert "assistant:" not in page


@pytest.mark.slow
@pytest.mark.parametrize("liked", ["return a % b", "return part(a, b) - b"])
def test_rivals_in_two_files_are_each_rated_against_their_own(solve, liked):
    files = {
        "calc.py": "from parts import part\n\ndef grow(a, b):\n    return part(a, b) + b\n",
        "parts.py": "def part(a, b):\n    return a * b\n",
    }
    result = solve(liked, "from calc import grow\nassert grow(2, 2) == 2\n", files)
    assert (result.status, result.calls) == ("verified", 1)
    assert f"+    {liked}\n" in result.diff


def test_a_fault_in_the_syntax_has_nothing_to_rate():
    versions = ["def f(a):\n    return (a + 1) * 2\n", "def f(a):\n    return (a + 1 * 2)\n"]
    run = SimpleNamespace(model=object())
    assert reliefs(run, dict.fromkeys(versions, "def f(a):\n    return (a + 1 * 2\n")) == {}


def test_a_rating_that_does_not_fit_leaves_the_calls_for_samples(solve):
    code = CODE.replace("a - b", f"a - b  # {'so it grows, ' * 100}")
    result = solve("return a * b", files={"calc.py": code}, context=2400)
    [request] = [event.data for event in result.log.events() if event.kind == "request"]
    assert not request["rated"]


def test_a_clear_fix_costs_no_call(solve):
    result = solve("return a * b", CHECK + "assert grow(3, 50) == 53 and grow(-7, 1) == -6\n")
    assert (result.status, result.calls) == ("verified", 0)


def test_if_the_model_fails_the_tie_is_a_question(solve):
    assert solve("").status == "needs_input"
