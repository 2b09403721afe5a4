import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scripted import ScriptedModel

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.parametrize(
    "name", sorted(each.name for each in EXAMPLES.glob("*.py") if each.stem != "stand_in")
)
def test_an_example_runs_offline(name, tmp_path):
    done = subprocess.run([sys.executable, EXAMPLES / name], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout, done.stderr


def test_a_short_pack_that_is_installed_adds_a_tool_a_check_and_a_command(project, tmp_path):
    source = shutil.copytree(EXAMPLES / "words_pack", tmp_path / "words_pack")
    assert len((source / "words/__init__.py").read_text().splitlines()) < 30
    uv = shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    install = [uv, "pip", "install", "--python", sys.executable, "--offline", "--no-build-isolation"]
    subprocess.run([*install, "--target", tmp_path / "site", source], check=True)
    root = project({"a.txt": "one TODO\n", "b.txt": ""})

    def nbsolve(*words):
        env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        command = [sys.executable, "-m", "nbsolve", *words, "--json"]
        return json.loads(subprocess.run(command, cwd=root, env=env, stdout=subprocess.PIPE).stdout)

    assert nbsolve("count", "a.txt") == 2
    assert nbsolve("check", "words:absent", "word=TODO", "file=a.txt")["status"] == "failed"
    write = {"tool": "write", "arguments": {"path": "a.txt", "text": "one two three\n"}}
    with ScriptedModel([write, {"tool": "words_in", "arguments": {"path": "a.txt"}}, "Done."]) as server:
        model = "--model", "openai-compatible:m", "--base-url", server.url
        result = nbsolve("solve", "finish it", "--check", "words:absent word=TODO file=a.txt", *model)
    assert (result["status"], server.requests[-1]["messages"][-1]["content"]) == ("verified", "3")
