"""Whole tasks in containers and on E2B, and what only those sandboxes have to get right."""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import sysconfig
import tarfile
import time
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

import nbsolve
from e2b_service import KEY
from nbsolve.checks import Trials
from nbsolve.cli import main
from nbsolve.errors import SandboxError, UsageError
from nbsolve.sandbox import Python, detect, examined, native
from nbsolve.sandbox import e2b as remote
from nbsolve.sandbox.container import LABEL
from nbsolve.task import Task
from nbsolve.workspace import Workspace
from scripted import ScriptedModel

pytestmark = pytest.mark.slow

WRONG, RIGHT = "def double(x):\n    raise NotImplementedError\n", "def double(x):\n    return 2 * x\n"
TEST = "from twice import double\n\ndef test_double():\n    assert double({}) == {}\n"
PACKAGES = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments", "cloudpickle")


def podman(*arguments):
    return subprocess.check_output(["podman", *arguments], text=True)


def containers(folder):
    return podman("ps", "--all", "--quiet", f"--filter=label={LABEL}={folder}").split()


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """As SWE-bench's are: a Python of its own, with the project in /testbed installed as editable."""
    if not shutil.which("podman"):
        pytest.skip("podman is not installed")
    folder, name = tmp_path_factory.mktemp("image"), f"localhost/nbsolve-test:{secrets.token_hex(4)}"
    library, python = Path(sysconfig.get_path("stdlib")), Path(sys.executable).resolve()
    inside = f"opt/env/lib/{library.name}"
    programs = [python, *map(shutil.which, ("sh", "chmod"))]
    needs = subprocess.run(["ldd", *programs, *library.glob("lib-dynload/*")], capture_output=True, text=True)
    files = {path[1:]: Path(path) for path in re.findall(r"(/\S+) \(0x", needs.stdout)}
    files |= {"opt/env/bin/python3": python, "bin/sh": Path(programs[1]), "bin/chmod": Path(programs[2])}
    unneeded = (
        "test",
        "site-packages",
        "idlelib",
        "config-",
        "ensurepip",
        "lib2to3",
        "tkinter",
        "turtle",
        "pydoc_data",
        "distutils",
    )
    files |= {
        f"{inside}/{path.name}": path for path in library.iterdir() if not path.name.startswith(unneeded)
    }
    for path in (Path(find_spec(package).origin) for package in PACKAGES):
        path = path.parent if path.stem == "__init__" else path
        files[f"{inside}/site-packages/{path.name}"] = path
    written = {f"{inside}/site-packages/twice.pth": "/testbed/src\n", "testbed/src/twice.py": WRONG}
    for number, (path, text) in enumerate({**written, f"{inside}/site-packages/only_there.py": ""}.items()):
        (files.setdefault(path, folder / str(number))).write_text(text)
    with tarfile.open(folder / "image.tar", "w", dereference=True) as archive:
        for path, source in files.items():
            archive.add(source, path, filter=lambda entry: None if ".opt-" in entry.name else entry)
    podman("import", "--quiet", "--change=ENV PATH=/opt/env/bin:/bin", folder / "image.tar", name)
    yield f"podman:{name}"
    podman("rmi", name)


@pytest.fixture
def sandbox(request):
    found = request.getfixturevalue(request.param) if request.param in ("image", "e2b") else None
    return found if request.param == "image" else request.param


def solve(root, sandbox, reply=RIGHT, **options):
    with ScriptedModel([f"```python\n{reply}```"]) as model:
        options |= {"model": "openai-compatible:m", "base_url": model.url, "max_calls": 1}
        return nbsolve.solve("write double", workspace=root, sandbox=sandbox, **options)


@pytest.mark.parametrize("sandbox", ["podman", "e2b"], indirect=True)
def test_a_repair_meets_visible_and_hidden_tests(project, sandbox, request, home):
    hardcoded = "sk-" + "a1" * 12
    files = {"twice.py": WRONG, "test_twice.py": TEST.format(1, 2), ".env": "A=planted"}
    files |= {".gitignore": "local.py\ndata/\nhidden.py", "local.py": "planted = 1", "data/a.csv": "planted"}
    root = project({**files, "notes.txt": f"{KEY} {hardcoded}", "hidden.py": TEST.format(4711, 9422)})
    result = solve(root, sandbox, edit="twice.py", check="pytest test_twice.py", hidden="hidden.py")
    assert (result.status, result.sandbox) == ("verified", sandbox), result
    assert [(check["passed"], check["hidden"]) for check in result.to_dict()["checks"]] == [
        (True, False),
        (True, True),
    ]
    assert (root / "twice.py").read_text() == WRONG
    if sandbox == "e2b":
        service = request.getfixturevalue("e2b")
        assert not service.running
        sent = [content for machine in service.machines.values() for _, content in machine.uploads()]
        assert not any(b"planted" in content or hardcoded.encode() in content for content in sent)
        (judged,) = (number for number, content in enumerate(sent) if b"double(4711)" in content)
        assert sent.index(RIGHT.encode()) < judged
        assert not any(KEY.encode() in file.read_bytes() for file in home.rglob("*") if file.is_file())


def test_an_ignored_file_that_a_check_needs_is_uploaded_only_once_it_is_named(project, e2b):
    files = {".gitignore": "local.py\nout/", "local.py": "planted = 1", "out/old": "private"}
    root, check = project(files), "mkdir out && python3 -c 'import local'"
    refused = nbsolve.solve(workspace=root, check=check, sandbox="e2b", model="none")
    assert refused.status == "needs_input" and "local.py, which is git-ignored" in str(refused.to_dict())
    sent = {content for machine in e2b.machines.values() for _, content in machine.uploads()}
    assert files[".gitignore"].encode() in sent and not sent & {b"planted = 1", b"private"}
    assert (
        nbsolve.solve(workspace=root, check=check, sandbox="e2b", model="none", read="local.py").status
        == "unchanged"
    )


def test_an_image_brings_its_python_and_its_own_copy_of_the_project_is_not_used(project, image):
    test = "import only_there\n" + TEST.format(1, 2)
    root = project({"src/twice.py": WRONG, "test_twice.py": test, "hidden.py": TEST.format(3, 6)})
    checks = ["pytest test_twice.py", "python3 -c 'import only_there, twice; twice.double(1)' && true"]
    options = {
        "edit": "src/twice.py",
        "check": checks,
        "hidden": "hidden.py",
        "python": "/opt/env/bin/python3",
    }
    result = solve(root, image, **options)
    assert result.status == "verified", result
    with pytest.raises(UsageError, match="/absent does not run in podman:"):
        examined(Python.in_image("/absent"), detect(image), root, live=False)
    assert native(detect(image)).name == "podman"


@pytest.mark.parametrize("sandbox", ["image", "e2b"], indirect=True)
def test_a_cell_is_mended_against_live_variables(sandbox, kernel):
    kernel.run("prices = {'tea': 2}\ndef cost(name): return prices[name] * 3")
    kernel.run("total = math.sqrt(cost('tea'))")
    result = kernel.solve(f"%solve --sandbox {sandbox}")
    assert (result["status"], result["sandbox"]) == ("runs", sandbox), result
    assert "import math" in result["code"]


def test_bench_writes_swebench_predictions_that_git_applies(image, tmp_path):
    instance = {
        "instance_id": "a__twice-1",
        "problem_statement": "write double",
        "python": "/opt/env/bin/python3",
    }
    (file := tmp_path / "instances.jsonl").write_text(
        json.dumps(instance | {"image_name": image.partition(":")[2]})
    )
    with ScriptedModel([f"```python\n{RIGHT}```"]) as model:
        report = nbsolve.bench(
            f"swebench:{file}", sandbox="podman", model="openai-compatible:m", base_url=model.url
        )
    assert [trial["outcome"] for trial in report.trials] == ["unscored"], report.trials
    prediction = json.loads(report.predictions[0].read_text())
    assert prediction.keys() == {"instance_id", "model_name_or_path", "model_patch"}
    (tmp_path / "src").mkdir()
    (tmp_path / "src/twice.py").write_text(WRONG)
    subprocess.run(["git", "apply"], cwd=tmp_path, input=prediction["model_patch"].encode(), check=True)
    assert (tmp_path / "src/twice.py").read_text() == RIGHT


def test_odd_names_are_mounted_or_hidden(make_box):
    box = make_box("podman")
    shown, hidden = box.put('a,b:c="d" é/data', 'a,b:c="d" é/x,y\n.key')
    assert box.readable([shown, hidden], box.policy(read=(shown.parent,))) == [shown]


def test_no_container_outlives_a_kill_of_nbsolve_and_of_the_engines_client(make_box):
    box = make_box("podman")
    source = """if True:
        from pathlib import Path
        from nbsolve.sandbox import Policy, detect
        process = detect("podman").start(["sh", "-c", "echo; sleep 600"], Policy(Path.cwd()), cwd=Path.cwd())
        print(process.stdout.readline(), flush=True)
        process.stdout.read()
    """
    with subprocess.Popen([sys.executable, "-c", source], cwd=box.private, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        assert containers(box.private)
        parent.send_signal(signal.SIGSTOP)
        for client in psutil.Process(parent.pid).children():
            client.kill()
        parent.kill()
    deadline = time.monotonic() + 60
    while containers(box.private):
        assert time.monotonic() < deadline
    assert box.shell("kill -KILL 1; sleep 600", seconds=0.3).timed_out
    assert not containers(box.private)


def test_the_oracle_has_a_container_of_its_own_with_this_python(project, image, tmp_path):
    task, scratch = Task("", project({"a.py": "old"}), edit=("a.py",)), tmp_path / "scratch"
    workspace = Workspace(task, scratch / "write")
    with closing(Trials(task, workspace, detect(image), Python.in_image(None), scratch)) as trials:
        copy = trials.copy({"a.py": "new"})
        seen = trials.oracle.command(f"cat a.py; test -e {copy} || command -v python", {}, 120)
        assert seen.output == f"old{Path(sys.executable).with_name('python')}\n"
        assert trials.command(f"test -e {trials.oracle.policy.write}", {}, 120).code == 1


def test_a_missing_image_is_not_pulled():
    with pytest.raises(UsageError, match="run `podman pull localhost/absent`"):
        detect("podman:localhost/absent")


def test_files_travel_both_ways_while_a_command_runs(make_box):
    box = make_box("e2b")
    (data,) = box.put("project/data")
    argv = ["sh", "-c", f"echo; read _; cat {data} mine > theirs; rm mine; ln -s theirs link; echo; read _"]
    with box.sandbox.start(argv, box.policy(), cwd=box.private) as process:
        process.stdout.readline()
        data.write_text("new\n")
        box.put("w/mine")
        process.sync()
        process.stdin.write(b"\n")
        process.stdout.readline()
        process.sync()
        assert (box.private / "link").read_text() == "new\ncontent\n" and not (box.private / "mine").exists()


def test_too_much_is_refused_before_a_machine_starts_and_stopped_on_the_way_back(make_box, e2b):
    box = make_box("e2b")
    done = box.shell("truncate -s 300M big")
    assert done.code == 137 and "over 200 MB" in done.output and not (box.private / "big").exists()
    os.truncate(*box.put("project/big"), 300 << 20)
    with pytest.raises(SandboxError, match=r"over 200 MB .*project/big"):
        box.run(["true"])
    assert len(e2b.machines) == 1


def test_a_machine_has_a_short_lease_and_its_loss_ends_the_command(make_box, e2b, monkeypatch):
    monkeypatch.setattr(remote, "LEASE_SECONDS", 1)
    box = make_box("e2b")
    with box.sandbox.start(["sleep", "600"], box.policy(), cwd=box.private) as process:
        (machine,) = e2b.running
        assert (machine.settings["timeout"], machine.settings["autoPause"]) == (1, False)
        assert machine.renewed.wait(60)
        machine.kill()
        done = process.finish(60, lambda: None)
    assert (done.code, done.timed_out) == (137, False) and "machine has gone" in done.output


def test_the_services_refusals_are_one_line_without_the_key(make_box, monkeypatch, capsys):
    box = make_box("e2b")
    for compiler in ("CC", "CXX"):  # which doctor would take long to try
        monkeypatch.setenv(compiler, "absent")
    main(["doctor", "--sandbox", "e2b:absent"])
    assert re.search(r"problem +sandbox .*template 'absent' not found", capsys.readouterr().out)
    monkeypatch.setenv("E2B_API_KEY", "planted-and-wrong")
    with pytest.raises(SandboxError, match="Invalid API key") as raised:
        box.run(["true"])
    assert "planted" not in str(raised.value)
