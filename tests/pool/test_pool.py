import os
import socket
from pathlib import Path

import pytest

import pool_jobs
from cluster import cluster, eventually, is_gone
from nbsolve import UsageError
from nbsolve.pool import Job, as_they_end, open_pool


@pytest.fixture(autouse=True)
def importable_jobs(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(pool_jobs.__file__).parent), prepend=os.pathsep)


def outcomes(*jobs, workers=2):
    with open_pool(workers) as submit:
        ended = dict(as_they_end({submit(job): place for place, job in enumerate(jobs)}, lambda: None))
    return [ended[place] for place in range(len(jobs))]


def pids(note):
    eventually(note.exists)
    return list(map(int, note.read_text().split()))


def test_each_job_has_an_empty_folder_and_a_state_of_its_own(home):
    one, other = outcomes(*[Job(pool_jobs.surroundings, (), 120)] * 2)
    assert one["files"] == [] and one["lasting"] == str(home)
    assert len({one["home"], other["home"], str(home)}) == 3
    assert not Path(one["home"]).parent.exists()


def test_a_job_that_fails_gives_its_error():
    refused, crashed = outcomes(Job(pool_jobs.refuse, (), 120), Job(pool_jobs.crash, (), 120))
    assert refused == {"error": "Not like that."}
    assert crashed == {"error": "Its process ended with 1. KeyError: 'oops'"}


def test_the_time_limit_ends_a_job_and_its_children(tmp_path):
    [outcome] = outcomes(Job(pool_jobs.hang, (tmp_path / "note", 0.1), 120))
    assert outcome["timed_out"]
    eventually(lambda: all(map(is_gone, pids(tmp_path / "note"))))


def test_leaving_the_pool_ends_its_jobs_and_starts_no_more(tmp_path):
    with open_pool() as submit:
        submit(Job(pool_jobs.hang, (tmp_path / "note",), 600))
        waiting = submit(Job(pool_jobs.hang, (tmp_path / "never",), 600))
        running = pids(tmp_path / "note")
    eventually(lambda: all(map(is_gone, running)))
    assert waiting.cancelled()


def test_each_job_has_a_gpu_to_itself(tmp_path, monkeypatch):
    (program := tmp_path / "nvidia-smi").write_text("#!/bin/sh\nprintf '0, GPU-a\\n1, GPU-b\\n2, GPU-c\\n'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,0")
    found = outcomes(*[Job(pool_jobs.meet_on_gpus, (tmp_path, 2), 120, gpu=True)] * 3, workers=3)
    assert {each["device"] for each in found} == {"GPU-a", "GPU-c"}


@pytest.mark.parametrize("options", [{"workers": 0}, {"workers": 10**6}, {"workers": 2, "scheduler": "x"}])
def test_wrong_sizes_are_refused(options):
    with pytest.raises(UsageError, match="--workers"):
        open_pool(**options)


@pytest.mark.slow
def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr("nbsolve.pool.pools._CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with (
            pytest.raises(UsageError, match=f"No Dask scheduler answers at {address}"),
            open_pool(None, address),
        ):
            pass


@pytest.mark.slow
def test_leaving_a_cluster_ends_its_jobs_and_keeps_its_workers(tmp_path):
    with cluster(1) as (address, [worker]):
        with open_pool(scheduler=address) as submit:
            submit(Job(pool_jobs.hang, (tmp_path / "note",), 600))
            running = pids(tmp_path / "note")
        eventually(lambda: all(map(is_gone, running)))
        assert worker.poll() is None
