import asyncio
import itertools
import json
import random
import socket
import threading
import traceback
from pathlib import Path

import pytest

from nbsolve.errors import Cancelled, ModelError
from nbsolve.models import Call, Message, Request, open_model
from scripted import Raw, ScriptedModel, delta, event

KEY = "sk-test-0123456789abcdef"
HELLO = (Message("user", "hello"),)
DONE = "data: [DONE]\n\n"


def connect(url, key=KEY):
    return open_model("openai-compatible:org/tiny:7b", home=Path(), base_url=url, api_key=key)


def ignore(status, share):
    pass


def ask(reply, **options):
    with ScriptedModel([reply]) as server:
        try:
            return connect(server.url).complete(Request(HELLO, **options), ignore)
        finally:
            assert len(server.requests) == 1


def refusal(status, document):
    return Raw([json.dumps(document)], status, "application/json")


def test_a_request_is_minimal_and_the_key_is_only_in_its_header():
    with ScriptedModel(["hi there"]) as server:
        response = connect(server.url).complete(Request(HELLO, max_tokens=7), ignore)
        connect(server.url + "/chat/completions/", key=None).complete(Request(HELLO, temperature=0), ignore)
    assert server.requests[0] == {
        "model": "org/tiny:7b",
        "messages": [{"role": "user", "content": "hello"}],
        "max_tokens": 7,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    assert server.requests[1]["temperature"] == 0
    assert [headers["Authorization"] for headers in server.headers] == [f"Bearer {KEY}", None]
    assert (response.replies[0].message.text, response.replies[0].whole) == ("hi there", True)
    assert (response.output_tokens, response.estimated) == (3, False)


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_a_tool_turn_goes_back_as_it_came(field):
    call = {"id": "a", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    tool = {"name": "read", "description": "Read.", "parameters": {"type": "object"}}
    turn = Raw([delta(**{field: "hm"}), delta("tool_calls", tool_calls=[{"index": 0, **call}]), DONE])
    with ScriptedModel([turn, "done"]) as server:
        model = connect(server.url)
        message = model.complete(Request(HELLO, tools=(tool,)), ignore).replies[0].message
        model.complete(Request((*HELLO, message, Message("tool", "text", answers="a"))), ignore)
    assert server.requests[0]["tools"] == [{"type": "function", "function": tool}]
    assert server.requests[1]["messages"][1:] == [
        {"role": "assistant", "content": "", "tool_calls": [call], field: "hm"},
        {"role": "tool", "content": "text", "tool_call_id": "a"},
    ]


def test_the_script_runs_in_order_and_repeats_its_end():
    read = {"tool": "read", "arguments": {"path": "a/rather/long/path.py"}}
    with ScriptedModel([read, ["two", read, {"tool": "list"}], lambda body: body["model"]]) as server:
        model = connect(server.url)
        said = [model.complete(Request(HELLO), ignore).replies[0].message for _ in range(4)]
    assert [message.text for message in said] == ["", "two", "org/tiny:7b", "org/tiny:7b"]
    assert [json.loads(call.arguments) for call in said[1].calls] == [read["arguments"], {}]
    assert len({call.id for message in said for call in message.calls}) == 3


@pytest.mark.parametrize("seed", range(10))
def test_interleaved_calls_survive_any_split_of_the_bytes(seed):
    chance = random.Random(seed)
    text, *arguments = ("".join(chance.choices('a "\\\n\r\u2028\x85é😀', k=20)) for _ in range(4))
    chunks = [delta(tool_calls=[{"index": i, "id": f"c{i}", "function": {"name": "f"}}]) for i in range(3)]
    for at in range(20):
        chunks += [delta(content=text[at]), b": keep-alive\n\n"]
        for i in chance.sample(range(3), 3):
            chunks.append(delta(tool_calls=[{"index": i, "function": {"arguments": arguments[i][at]}}]))
    wire = b"".join([*chunks, delta("tool_calls")]).replace(b"\n", chance.choice([b"\n", b"\r\n"]))
    cuts = [0, *sorted(chance.sample(range(len(wire)), 400)), len(wire)]
    message = ask(Raw([wire[a:b] for a, b in itertools.pairwise(cuts)])).replies[0].message
    assert message == Message("assistant", text, tuple(Call(f"c{i}", "f", arguments[i]) for i in range(3)))


@pytest.mark.parametrize("marks", [[{"index": 0, "id": "a"}, {"index": 0, "id": "b"}], [{}, {}]])
def test_calls_without_their_own_index_stay_apart(marks):
    calls = [{**mark, "function": {"name": "f", "arguments": {"n": n}}} for n, mark in enumerate(marks)]
    first, second = ask(Raw([delta("stop", tool_calls=calls)])).replies[0].message.calls
    assert (first.arguments, second.arguments) == ('{"n": 0}', '{"n": 1}')
    assert first.id != second.id


def test_a_plain_json_answer_works():
    choice = {"message": {"content": "plain", "tool_calls": None}, "finish_reason": "stop"}
    response = ask(refusal(200, {"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}))
    assert (response.replies[0].message.text, response.input_tokens, response.output_tokens) == (
        "plain",
        9,
        2,
    )


def test_missing_usage_is_estimated_and_flagged():
    response = ask(Raw([delta("stop", content="one two three"), DONE]))
    assert (response.estimated, response.output_tokens) == (True, 3)
    assert response.input_tokens > 0


def test_a_reply_at_the_output_limit_is_not_whole():
    assert not ask(Raw([delta("length", content="def f("), delta("stop"), DONE])).replies[0].whole


def test_lone_surrogates_pass_in_both_directions():
    halves = Raw([delta(content="\ud83d"), delta("stop", content="\ude00 \udc80")])
    with ScriptedModel([halves]) as server:
        response = connect(server.url).complete(Request((Message("user", "a\udc80"),)), ignore)
    assert server.requests[0]["messages"][0]["content"] == "a\ufffd"
    assert response.replies[0].message.text == "😀 \ufffd"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Raw([delta(content="half")], cut=True), "broke off"),
        (Raw([delta(content="half")]), "no stop reason"),
        (Raw([delta(content="half"), DONE]), "no stop reason"),
        (Raw([delta("content_filter", content="half"), DONE]), "content_filter"),
        (Raw([delta("stop", content="x"), event({"error": {"message": "over\nloaded"}})]), "over loaded"),
        (Raw([f"event: error\ndata: bad {KEY}\n\n"]), "reported an error"),
        (Raw(["data: {oops\n\n"]), "not JSON"),
        (Raw([event({"choices": [{"delta": {"content": 3}}]})]), "not a chat completion"),
        (Raw([event([])]), "not a chat completion"),
        (Raw([f"<html>\n{KEY}"], content_type="text/html"), "check the base URL"),
        (Raw(itertools.repeat(b" " * 2**20), content_type="application/json"), "larger than"),
        (Raw([], 307, headers={"Location": "/v1/chat/completions"}), "redirects"),
        (refusal(401, {"error": {"message": f"Incorrect key: {KEY}, or sk-te****cdef"}}), "refused the key"),
        (refusal(404, {"error": {"message": "The model `tiny` does not exist"}}), "no such model"),
        (refusal(404, {"detail": "Not Found"}), "check the base URL"),
        (refusal(400, {"error": {"code": "context_length_exceeded", "message": "no"}}), "too long"),
        (refusal(429, {"error": "slow down"}), "limiting requests"),
        (refusal(500, [{"error": {"message": "\x1b[2J" + "x" * 9000}}]), "HTTP 500"),
    ],
)
def test_each_fault_gets_one_line_without_the_key(reply, cause):
    with pytest.raises(ModelError, match=cause) as caught:
        ask(reply)
    assert str(caught.value).isprintable()
    assert len(str(caught.value)) < 500
    assert "cdef" not in "".join(traceback.format_exception(caught.value))


def test_an_unreachable_server_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        with pytest.raises(ModelError, match=f"cannot reach {url}/chat/completions "):
            connect(url + "?token=secret").complete(Request(HELLO), ignore)


def test_keep_alives_do_not_extend_the_deadline():
    def forever():
        while not threading.Event().wait(0.01):
            yield ": still here\n\n"

    with ScriptedModel([Raw(forever())]) as server, pytest.raises(ModelError, match=r"within 0\.5 s"):
        connect(server.url).complete(Request(HELLO, seconds=0.5), ignore)


@pytest.mark.parametrize("interruption", [Cancelled, KeyboardInterrupt])
def test_progress_can_end_a_silent_request_and_the_connection_closes(interruption):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(30)
        accepted = []

        def progress(status, share):
            if accepted:
                raise interruption
            if next(ticks) == 3:
                accepted.append(silent.accept()[0])

        ticks = itertools.count()
        with pytest.raises(interruption):
            connect(f"http://127.0.0.1:{silent.getsockname()[1]}").complete(Request(HELLO), progress)
        accepted[0].settimeout(30)
        with accepted[0] as connection, connection.makefile("rb") as received:
            assert received.read().startswith(b"POST")  # reading ends only once the client has closed


def test_it_works_inside_a_running_event_loop_as_in_a_kernel():
    async def cell():
        return ask("fine")

    assert asyncio.run(cell()).replies[0].message.text == "fine"


def test_a_server_on_this_machine_is_never_reached_through_a_proxy(monkeypatch):
    with ScriptedModel(["from the proxy"]) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        assert ask("direct").replies[0].message.text == "direct"
