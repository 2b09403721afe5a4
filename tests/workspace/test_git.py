import subprocess

import pytest

import nbsolve
from nbsolve.changes import Change
from nbsolve.checks import Check, Verdict
from nbsolve.packs import Pack
from nbsolve.task import Candidate
from nbsolve.workspace.git import dirty_notes, record


class Changed(Check):
    name = "changed"

    def run(self, trials, edits, seconds):
        return Verdict("passed" if edits else "failed")


def guess(run):
    yield [
        Candidate(run.workspace.edited(run.workspace.edited({}, "a.sh", "new\n"), "b c.txt", "b\n"), "model")
    ]


PACK = Pack("any", checks={"changed": Changed}, sources={"guess": guess})


@pytest.fixture
def root(project):
    return project({"src/a.sh": "old\n", "src/staged": "1\n", "src/edited": "1\n", "top": "1\n"})


@pytest.fixture
def git(root, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")

    def run(*words):
        identity = ["-c", "user.name=U", "-c", "user.email=u@example.com"]
        return subprocess.check_output(["git", *identity, *words], cwd=root, text=True)

    (root / "src/a.sh").chmod(0o755)
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        run(*words)
    return run


def applied(root, how):
    return nbsolve.solve(
        "renew", workspace=root / "src", check="any:changed", packs=[PACK], git=how, apply=True
    )


def test_the_plan_notes_a_dirty_tree(root, git, project):
    assert not any("Git" in note for note in nbsolve.inspect("a goal", workspace=root).notes)
    project({"src/edited": "2\n"})
    assert "uncommitted changes (src/edited)" in repr(nbsolve.inspect("a goal", workspace=root))
    assert "uncommitted" not in repr(nbsolve.solve(workspace=root, check="true"))


@pytest.mark.parametrize("how", ["commit", "checkpoint"])
def test_the_users_work_is_untouched_and_no_program_of_the_repository_runs(root, git, project, tmp_path, how):
    project({"top": "stashed\n"})
    git("stash", "-q")
    project(
        {"src/staged": "2\n", "src/edited": "2\n", "src/untracked": "", ".gitattributes": "top filter=x.y\n"}
    )
    git("add", "src/staged")
    (program := root / ".git/hooks/reference-transaction").parent.mkdir(exist_ok=True)
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    program.with_name("post-index-change").hardlink_to(program)
    settings = (root / ".git/config").read_bytes()
    for key in ("core.fsmonitor", "filter.x.y.clean", "filter.x.y.process", "gpg.program"):
        git("config", key, str(program))
    git("config", "commit.gpgsign", "true")
    project({"top": "3\n"})
    own = [root / ".git" / name for name in ("index", "HEAD", "refs/stash")]
    before, head = [path.read_bytes() for path in own], git("rev-parse", "HEAD")

    result = applied(root, how)
    assert not (tmp_path / "ran").exists()
    (root / ".git/config").write_bytes(settings)
    assert ([path.read_bytes() for path in own], git("rev-parse", "HEAD")) == (before, head)
    ref = f"nbsolve/{result.session}"
    assert ref in result.remarks[0]
    assert git("diff", "--name-status", f"{ref}^", ref) == "M\tsrc/a.sh\nA\tsrc/b c.txt\n"
    assert git("ls-tree", ref, "src/a.sh").startswith("100755")
    assert git("show", f"{ref}:src/edited") == ("1\n" if how == "commit" else "2\n")
    result.undo()
    result.apply()
    assert f"{ref}-2" in result.remarks[0]


def test_the_first_commit_may_be_missing_and_so_may_the_repository(root):
    result = applied(root, "checkpoint")
    assert (result.applied, "No git checkpoint was made" in result.remarks[0]) == (True, True)
    result.undo()
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    result.apply()
    assert "has the files after the fix" in result.remarks[0]


@pytest.mark.parametrize(
    ("files", "cause"),
    [({"src/a.sh": "mine\n"}, "uncommitted work"), ({".gitattributes": "*.sh filter=x\n"}, "filter")],
)
def test_no_commit_holds_what_the_user_would_not_commit(root, git, project, files, cause):
    git("config", "filter.x.clean", "cat")
    project(files)
    result = applied(root, "commit")
    assert (result.applied, cause in result.remarks[0], git("branch", "--list", "nbsolve/*")) == (
        True,
        True,
        "",
    )


SUBMODULE = (
    "git init -q ../lib && git -C ../lib commit -q --allow-empty -m lib && "
    "git -c protocol.file.allow=always submodule -q add ../lib src/lib && git commit -qm sub"
)
WITH_CRLF = r"printf 'old\r\nsame\r\n' > src/a.sh && git commit -qam crlf"


def recorded(root, how, setup, name="src/a.sh"):
    """What is said of a change to one line of a file, after these commands."""
    identity = 'git() { command git -c user.name=U -c user.email=u@example.com "$@"; }'
    subprocess.run(f"{identity}; {setup}", shell=True, cwd=root, check=True, capture_output=True)
    path = (root / name).resolve()
    before = path.read_bytes() if path.exists() else None
    path.write_bytes(after := (before or b"old\n").replace(b"old", b"new"))
    workspace = path.parent if name.startswith("..") else root
    return record(how, workspace, [Change(path, before, after)], "id", "A fix")


@pytest.mark.parametrize("how", ["commit", "checkpoint"])
@pytest.mark.parametrize(
    ("setup", "name"),
    [
        ("git checkout -q --detach", "src/a.sh"),
        ("git worktree add -q ../other", "../other/src/a.sh"),
        ("git sparse-checkout set --sparse-index src", "src/a.sh"),
        (SUBMODULE, "src/a.sh"),
        ("git config core.autocrlf true && rm src/a.sh && git checkout -q .", "src/a.sh"),
        ("git config core.autocrlf true && git config core.safecrlf true", "src/a.sh"),
        (f"{WITH_CRLF} && git config core.autocrlf true", "src/a.sh"),
        (f"{WITH_CRLF} && echo '* text=auto' > .gitattributes", "src/a.sh"),
        ("git config user.email me@example.com && git config user.useConfigOnly true", "src/a.sh"),
    ],
)
def test_only_the_changed_line_differs_from_head(root, git, how, setup, name):
    assert "nbsolve/id" in recorded(root, how, setup, name)
    assert git("diff", "--numstat", "--summary", "HEAD", "nbsolve/id") == "1\t1\tsrc/a.sh\n"


@pytest.mark.parametrize("how", ["commit", "checkpoint"])
@pytest.mark.parametrize(
    ("setup", "name", "cause"),
    [
        (SUBMODULE, "src/lib/new.py", "src/lib is a repository of its own"),
        (f"{SUBMODULE} && git submodule -q deinit src/lib", "src/lib/new.py", "a repository of its own"),
        ("echo local.py > .gitignore", "local.py", "git ignores local.py."),
    ],
)
def test_nothing_is_recorded_that_is_not_this_repositorys(root, git, how, setup, name, cause):
    assert cause in recorded(root, how, setup, name)
    assert "nbsolve" not in git("for-each-ref")


def test_a_commit_says_what_the_checks_saw_and_it_lacks(root, git):
    assert "lacks your uncommitted changes (top)" in recorded(root, "commit", "echo 2 > top")


def test_a_checkpoint_drops_what_is_no_longer_a_file(root, git):
    recorded(root, "checkpoint", "mv src lib && ln -s lib src && rm top && mkdir top", "new.py")
    assert git("ls-tree", "-r", "--name-only", "nbsolve/id") == "new.py\n"


def test_a_filtered_file_that_git_finds_clean_is_not_called_dirty(root, git, project):
    git("config", "filter.strip.clean", "head -n 1")
    project({".git/info/attributes": "top filter=strip\n", "top": "1\nan output\n"})
    assert (git("diff"), dirty_notes(root)) == ("", [])
