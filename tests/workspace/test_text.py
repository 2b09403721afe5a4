"""Whatever makes an edit, each byte that it does not mean to change stays."""

import random
import subprocess

import pytest

import nbsolve
from nbsolve.errors import ToolError
from nbsolve.task import Task
from nbsolve.tools import Desk
from nbsolve.tools.files import edit, hash_of, write
from nbsolve.workspace import Workspace
from nbsolve.workspace.habits import headed_like, indented_like
from nbsolve.workspace.text import TextFile
from scripted import ScriptedModel

SEEDS = range(300)
LATIN = b"# coding: latin-1\r\n# caf\xe9\r\n"


def saved(name, content, old, new):
    file = TextFile.decode(name, content)
    return file.encode(file.conformed(file.text.replace(old, new)))


def test_an_edit_of_any_file_changes_only_its_own_bytes():
    for seed in SEEDS:
        rng = random.Random(seed)
        head, encoding, odd = rng.choice(
            [
                ("", "utf-8", "é"),
                ("", "latin-1", "é"),
                ("\ufeff", "utf-8", "\u2028"),
                ("\ufeff", "utf-16-le", "\u0a0d"),
                ("\ufeff", "utf-16-be", "😀"),
                ("# coding: cp1252\r", "cp1252", "€"),
                ("# coding: shift_jis\n", "shift_jis", "表"),
            ]
        )
        ends = rng.sample(["\n", "\r\n", "\r"], rng.randint(1, 3))
        pieces = rng.choices(["a", "b", " ", "\t", "\x0c", odd, *ends, *ends], k=rng.randrange(40))
        lines = "".join(f"{piece}{at}" if piece in ends else piece for at, piece in enumerate(pieces))
        at = rng.choice([at for at in range(len(lines) + 1) if not lines[:at].endswith("\r")])
        before, after = (
            f"{head}{lines[:at]}{word}{lines[at:]}".encode(encoding) for word in ("OLD", "NEWER")
        )
        assert saved("a.py", before, "OLD", "NEWER") == after, seed
        file = TextFile.decode("a.py", before)
        shuffled = "\n".join(rng.sample(rows := [*file.text.split("\n")[1:], "", "new"], len(rows)))
        text = file.text.partition("\n")[0] + "\n" + shuffled.replace("\ufffd", "")
        assert TextFile.decode("a.py", file.encode(text)).text == text, seed


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\n", "b\n", "b\nnew\n", b"a\r\nb\r\nnew\r\nc\n"),
        (LATIN + b"x = 'E'", "E", "€", LATIN + b"x = '\\u20ac'"),
        (LATIN, "latin-1", "utf-8", "# coding: utf-8\r\n# café\r\n".encode()),
        (b"# coding: nonsense\n", "nonsense", "utf-8", b"# coding: utf-8\n"),
        (b"# coding: cp932\n# \xfb\xfc\nx = 1\n", "= 1", "= 2", b"# coding: cp932\n# \xfb\xfc\nx = 2\n"),
    ],
)
def test_new_text_is_saved_in_the_files_way(before, old, new, after):
    assert saved("a.py", before, old, new) == after


@pytest.mark.parametrize(
    ("name", "content", "old", "new", "cause"),
    [
        ("a.py", LATIN + b"x = r'E'", "E", "€", "cannot hold"),
        ("a.c", b"// \xa9 E\n", "E", "€", "only ASCII"),
        ("a.c", b"// \xa9 \xe9\n", " \ufffd\n", "\n", "where it is"),
        ("a.c", b"// E\n", "E", "\udca9", "cannot hold"),
    ],
)
def test_text_that_a_file_cannot_hold_is_refused(name, content, old, new, cause):
    with pytest.raises(ToolError, match=cause):
        saved(name, content, old, new)


@pytest.mark.parametrize("content", [b"a\r\nb\r\n", b"\xef\xbb\xbfa\r\nb", b"a\nb\r\nc\n"])
@pytest.mark.parametrize("name", ["f.txt", "-my 'é' [1].txt"])
def test_git_applies_the_diff_to_the_file_as_it_is_saved(project, tmp_path, name, content):
    workspace = Workspace(Task("", root := project({name: content}), (".",)), tmp_path)
    diff = workspace.diff(workspace.edited({}, name, workspace.read(name, {}).replace("b", "B")))
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=diff.encode(), cwd=root, check=True)
    assert (root / name).read_bytes() == content.replace(b"b", b"B")


def test_only_a_tool_that_means_to_adds_a_last_line_end(project, tmp_path):
    workspace = Workspace(Task("", project({"a.txt": b"a\r\nb\nc"}), (".",)), tmp_path)
    desk = Desk(workspace, None, {})
    write(desk, "a.txt", "A\nb\nc\n")
    assert workspace.changes(desk.edits)[0].after == b"A\r\nb\nc"
    edit(desk, "a.txt", "A\nb\nc", "A\nb\nc\n", hash_of("A\nb\nc"))
    assert workspace.changes(desk.edits)[0].after == b"A\r\nb\nc\r\n"


def test_a_models_whole_file_takes_on_the_files_habits(project):
    head = "#!/usr/bin/env python\n# coding: latin-1\n# © me\n"
    source = head + "def sign(x):\n\tif x:\n\t\treturn 'é'\n\treturn ''"
    reply = source.removeprefix(head).replace("\t", "    ").replace("''", "'€'")
    root = project({"a.py": source.replace("\n", "\r\n").encode("latin-1")})
    check = "python -c 'import a; assert a.sign(0) == chr(0x20AC)'"
    with ScriptedModel([f"```python\n{reply}\n```"]) as server:
        model = {"model": "openai-compatible:m", "base_url": server.url, "without": "mutations"}
        nbsolve.solve("fix", workspace=root, edit="a.py", check=check, apply=True, **model)
    assert (root / "a.py").read_bytes() == (
        source.replace("''", r"'\u20ac'").replace("\n", "\r\n").encode("latin-1")
    )


def test_tabs_go_only_where_spaces_were_indentation():
    assert (
        indented_like("if a:\n\tb", 'def f():\n  return """\n  x"""\n') == 'def f():\n\treturn """\n  x"""\n'
    )
    assert indented_like("{\n\tb;\n}", "/*\n * c\n */\n{\n    b;\n}") == "/*\n * c\n */\n{\n\tb;\n}"
    assert indented_like("if a:\n  b", "if a:\n    b") == "if a:\n    b"


def test_a_new_heading_keeps_the_lines_that_a_machine_reads():
    source = "#!/bin/python\n# coding: latin-1\nx = 1\n"
    assert headed_like(source, "# Fixed\nx = 2\n") == "#!/bin/python\n# coding: latin-1\n# Fixed\nx = 2\n"
    assert headed_like(source, "# coding: utf-8\nx = 2\n") == "#!/bin/python\n# coding: utf-8\nx = 2\n"


def test_a_quick_fix_passes_stray_bytes_and_links_that_loop(project):
    content = b"# \xa9 me\r\ntotal = 1\nprint(totl)  # caf\xe9\r"
    root = project({"a.py": content, "run.py": "import a"})
    for name in ("loop", ".gitignore"):
        (root / name).symlink_to(name)
    nbsolve.solve(workspace=root, check="python run.py", apply=True)
    assert (root / "a.py").read_bytes() == content.replace(b"totl", b"total")
