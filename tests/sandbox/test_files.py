import os
import random
from pathlib import Path

import pytest

from nbsolve.errors import SandboxError
from nbsolve.sandbox import Policy, is_secret, scan
from nbsolve.sandbox.landlock import Landlock


def test_reads_only_what_was_granted(box):
    data, single, _ = files = box.put("project/a/data.csv", "outside/granted.csv", "outside/diary.txt")
    assert box.readable(files, box.policy(read=(box.project, single))) == [data, single]


def test_of_the_machines_settings_only_those_that_programs_need_are_in_view(tmp_path):
    for read in ((), (Path("/etc"),)):
        view = Policy(tmp_path, read=read).view
        assert view.shows(Path("/etc/passwd"))
        assert not any(view.shows(Path(p)) for p in ("/etc/shadow", "/etc/pip.conf", "/usr/src/app/.env"))


def test_secrets_are_hidden_at_any_depth(box):
    secrets = box.put(
        *(f"project/{n}" for n in (".env", ".git/config", "a/b/.env.local", "a/b/c/.ssh/config"))
    )
    plain = box.put(
        *(f"project/{n}" for n in (".env.example", "a/x.py", "a/b/y.py", "a/b/c/z.py", "d/e.csv"))
    )
    assert box.readable(secrets + plain) == plain
    assert box.readable(secrets, box.policy(read=(*secrets, box.project / ".git"))) == []
    assert "d" in box.shell('ls "$1"', box.project).output.split()


def test_links_lead_only_to_what_was_granted(box):
    data, env, diary, settings = box.put(
        "project/data.csv", "project/.env", "outside/diary", "project/prod.txt"
    )
    links = {
        box.private / "data.csv": data,
        box.private / "env": env,
        box.project / "innocent.txt": env,
        box.project / "diary": diary,
        box.project / "out": box.outside,
        box.project / ".env.prod": settings,
        box.project / ".env.loop": box.project / ".env.loop",
        box.project / ".env.lost": box.project / "nowhere",
    }
    for link, target in links.items():
        link.symlink_to(target)
    assert box.readable([*links, settings, box.project / "out/diary"]) == [box.private / "data.csv"]


def test_a_folder_can_be_granted_through_a_link(box):
    data, _ = box.put("project/data.csv", "project/.env")
    (box.outside / "hop").symlink_to("../project")
    (alias := box.root / "alias").symlink_to(box.outside / "hop")
    paths = [alias / "data.csv", data, alias / ".env"]
    assert box.readable(paths, box.policy(read=(alias,))) == paths[:2]


def test_hide_covers_read_and_runtime(box):
    hidden = box.put("project/tests/hidden.py", "project/answers/1.txt", "outside/key_test.py")
    shown = box.put("project/tests/visible.py", "outside/input.bin")
    hide = (hidden[0], hidden[1].parent, hidden[2], box.project / "absent")
    policy = box.policy(read=(box.project, hidden[1]), runtime=(box.outside,), hide=hide)
    assert box.readable(hidden + shown, policy) == shown
    with pytest.raises(SandboxError, match="writable"):
        box.run(["true"], box.policy(hide=(box.private / "x",)))


@pytest.mark.parametrize("name", [".venv", ".env"])
def test_an_environment_in_the_project_is_not_scanned(quick_box, name):
    *hidden, key = quick_box.put("project/.netrc", f"project/{name}/pip.conf", f"project/{name}/lib/test.key")
    assert quick_box.readable([*hidden, key], quick_box.policy(runtime=(quick_box.project / name,))) == [key]


@pytest.mark.parametrize("field", ["read", "runtime"])
def test_home_keeps_its_settings_hidden(box, monkeypatch, field):
    monkeypatch.setenv("HOME", str(box.outside))
    names = (".ssh/config", ".config/tool/token", ".local/share/jupyter/runtime/server.json", ".bashrc")
    hidden = box.put(*(f"outside/{name}" for name in names))
    shown = box.put("outside/notes.txt", "outside/.local/share/uv/python/os.py")
    options = {"read": (), "runtime": (shown[1].parent,)}
    options[field] += (box.root,)
    assert box.readable(hidden + shown, box.policy(**options)) == shown


def test_writes_stay_in_the_private_folder(box):
    files = box.put("project/data.csv", "outside/diary")
    (box.private / "link").symlink_to(files[0])
    before = [file.stat() for file in files]
    done = box.script(
        """
        import os, sys
        for path in [*sys.argv[1:], "link"]:
            for change in (
                "open(path, 'a')", "open(os.path.dirname(os.path.realpath(path)) + '/new', 'w')",
                "os.truncate(path, 0)", "os.open(path, os.O_RDONLY | os.O_TRUNC)", "os.chmod(path, 0)",
                "os.fchmod(os.open(path, os.O_RDONLY), 0)", "os.utime(path, (1, 1))",
                "os.utime(os.open(path, os.O_RDONLY))", "os.setxattr(path, 'user.a', b'')",
                "os.link(os.path.realpath(path), 'hard')", "os.remove(os.path.realpath(path))",
            ):
                try:
                    eval(change)
                    print(change, path)
                except OSError:
                    pass
        """,
        *files,
    )
    assert (done.code, done.output) == (0, "")
    assert [file.stat().st_ctime_ns for file in files] == [stat.st_ctime_ns for stat in before]


def test_the_private_folder_is_fully_usable(box):
    done = box.shell(
        """set -e; mkdir -p a/b; echo 'echo ran' > a/f; mv a/f a/b/f; chmod 750 a/b/f; touch -d @1000 a/b/f
        ln -s b/f a/l; touch -h a/l; tar cf t.tar a; rm -r a; tar xf t.tar; cp -p a/b/f g; ./g
        touch "$HOME/h" "$TMPDIR/t"; echo shown > /dev/stderr"""
    )
    assert (done.code, done.output) == (0, "ran\nshown\n")
    copied = (box.private / "g").stat()
    assert (copied.st_mode & 0o777, copied.st_mtime) == (0o750, 1000)
    assert (box.private / ".home/h").exists() and (box.private / ".tmp/t").exists()


def test_the_private_folder_may_lie_in_a_readable_one(box):
    (env,) = box.put("project/.env")
    policy = box.policy(read=(box.root,))
    assert box.shell("echo made > .env; cat .env", policy=policy).output == "made\n"
    assert box.readable([env], policy) == []


def test_a_policy_is_scanned_once_and_survives_changes(box):
    env, data = box.put("project/.env", "project/data.csv")
    policy = box.policy()
    view = policy.view
    env.unlink()
    data.with_suffix(".new").write_text("saved")
    data.with_suffix(".new").replace(data)
    assert box.readable([data], policy) == [data]
    assert policy.view is view


def test_what_was_not_scanned_is_unreadable(quick_box, monkeypatch):
    monkeypatch.setattr(scan, "MAX_ENTRIES", 150)
    monkeypatch.setattr(scan, "MAX_FOLDER_ENTRIES", 60)
    flat = quick_box.put(*(f"project/flat/{n}.png" for n in range(61)))
    deep = quick_box.put(*(f"project/deep/{n}/more/.env" for n in range(50)))
    code = quick_box.put("project/main.py", "project/src/package/module/deep/a.py")
    policy = quick_box.policy()
    assert quick_box.readable(flat + deep + code, policy) == code
    assert quick_box.project / "flat" in policy.view.unscanned


def test_no_budget_ever_shows_a_secret(tmp_path, monkeypatch):
    rng = random.Random(0)
    root, files = tmp_path / "project", []
    for _ in range(150):
        files.append(
            root.joinpath(*rng.choices("abcd", k=rng.randrange(5)), rng.choice([".env", "x.key", "x.py"]))
        )
        files[-1].parent.mkdir(parents=True, exist_ok=True)
        files[-1].touch()
    view = Policy(tmp_path / "w", read=(root,)).view
    assert all(view.shows(file) != is_secret(file) for file in files)
    for _ in range(30):
        limits = {"MAX_ENTRIES": 800, "MAX_FOLDER_ENTRIES": 15, "FEW_PATHS": 10, "MAX_PATHS": 80}
        for name, top in limits.items():
            monkeypatch.setattr(scan, name, rng.randrange(1, top))
        view = Policy(tmp_path / "w", read=(root,)).view
        assert not any(view.shows(file) for file in files if is_secret(file))
        assert len([path for path in view.rules if path.is_relative_to(root)]) <= scan.MAX_PATHS + 1


def test_the_oldest_landlock_cannot_truncate_and_admits_its_gaps(make_box):
    newest = make_box("landlock").sandbox
    box = make_box(Landlock(newest_abi=1, brokered=False))
    (data,) = box.put("project/data.csv")
    for call in ("os.truncate(p, 0)", f"os.open(p, {os.O_TRUNC})", "socket.socket(socket.AF_UNIX)"):
        assert (
            "PermissionError" in box.script(f"import os, socket, sys; p = sys.argv[1]; {call}", data).output
        )
    assert data.read_text() == "content\n"
    assert set(box.sandbox.gaps) > set(newest.gaps)


@pytest.mark.parametrize(
    "name",
    """.env .ENV .env.production prod.env .envrc a/.ssh/config .aws .gnupg .kube .docker .netrc .pypirc .npmrc
    .git .git/config .git-credentials id_rsa id_ed25519_work tls.key key.pem a.p12 kaggle.json
    .streamlit/secrets.toml application_default_credentials.json huggingface/token .bash_history""".split(),  # noqa: SIM905
)
def test_secret_names(name):
    assert is_secret(name) and is_secret(Path("/project", name))


@pytest.mark.parametrize(
    "name",
    """.env.example .env.local.sample .gitignore .github/ci.yml environment.yml env.py secrets.py id_rsa.pub
    cacert.pem keys.csv token tokenizer.json .venv .dockerignore id_rsa.py""".split(),  # noqa: SIM905
)
def test_ordinary_names(name):
    assert not is_secret(name)
