"""Edits keep a file as its user saved it."""

import random
import subprocess

import pytest

import nbsolve
from nbsolve.errors import Conflict
from nbsolve.task import Task
from nbsolve.workspace import Change, Workspace, apply_changes
from scripted import ScriptedModel

SOURCE = "# café\ndef mean(xs):\n\treturn sum(xs) / (len(xs) + 1)\n"
TEST = "from stats import mean\ndef test():\n    assert mean([1, 2, 3]) == 2\n    assert mean([4]) == 4\n"
SAVED = {
    "bom and crlf": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "latin-1": lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
    "mixed ends": lambda text: text.replace("\n", "\r\n", 1).encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_a_fix_changes_only_its_own_bytes(project, saved):
    root = project({"my données/real.py": saved(SOURCE), "test_stats.py": TEST})
    real = root / "my données/real.py"
    real.chmod(0o755)
    (root / "stats.py").symlink_to(real)
    result = nbsolve.solve(workspace=root, edit="stats.py", check="pytest", apply=True)
    assert result.status == "verified", result
    assert real.read_bytes() == saved(SOURCE.replace("(len(xs) + 1)", "len(xs)"))
    assert (root / "stats.py").is_symlink()
    assert real.stat().st_mode & 0o777 == 0o755
    result.undo()
    assert real.read_bytes() == saved(SOURCE)


def test_a_new_file_is_added_and_undo_removes_it(project):
    root = project({"test_stats.py": TEST})
    write = {"tool": "write", "arguments": {"path": "stats.py", "text": SOURCE.replace(" + 1", "")}}
    with ScriptedModel([write, "Done."]) as server:
        options = {"model": "openai-compatible:m", "base_url": server.url}
        result = nbsolve.solve("write mean", workspace=root, check="pytest", apply=True, **options)
    assert (result.status, (root / "stats.py").exists()) == ("verified", True)
    result.undo()
    assert not (root / "stats.py").exists()


def test_changes_are_made_all_or_not_at_all(tmp_path):
    (tmp_path / "a").write_bytes(b"1")
    with pytest.raises(Conflict, match="Nothing was changed"):
        apply_changes([Change(tmp_path / "a", b"1", b"2"), Change(tmp_path / "a" / "b", None, b"2")])
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("a", b"1")]


def test_hard_links_are_kept_and_a_read_only_file_is_refused(tmp_path):
    (tmp_path / "a").write_bytes(b"1")
    (tmp_path / "b").hardlink_to(tmp_path / "a")
    apply_changes([Change(tmp_path / "a", b"1", b"2")])
    assert (tmp_path / "b").read_bytes() == b"2"
    (tmp_path / "a").chmod(0o444)
    with pytest.raises(Conflict, match="read-only"):
        apply_changes([Change(tmp_path / "a", b"2", b"3")])


def test_git_can_apply_any_diff(tmp_path):
    generator = random.Random(0)
    for case in range(25):
        before, after = (
            "".join(generator.choices(["a", "b", "\n", "\n", "\x0c", "é", "--"], k=12)) for _ in range(2)
        )
        (root := tmp_path / str(case)).mkdir()
        (root / "f.txt").write_text(before)
        workspace = Workspace(Task("", root, (".",)), tmp_path)
        diff = workspace.diff(workspace.edited({}, "f.txt", after))
        subprocess.run(["git", "apply", "--whitespace=nowarn"], input=diff, text=True, cwd=root, check=True)
        assert (root / "f.txt").read_text() == after
