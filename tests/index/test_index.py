import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from nbsolve import UsageError, repo_map, search
from nbsolve.errors import NbsolveError
from nbsolve.index import Index, draw_map, find

PATTERNS = r"*.c !*.c a a/ /a !a a/* a/** !a/b **/b !*/ * b/*.py !x.py a/**/x.* ?.c [x-y].py \!z b\ #x"
WORDS = ["parse", "date", "cart", "total", "price", "order", "user", "load", "save", "tax"]


def source(random_, suffix):
    a, b, c = (f"{random_.choice(WORDS)}_{random_.choice(WORDS)}" for _ in range(3))
    return {
        "py": f"from {b.split('_')[0]} import {c}\nclass {b.title()}:\n    def {a}(self):\n        return {c}()\n",
        "cpp": f'#include "{b}.h"\nint {a}() {{ return {c}(); }}\n',
        "ts": f"import {{ {c} }} from './{b}';\nexport const {a} = () => {c}();\n",
        "md": f"# {a}\n{b} and {c}\n",
    }[suffix]


def everything(root):
    index = Index(root)
    return (
        {path: (index.facts(path), index.references(path)) for path in index.paths},
        index.skipped(),
        index.frequencies(WORDS),
        [(index.mentioning(word), index.symbols(f"{word}_date")) for word in WORDS],
        draw_map(index, "cart total price"),
        find(index, "save order_date"),
    )


def change(random_, root):
    files = sorted(path for path in root.rglob("*.*") if path.is_file() and path.name != ".gitignore")
    suffix = random_.choice(["py", "py", "cpp", "ts", "md"])
    new = root / random_.choice(["", "app", "lib", "tests"]) / f"{random_.choice(WORDS)}.{suffix}"
    new.parent.mkdir(exist_ok=True)
    action = random_.choice(
        ["write"] * 4 + ["edit", "edit", "rename", "copy", "swap", "delete", "move", "spoil", "ignore"]
    )
    old, other = random_.choices(files or [new], k=2)
    match action if files else "write":
        case "write":
            new.write_text(source(random_, suffix))
        case "edit":  # of the same size, and with the same time
            before = old.stat()
            old.write_bytes(
                old.read_bytes().replace(*random_.sample([b"date", b"cart", b"user", b"load"], 2))
            )
            os.utime(old, ns=(before.st_atime_ns, before.st_mtime_ns))
        case "rename":
            old.replace(new)
        case "copy":
            new.write_bytes(old.read_bytes())
        case "swap" if old != other:
            held = old.replace(root / "held")
            other.replace(old)
            held.replace(other)
        case "delete":
            old.unlink()
        case "move" if (root / "app").exists():
            shutil.rmtree(root / "lib", ignore_errors=True)
            (root / "app").rename(root / "lib")
        case "spoil":
            old.write_bytes(random_.choice([b"\0\1", b"def (:\n", b""]))
        case "ignore":
            (root / ".gitignore").write_text(random_.choice(["", "*.ts", "lib/", "*.py\n!cart.py"]))


@pytest.mark.parametrize("seed", range(4))
def test_after_any_changes_the_index_equals_a_fresh_one(project, tmp_path, monkeypatch, seed):
    random_, root = random.Random(seed), project()
    for step in range(15):
        for _ in range(random_.randint(1, 4)):
            change(random_, root)
            Index(root)
        kept = everything(root)
        with monkeypatch.context() as patch:
            patch.setenv("NBSOLVE_HOME", str(tmp_path / f"fresh{step}"))
            assert kept == everything(root)


def test_a_deleted_file_leaves_nothing_in_the_database(project, home):
    root = project({"a.py": "def gone(): ...", "b.py": "def kept(): ..."})
    Index(root)
    (root / "a.py").unlink()
    Index(root)
    with closing(sqlite3.connect(next(home.glob("index/*.sqlite")))) as database:
        assert [names.split()[0] for (names,) in database.execute("SELECT names FROM contents")] == ["kept"]
    assert [path.name for path in root.iterdir()] == ["b.py"]


def test_skipped_paths_have_reasons(project, tmp_path):
    (tmp_path / "outside.py").write_text("leak = 1")
    root = project(
        {
            "a.py": "kept = 1",
            "broken.py": "def fine(): ...\ndef (:\n",
            "broken.ipynb": "{",
            "blob.dat": b"leak\0",
            "huge.txt": "leak\n" * 500_000,
            "bundle.js": "leak();" * 5000,
            ".env": "leak=1",
            ".ssh/config": "leak",
            "env/pyvenv.cfg": "",
            "env/lib/a.py": "leak = 1",
            "node_modules/a/a.js": "leak()",
            "two\nlines.py": "leak = 1",
            ".gitignore": "out/",
            "out/a.py": "leak = 1",
        }
    )
    for name, target in {
        "loop": root,
        "self": "self",
        "away.py": tmp_path / "outside.py",
        "twin.py": "a.py",
    }.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe.py")
    index = Index(root)
    assert {path: reason.split()[0].rstrip(":") for path, reason in index.skipped().items()} == {
        **dict.fromkeys(["broken.py", "broken.ipynb"], "unparsable"),
        **dict.fromkeys(["loop", "self", "away.py", "twin.py"], "link"),
        **dict.fromkeys([".env", ".ssh/"], "secret"),
        **dict.fromkeys(["env/", "node_modules/"], "environment"),
        "blob.dat": "binary",
        "huge.txt": "huge",
        "bundle.js": "generated",
        "out/": "ignored",
        "two\nlines.py": "odd",
        "pipe.py": "special",
    }
    assert find(index, "leak") == []
    assert index.text(".env") == index.text("away.py") == ""
    assert [path for path, _ in index.symbols("fine")] == ["broken.py"]  # it is the file that needs a repair


def test_a_stray_byte_or_a_long_line_does_not_cost_the_file(project):
    root = project({"a.py": b"# caf\xe9\ndef price(): ...", "b.py": f"def price(): ...\nT = {[1] * 9000}"})
    assert [path for path, _ in Index(root).symbols("price")] == ["a.py", "b.py"]


def test_a_key_in_the_source_can_be_found_but_is_not_stored(project, home):
    keys = ["sk-" + "planted" * 3, "9f8e7d6c5b4a39281706aabb"]
    root = project({"a.py": f"A = '{keys[0]}'\ndef f(key='{keys[1]}'):\n    Client(key='{keys[0]}').send()"})
    assert Index(root).references("a.py")
    assert [match.symbol for match in search(keys[1], root)] == ["f"]
    stored = next(home.glob("index/*.sqlite")).read_bytes() + repo_map("", root).text.encode()
    assert not [part for part in (b"plant", b"39281706") if part in stored]


def test_a_password_that_is_a_word_is_not_stored_nor_kept_in_an_older_index(project, home):
    (older := home / "index/any-7.sqlite").parent.mkdir()
    older.write_text("swordfish")
    files = {
        "a.py": "PASSWORD = 'swordfish'\nURL = 'postgres://bo:marzipan@warehouse/x'\nlogin(password=hashed)",
        "long.py": "#" + "password=" * 20_000,
        "b.yaml": "database:\n  password: tamarind\n",
        "c.ini": "[mail]\r\nsmtp_password = Paprika\r\n",
    }
    root = project(files)
    assert all(search(word, root) for word in ("password", "warehouse", "hashed", "smtp"))
    stored = b"".join(file.read_bytes() for file in home.glob("index/*")).lower()
    assert not [word for word in (b"swordfish", b"marzipan", b"tamarind", b"paprika") if word in stored]


def test_a_data_folder_that_cannot_be_written_is_named(project, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NBSOLVE_HOME", str(tmp_path / "file"))
    with pytest.raises(NbsolveError, match=r"cannot be kept in .*NBSOLVE_HOME"):
        Index(project({"a.py": ""}))


@pytest.mark.parametrize("seed", range(6))
def test_what_is_ignored_is_what_git_ignores(project, seed):
    random_ = random.Random(seed)
    folders = ["", "a/", "b/", "a/b/", "a/a/", "b/a/b/"]
    files = {folder + name: "word" for folder in folders for name in ("x.py", "y.c", "!z")}
    files |= {f"{folder}.gitignore": "\n".join(random_.sample(PATTERNS.split(), 3)) for folder in folders[:3]}
    root = project(files)
    without_git = {path for path in Index(root).paths if ".git" not in path}
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    command = ["git", "-c", "core.excludesFile=", "ls-files", "--others", "--exclude-standard"]
    listed = subprocess.check_output(command, cwd=root, text=True).split()
    assert without_git == {path for path in listed if ".git" not in path}


def test_a_repository_above_the_workspace_ignores_too(project):
    root = project(
        {".gitignore": "/src/made.py", ".git/info/exclude": "mine.py"}
        | dict.fromkeys(["src/made.py", "src/mine.py", "src/a.py"], "ab")
    )
    assert Index(root / "src").paths == ["a.py"]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("latin-1"),
    ],
)
def test_a_file_as_it_is_really_saved(project, saved):
    text = "# coding: utf-8\n\ndef größe():\n    return 1\n"
    text = text.replace("utf-8", "latin-1") if saved("ö") == b"\xf6" else text
    [(_, symbol)] = Index(project({"a.py": saved(text)})).symbols("größe")
    assert (symbol.start, symbol.end) == (3, 4)


def test_hidden_paths_are_in_no_answer(project):
    root = project(
        {"a.py": "def total(): ...", "held/test_a.py": "from a import total\ndef test_secret(): total()"}
    )
    assert search("test_secret", root)
    for hide in (["held"], [root / "held/test_a.py"]):
        index = Index(root, hide=hide)
        assert index.paths == index.mentioning("total") == ["a.py"]
        assert not (
            index.symbols("test_secret") or index.text("held/test_a.py") or index.references("held/test_a.py")
        )
        assert not index.facts("held/test_a.py").symbols
        assert "held" not in str(draw_map(index, "held/test_a.py::test_secret total").to_dict())
        assert find(index, "test_secret") == []


def test_unsaved_edits_stand_in_for_files(project):
    root = project({"a.py": "def before(): ..."})
    index = Index(root, edits={"a.py": "def rotate(): ...", "new.py": "def shuffle(): rotate()"})
    assert not index.symbols("before")
    assert [match.path for match in find(index, "rotate")] == ["a.py", "new.py"]
    assert [use.name for use in index.references("new.py")] == ["rotate"]
    assert Index(root).paths == ["a.py"]
    assert Index(root).symbols("before")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"no database" * 99,
        lambda data: data[:40_000],
        lambda data: data[:20_000].ljust(len(data), b"\xff"),
    ],
)
def test_a_damaged_database_is_built_again(project, home, damage):
    root = project({"a.py": "def total(): ..."})
    before = repo_map("total", root)
    file = next(home.glob("index/*.sqlite"))
    file.write_bytes(damage(file.read_bytes()))
    assert repo_map("total", root) == before


def test_a_home_folder_is_no_workspace(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project()))
    with pytest.raises(UsageError, match="more than a project"):
        Index(project())


@pytest.fixture
def large(project):
    """Large enough for workers. It has modules named like Python's own, which they must not import."""
    text = "def function_{0}():\n    '''" + "some words of text\n" * 1500 + "'''\n"
    return project(
        {f"m{n}.py": text.format(n) for n in range(90)} | dict.fromkeys(["pickle.py", "json.py"], "1 / 0")
    )


def start(root, code):
    script = root.parent / "script.py"
    script.write_text(f"import os\nfrom nbsolve.index import Index\n{code}")
    return subprocess.Popen([sys.executable, script], cwd=root, stdout=subprocess.PIPE, text=True)


def test_two_writers_in_scripts_with_no_main_guard(large):
    code = "print('once', len(Index('.').paths))"
    with start(large, code) as first, start(large, code) as second:
        assert first.stdout.read() == second.stdout.read() == "once 92\n"


def test_a_killed_build_is_finished_by_the_next(large):
    with start(
        large, "Index('.', progress=lambda done, total: done > 40 and os.kill(os.getpid(), 9))"
    ) as killed:
        assert killed.wait() == -signal.SIGKILL
    steps = []
    index = Index(large, progress=lambda done, total: steps.append(done / total))
    assert all(index.symbols(f"function_{n}") for n in range(90))
    assert steps == sorted(steps)
    assert steps[0] < steps[-1] == 1


def test_a_kernel_is_not_forked_and_is_left_no_process(kernel, large):
    (large / "pickle.py").unlink()
    (large / "json.py").unlink()
    ran = kernel.run(
        "import os, nbsolve, psutil\nforks = []\nos.register_at_fork(before=lambda: forks.append(1))\n"
        "print(nbsolve.search('function_7')[0].path, forks, psutil.Process().children())"
    )
    assert ran.text.endswith("m7.py [] []\n")
