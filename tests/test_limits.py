"""Small versions of benchmarks/stress.py: unkind candidates, and a disk that is really full."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

import nbsolve
from nbsolve.sandbox.rules import VARIABLE
from nbsolve.workspace.variables import Uncopyable, Variables
from scripted import ScriptedModel

FAULTY, MENDED = "def double(x):\n    return x\n", "def double(x):\n    return 2 * x\n"
FILES = {"a.py": FAULTY, "check.py": "from a import double\nassert double(3) == 6 and double(5) == 10\n"}


@pytest.fixture
def disk(tmp_path, monkeypatch):
    """The temporary folder, on 8 MB of its own. Only this test's processes have it mounted."""
    (folder := tmp_path / "disk").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def on(disk, work, *arguments):
    """Call a function of this module in a process that has the disk."""
    apart = ["unshare", "--mount", *["--map-root-user"] * bool(os.getuid())]
    mounting = ["sh", "-c", 'mount -t tmpfs -o size=8m,nr_inodes=2000 tmpfs "$0" && exec "$@"', disk]
    call = f"import sys, test_limits; test_limits.{work.__name__}(*sys.argv[1:])"
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([*apart, *mounting, sys.executable, "-c", call, *arguments], env=env, check=True)


def fill(room=0):
    (ballast := Path(os.environ["TMPDIR"], "ballast")).touch()
    assert ballast.parent.is_mount()
    with suppress(OSError), ballast.open("ab") as file:
        file.write(bytes(8 << 20))
    os.truncate(ballast, ballast.stat().st_size - room)
    return ballast


def solve(root, model, **options):
    task = {"edit": "a.py", "check": "python check.py", "without": "mutations", "base_url": model.url}
    return nbsolve.solve("mend", workspace=root, model="openai-compatible:any", **task, **options)


def fenced(code):
    return f"```python\n{code}```"


def told_after(root, misdeed, **options):
    """What the model hears of a candidate. The next is right, and must not suffer for it."""
    with ScriptedModel([fenced(f"import os, tempfile, time\n{misdeed}\n{FAULTY}"), fenced(MENDED)]) as model:
        assert (result := solve(root, model, **options)).status == "verified", result
    assert not list(Path(tempfile.gettempdir()).glob("nbsolve-*"))
    return model.requests[1]["messages"][-1]["content"]


@pytest.fixture
def root(project, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("t")))
    return project(FILES)


def test_a_candidate_may_nest_folders_deeper_than_any_path(root):
    misdeed = "assert not os.system('mkdir -p ' + 'deep/' * 1200 + '; chmod 0 deep/deep')"
    assert "double(3)" in told_after(root, misdeed)


def test_a_workspace_may_too(root):
    subprocess.run(["mkdir", "-p", "d/" * 2100], cwd=root, check=True)
    try:
        with ScriptedModel([fenced(MENDED)]) as model:
            assert solve(root, model).standing["status"] == "current"
    finally:
        subprocess.run(["rm", "-r", "d"], cwd=root, check=True)  # pytest cannot


def test_the_model_is_told_which_limit_a_candidate_broke(root, monkeypatch):
    monkeypatch.setenv(VARIABLE, json.dumps({"version": 1, "rules": {"max_memory_mb": 80}}))
    told = told_after(root, "held = b'x' * (100 << 20); time.sleep(60)", trial_timeout=60)
    assert told.count("more than 80 MB of memory") == 1 and "crashed" not in told


@pytest.mark.parametrize(("sandbox", "files", "size"), [("bubblewrap", 5, 1 << 20), ("landlock", 1200, 0)])
def test_a_flood_of_files_is_stopped_while_the_disk_has_room(root, disk, sandbox, files, size):
    on(disk, flood, root, sandbox, str(files), str(size))


def flood(root, sandbox, files, size):
    misdeed = f"for n in range({files}): open(os.path.expanduser(f'~/{{n}}'), 'wb').write(bytes({size}))"
    told = told_after(root, f"{misdeed}\ntime.sleep(60)", sandbox=sandbox, trial_timeout=60)
    assert "over half of the room" in told


def test_a_full_temporary_folder_is_blamed_on_neither_the_sandbox_nor_a_candidate(root, disk):
    on(disk, cramped, root)


def cramped(root):
    def answer_and_fill(_):
        fill(4096)
        return fenced(writing + MENDED)

    ballast = fill(4096)
    writing = "with open('log', 'wb') as log: log.write(bytes(9000))\n"
    with ScriptedModel([answer_and_fill, fenced(writing + MENDED)]) as model:
        with pytest.raises(nbsolve.NbsolveError, match="No space left on device: make room in"):
            solve(root, model)
        ballast.unlink()
        result = solve(root, model)
        assert (result.status, result.calls, "No space left" in result.reason) == ("paused", 1, True), result
        ballast.unlink()
        assert nbsolve.resume(result).status == "verified"


def test_a_variable_that_does_not_fit_is_named_and_leaves_the_room_free(disk):
    on(disk, too_large, disk)


def too_large(disk):
    variables = Variables({"small": 1, "large": bytearray(9 << 20)}, Path(disk, "copy"))
    with pytest.raises(Uncopyable, match=r"`large`.*No space left"):
        variables.export(["small", "large"])
    Path(disk, "other").write_bytes(bytes(1 << 20))
    assert variables.export(["small"])["count"] == 1


def test_a_file_that_is_written_in_place_stays_whole_though_a_rival_takes_all_room(disk):
    on(disk, contested, disk)


def contested(disk):
    (file := Path(disk, "a.ipynb")).write_text(
        '{"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}'
    )
    Path(disk, "twin").hardlink_to(file)
    before, notebook = file.read_bytes(), nbsolve.Notebook.open(file)

    def rival(event, arguments):
        if event == "open" and str(arguments[0]) == str(file) and arguments[1] != "r":
            fill()

    sys.addaudithook(rival)
    with pytest.raises(nbsolve.Conflict, match=r"a\.ipynb: No space left on device\. Nothing was changed"):
        notebook.insert(None, "x = 1\n" * 5000)
    assert file.read_bytes() == before
    assert sorted(path.name for path in Path(disk).iterdir()) == ["a.ipynb", "ballast", "twin"]
