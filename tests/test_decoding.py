"""Files and arguments as people save, type and paste them."""

import io
import json
import sys
from unicodedata import normalize

import pytest

import nbsolve
from nbsolve import UsageError, config
from nbsolve.benchmark.loaders.records import records
from nbsolve.checks import command_check
from nbsolve.cli import main
from nbsolve.cli.options import parse, parse_magic
from nbsolve.errors import ToolError
from nbsolve.hosts.root import Forbidden, Root
from nbsolve.packs.manifest import read_manifest
from nbsolve.quickfix import diagnose
from nbsolve.task import Task
from nbsolve.workspace import Workspace
from notebook_styles import cell, notebook

SAVED = {
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
}
each_way = pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)


@each_way
def test_a_file_reads_the_same_however_it_is_saved(project, saved):
    texts = {
        "nbsolve.toml": "# é\nmax_calls = 3\n",
        "pack.toml": '# é\ndescription = "é"\n',
        "stages.toml": '[[stages]]\nname = "é"\ngoal = "g"\n',
        "a.jsonl": '\n{"a": "é"}\n\n{"a": "\u2028"}\n',
        ".gitignore": "é.py\nb.py\n",
        **dict.fromkeys(["é.py", "a.py"], "needle = 1\n"),
    }
    root = project({name: saved(text) for name, text in texts.items()})
    assert nbsolve.inspect("g", workspace=root, stages="stages.toml", check="true").budget["calls"] == 3
    assert read_manifest(root) == {"description": "é"}
    assert records(root / "a.jsonl", ["a"]) == [{"a": "é"}, {"a": "\u2028"}]
    assert [match.path for match in nbsolve.search("needle", root)] == ["a.py"]


@each_way
def test_standard_input_too(project, monkeypatch, saved):
    path = project({"a.ipynb": json.dumps(notebook([cell("x")]))}) / "a.ipynb"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(saved("é = 1\né\n"))))
    assert main(["notebook", "replace", str(path), "--cell", "0", "--source", "-"]) == 0
    assert nbsolve.Notebook.open(path).cells[0].source == "é = 1\né"


@each_way
def test_trust_adds_one_line_to_the_users_file(project, home, saved):
    root = project({"dotfiles.toml": saved("# é\ncache = true\n")})
    (home / "settings.toml").symlink_to(root / "dotfiles.toml")
    config.remember("unsandboxed")
    assert (root / "dotfiles.toml").read_bytes() == saved("unsandboxed = true\n# é\ncache = true\n")


def test_what_cannot_be_read_is_named_with_its_cause(project, home):
    root = project({"h.py": "def test(): ...".encode("utf-16"), "a.jsonl": '{"a": ""}\n\n{"a": }\n'})
    with pytest.raises(UsageError, match="cannot run UTF-16"):
        nbsolve.inspect("g", workspace=root, hidden="h.py")
    with pytest.raises((SyntaxError, ValueError)) as raised:
        compile((root / "h.py").read_bytes(), "h.py", "exec")
    assert "UTF-16" in diagnose(raised.value, {}).text
    with pytest.raises(UsageError, match="line 3"):
        records(root / "a.jsonl", ["a"])
    with pytest.raises(UsageError, match="line 2 is not UTF-8"):
        config.load(project({"nbsolve.toml": b"\n# caf\xe9"}), {})
    with pytest.raises(UsageError, match=r"line 1.*typographic quote"):
        config.load(project({"nbsolve.toml": "model = “none”"}), {})
    (home / "settings.toml").symlink_to("gone")
    with pytest.raises(UsageError, match="leads nowhere"):
        config.load(root, {})


def test_a_path_is_found_as_it_is_typed(project, tmp_path, monkeypatch):
    name = normalize("NFD", "mes données/é.py")
    root = project({name: "needle = 1", "~draft.py": "needle = 2"})
    monkeypatch.setenv("HOME", str(tmp_path))
    plan = nbsolve.inspect("g", workspace="~/project/", edit=["mes données/é.py", "~draft.py"])
    assert plan.edit == [name, "~draft.py"]
    assert Workspace(Task("", root), tmp_path).name("mes données/é.py") == name
    assert [match.path for match in nbsolve.search("needle", root, paths="mes données/")] == [name]
    assert command_check("pytest ~/project/tests", root).program["arguments"][-1] == "./tests"
    with pytest.raises(UsageError, match="Cannot read ~draft"):
        nbsolve.Notebook.open("~draft.ipynb")


def test_a_server_confines_a_path_as_it_will_be_found(project, tmp_path):
    root = project()
    (root / normalize("NFD", "é")).symlink_to(tmp_path)
    Root(root).confine({"hidden": ["robotics:track " + "a=b " * 100]}, root)
    with pytest.raises(Forbidden):
        Root(root).confine({"read": ["é"]}, root)


def test_a_link_that_loops_leads_nowhere(project, tmp_path):
    root = project()
    (root / "loop").symlink_to("loop")
    (root / "out").symlink_to(tmp_path)
    with pytest.raises(UsageError, match="loops"):
        nbsolve.inspect("g", workspace=root, edit="loop")
    with pytest.raises(ToolError):
        Workspace(Task("", root), tmp_path).name("loop/../out/file")


def test_a_check_with_a_space_in_its_name_cannot_be_edited(project, tmp_path):
    root = project({"my checks/run it.sh": "", "a.py": ""})
    assert Workspace(Task("", root, (".",), ("sh 'my checks/run it.sh'",)), tmp_path).editable == ["a.py"]


@pytest.mark.slow
def test_a_hidden_test_may_have_any_name(project, tmp_path):
    (hidden := tmp_path / "-test [1] é's.py").write_text("import a\ndef test():\n    assert a.x == 1\n")
    root = project({"a.py": "x = round(math.e) - 2\n"})
    assert nbsolve.solve(workspace=root, check="python a.py", hidden=hidden).status == "verified"


def test_a_script_with_windows_line_ends_is_named_as_that(project):
    root = project({"run.sh": b"#!/bin/sh\r\ntrue\r\n"})
    (root / "run.sh").chmod(0o755)
    assert "CRLF" in repr(nbsolve.check("./run.sh", workspace=root))


@pytest.mark.parametrize(
    "line",
    [
        "“fix it” --check “pytest -k 'a or b'” --edit=\u2018a b.py\u2019",
        "fix it\xa0--check\xa0\"pytest -k 'a or b'\"\xa0--edit\xa0'a b.py'",
    ],
)
def test_a_pasted_magic_means_what_a_typed_one_does(line):
    arguments = parse_magic("solve", line)
    assert (arguments.goal, arguments.check, arguments.edit) == ("fix it", ["pytest -k 'a or b'"], ["a b.py"])


@pytest.mark.parametrize(
    ("read", "cause"),
    [
        (lambda root: parse_magic("solve", "fix \u2014check pytest"), "typographic dash"),
        (lambda root: parse(["solve", "fix", "\u2013check", "pytest"]), "typographic dash"),
        (lambda root: parse(["solve", "fix\xa0--check", "pytest"]), "non-breaking"),
        (lambda root: parse(["solve", "--check\xa0pytest"]), "non-breaking"),
        (lambda root: command_check("“pytest", root), "typographic “"),
        (lambda root: command_check("pytest\xa0-q", root), "non-breaking"),
    ],
)
def test_what_a_paste_has_garbled_is_refused(tmp_path, read, cause):
    with pytest.raises(UsageError, match=cause):
        read(tmp_path)


@pytest.mark.parametrize(
    "goal",
    ["rename \u2014as in “the --old flag”\u2014 it", "refuse `black \u2013check`", "„Preis“ fehlt"],
)
def test_typography_in_a_goal_stays(goal):
    pasted = parse_magic("solve", f"{goal} --check “pytest -x”")
    assert (pasted.goal, pasted.check) == (goal, ["pytest -x"])
    assert parse(["solve", goal]).goal == parse_magic("solve", f'"{goal}"').goal == goal


@pytest.mark.parametrize(
    "check", ["grep '“a\xa0b”' out", 'grep "5\xa0€ for $USER" out', 'sh -c "grep \\"a “b”\\" out"']
)
def test_typography_in_straight_quotes_stays(tmp_path, check):
    typed = check.replace("\\", "\\\\").replace('"', '\\"')
    assert parse_magic("solve", f'--check "{typed}"').check == [check]
    assert command_check(check, tmp_path).name == check


@pytest.mark.slow
def test_a_compilers_fix_passes_stray_bytes_and_meets_an_output_in_utf16(project):
    code = (
        b'#include <stdio.h>\r\nint main() {\n\tint total = 3;\r\n\t/* caf\xe9 */ printf("%d\\n", totl);\r\n}'
    )
    root = project({"-a b.cpp": code, "want.txt": "3\r\n".encode("utf-16")})
    nbsolve.solve(workspace=root, check="cpp:run sources='-a b.cpp' expect=want.txt", apply=True)
    assert (root / "-a b.cpp").read_bytes() == code.replace(b"totl", b"total")
