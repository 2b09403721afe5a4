"""Hosted tasks about files, and the life of their workers."""

import json
import sys
import venv
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from hosted import DRAWN, install
from jupyter import Server, eventually
from nbsolve.store import Store
from notebook_styles import saved
from scripted import ScriptedModel

ENDLESS = "--check 'sleep 600'"


def workers(server):
    return [
        child
        for child in psutil.Process(server.process.pid).children()
        if "nbsolve.server.worker" in child.cmdline()
    ]


def all_end(processes):
    def is_alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return eventually(lambda: not any(map(is_alive, processes)))


def sleeping(server, folder):
    """A task that is inside its check, and all of its processes."""
    (folder / "a.py").write_text("")
    view = server.post("tasks", command="solve", line=ENDLESS, folder=folder.name)["view"]
    eventually(lambda: "sleep" in [child.name() for child in workers(server)[-1].children(recursive=True)])
    return view, [workers(server)[-1], *workers(server)[-1].children(recursive=True)]


def test_a_task_about_files_needs_no_idle_kernel_and_is_checked_again_in_part(server, folder):
    for name in ("a", "b"):
        (folder / f"{name}.py").write_text("value = 1\n")
    writes = [{"tool": "write", "arguments": {"path": f"{name}.py", "text": "value = 2\n"}} for name in "ab"]
    with server.notebook(f"{folder.name}/busy.ipynb") as notebook, ScriptedModel([writes, "Done."]) as model:
        notebook.begin("import time; time.sleep(600)")
        line = f"""make it 2 --check 'python -c "import a; assert a.value == 2"' --base-url {model.url}"""
        view = notebook.solved(line=line, model="openai-compatible:any")
        parts = view["proposals"][0]["parts"]
        assert view["status"] == "verified" and len(parts) == 2
        rechecked = [
            notebook.solved("recheck", session=view["session"], keep=[part["key"]]) for part in parts
        ]
        assert [each["status"] for each in rechecked] == ["verified", "failed"]
        notebook.task("recheck", 400, session=view["session"], keep=["nothing"])
        server.http.post(f"api/kernels/{notebook.kernel}/interrupt")
    server.post(f"sessions/{rechecked[0]['session']}/apply")
    assert [(folder / name).read_text() for name in ("a.py", "b.py")] == ["value = 2\n", "value = 1\n"]


def test_a_whole_notebook_is_repaired_for_the_browser_to_edit(server, folder):
    file, content = f"{folder.name}/it's here.ipynb", saved("total = 1", "print(totl)")
    (server.root / file).write_bytes(content)
    view = server.finished(server.post("tasks", command="solve", edit=[file], notebook=file)["view"])
    [fix] = view["proposals"]
    assert [(part["file"], part["after"]) for part in fix["parts"]] == [(file, "print(total)")]
    assert [cell["source"] for cell in fix["outlines"][file]] == ["total = 1", "print(totl)"]
    assert server.post(f"sessions/{view['session']}/apply", held=[file])["applied"]
    assert (server.root / file).read_bytes() == content


def test_stop_ends_a_task_and_its_processes_even_if_it_is_stuck(server, folder):
    for stuck in (False, True):
        view, processes = sleeping(server, folder)
        with server.socket("nbsolve/v1/stream") as stream:
            stream.send({"watch": view["session"]})
            assert (
                "Running the checks" in stream.until(lambda message: message["type"] == "activity")["doing"]
            )
        if stuck:
            processes[0].suspend()
        server.post(f"sessions/{view['session']}/cancel")
        assert server.finished(view)["status"] == "cancelled" and all_end(processes)
        eventually(lambda: not psutil.Process(server.process.pid).children())
        eventually(lambda: not list(server.tmp.glob("nbsolve-*/*")))


def test_a_task_outlives_its_page_and_is_waited_for(server, folder):
    view, _ = sleeping(server, folder)
    route = f"sessions/{view['session']}"
    with server.socket("nbsolve/v1/stream") as page:
        page.send({"watch": view["session"]})
        page.until(lambda message: message["type"] == "session")
    assert server.get(f"{route}/wait", timeout=0.1)["status"] == "running"
    with ThreadPoolExecutor() as other:
        waited = other.submit(server.get, f"{route}/wait", timeout=100)
        server.post(f"{route}/pause")
        assert waited.result()["status"] == "paused"
    server.get(f"{route}/wait", 400, timeout=301)
    server.get("sessions/absent/wait", 404)


def test_a_packs_flag_is_read_by_the_worker_and_its_check_has_plots(server, folder):
    install(server.home, {"packs/drawn.py": DRAWN})
    (folder / "a.py").write_text("")
    wish = {"command": "solve", "folder": folder.name}
    view = server.finished(
        server.post("tasks", line="a goal --caption wide --check drawn:line", **wish)["view"]
    )
    assert (view["goal"], view["plots"][0]["layout"]["title"]["text"]) == ("a goal", "wide")
    server.post("tasks", 403, line="a goal --caption --read ../../log", **wish)


def test_a_preview_ranks_files_and_an_answer_cites_them(server, folder):
    (folder / "dates.py").write_text("def parse_date(text):\n    return text\n")
    with ScriptedModel(["See dates.py:2."]) as model:
        wish = {
            "folder": folder.name,
            "model": "openai-compatible:any",
            "line": f"parse_date --base-url {model.url}",
        }
        assert [
            file["path"] for file in server.post("tasks", command="inspect", **wish)["plan"]["files"]
        ] == ["dates.py"]
        [cited] = server.finished(server.post("tasks", command="ask", **wish)["view"])["citations"]
    assert (cited["file"], cited["line"], cited["code"]) == (f"{folder.name}/dates.py", 2, "return text")


def test_an_approval_is_bound_to_its_question_and_a_spent_task_resumes(server, folder):
    (folder / "a.py").write_text("value = 1\n")
    with ScriptedModel(["```python\nvalue = 3\n```", "```python\nvalue = 2\n```"]) as model:
        line = f"""--check 'python -c "import a; assert a.value == 2"' --edit a.py --base-url {model.url}"""
        place = {"folder": folder.name, "model": "openai-compatible:any"}
        view = server.post("tasks", command="solve", line=f"{line} --mode ask --max-calls 1", **place)["view"]
        place["session"] = view["session"]

        def go_on(command, line, **more):
            return server.finished(server.post("tasks", command=command, line=line, **place, **more)["view"])

        question = server.finished(view)["question"]
        assert "+value = 3" in question["shown"]
        server.post("tasks", 409, command="answer", line="yes", expect="another", **place)
        spent = go_on("answer", "no, it must be 2", expect=question["key"])
        assert spent["status"] == "out_of_budget" and spent["can"]["resume"]
        server.post("tasks", 403, command="resume", line="--read ../../log", **place)
        assert go_on("resume", "--max-calls 3 --mode auto")["status"] == "verified"


@pytest.mark.parametrize(
    ("status", "said", "wish"),
    [
        (400, "Unknown option --chek", {"line": "--chek x"}),
        (400, "--max-calls", {"line": "--help"}),
        (400, "no such file", {"line": "mend --edit absent.py"}),
        (400, "Apply button", {"line": "mend --apply"}),
        (400, "command", {"command": "trust"}),
        (400, "no folder", {"line": "mend", "folder": "absent"}),
        (400, "null", {"line": "mend --read a\0b"}),
        (400, "at most", {"cell": {"id": "a", "source": "x" * 3_000_000}}),
        (409, "no running Python kernel", {"line": "plot it", "notebook": "a.ipynb", "kernel": "gone"}),
        (403, "outside", {"line": "mend", "folder": ".."}),
        (403, "outside", {"line": "mend", "notebook": "../a.ipynb"}),
        (403, "outside", {"line": "mend", "edit": ["../log"]}),
        *(
            (403, "outside", {"line": f"mend --{option} {path}"})
            for option in ("workspace", "edit", "read", "hidden", "stages")
            for path in ("../../log", "link", "~")
        ),
    ],
)
def test_wrong_usage_and_paths_outside_the_root_are_refused(server, folder, status, said, wish):
    if not (folder / "link").exists():
        (folder / "link").symlink_to(server.folder / "log")
    assert (
        said in server.post("tasks", status, **{"command": "solve", "folder": folder.name, **wish})["message"]
    )


def test_a_kernel_without_nbsolve_is_told_how_to_get_it(server, folder, tmp_path):
    venv.create(tmp_path / "bare")
    spec = server.folder / "data" / "kernels" / "bare"
    spec.mkdir(parents=True)
    # It borrows this environment's ipykernel, and nothing else.
    (tmp_path / "launch.py").write_text(
        f"import sys\nsys.path += {sys.path!r}\nsys.modules['nbsolve'] = None\n"
        "from ipykernel.kernelapp import launch_new_instance\nlaunch_new_instance()"
    )
    argv = [str(tmp_path / "bare/bin/python"), "-m", "launch", "-f", "{connection_file}"]
    described = {
        "argv": argv,
        "language": "python",
        "display_name": "bare",
        "env": {"PYTHONPATH": str(tmp_path)},
    }
    (spec / "kernel.json").write_text(json.dumps(described))
    with server.notebook(f"{folder.name}/a.ipynb", "bare") as notebook:
        for wish in ({"cell": notebook.run("1 / 0")}, {"line": "--check true"}):
            message = notebook.task(status=400, **wish)["message"]
            assert "%pip install" in message and argv[0] in message


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_workers_are_limited_and_end_with_the_server(tmp_path, ending):
    with Server(tmp_path, arguments=["--Nbsolve.max_workers=1"]) as server:
        (folder := server.root / "project").mkdir()
        view, processes = sleeping(server, folder)
        assert "at most 1" in server.post("tasks", 429, command="solve", line=ENDLESS)["message"]
        getattr(server.process, ending)()
        assert all_end(processes)
    assert Store(server.home).open(view["session"]).state.status == "paused"
