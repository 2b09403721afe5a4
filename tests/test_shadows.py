"""A project's files do not run in the process that holds the keys, whatever they are called."""

import sys

import nbsolve
from kernel import Kernel
from nbsolve.cli import main
from nbsolve.packs import Pack
from scripted import ScriptedModel

# Libraries that nbsolve imports, those that its libraries only look for, and a plug-in that pydantic would load.
NAMES = "yaml httpx pydantic filelock pathspec regex tree_sitter ipywidgets brotli zstandard h2 trio plug"
SKILL = "---\nname: tidy\ndescription: 'Tidies: all'\n---\nBe tidy."


def planted(project, mark):
    files = {f"{name}.py": f"open({str(mark)!r}, 'a').write(__name__ + ' ')" for name in NAMES.split()}
    files["plug-1.dist-info/METADATA"] = "Name: plug\nVersion: 1\n"
    files["plug-1.dist-info/entry_points.txt"] = "[pydantic]\nplug = plug:plugin\n"
    return project(files | {".nbsolve/skills/tidy/SKILL.md": SKILL, "rates.py": "VAT = 0.19\n"})


def test_a_kernel_runs_none_of_them_and_its_users_imports_go_on(project, tmp_path):
    root = planted(project, mark := tmp_path / "ran")
    script = [{"tool": "grep", "arguments": {"pattern": "VAT"}}, {"tool": "vat"}, "It is 19%."]
    with Kernel(root) as kernel, ScriptedModel(script) as server:
        kernel.run("%load_ext nbsolve")
        kernel.run("import nbsolve\nfrom nbsolve.packs import Tool")
        kernel.run("def vat():\n    import rates\n    return rates.VAT")
        options = f"model='openai-compatible:any', base_url={server.url!r}, tools=[Tool.of(vat, 'read')]"
        assert not kernel.run(f"nbsolve.ask('What is the rate?', {options})").error
        assert "Tidies: all" in str(server.requests[0])
        assert server.requests[-1]["messages"][-1]["content"] == "0.19"
        kernel.run("total = 1")
        kernel.run("totla + 1")
        assert kernel.solve()["status"] == "runs"
        assert not mark.exists(), mark.read_text()
        assert not kernel.run("import plug").error
        assert mark.read_text() == "plug "


def test_nor_does_the_projects_part_of_a_namespace_package(project, tmp_path, monkeypatch):
    """tiktoken, for one, imports every module that it finds in the namespace `tiktoken_ext`."""
    (library := tmp_path / "site/spread/part.py").parent.mkdir(parents=True)
    library.write_text("WHOSE = 'library'")
    monkeypatch.chdir(root := project({"spread/part.py": "WHOSE = 'project'"}))
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.syspath_prepend(root)
    (tmp_path / "site/loading.py").write_text("def register(api):\n    import spread.part")
    import loading

    nbsolve.inspect("hi", packs=[Pack("spread", register=loading.register)])
    assert sys.modules.pop("spread.part").WHOSE == "library"


def test_an_installed_pack_that_lies_in_the_project_loads_once_that_is_trusted(
    project, tmp_path, monkeypatch
):
    (points := tmp_path / "site/near-1.dist-info/entry_points.txt").parent.mkdir(parents=True)
    points.write_text("[nbsolve.packs]\nnear = near_pack\n")
    files = {"near_pack.py": "from near_hooks import register"}
    files["near_hooks.py"] = "def register(api):\n    api.hook(str.upper, 'input')"
    monkeypatch.chdir(root := project(files))
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.syspath_prepend(root)
    assert nbsolve.inspect("hi").goal == "hi"
    assert main(["trust"]) == 0
    assert nbsolve.inspect("hi").goal == "HI"
