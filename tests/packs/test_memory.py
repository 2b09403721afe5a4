import json
import time

import pytest

import nbsolve
from nbsolve.packs.memory.cached import is_same
from nbsolve.task import Cell
from scripted import ScriptedModel

LONG = "Why does the function that loads the monthly sales table from the archive folder of the project {} today?"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("drop df1", "drop df2"),
        ("use rate", "use Rate"),
        ("take 10 rows", "take 100 rows"),
        ("give -1", "give 1"),
        ("work", "not work"),
        ("say it can", "say it can't"),
        ("test x < y", "test x > y"),
        ("map a to b", "map b to a"),
        ("print `the x`", "print `x`"),
        ("add a", "add"),
    ],
)
def test_questions_that_differ_in_a_name_a_number_or_a_negation_are_not_the_same(one, other):
    assert not is_same(LONG.format(one), LONG.format(other))
    assert is_same(LONG.format(one), LONG.format(one).replace("Why does the", "why  does").removesuffix("?"))


def test_an_answer_is_reused_only_for_the_same_code_variables_and_model(project, monkeypatch):
    root, namespace = project({"a.py": "X = 1\n"}), {"rows": [1, 2, 3]}
    with ScriptedModel(["It is one."]) as server:

        def calls(model="openai-compatible:m", cache=True):
            options = {"model": model, "base_url": server.url, "cache": cache, "cell": Cell("", namespace)}
            result = nbsolve.ask("What is in rows?", workspace=root, **options)
            assert result.answer == "It is one."
            assert result.capabilities["answer cache"]["delivered"] == (not result.calls)
            return result.calls

        assert [calls(cache=False), calls(), calls(), calls(cache=False)] == [1, 1, 0, 1]
        assert calls("openai-compatible:other") == 1
        namespace["rows"][1] = 5
        assert [calls(), calls()] == [1, 0]
        project({"a.py": "X = 2\n"})
        assert [calls(), calls()] == [1, 0]
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + 8 * 86_400)
        assert calls() == 1


def test_a_verified_repair_is_tried_again_in_its_project_and_checked_again(project, tmp_path):
    broken, fixed = (
        "name = shop\ncolour = red\nrate = 0\nsize = 1\n",
        "name = shop\ncolour = red\nrate = 2\nsize = 1\n",
    )
    root, check = (
        project({"shop.cfg": broken}),
        "grep -q 'rate = 2' shop.cfg || (echo the rate is wrong; false)",
    )

    def solve(reply=None, workspace=root, check=check, experience=True):
        options = {"workspace": workspace, "edit": "shop.cfg", "check": check, "experience": experience}
        with ScriptedModel([f"```\n{reply}```"]) as server:
            model = {"model": "openai-compatible:m", "base_url": server.url} if reply else {}
            return nbsolve.solve(**options, **model), json.dumps(server.requests)

    assert solve(fixed)[0].calls == 1
    project({"shop.cfg": broken.replace("shop", "store")})
    again, _ = solve()
    assert (again.status, again.calls, again.capabilities["experience"]["delivered"]) == ("verified", 0, True)
    assert solve(experience=False)[0].status == "failed"
    (tmp_path / "shop.cfg").write_text(broken)
    assert solve(workspace=tmp_path)[0].status == "failed"

    other, sent = solve(fixed.replace("2", "3"), check=check.replace("= 2", "= 3"))
    assert (other.status, other.calls, "+rate = 2" in sent) == ("verified", 1, True)
