"""Rules, the queue and the sweep, with no server."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack

import psutil
import pytest

import nbsolve
from jupyter import eventually
from nbsolve.errors import Cancelled, UsageError
from nbsolve.sandbox import Policy, detect, scratch_folder, turn
from nbsolve.sandbox.rules import VARIABLE
from nbsolve.sandbox.scratch import sweep
from nbsolve.sandbox.turns import census

# A run that says what it waits for, and then stays until it is killed.
RUN = """
import sys
from nbsolve.sandbox import turns
turns.gpu_devices = lambda: ["a device"]
said = set()
with turns.turn(sys.argv[1] == "gpu", lambda why: why in said or said.add(why) or print(why, flush=True)):
    print("running", flush=True)
    input()
"""


@pytest.fixture
def rule(monkeypatch):
    return lambda **rules: monkeypatch.setenv(VARIABLE, json.dumps({"version": 1, "rules": rules}))


@pytest.fixture
def temporary(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("t")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def start():
    with ExitStack() as stack:

        def started(*arguments):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = stack.enter_context(subprocess.Popen([sys.executable, *arguments], **pipes))
            stack.callback(process.kill)
            return process

        yield started


def test_runs_wait_in_order_and_a_killed_one_gives_up_its_place(rule, start):
    rule(max_runs=2)

    def arrives(kind, says):
        run = start("-c", RUN, kind)
        assert run.stdout.readline().startswith(says)
        return run

    first = arrives("gpu", "running")
    second = arrives("gpu", "Waiting for the GPU, with 1 ahead")
    third = arrives("cpu", "running")
    fourth = arrives("cpu", "Waiting for a turn, with 3 ahead")
    assert census() == {"running": 2, "waiting": 2, "on_gpu": 1}
    first.kill()
    assert "running\n" in second.stdout
    assert census() == {"running": 2, "waiting": 1, "on_gpu": 1}
    third.kill()
    assert "running\n" in fourth.stdout
    assert census() == {"running": 2, "waiting": 0, "on_gpu": 1}


def test_a_waiting_task_shows_why_and_can_be_stopped(rule, project):
    rule(max_runs=1)
    root, seen = project({"a.py": "value = 1\nprint(valeu)\n"}), []

    def watch(state, doing, share):
        seen.append(doing)
        nbsolve.session(state.session).cancel()

    with turn(False, pytest.fail):
        result = nbsolve.solve(workspace=root, check="python a.py", watch=watch)
        assert result.status == "cancelled" and seen[0].startswith("Waiting for a turn, with 1 ahead")
        assert census() == {"running": 1, "waiting": 0, "on_gpu": 0}
    assert nbsolve.resume(result).status == "verified"


def test_with_no_rules_nothing_waits():
    def give_up(why):
        raise Cancelled(why)

    with ExitStack() as held:
        for _ in range(6):
            held.enter_context(turn(False, give_up))
        assert census()["running"] == 6
    assert census()["running"] == 0


@pytest.mark.parametrize(
    ("rules", "options", "refusal"),
    [
        ({"network": False}, {"allow_network": True}, "use the network"),
        ({"network": False}, {"sandbox": "none"}, "with no sandbox"),
        ({"back_ends": ["landlock"]}, {"sandbox": "bubblewrap"}, "under bubblewrap"),
        ({"back_ends": ["sandbox-exec"]}, {}, "with no sandbox"),
        ({"max_runs": 0}, {}, "cannot be read"),
        ({"colour": "red"}, {}, "cannot be read"),
    ],
)
def test_a_task_against_the_rules_is_refused_whatever_the_user_agreed_to(
    rule, project, home, rules, options, refusal
):
    (home / "settings.toml").write_text("unsandboxed = true\n")
    rule(**rules)
    with pytest.raises(UsageError, match=refusal):
        nbsolve.solve(workspace=project({"a.py": ""}), check="python a.py", **options)
    assert not nbsolve.sessions()


def test_the_rules_choose_the_back_end_and_lower_the_limits(rule, project, tmp_path):
    rule(back_ends=["landlock"], network=False, max_seconds=60, max_memory_mb=50)
    plan = nbsolve.inspect(workspace=project({"a.py": ""}), check="python a.py", timeout=600)
    assert (plan.sandbox, plan.budget["seconds"]) == ("landlock", 60) and "60 s" in plan.notes[0]
    hungry = ["bash", "-c", "head -c 200M /dev/zero | tail | sleep 100"]
    assert "more than 50 MB" in detect().run(hungry, Policy(tmp_path), cwd=tmp_path, seconds=90).output
    with pytest.raises(UsageError, match="network"):
        detect().start(["true"], Policy(tmp_path, network=True), cwd=tmp_path)


def test_the_next_task_clears_what_a_killed_one_left(temporary, start, project):
    root = project({"a.py": ""})
    check = "mkdir -p $HOME/shut/in && chmod 0 $HOME/shut; setsid sleep 500 & sleep 500"
    task = psutil.Process(
        start("-m", "nbsolve", "solve", "--workspace", root, "--sandbox", "landlock", "--check", check).pid
    )
    eventually(lambda: [child.name() for child in task.children(recursive=True)].count("sleep") == 2)
    tree, wardens = task.children(recursive=True), task.children()
    sweep()
    [scratch] = temporary.glob("nbsolve-*/")  # its owner lives

    task.suspend()  # or it would clear up after its wardens
    for process in (*wardens, task):
        process.kill()
    task.wait()
    assert scratch.exists()
    nbsolve.inspect(workspace=root, check="true")
    assert not list(temporary.iterdir())
    eventually(lambda: not any(map(is_alive, tree)))


def test_a_sweep_takes_nothing_else(temporary, tmp_path):
    (tmp_path / "kept").touch()
    link, unmarked = temporary / "nbsolve-0000000000", temporary / "nbsolve-1111111111"
    link.symlink_to(tmp_path)
    link.with_suffix(".lock").touch()
    unmarked.mkdir()
    before = set(temporary.iterdir())
    with scratch_folder() as folder:
        (folder / "out").symlink_to(tmp_path)
        sweep()
        assert (folder / "out").is_symlink() and folder.stat().st_mode & 0o777 == 0o700
    assert set(temporary.iterdir()) == before and (tmp_path / "kept").exists()


def test_a_lock_without_its_folder_goes_once_nobody_can_be_about_to_take_it(temporary):
    old, new = (temporary / f"nbsolve-{digit * 10}.lock" for digit in "01")
    old.touch()
    new.touch()
    os.utime(old, (0, 0))
    sweep()
    assert list(temporary.iterdir()) == [new]


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
