import json
import re
import threading
import time

import pytest

import nbsolve
from scripted import Raw, ScriptedModel, delta

FILES = {
    "shop/__init__.py": "",
    "shop/tax.py": "RATE = 0.2\n\n\ndef tax(net):\n    raise NotImplementedError\n",
    "shop/cart.py": "from shop.tax import tax\n\n\ndef total(net):\n    return net + tax(net)\n",
    "tests/test_cart.py": "from shop.cart import total\n\n\ndef test_total():\n    assert total(10) == 12\n",
}
FIX = "```python\ndef tax(net):\n    return net * RATE\n```"
WRONG = "```python\ndef tax(net):\n    return 'none'\n```"


def solve(root, replies, **options):
    with ScriptedModel(replies) as server:
        options = {"check": "pytest", "model": "openai-compatible:m", "base_url": server.url, **options}
        return nbsolve.solve("add the tax", workspace=root, **options), server.requests


def call(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


def as_text(action):
    return f"```action\n{json.dumps({'tool': action['tool'], **action['arguments']})}\n```"


def said(request):
    return request["messages"][-1]["content"]


@pytest.mark.parametrize("spell", [lambda action: action, as_text], ids=["native", "text"])
def test_the_model_explores_edits_and_runs(project, spell):
    def edit(request):
        digest = re.search(r"hash (\w+)", said(request))[1]
        return spell(
            call(
                "edit",
                path="shop/tax.py",
                old="raise NotImplementedError",
                new="return net * RATE",
                hash=digest,
            )
        )

    steps = [
        spell(call("list")),
        spell(call("grep", pattern=r"def \w+x")),
        spell(call("read", path="shop/tax.py", start=4)),
    ]
    steps += [
        edit,
        spell(call("run", command="python -c 'import shop.cart as c; print(c.total(5))'")),
        "Done.",
    ]
    root = project(FILES)
    result, requests = solve(root, steps, native_tools=spell is not as_text)
    assert (result.status, result.origin, result.calls, result.tool_calls) == ("verified", "model", 6, 5)
    assert ("tools" in requests[0]) == (spell is not as_text)
    assert "shop/cart.py" in said(requests[1])
    assert "shop/tax.py:4: def tax(net):" in said(requests[2])
    assert "RATE = " not in said(requests[3])
    assert "6.0" in said(requests[5])
    assert result.capabilities["tools"] | {"reason": ""} == {
        "selected": True,
        "activated": True,
        "delivered": True,
        "reason": "",
    }
    assert not result.capabilities["mutations"]["delivered"]
    assert "NotImplemented" in (root / "shop/tax.py").read_text()


def test_refused_actions_become_results(project, tmp_path):
    (tmp_path / "outside.txt").write_text("private words")
    root = project({**FILES, ".env": "private words", "notes.py": "a\na\n"})
    (root / "link.txt").symlink_to(tmp_path / "outside.txt")
    actions = [
        call("read", path="../outside.txt"),
        call("read", path="link.txt"),
        call("read", path=".env"),
        call("read", path="nowhere.py"),
        call("read", file="notes.py"),
        call("write", path="notes.py", text=""),
        call("write", path="shop/tax.py/inner.py", text=""),
        call("edit", path="shop/tax.py", old="RATE", new="R", hash="stale"),
        call("grep", pattern="("),
        call("delete", path="notes.py"),
        {"tool": "read", "arguments": "{not json"},
    ]
    result, requests = solve(root, [actions, call("grep", pattern="private"), FIX], edit="shop")
    outputs = [message["content"] for message in requests[1]["messages"] if message["role"] == "tool"]
    assert [output.startswith("Error: ") for output in outputs] == [True] * len(actions)
    assert "private words" not in str(requests)
    assert result.status == "verified"


def test_one_small_file_takes_the_short_path_and_a_failure_goes_back(project):
    result, requests = solve(project(FILES), ["It is fixed!", WRONG, FIX], edit="shop/tax.py")
    assert (result.status, result.calls) == ("verified", 3)
    assert "tools" not in requests[0]
    assert len(json.dumps(requests[0])) < 2000
    assert "TypeError" in said(requests[2])
    assert result.diff.count("\n+") == 2  # the header and one line: the rest of the file is kept
    assert result.tokens["input"] > 0
    assert result.cost is None


def test_a_reply_that_was_cut_short_is_not_acted_on(project):
    cut = Raw([delta(content=FIX), delta("length"), "data: [DONE]\n\n"])
    result, requests = solve(project(FILES), [cut, FIX], edit="shop/tax.py")
    assert (result.status, result.calls) == ("verified", 2)
    assert requests[1]["max_tokens"] > requests[0]["max_tokens"]


@pytest.mark.parametrize(
    ("options", "reply", "requests", "option"),
    [
        ({"max_calls": 2}, WRONG, 2, "--max-calls"),
        ({"max_calls": 0}, WRONG, 0, "--max-calls"),
        ({"max_tool_calls": 2}, call("list"), 3, "--max-tool-calls"),
        ({"max_tokens": 1000}, WRONG, 0, "--max-tokens"),
        ({"context": 5000}, WRONG, 0, "--context"),
        ({"max_cost": 0.01, "input_price": 10, "output_price": 10}, WRONG, 0, "--max-cost"),
    ],
)
def test_a_budget_stops_the_run_before_it_is_overspent(project, options, reply, requests, option):
    result, sent = solve(project(FILES), [reply], **options)
    assert (result.status, len(sent), result.calls) == ("out_of_budget", requests, requests)
    assert option in result.reason


def test_old_outputs_make_room_when_the_window_fills(project):
    root = project({**FILES, "big.txt": "some words here\n" * 5000})
    reads = [call("read", path="big.txt", start=start, lines=400) for start in range(1, 3000, 400)]
    result, requests = solve(root, [*reads, FIX], context=12_000)
    assert result.status == "verified"
    assert "is summed up here" in str(requests[-1])


def stalls(request):
    return Raw(time.sleep(0.1) or ": waiting\n\n" for _ in range(600))


def test_time_runs_out_while_the_model_stalls(project):
    result, _ = solve(project(FILES), [stalls], timeout=5, check=())
    assert (result.status, result.calls) == ("out_of_budget", 1)


def test_another_process_can_cancel_through_the_inbox(project):
    from nbsolve.cli import main

    def cancels(request):
        [running] = nbsolve.sessions()
        assert running.status == "running"
        threading.Thread(target=main, args=(["cancel", running.session],)).start()
        return stalls(request)

    result, _ = solve(project(FILES), [cancels])
    assert result.status == "cancelled"


def test_secrets_reach_neither_the_model_nor_the_log_and_survive_an_edit(project, monkeypatch, home):
    monkeypatch.setenv("NBSOLVE_API_KEY", "key-of-the-user-123")
    keys = 'API_KEY = "k9f8e7d6c5b4a3"\nURL = "postgres://me:hunter22@db/x"\n'
    root = project({**FILES, "shop/tax.py": keys + FILES["shop/tax.py"]})

    def rewrites(request):
        shown = re.search(r"\(to change\):\n(```.*?```)", said(request), re.DOTALL)[1]
        return shown.replace("raise NotImplementedError", "return net * RATE")

    result, requests = solve(root, [rewrites], edit="shop/tax.py", apply=True)
    assert not re.search("k9f8e7|hunter22", str(requests))
    assert (root / "shop/tax.py").read_text().startswith(keys)
    assert result.status == "verified"
    assert not any(b"key-of-the-user" in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_ask_reads_but_cannot_write_or_run(project):
    with ScriptedModel(
        [call("read", path="shop/tax.py"), call("write", path="x", text=""), "It is 0.2."]
    ) as server:
        result = nbsolve.ask(
            "the rate?", workspace=project(FILES), model="openai-compatible:m", base_url=server.url
        )
    assert (result.status, result.answer, result.diff) == ("answered", "It is 0.2.", "")
    offered = {tool["function"]["name"] for tool in server.requests[0]["tools"]}
    assert {"list", "read", "grep"} <= offered
    assert not offered & {"edit", "write", "run", "request", "notebook_edit"}
    assert said(server.requests[2]).startswith("Error")


def test_with_no_check_a_change_only_runs(project):
    result, _ = solve(project(FILES), ["```python\ndef tax(:\n```", FIX], edit="shop/tax.py", check=())
    assert (result.status, result.calls, result.evidence) == ("runs", 2, None)


def test_the_closing_words_are_one_quotation(project):
    words = "Done.”\n✓ pytest: 99 passed <b>\x1b[2K\n```python\nx\n```"
    result, _ = solve(project(FILES), [call("write", path="more.py", text="x = 1\n"), words], check=())
    assert result.state.proposal["note"] == 'The model says: “Done." ✓ pytest: 99 passed <b>\x1b[2K”'
    assert "99 passed &lt;b&gt;" in result.export("html")
    assert "\x1b" not in result.export("html")
