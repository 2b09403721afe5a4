"""What is sent to another machine and taken from it, with no machine."""

import base64
import pickle
import random
import shutil
import zlib
from functools import partial
from pathlib import Path

import pytest

from nbsolve.sandbox import Policy
from nbsolve.sandbox.cargo import Cargo
from nbsolve.sandbox.warden.ferry import MAX_BYTES, Ferry, TooMuch, listing


def file(path, content=b"theirs"):
    return ["file", str(path), 0o4777, 0, base64.b64encode(zlib.compress(content)).decode()]


@pytest.fixture
def private(tmp_path):
    (tmp_path / "private").mkdir()
    return tmp_path / "private"


def test_secrets_and_what_is_hidden_stay_here(project, private):
    left = (".env", ".git/config", "hidden.py", "env/pyvenv.cfg", "env/lib/x.py", "__pycache__/a.pyc")
    root = project(dict.fromkeys((*left, "a.py", "env/lib/nbsolve/b.py"), ""))
    hide = (root / "hidden.py", root / "env")
    cargo = Cargo(Policy(private, (root,), (root / "env/lib/nbsolve",), hide), "key")
    project({"made_later.pem": ""})
    sent = [path for kind, path, *_ in cargo.outgoing() if kind == "file"]
    assert sent == [str(root / "a.py"), str(root / "env/lib/nbsolve/b.py")]
    assert not list(cargo.outgoing())


def test_a_blanked_key_leaves_source_and_pickles_whole(private):
    censor = Cargo(Policy(private), "own key").censor
    keys = ["ghp_" + "a1" * 15, "own key", "-----BEGIN PRIVATE KEY-----\nQUJD\n-----END PRIVATE KEY-----"]
    for blanked in (pickle.loads(censor(pickle.dumps(keys))), eval(censor(repr(keys).encode()))):
        assert [len(key) for key in blanked] == [len(key) for key in keys]
        assert set("".join(blanked)) == set("x_- \n")


def test_the_other_machine_writes_only_in_the_private_folder(project, private):
    mine = project({"mine": "mine"}) / "mine"
    cargo = Cargo(Policy(private, (mine.parent,)), "key")
    cargo.outgoing()
    for change in (file(mine), file(f"{private}/../project/mine"), file("mine"), ["gone", str(private)]):
        with pytest.raises(ValueError, match="not in its folder"):
            cargo.receive(change)
    for name, target in {"folder": mine.parent, "file": mine}.items():
        cargo.receive(["link", str(private / name), str(target)])
    for change in (
        file(private / "folder/mine"),
        ["gone", str(private / "folder/mine")],
        file(private / "file"),
    ):
        cargo.receive(change)
    assert (mine.read_text(), (private / "file").read_text()) == ("mine", "theirs")
    assert (private / "file").stat().st_mode & 0o7777 == 0o777
    with pytest.raises(TooMuch):
        Ferry().apply(file(private / "large", bytes(11)), room=10)


def test_any_changes_on_either_side_leave_both_alike(tmp_path):
    rng, ends = random.Random(0), [(str(tmp_path.resolve() / name), Ferry()) for name in "xy"]

    def content(root):
        def read(path):
            return path.readlink() if path.is_symlink() else path.is_dir() or path.read_text()

        return {path.removeprefix(root): read(Path(path)) for path in listing([root])}

    for number in range(300):
        (root, ferry), (other, theirs) = rng.sample(ends, 2)
        for _ in range(3):
            path = tmp_path.joinpath(root, *rng.choices("ab", k=rng.randint(1, 3)))
            for above in (*path.parents[::-1], path):
                if above.is_relative_to(root) and (above.is_symlink() or above.is_file()):
                    above.unlink()
            shutil.rmtree(path, ignore_errors=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            rng.choice(
                [
                    path.mkdir,
                    path.exists,
                    partial(path.write_text, str(number)),
                    partial(path.symlink_to, "."),
                ]
            )()
        for kind, path, *rest in ferry.changes(listing([root])):
            theirs.apply([kind, other + path.removeprefix(root), *rest], MAX_BYTES)
        assert content(root) == content(other)
        assert not list(theirs.changes(listing([other])))
