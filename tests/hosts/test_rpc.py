import json
import subprocess
import threading
from itertools import count

import pytest

import nbsolve
from hosted import AREA, ENDLESS, NBSOLVE, NOISY, ONE, TWO, TYPO, install, writes
from notebook_styles import saved
from scripted import ScriptedModel


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


class Client:
    def __init__(self, process):
        self.process, self.heard, self._ids = process, [], count(1)

    def write(self, line):
        self.process.stdin.write((line if isinstance(line, bytes) else json.dumps(line).encode()) + b"\n")
        self.process.stdin.flush()

    def read(self):
        return json.loads(self.process.stdout.readline(), parse_constant=refuse)

    def send(self, method, *words, **named):
        self.write(
            {"jsonrpc": "2.0", "id": (name := next(self._ids)), "method": method, "params": words or named}
        )
        return name

    def until(self, condition):
        while not (found := next(filter(condition, self.heard), None)):
            self.heard.append(self.read())
        return found

    def reply(self, name):
        return self.until(lambda message: message.get("id") == name)

    def call(self, method, *words, **named):
        reply = self.reply(self.send(method, *words, **named))
        return reply.get("error") or reply["result"]

    def session(self, name):
        started = self.until(lambda message: message.get("params", {}).get("request") == name)
        return started["params"]["session"]


@pytest.fixture
def client(project):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*NBSOLVE, "rpc"], cwd=project(ONE | TYPO), **pipes) as process:
        yield Client(process)
        process.terminate()


def test_commands_are_methods_and_stray_output_stays_out(client, project, home):
    install(home, NOISY)
    assert client.call("greet", mood="glad", times=2) == {"said": "glad glad ", "score": None}
    result = client.call(
        "solve", goal="--mend it's area", check=[AREA], max_calls=0, cache=False, style="terse"
    )
    assert (result["status"], result["goal"]) == ("verified", "--mend it's area")
    assert nbsolve.session(result["session"]).state.arguments["cache"] is False
    kinds = [each["params"]["kind"] for each in client.heard if each.get("method") == "event"]
    assert (kinds[0], kinds[-1]) == ("started", "finished")
    assert any(each.get("method") == "activity" for each in client.heard)
    assert client.call("apply", result["session"])["applied"]
    root = project({"area.py": "# mine\n", "n.ipynb": saved("x = 1")})
    assert client.call("undo", id=result["session"])["code"] == -32001
    client.call("notebook", action="replace", file="n.ipynb", cell=0, source="-x é\n")
    cell = {"action": "replace", "file": "n.ipynb", "cell": 0}
    assert client.call("notebook", **cell, source=["a = 1\n", "b = 2"])["code"] == -32602
    assert nbsolve.Notebook.open(root / "n.ipynb").read(0).source == "-x é\n"
    assert client.call("notebook", **cell, source="--")["source"] == "--"
    assert client.call("total", prices={"-a": 1, "b": 2, "c": 4}, without=["-a", "b"]) == 4


def test_a_running_task_is_steered_and_its_question_answered(client):
    steered = threading.Event()
    with ScriptedModel([lambda _: steered.wait(60) and writes("value = 22\n"), "Done."]) as model:
        name = client.send("solve", check=TWO, mode="ask", model="openai-compatible:any", base_url=model.url)
        client.until(lambda message: message.get("params", {}).get("kind") == "request")
        assert client.call("steer", id=client.session(name), text="keep it short")["status"] == "running"
        steered.set()
        asked = client.reply(name)["result"]
        assert asked["status"] == "needs_input" and "keep it short" in str(model.requests[1])
        assert client.call("answer", id=asked["session"], reply="yes", expect="other")["code"] == -32001
        assert (
            client.call("answer", id=asked["session"], reply="yes", expect=asked["key"])["status"]
            == "verified"
        )


def test_tasks_take_turns_and_each_can_be_cancelled(client):
    first, second, third, fourth = (client.send("solve", check=ENDLESS) for _ in range(4))
    client.call("$/cancelRequest", id=second)
    client.call("cancel", id=client.session(first))
    assert client.reply(first)["result"]["status"] == "cancelled"
    assert client.reply(second)["error"]["code"] == -32800
    client.session(third)
    client.call("$/cancelRequest", id=third)
    assert client.reply(third)["result"]["status"] == "cancelled"
    client.session(fourth)
    client.process.terminate()
    assert client.reply(fourth)["result"]["status"] == "cancelled"


def test_wrong_messages_get_the_standard_errors(client):
    def request(method, params=(), **more):
        return {"jsonrpc": "2.0", "id": "a", "method": method, "params": params, **more}

    for code, lines in {
        -32700: [b"{", b'{"id": NaN}', b"\xff\xfe\xfd", b"[" * 100_000],
        -32600: [
            [],
            1,
            {"method": "map"},
            request(1),
            request("map", 3),
            request("map", id=[]),
            b"x" * 5_000_000,
        ],
        -32601: [request(name) for name in ("absent", "rpc", "chat", "--version", "")],
        -32602: [
            request("solve", params)
            for params in (
                {"chek": 1},
                {"apply": "no"},
                {"max_calls": "x"},
                {"goal": {}},
                {"model": ["none", "local"]},
                {"mode": "any"},
                {"workspace": "\0", "style": "terse"},
                [1],
                ["--help"],
                ["\0"],
            )
        ],
    }.items():
        for line in lines:
            client.write(line)
            assert client.read()["error"]["code"] == code, str(line)[:80]
    client.write(request("sessions", None))
    assert client.read()["id"] == "a"
    assert "'text'" in client.call("steer", id="abc")["message"]
    assert "needs a session's id" in client.call("show")["message"]


def test_a_batch_is_answered_at_once_even_after_the_input_has_ended(client):
    unanswered = {"jsonrpc": "2.0", "method": "sessions"}
    client.write([unanswered, unanswered | {"method": "absent"}])
    client.write([unanswered | {"id": 0}, unanswered, 7, unanswered | {"id": "b", "method": "map"}])
    client.process.stdin.close()
    replies = {each["id"]: each for each in client.read()}
    assert replies.keys() == {0, None, "b"} and "area.py" in replies["b"]["result"]["files"]
    assert client.process.stdout.read() == b"" and client.process.wait() == 0
