"""Where several small changes pass a weak check, a small model says which is the likeliest."""

import pytest

import nbsolve
from nbsolve.errors import ModelError
from nbsolve.models import Message, Record, Reply, Response, estimate

CODE = "class Other:\n    pass\n\n\ndef grow(a, b):\n    return a - b\n"
CHECK = "from calc import grow\nassert grow(2, 2) == 4\n"


@pytest.fixture
def solve(project, monkeypatch):
    def solve(liked, check=CHECK, **options):
        class Small:
            record, count = Record("small", continues=True, rates=True), staticmethod(estimate)

            def complete(self, request, progress):
                if not (liked and request.rated):
                    raise ModelError("It cannot be loaded.")
                texts = [request.start + ending for ending in request.rated]
                replies = [Reply(Message("assistant", t), True, 30 * (f"{liked}\n" not in t)) for t in texts]
                return Response(tuple(replies), 50, 0)

        monkeypatch.setattr("nbsolve.plan.open_model", lambda *_, **__: Small())
        root = project({"calc.py": CODE, "check.py": check})
        return nbsolve.solve(
            workspace=root, edit="calc.py", check="python check.py", model="local", **options
        )

    return solve


@pytest.mark.parametrize("liked", ["return a + b", "return a * b"])
def test_one_call_settles_a_tie(solve, liked):
    result = solve(liked)
    assert (result.status, result.origin, result.calls) == ("verified", "quickfix", 1)
    assert f"+    {liked}\n" in result.diff


def test_a_clear_fix_costs_no_call(solve):
    result = solve("return a * b", CHECK + "assert grow(3, 50) == 53 and grow(-7, 1) == -6\n")
    assert (result.status, result.calls) == ("verified", 0)


def test_if_the_model_fails_the_tie_is_a_question(solve):
    assert solve("").status == "needs_input"
