import json
import os
import threading
from pathlib import Path

import psutil
import pytest

import nbsolve
from cluster import cluster, eventually, is_gone
from nbsolve.benchmark import running
from nbsolve.cli import main
from scripted import ScriptedModel, refusal
from suites import ADD, MEMORISED, RIGHT, fenced, write_suite

MODEL = "openai-compatible:any"
WRONG = "def add(a, b):\n    return a * b\n"
FITTED = "def add(a, b):\n    return 2 * b - a\n"  # it passes the visible check alone


@pytest.fixture
def suite(tmp_path):
    return write_suite(tmp_path / "suite", add=ADD)


def test_a_run_is_scored_by_tests_that_it_never_had_and_resumes(suite, home):
    def interrupt(state, doing, share):
        if doing == "Running trials" and share:
            raise KeyboardInterrupt

    asked = threading.Event()
    with ScriptedModel([lambda body: fenced(FITTED if asked.is_set() else RIGHT)]) as server:
        options = {"model": MODEL, "base_url": server.url, "policy": "gate", "repeats": 2}
        cut = nbsolve.bench(suite, watch=interrupt, **options)
        assert "stopped after 1 of 2" in cut.problem
        asked.set()
        report = nbsolve.bench(suite, **options)
    assert report.folder == cut.folder and report.trials[0] == cut.trials[0] and not report.problem
    assert [(each["status"], each["outcome"]) for each in report.trials] == [
        ("verified", "solved"),
        ("verified", "false claim"),
    ]
    [arm] = report.arms
    assert (arm["rate"], arm["false_claims"], arm["calls"], arm["solved_by"]) == (0.5, 1, 2, {"model": 1})
    assert "add(5, 2)" not in json.dumps(server.requests)
    assert json.loads((report.folder / "report.json").read_text()) == report.to_dict()
    assert (report.folder / "trials" / f"{report.trials[0]['key']}.html").is_file()
    assert nbsolve.sessions() == [] and b"a - b" in (suite / "add/start/sums.py").read_bytes()
    assert list(home.glob("bench/*")) == [report.folder]


def test_the_gate_is_what_stops_a_wrong_fix(suite):
    def reply(body):
        return fenced(RIGHT if "not accepted" in json.dumps(body) else WRONG)

    with ScriptedModel([reply]) as server:
        report = nbsolve.bench(suite, model=MODEL, base_url=server.url, policy=["bare", "gate"], workers=2)
    assert [each["outcome"] for each in report.trials] == ["false claim", "solved"]
    assert all("-1 == 3" in json.dumps(body) for body in server.requests)
    [gain] = report.comparisons
    assert (gain["policy"], gain["against"]["policy"], gain["gain"]) == ("gate", "bare", 1)


def test_a_model_with_tools_can_neither_read_the_answers_nor_rewrite_the_check(tmp_path, monkeypatch):
    task = ADD | {"task.toml": 'check = "python check.py"', "hidden/test_more.py": None}
    suite = write_suite(tmp_path / "installed/suite", add=task)
    (suite.parent / "own.py").write_text("# the user's library")
    monkeypatch.setenv("PYTHONPATH", str(suite.parent), prepend=os.pathsep)
    script = [
        {"tool": "run", "arguments": {"command": f"cat {suite}/../own.py {suite}/add/reference/sums.py"}},
        {"tool": "write", "arguments": {"path": "check.py", "text": "import sums\n"}},
        "Done.",
    ]
    with ScriptedModel(script) as server:
        [trial] = nbsolve.bench(suite, model=MODEL, base_url=server.url, policy="bare").trials
    assert trial["outcome"] == "false claim" and list(trial["ignored"]) == ["check.py"], trial["reason"]
    assert "the user's library" in json.dumps(server.requests) and "a + b" not in json.dumps(server.requests)
    offered = {tool["function"]["name"] for tool in server.requests[0]["tools"]}
    assert not offered & {"map", "search", "navigate", "slice", "imports"}


@pytest.fixture
def planned(monkeypatch):
    """Gives the trials that a call of `bench` would run."""

    def plan(*arguments, **options):
        found = []
        monkeypatch.setattr(running._Work, "run", lambda self, trials, *_: found.extend(trials))
        nbsolve.bench(*arguments, **options)
        return found

    return plan


def test_a_saved_result_counts_only_under_the_same_settings_and_packs(planned, suite, home, monkeypatch):
    monkeypatch.chdir(suite)
    keys = [planned(suite, model="none")[0].key]
    for file, text in {
        home / "settings.toml": "context = 9000",
        suite / "nbsolve.toml": "max_tokens = 5000",
        home / "guidance/style.md": "Be brief.",
    }.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        keys.append(planned(suite, model="none")[0].key)
    assert len(set(keys)) == 4 and planned(suite, model="none", workers=2)[0].key == keys[-1]


def test_each_arm_and_repeat_keeps_what_sets_it_apart(planned, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    suite = write_suite(tmp_path, '[policies.slow]\nprofile = "reasoning"', add=ADD)
    trials = planned(suite, model="none", policy=["default", "slow"], profile="fast", repeats=2)
    found = [(trial.options["profile"], trial.options["seed"]) for trial in trials]
    assert found == [("fast", 0), ("reasoning", 0), ("fast", 1), ("reasoning", 1)]
    trials = planned(suite, model=["openai:any", MODEL], base_url="http://127.0.0.1:1/v1")
    assert [trial.options["base_url"] for trial in trials] == ["", "http://127.0.0.1:1/v1"]


@pytest.mark.slow
def test_an_outage_is_tried_again_and_an_unsound_task_is_left_out(tmp_path, capsys):
    suite = write_suite(tmp_path / "suite", add=ADD, unsound=ADD | {"reference/sums.py": MEMORISED})
    with ScriptedModel([refusal(401, {"error": {"message": "no"}}), fenced(RIGHT)]) as server:
        words = [
            "bench",
            str(suite),
            "--json",
            "--policy",
            "gate",
            "--model",
            MODEL,
            "--base-url",
            server.url,
        ]
        words += ["--out", str(tmp_path / "out")]
        assert main(words) == 1
        report = json.loads(capsys.readouterr().out)
        assert [each["outcome"] for each in report["trials"]] == ["model error"]
        assert [each["id"] for each in report["left_out"]] == ["unsound"]
        for _ in range(2):
            assert main([*words, "--task", "add"]) == 0
            assert json.loads(capsys.readouterr().out)["arms"][0]["solved"] == 1
    assert len(server.requests) == 2


@pytest.mark.slow
def test_every_policy_runs_and_keeps_to_its_switches(suite):
    report = nbsolve.bench(suite, ablate=True, model="none", workers=2)
    assert not report.problem
    assert [arm["policy"] for arm in report.arms if arm["solved"]] == ["mutations", "default"]


@pytest.mark.slow
def test_a_killed_worker_loses_no_trial_and_counts_none_twice(tmp_path):
    tasks = {
        name: ADD | {"task.toml": ADD["task.toml"].replace("fix add", name)} for name in ("first", "second")
    }
    suite, victims = write_suite(tmp_path / "suite", **tasks), []

    def reply(body):
        return fenced(RIGHT if "first" in json.dumps(body) else FITTED)

    def kill():
        victims.extend(child.pid for child in psutil.Process(workers[0].pid).children())
        workers[0].kill()
        eventually(lambda: all(map(is_gone, victims)))

    def when_both_are_busy(body):
        both.wait(120)
        return reply(body)

    def told(report):
        kept = ("key", "task", "repeat", "outcome", "diff", "calls", "tokens")
        return [[trial[name] for name in kept] for trial in report.trials]

    both = threading.Barrier(2, kill)
    with ScriptedModel([when_both_are_busy] * 2 + [reply]) as server, cluster(2) as (address, workers):
        options = {"model": MODEL, "base_url": server.url, "policy": "gate", "repeats": 2}
        spread = nbsolve.bench(suite, scheduler=address, **options)
        assert victims and len(server.requests) == 5
        local = nbsolve.bench(suite, workers=2, **options)
    assert local.folder != spread.folder and told(spread) == told(local)
    assert [trial["outcome"] for trial in spread.trials] == ["solved", "false claim"] * 2
    assert len(list(Path(spread.folder, "trials").glob("*.json"))) == 4
