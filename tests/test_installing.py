"""The commands that messages give, and the wheel and the sdist as a user gets them."""

import json
import os
import re
import shlex
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from nbsolve.installing import command_elsewhere, install_command, reinstall_command

ROOT = Path(__file__).parent.parent


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        (None, ["nbsolve==9"]),
        ({"url": "file:///a%20b/n.whl", "archive_info": {}}, ["file:///a%20b/n.whl"]),
        ({"url": "file:///clone", "dir_info": {"editable": True}}, ["--editable", "file:///clone"]),
        (
            {"url": "file:///all", "vcs_info": {"vcs": "git", "commit_id": "c0ffee"}, "subdirectory": "n"},
            ["git+file:///all@c0ffee#subdirectory=n"],
        ),
    ],
)
def test_nbsolve_comes_from_where_this_one_did(tmp_path, monkeypatch, origin, source):
    (record := tmp_path / "nbsolve-9.dist-info").mkdir()
    (record / "METADATA").write_text("Name: nbsolve\nVersion: 9\n")
    if origin:
        (record / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path)
    assert shlex.split(command_elsewhere()) == ["pip", "install", *source]
    assert shlex.split(reinstall_command())[-len(source) :] == source


def test_an_extra_goes_into_this_python(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/my envs/bin/python")
    assert {"/my envs/bin/python", "nbsolve[cpp]"} < set(shlex.split(install_command("cpp")))


def test_no_message_spells_its_own_command():
    """`pip install nbsolve` may get a stranger's package, and `pip install .` gets the user's own project."""
    spelt = re.compile(r"""pip install (?:-\S+ )*["']?(?:nbsolve|\.\[)""")
    files = [*ROOT.glob("pkg/**/*.py"), *ROOT.glob("pkg/**/pack.toml")]
    assert [file for file in files if spelt.search(file.read_text(errors="replace"))] == []


@pytest.mark.slow
def test_the_wheel_of_the_sdist_holds_the_package_and_works_outside_the_checkout(tmp_path, project):
    uv = (sys.executable, "-m", "uv")
    output(*uv, "build", "--out-dir", tmp_path, cwd=ROOT)  # the wheel is built from the sdist
    (wheel,), (sdist,) = tmp_path.glob("*.whl"), tmp_path.glob("*.tar.gz")
    listed = output("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    sources = {name for name in listed.split("\0") if (ROOT / name).is_file()}
    with tarfile.open(sdist) as archive:
        assert {name.partition("/")[2] for name in archive.getnames()} == {*sources, "PKG-INFO"}
    with zipfile.ZipFile(wheel) as archive:
        packaged = {f"pkg/{name}" for name in archive.namelist() if name.startswith("nbsolve/")}
    assert packaged == {name for name in sources if name.startswith("pkg/")}

    programs = tmp_path / "an env" / "bin"
    output(*uv, "venv", "--python", sys.executable, programs.parent)
    output(*uv, "pip", "install", "--python", programs / "python", wheel)
    test = "from limits import is_big\ndef test_it():\n    assert sum(map(is_big, range(50))) == 40\n"
    root = project({"limits.py": "def is_big(n):\n    return n > 10\n", "test_it.py": test})
    clean = {"cwd": root, "env": {"HOME": str(tmp_path), "PATH": os.defpath}}

    report = json.loads(output(programs / "nbsolve", "doctor", "--json", **clean))
    found = {row["name"]: row for row in report["findings"]}
    assert found["server extension"]["state"] == found["lab extension"]["state"] == "ok"
    assert found["extra operator"]["state"] == "note"  # the plain install has none of its weight
    assert str(programs / "python") in found["extra operator"]["mend"]

    magic = "%load_ext nbsolve\n%solve --edit limits.py --check pytest"
    assert "Verified" in output(programs / "ipython", "-c", magic, **clean)
