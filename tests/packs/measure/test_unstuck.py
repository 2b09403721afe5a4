import pytest

import nbsolve
from scripted import ScriptedModel

FILES = {
    "shop/__init__.py": "",
    "shop/tax.py": "def tax(net, api_key):\n    rate = 20 // 100\n    return net * rate\n",
    "shop/cart.py": "from shop.tax import tax\n\n\ndef total(nets):\n"
    "    return sum(nets) + tax(sum(nets), 'opensesame')\n",
}
TEST = "from shop.cart import total\n\n\ndef test_total():\n    assert total([4, 6]) == 12\n"
FIX = "def tax(net, api_key):\n    return net * 0.2"
WRONG = "def tax(net, api_key):\n    rate = 0.3\n    return net * rate"


def call(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


def test_a_repeated_reply_gets_new_evidence_and_then_ends_the_task(project, solve):
    root = project({**FILES, "shop/tax.py": "def tax(net, api_key):\n    pass\n", "test_cart.py": TEST})
    result, told = solve("add the tax", [WRONG], workspace=root, check="pytest", stages="none", edit="shop")
    assert (result.status, result.calls) == ("failed", 4) and "stuck" in result.reason
    assert (
        "tax(net = 10; api_key = <hidden>)" in told[2]
        and "rate = 0.3" in told[2].partition("more to go on")[2]
    )
    assert "The lines that can affect" in told[3]
    assert result.to_dict()["capabilities"]["new evidence"]["delivered"]


def test_a_reply_that_cannot_be_used_is_not_asked_for_for_ever(project, solve):
    result, _ = solve("add the tax", [""], workspace=project(FILES))
    assert (result.status, result.calls) == ("failed", 4) and "stuck" in result.reason


def test_a_trace_shows_only_the_form_of_data_from_files(project, solve):
    main = "from shop.cart import total\n\ntotal(open('people.csv').read().split())\n"
    root = project({**FILES, "main.py": main, "people.csv": "Smith Jones"})
    _, told = solve("why", [call("trace", command="python main.py", function="total"), FIX], workspace=root)
    assert "'aaaaa'" in told[1] and "raised TypeError" in told[1] and "Smith" not in told[1]


def test_the_models_own_check_must_fail_first_and_never_verifies(project, solve):
    script = "from shop.cart import total\n\nassert total([10]) == {}"
    replies = [call("reproduce", code=code) for code in (script.format(10), "assert oops", script.format(12))]
    result, told = solve("the tax is missing", [*replies, WRONG, FIX], workspace=project(FILES))
    assert "does not show the fault" in told[1] and "itself is broken" in told[2] and "13.0 == 12" in told[4]
    assert (result.status, result.to_dict()["evidence"]["strength"]) == ("runs", "weaker"), result
    plan = nbsolve.inspect("the tax is missing", workspace=project(), check="pytest")
    assert not plan.capabilities["reproduction"]["selected"]


def test_a_rut_that_ends_with_the_last_call_is_out_of_budget(project, solve):
    result, _ = solve("add the tax", [""], workspace=project(FILES), max_calls=4)
    assert (result.status, result.calls) == ("out_of_budget", 4)


@pytest.mark.parametrize(("reply", "checks"), [("yes", 2), ("no", 1)])
def test_a_check_that_was_written_unasked_needs_a_yes_once_the_mode_is_ask(project, reply, checks):
    script = "from shop.cart import total\n\nassert total([10]) == 12"
    replies = [call("reproduce", code=script), call("write", path="shop/tax.py", text=FIX), "Done."]
    with ScriptedModel(replies) as server:
        model = {"model": "openai-compatible:m", "base_url": server.url, "max_calls": 2}
        stopped = nbsolve.solve("the tax is missing", workspace=project(FILES), **model)
        asked = nbsolve.resume(stopped, mode="ask", max_calls=3)
        assert (asked.status, asked.shown) == ("needs_input", script)
        result = nbsolve.answer(nbsolve.answer(asked, reply), "yes")
    assert (result.status, len(result.checks)) == ("runs", checks + 1)
