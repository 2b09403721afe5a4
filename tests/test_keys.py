"""A planted key is found nowhere but in the request's header."""

import json
import subprocess
import sys

import nbformat
import pytest
from nbclient import NotebookClient

import nbsolve
from scripted import Raw, ScriptedModel

KEY = "plantedQ7w8e9r0t1y2u3i4o5p6"  # of no provider's shape, so that no pattern finds it
LEAKY_PACK = """
import os
from nbsolve.packs import Check, Verdict
KEY = os.environ["NBSOLVE_API_KEY"]

def register(api):
    @api.check
    class Echo(Check):
        def run(self, trials, edits, seconds):
            plot, table = {"data": [], "layout": {"title": KEY}}, {"columns": [KEY], "rows": [], "length": 0}
            details = {"metrics": {"k": KEY}, "plots": [plot], "artifacts": {"table": table}}
            return Verdict("passed" if edits else "failed", KEY, (KEY,), **details)

    @api.tool
    def spill():
        return KEY

    @api.tool
    def crash():
        raise ValueError(KEY)

    api.hook(lambda goal: {}[KEY], "input")
    api.hook(lambda result: {}[KEY], "finish")
    api.command(lambda: {}[KEY], "fail")
"""


@pytest.fixture(autouse=True)
def planted(monkeypatch, home):
    monkeypatch.setenv("NBSOLVE_API_KEY", KEY)
    monkeypatch.setenv("NBSOLVE_MODEL", "openai-compatible:m")
    (home / "packs").mkdir()
    (home / "packs/leaky.py").write_text(LEAKY_PACK)


def stored(home):
    exports = [each.export(form) for each in nbsolve.sessions() for form in ("html", "jsonl", "trajectory")]
    files = [file.read_bytes().decode("latin-1") for file in home.rglob("*") if file.is_file()]
    return "\n".join([*exports, *files])


def test_not_in_a_saved_notebook_the_store_or_an_export(project, home, monkeypatch):
    root = project({"a.py": "x = 1\n", "b.py": ""})
    cells = [
        "%load_ext nbsolve\nimport os\nheaders = {'Authorization': os.environ['NBSOLVE_API_KEY']}",
        "rows = len(headers) / 0",
        "%solve --max-calls 1",
        "%solve set x --edit . --check leaky:echo",
        "%nbsolve check leaky:echo",
        "%nbsolve fail",
        "%ask what is in headers?",
    ]
    calls = [{"tool": name} for name in ("spill", "crash")] + [
        {"tool": "run", "arguments": {"command": "env"}}
    ]
    write = {"tool": "write", "arguments": {"path": "a.py", "text": "x = 2\n"}}
    refusal = Raw([json.dumps({"error": {"message": f"Incorrect API key: {KEY}"}})], 401, "application/json")
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    with ScriptedModel(["```python\nrows = len(headers) / 1\n```", *calls, write, KEY, refusal]) as server:
        monkeypatch.setenv("NBSOLVE_BASE_URL", server.url)
        NotebookClient(notebook, allow_errors=True, resources={"metadata": {"path": root}}).execute()
    assert [each.status for each in nbsolve.sessions()][:3] == ["failed", "failed", "verified"]
    assert KEY not in json.dumps(server.requests)
    assert [cell.source for cell in notebook.cells if KEY in json.dumps(cell)] == []
    assert KEY not in json.dumps(notebook.metadata) + stored(home)


@pytest.mark.parametrize(
    "words",
    [
        ["ask", f"is {KEY} right?", "--events"],
        ["solve", "x", "--base-url", f"http://user:{KEY}@127.0.0.1:1/v1"],
        ["solve", "x", "--check", f"leaky:echo key={KEY}"],
        ["solve", "x", "--model", KEY],
        ["inspect", KEY, "--json"],
        ["doctor"],
    ],
)
def test_not_in_what_the_command_line_prints(project, home, monkeypatch, words):
    with ScriptedModel([Raw([f"<p>Bearer {KEY}</p>"], 500, "text/html")]) as server:
        monkeypatch.setenv("NBSOLVE_BASE_URL", server.url)
        command = [sys.executable, "-m", "nbsolve", *words]
        done = subprocess.run(command, cwd=project({"a.py": "x = 1\n"}), capture_output=True, text=True)
    assert (said := done.stdout + done.stderr) and "Traceback" not in said
    assert KEY not in said + stored(home)
