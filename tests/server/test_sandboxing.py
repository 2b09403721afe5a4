"""The sandbox service, as kernels and workers of a real server meet it."""

import json

import psutil
import pytest

from jupyter import Server, eventually

SLEEPING = "import nbsolve; nbsolve.solve(check='sleep 500')"


def ruled(folder, **rules):
    (folder / "config").mkdir(exist_ok=True)
    (folder / "config" / "jupyter_server_config.json").write_text(json.dumps({"Nbsolve": {"sandbox": rules}}))
    return Server(folder)


def sleeper(server):
    """The trial, and the kernel or worker that runs it."""
    served = psutil.Process(server.process.pid)
    trial = eventually(
        lambda: [child for child in served.children(recursive=True) if child.name() == "sleep"]
    )[0]
    return trial, next(parent for parent in trial.parents() if parent.ppid() == served.pid)


def counts(server):
    status = server.get("sandbox")
    return status["running"], status["waiting"]


@pytest.mark.slow
def test_kernels_and_workers_share_the_rules_and_the_queue(tmp_path):
    with ruled(tmp_path, max_runs=1, network=False) as server, server.notebook("a.ipynb") as notebook:
        assert server.get("sandbox")["rules"]["network"] is False
        refused = notebook.run("import nbsolve; nbsolve.solve(check='true', allow_network=True)")
        assert "admin" in refused["error"]["evalue"]
        assert (
            "admin"
            in server.post("tasks", 400, command="solve", line="--check true --allow-network")["message"]
        )

        notebook.begin(SLEEPING)
        trial, kernel = sleeper(server)
        [scratch] = server.tmp.glob("nbsolve-*/write")
        assert not [
            name for name, value in trial.environ().items() if "NBSOLVE" in name or server.token in value
        ]
        stopped, patient = (
            server.post("tasks", command="solve", line="--check true")["view"] for _ in range(2)
        )
        eventually(lambda: counts(server) == (1, 2))
        with server.socket("nbsolve/v1/stream") as stream:
            stream.send({"watch": stopped["session"]})
            stream.until(lambda message: "Waiting for a turn" in message.get("doing", ""))
        server.post(f"sessions/{stopped['session']}/cancel")
        assert server.finished(stopped)["status"] == "cancelled"

        kernel.kill()
        assert server.finished(patient)["status"] == "unchanged"
        eventually(lambda: not scratch.exists() and not trial.is_running() and counts(server) == (0, 0))


@pytest.mark.slow
def test_a_new_server_clears_up_after_a_killed_one_and_a_wrong_rule_stops_every_task(tmp_path):
    with ruled(tmp_path) as server:
        server.post("tasks", command="solve", line="--check 'sleep 500'")
        trial, worker = sleeper(server)
        worker.suspend()  # or it would end tidily
        server.process.kill()
        worker.kill()
    assert list(server.tmp.glob("nbsolve-*/*/tmp/nbsolve-*/write"))

    with ruled(tmp_path, netwrok=False) as server:
        eventually(lambda: not list(server.tmp.glob("nbsolve-*")) and not trial.is_running())
        assert "no rule netwrok" in server.get("sandbox", 400)["message"]
        assert "no rule netwrok" in server.post("tasks", 400, command="solve", line="--check true")["message"]
