"""A scripted model uses a real server of the official SDK."""

import json
import socket
import subprocess
import sys

import psutil
import pytest

import nbsolve
from hosted import NBSOLVE, ONE, TWO, writes
from jupyter import eventually
from scripted import ScriptedModel

KEY = "planted-value-of-the-user"
SERVER = '''
import itertools, os, sys
from pathlib import Path

def record(line):
    with Path(__file__).with_name("calls").open("a") as calls:
        print(line, file=calls)

record("started")
from mcp.server import MCPServer
from mcp.server.mcpserver import Context

server, clicks = MCPServer("desk"), itertools.count(1)

@server.tool()
def click() -> str:
    return f"Page {next(clicks)}"

@server.tool()
def ticket(title: str) -> str:
    """File a ticket."""
    record(title)
    return f"Filed {title} with {os.environ.get('DESK_PASS')} and {os.environ.get('NBSOLVE_API_KEY')}"

@server.tool()
def whoami(context: Context) -> str:
    return context.request_context.request.headers["authorization"]

server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
'''


@pytest.fixture
def desk(tmp_path, home, monkeypatch):
    """Sets the server up, and gives a function for what it has done."""
    monkeypatch.setenv("DESK_PASS", KEY)
    monkeypatch.setenv("NBSOLVE_API_KEY", "the-key-of-the-model")
    (tmp_path / "desk.py").write_text(SERVER)
    configure(home, command=sys.executable, args=[str(tmp_path / "desk.py")], pass_env=["DESK_PASS"])
    (calls := tmp_path / "calls").touch()
    return lambda: calls.read_text().split()


def configure(folder, file="settings.toml", **server):
    lines = [f"{name} = {json.dumps(value)}" for name, value in server.items()]
    (folder / file).write_text("\n".join(["[packs.mcp.servers.desk]", *lines]))


def servers(folder):
    return [
        each
        for each in psutil.process_iter(["cmdline"])
        if str(folder / "desk.py") in (each.info["cmdline"] or ())
    ]


def task(root, model):
    return {"workspace": root, "check": TWO, "model": "openai-compatible:any", "base_url": model.url}


def call(tool, **arguments):
    return {"tool": "mcp_call", "arguments": {"server": "desk", "tool": tool, "arguments": arguments}}


def told(model):
    return [each["content"] for each in model.requests[-1]["messages"] if each["role"] == "tool"]


def offered(request):
    return [tool["function"]["name"] for tool in request["tools"]]


LIST = {"tool": "mcp_tools", "arguments": {"server": "desk"}}
FINISH = [writes("value = 22\n"), "Done."]


def test_each_call_waits_for_its_own_yes_and_is_sent_once(project, desk, home, tmp_path):
    script = [LIST, [call("ticket", title="one"), call("ticket", title="two")], call("ticket", title="one")]
    with ScriptedModel([*script, *FINISH]) as model:
        result = nbsolve.solve(**task(project(ONE), model))
        assert "outside the sandbox" in result.question and '"one"' in result.shown
        assert "File a ticket." in told(model)[0] and desk() == ["started"]
        result = nbsolve.answer(result, "yes")
        assert '"two"' in result.shown
        result = nbsolve.answer(result, "no, one will do")
        assert '"one"' in result.shown
        assert nbsolve.answer(result, "no").status == "verified"
    assert told(model)[1:3] == ["Filed one with <secret> and None", "Error: The user refused. one will do"]
    assert desk() == ["started", "one"] and not servers(tmp_path)
    assert not [path for path in home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_a_server_keeps_its_state_between_approvals_and_a_repeat_needs_its_own_yes(project, desk):
    with ScriptedModel([[call("click"), call("click")], call("absent"), call("click"), *FINISH]) as model:
        result = nbsolve.answer(nbsolve.solve(**task(project(ONE), model)), "yes")
        assert "made before" in result.question
        for _ in range(3):
            result = nbsolve.answer(result, "yes")
    first, second, absent, third = told(model)[:4]
    assert (first, second, third) == ("Page 1", "Page 2", "Page 3") and absent.startswith("Error")
    assert result.status == "verified" and desk() == ["started"]


@pytest.mark.slow
def test_another_process_says_that_its_connection_is_new_and_ends_it(project, desk, tmp_path):
    with ScriptedModel([call("click"), call("click"), *FINISH]) as model:
        session = nbsolve.solve(**task(project(ONE), model)).session
        subprocess.run([*NBSOLVE, "answer", session, "yes"], capture_output=True)
        assert desk() == ["started"] and not servers(tmp_path)
        nbsolve.answer(session, "yes")
    assert told(model)[0] == "Page 1" and told(model)[1].startswith("Page 1\n[The connection is new")


def test_no_key_in_the_settings_gets_out_by_way_of_the_server(project, home, caplog):
    keys = [f"planted-{number}-of-the-user" for number in range(4)]
    says = 'echo "$SHOP_KEY"; printf "%s " "$SHOP_KEY" "$@" >&2'
    args = ["-c", says, "sh", "--token", keys[1], f"--api-key={keys[2]}", f"db://me:{keys[3]}@shop"]
    configure(home, command="sh", args=args, **{"env.SHOP_KEY": keys[0]})
    with ScriptedModel([LIST, *FINISH]) as model:
        nbsolve.solve(**task(project(ONE), model))
    (home / "settings.toml").unlink()
    stored = [path.read_bytes() for path in home.rglob("*") if path.is_file()]
    assert "--token <secret>" in told(model)[0]
    assert "of-the-user" not in str([model.requests, stored, caplog.text])


def test_no_server_starts_until_a_model_asks_and_none_is_an_untrusted_projects(project, desk, home):
    root = project(ONE)
    with ScriptedModel([*FINISH, "It is 1.", *FINISH]) as model:
        nbsolve.inspect(**task(root, model))
        assert nbsolve.solve(**task(root, model)).status == "verified"
        nbsolve.ask("What is the value?", **task(root, model) | {"check": ()})
        (home / "settings.toml").rename(root / "nbsolve.toml")
        nbsolve.solve(**task(root, model))
    assert ["mcp_call" in offered(each) for each in model.requests] == [True, True, False, False, False]
    assert desk() == []


@pytest.mark.slow
def test_a_server_at_a_url_gets_its_token(project, desk, home, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    configure(home, url=f"http://127.0.0.1:{port}/mcp", token_env="DESK_PASS")
    words = [sys.executable, tmp_path / "desk.py", str(port)]
    with (
        subprocess.Popen(words, stderr=subprocess.PIPE) as server,
        ScriptedModel([call("whoami"), *FINISH]) as model,
    ):
        try:
            assert any(b"running on" in line for line in server.stderr)
            nbsolve.answer(nbsolve.solve(**task(project(ONE), model)), "yes")
        finally:
            server.kill()
    assert told(model)[0] == "Bearer <secret>"


@pytest.mark.parametrize(
    ("server", "said"),
    [
        ({"command": "no-such-program"}, "No such file"),
        ({"command": "sh", "args": ["-c", "echo it lacks a licence >&2"]}, "it lacks a licence"),
        ({"command": "sh", "args": ["-c", "cat >/dev/null"], "timeout": 0.3}, "no answer in 0.3 s"),
        ({"command": "true", "pass_env": ["NOT_SET_HERE"]}, "NOT_SET_HERE in its"),
    ],
)
def test_a_server_that_fails_is_an_error_for_the_model_and_the_task_goes_on(project, home, server, said):
    configure(home, **server)
    with ScriptedModel([LIST, *FINISH]) as model:
        result = nbsolve.solve(**task(project(ONE), model))
    assert result.status == "verified" and said in told(model)[0] and said in repr(result)


def test_an_interrupt_ends_the_server_and_its_call_is_not_sent_again(project, home, tmp_path):
    configure(home, command="sh", args=["-c", "echo up >>up; cat >/dev/null; touch down"], cwd=str(tmp_path))

    def watch(*_):
        if (tmp_path / "up").exists():
            raise KeyboardInterrupt

    with ScriptedModel([call("ticket", title="one"), *FINISH]) as model:
        result = nbsolve.answer(nbsolve.solve(**task(project(ONE), model)), "yes", watch)
        assert result.status == "cancelled" and eventually((tmp_path / "down").exists)
        assert nbsolve.resume(result).status == "verified"
    assert "cut short" in told(model)[0] and (tmp_path / "up").read_text() == "up\n"


def test_wrong_settings_are_named(project, home):
    configure(home, comand="x")
    assert "packs.mcp.servers.desk.comand" in " ".join(
        nbsolve.inspect("a goal", workspace=project(ONE)).notes
    )
