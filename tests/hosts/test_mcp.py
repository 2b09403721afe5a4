"""The official MCP client drives `nbsolve mcp`."""

import asyncio
import json
import os
import subprocess

import pytest
from mcp import Client, StdioServerParameters

import nbsolve
from hosted import AREA, ENDLESS, NBSOLVE, NOISY, ONE, TYPO, install, writes
from jupyter import eventually
from notebook_styles import saved
from scripted import ScriptedModel


def served(root, talk, *options, mode="auto"):
    words = [*NBSOLVE[1:], "mcp", "--workspace", str(root), *options]
    server = StdioServerParameters(command=NBSOLVE[0], args=words, env=dict(os.environ))

    async def connected():
        async with Client(server, mode=mode) as client:
            await talk(client)

    asyncio.run(connected())


async def given(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error, result.content
    return result.content[0].text


def test_a_client_maps_edits_a_notebook_solves_and_cancels(project, home):
    install(home, NOISY)
    halved = saved("HALF").replace(b"HALF", b"\\ud83d")
    root, steps = project(TYPO | {"n.ipynb": saved("x = 1", "y = 2"), "odd.ipynb": halved}), []

    async def step(number, total, text):
        steps.append(text)

    async def talk(client):
        assert (await given(client, "map", query="area"))["files"][0] == "area.py"
        assert (await given(client, "search", query="area"))["result"][0]["path"] == "area.py"
        first, _ = (await given(client, "notebook_list", path="n.ipynb"))["result"]
        await given(client, "notebook_replace", path="n.ipynb", cell=0, source="[1]", expect=first["hash"])
        assert "changed" in await refusal(
            client, "notebook_delete", path="n.ipynb", cell=0, expect=first["hash"]
        )
        assert "'hash'" in await refusal(client, "notebook_delete", path="n.ipynb", cell=0, hash="other")
        assert (await given(client, "notebook_read", path="odd.ipynb", cell=0))["source"] == "?"
        await given(client, "notebook_insert", path="n.ipynb", source="# End", type="markdown")
        await given(client, "notebook_move", path="n.ipynb", cell=2, to=0)
        await given(client, "notebook_delete", path="n.ipynb", cell=2)
        cells = (await given(client, "notebook_read", path="n.ipynb"))["result"]
        assert [cell["source"] for cell in cells] == ["# End", "[1]"]

        assert (await given(client, "inspect", check=[AREA]))["checks"] == [AREA]
        solved = await client.call_tool(
            "solve", {"check": [AREA], "edit": ["area.py"]}, progress_callback=step
        )
        session = solved.structured_content["session"]
        assert solved.content[0].text.startswith("Verified") and steps[0].startswith("Started")
        assert "hieght" in (root / "area.py").read_text()
        await given(client, "apply", session=session)
        assert "hieght" not in (root / "area.py").read_text()
        assert not (await given(client, "undo", session=session))["applied"]

        endless = asyncio.create_task(given(client, "solve", check=[ENDLESS]))
        await asyncio.to_thread(eventually, lambda: nbsolve.sessions(status="running"))
        endless.cancel()
        [stopped] = await asyncio.to_thread(eventually, lambda: nbsolve.sessions(status="cancelled"))
        assert (await given(client, "show", session=stopped.session))["status"] == "cancelled"

    served(root, talk)


def test_a_client_stays_in_the_workspace_and_has_no_say_over_the_model_or_sandbox(project, tmp_path):
    files = {"src/n.ipynb": saved("x = 1"), "n.ipynb": saved("x = 1"), "src/nbsolve.toml": "", ".env": ""}
    root = project(files | {"src/a.py": "value = 1\n", "src/b.py": "", "src/.nbsolve/packs/p.py": ""} | TYPO)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "n.ipynb").write_bytes(saved("private = 1"))
    (root / "src/link").symlink_to(elsewhere)
    foreign = nbsolve.check("true", workspace=elsewhere).session
    wider = nbsolve.solve(workspace=root, check=AREA).session

    async def talk(client):
        tools = (await client.list_tools()).tools
        taken = {name for tool in tools for name in tool.input_schema["properties"]}
        assert not taken & {
            "workspace",
            "model",
            "base_url",
            "read",
            "allow_network",
            "sandbox",
            "python",
            "mode",
        }
        assert "answer" not in [tool.name for tool in tools]
        for path in ("../elsewhere/n.ipynb", str(elsewhere / "n.ipynb"), "src/link/n.ipynb"):
            assert "outside" in await refusal(client, "notebook_read", path=path)
            assert "outside" in await refusal(client, "solve", hidden=[path])
            assert "outside" in await refusal(client, "solve", edit=[path])
        assert "no file" in await refusal(client, "solve", hidden=["pack:check file=/x"])
        assert "credentials" in await refusal(client, "notebook_read", path=".env")
        assert "--edit" in await refusal(client, "notebook_delete", path="n.ipynb", cell=0)
        assert "--edit" in await refusal(client, "apply", session=wider)
        assert "another workspace" in await refusal(client, "show", session=foreign)
        for path in ("src/nbsolve.toml", "src/.nbsolve/packs/p.py"):
            assert "Only the user" in await refusal(client, "solve", edit=[path])
        assert "user's own checks" in await refusal(client, "solve", check=["false", "true"])
        assert "no parameter" in await refusal(client, "solve", allow_network=True)
        asked = await given(client, "solve", goal="make it 2 --allow-network")
        arguments = nbsolve.session(asked["session"]).state.arguments
        assert (asked["status"], arguments["allow_network"], arguments["edit"]) == (
            "needs_input",
            False,
            ["src"],
        )

    with ScriptedModel([writes("value = 2\n", "src/a.py"), "Done."]) as model:
        options = [
            "--edit",
            "src",
            "--mode",
            "ask",
            "--model",
            "openai-compatible:any",
            "--base-url",
            model.url,
        ]
        served(root, talk, *options, "--check", "false", mode="legacy")


@pytest.mark.slow
@pytest.mark.parametrize("end", [lambda server: server.stdin.close(), subprocess.Popen.terminate])
def test_a_task_is_cancelled_when_its_client_goes(project, end):
    greeting = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "a", "version": "1"},
    }
    with subprocess.Popen([*NBSOLVE, "mcp"], cwd=project(ONE), stdin=subprocess.PIPE, text=True) as server:
        for message in (
            {"id": 1, "method": "initialize", "params": greeting},
            {"method": "notifications/initialized"},
            {"id": 2, "method": "tools/call", "params": {"name": "solve", "arguments": {"check": [ENDLESS]}}},
        ):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
        eventually(lambda: nbsolve.sessions(status="running"))
        end(server)
        server.wait(60)
    assert [each.status for each in nbsolve.sessions()] == ["cancelled"]


@pytest.mark.slow
def test_a_read_only_server_only_reads_and_answers(project):
    async def talk(client):
        assert all(tool.annotations.read_only_hint for tool in (await client.list_tools()).tools)
        assert (await given(client, "ask", question="Where is value set?"))["answer"] == "In a.py:1."

    with ScriptedModel(["In a.py:1."]) as model:
        served(
            project(ONE),
            talk,
            "--mode",
            "read-only",
            "--model",
            "openai-compatible:any",
            "--base-url",
            model.url,
        )


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["mcp", "--workspace", "~"], "no project's folder"),
        (["mcp", "--name", "a"], "one session"),
        (["mcp", "--hidden", "a.py"], "move it out"),
        (["chat"], "terminal"),
    ],
)
def test_a_host_that_cannot_start_says_why(project, words, said):
    done = subprocess.run([*NBSOLVE, *words], cwd=project(ONE), input="", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "") and said in done.stderr
