"""A command gives the same in the warm server as in a sandbox of its own."""

from contextlib import ExitStack, closing
from dataclasses import replace

import psutil
import pytest

from nbsolve.checks import Trials
from nbsolve.sandbox import Completed, Python, detect
from nbsolve.task import Task
from nbsolve.workspace import Workspace

both = pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])


@pytest.fixture
def make(project, tmp_path):
    def trials(sandbox="bubblewrap", python=None, **options):
        task, scratch = Task("", project({"a.txt": "a"}), edit=(".",), **options), tmp_path / "scratch"
        made = Trials(
            task, Workspace(task, scratch / "write"), detect(sandbox), python or Python.current(), scratch
        )
        return stack.enter_context(closing(made))

    with ExitStack() as stack:
        yield trials


def running(trials):
    return [
        each
        for each in psutil.process_iter(["cmdline"])
        if f"{trials.workspace.copy}/stray" in (each.info["cmdline"] or ())
    ]


@both
def test_status_output_and_surroundings_are_those_of_a_new_sandbox(make, sandbox, monkeypatch):
    monkeypatch.setenv("LANG", "C")  # under which Python sets a variable of its own
    warm, cold = make(sandbox), make(sandbox, allow_network=True)
    for line in (
        r"echo a; echo b > /dev/stderr; printf '\377 \n\036nbsolve-report {}\n '; cat; exit 3",
        "kill -SEGV $$",
        "no-such-program",
        "echo first; head -c 1000000 /dev/zero; echo last",
        "yes | head -1",
        "env | grep -v -i -e _proxy= -e ^OLDPWD= | sort; ls /proc/self/fd; grep ^SigIgn /proc/self/status; ulimit -f",
        "cat a.txt; echo b > a.txt; ls; touch left",
        "(sleep 60 & echo $! > id); kill $(< id); while kill -0 $(< id) 2> /dev/null; do sleep .01; done",
    ):
        assert warm.command(line, {"b.txt": ""}, 60) == cold.command(line, {"b.txt": ""}, 60), line
    assert warm.start("command").poll() is None


@both
def test_the_server_outlives_a_time_out_and_a_flood_and_nothing_else_does(make, sandbox):
    trials = make(sandbox)
    server = trials.start("command")
    done = trials.command('(exec -a "$PWD/stray" sleep 60) & yes', {}, 0.1)
    assert (done.code, done.timed_out) == (137, True) and len(done.output) < 300_000
    assert not running(trials) and trials.start("command") is server
    detach = (
        """setsid bash -c 'touch ready; exec -a "$PWD/stray" sleep 60' & until [ -e ready ]; do :; done"""
    )
    assert trials.command(detach, {}, 60) == Completed(0, "", False)
    assert not running(trials)
    assert trials.command("ls", {}, 60).output == "a.txt\n"


@both
def test_a_command_that_kills_its_parent_keeps_its_own_status(make, sandbox):
    done = make(sandbox).command("kill -KILL $PPID 2> /dev/null; sleep .05; echo on; exit 4", {}, 60)
    assert done == Completed(4, "on\n", False)


def test_commands_need_no_python(make, tmp_path):
    trials = make(python=replace(Python.current(), executable=tmp_path / "absent"))
    assert [trials.command("cat a.txt", {}, 60).output for _ in range(2)] == ["a", "a"]


def test_a_server_that_has_died_fails_no_job(make):
    trials = make()
    trials.start("script").kill()
    assert trials.job("script", {}, 60, modules=[]).report is not None


def test_a_secret_that_is_saved_again_stays_hidden(make, project):
    root, trials = project({".env": "old"}), make()
    look = f"cd {root.parent}; cat {root.name}/.env"
    assert trials.command(look, {}, 60).code == 1
    project({"saved": "new"}).joinpath("saved").replace(root / ".env")
    assert trials.command(look, {}, 60).code == 1


def test_the_oracle_has_the_users_own_files_though_a_stage_has_changed_them(make):
    trials = make()
    trials.workspace = trials.workspace.upon({"a.txt": "changed"}, ["."])
    assert [each.command("cat a.txt", {}, 60).output for each in (trials, trials.oracle)] == ["changed", "a"]
