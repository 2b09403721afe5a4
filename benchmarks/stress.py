"""Large and unkind cases, through the command line, a kernel and the server. It needs Linux and `unshare`.

python benchmarks/stress.py [CASE[:ARGUMENT]...]

Each case has its own processes, mounts and /dev/shm, which all end with it, or once it passes a cap.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))  # jupyter-core has a `jupyter` module too
from jupyter import Server, eventually
from scripted import Raw, ScriptedModel, delta

MAX_BYTES, MAX_SECONDS = 7 << 30, 900  # of a step
FAULTY, MENDED = "def double(x):\n    return x\n", "def double(x):\n    return 2 * x\n"
CHECK = "from a import double\nassert double(3) == 6 and double(5) == 10\n"
TASK = ("mend double", "--edit", "a.py", "--check", "python check.py", "--without", "mutations")
FRAME = """import numpy as np, pandas as pd
sales = pd.DataFrame(np.ones((10_000_000, 11)), columns=[*"abcdefghij", "units"], copy=False)
sales["region"] = pd.Series(["north", "south"]).repeat(5_000_000).array"""
CANDIDATES = {
    "loop": "while True: pass",
    "fork": "import os, time\nfor _ in range(1100): os.posix_spawn('/bin/sleep', ['s', '60'], {}, setsid=True)\n"
    "time.sleep(60)",
    "print": "while True: print('again')",
    "files": "import tempfile, time\nfor _ in range(400):\n"
    "    open(tempfile.mkstemp()[0], 'wb').write(bytes(1 << 20)); time.sleep(0.005)",
    "nest": "import os\nos.system('mkdir -p ' + 'deeper/' * 3000)",
    "memory": "import time\nheld = [b'x' * (10 << 20) for _ in range(200)]\ntime.sleep(60)",
}


def main() -> None:
    if os.getpid() == 1:
        return run_case(sys.argv[1], Path(sys.argv[2]))
    apart = [
        "unshare",
        "--mount-proc",
        "--pid",
        "--kill-child",
        *(["--map-root-user"] if os.getuid() else []),
    ]
    failed = []
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            if subprocess.call([*apart, sys.executable, "-u", __file__, name, folder]):
                failed.append(name)
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


def run_case(name: str, folder: Path) -> None:
    print(name)
    mount(Path("/dev/shm"), 256)
    for part in ("root", "home", "tmp"):
        (folder / part).mkdir()
    os.environ.update(NBSOLVE_HOME=str(folder / "home"), TMPDIR=str(folder / "tmp"), NBSOLVE_MODEL="none")
    os.chdir(folder / "root")
    case, *arguments = name.split(":")
    globals()[case](folder, *arguments)
    with suppress(AssertionError):
        eventually(lambda: not leftovers(folder), 10)
    print(f"  left behind: {(left := leftovers(folder)) or 'nothing'}")
    sys.exit(bool(left))


def sessions(folder: Path) -> None:
    """They all mend the same file, so one Apply wins."""
    project()
    with scripted(MENDED), ThreadPoolExecutor(20) as pool:
        with step("20 solves"):
            results = list(pool.map(lambda _: nbsolve("solve", *TASK), range(20)))
            assert Counter(each["status"] for each in results) == {"verified": 20}, results
        with step("20 applies"):
            replies = list(pool.map(lambda each: nbsolve("apply", each["session"]), results))
    [won] = [each for each in replies if each.get("applied")]
    assert Path("a.py").read_text() == MENDED and len(nbsolve("sessions")) == 20
    assert not nbsolve("undo", won["session"])["applied"] and Path("a.py").read_text() == FAULTY


def server_sessions(folder: Path) -> None:
    project()
    with (
        scripted(MENDED) as model,
        Server(folder, arguments=["--Nbsolve.max_workers=20"], env=model) as server,
        ThreadPoolExecutor(20) as pool,
        step("20 tasks"),
    ):
        views = list(pool.map(lambda _: ended(server, begun(server)), range(20)))
        assert Counter(each["status"] for each in views) == {"verified": 20}, views


def frame(folder: Path) -> None:
    with Server(folder) as server, server.notebook("a.ipynb") as notebook:
        with step("making the frame"):
            assert not notebook.run(f"%load_ext nbsolve\n{FRAME}")["error"]
        failing = "sales['units'] += 1\ntotal = sales.groupby('regoin')['units'].sum()"
        notebook.run(failing)
        with step("%solve"):
            ran = notebook.run(
                "%solve\nimport nbsolve\nassert nbsolve.last().status == 'runs', nbsolve.last()"
            )
            assert not ran["error"], ran
        cell = notebook.run(failing)
        with step("the Fix button"):
            assert (view := ended(server, notebook.task(cell=cell)["view"]))["status"] == "runs", view
        assert not notebook.run("assert (sales.units == 3).all() and 'total' not in dir()")["error"]


def notebook(folder: Path) -> None:
    image = {"output_type": "display_data", "metadata": {}, "data": {"image/png": "AAAA" * 250_000}}
    cells = [
        {"cell_type": "code", "id": f"c{n}", "metadata": {}, "execution_count": n + 1, "outputs": [image]}
        | {"source": [f"value_{n} = {n}" if n < 199 else "total = 1\nprint(totl)"]}
        for n in range(200)
    ]
    file = Path("a.ipynb")
    with file.open("w") as saved:
        json.dump({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}, saved, indent=1)
    with step("replace a cell"):
        assert "error" not in nbsolve("notebook", "replace", "a.ipynb", "--cell", "0", "--source", "x = 5")
    round_trip(file, "--edit", "a.ipynb")
    with Server(folder) as server:
        with step("repair, by the server"):
            view = ended(server, server.post("tasks", command="solve", line="--edit a.ipynb")["view"])
        for action in ("apply", "undo"):
            with step(f"{action}, by the server"):
                assert server.post(f"sessions/{view['session']}/{action}")["applied"] == (action == "apply")
    os.truncate(file, 600_000_000)
    with step("600 MB is refused"):
        assert "500 MB" in nbsolve("notebook", "list", "a.ipynb")["error"]
        assert "500 MB" in str(nbsolve("solve", "--edit", "a.ipynb"))


def repository(folder: Path) -> None:
    project()
    for number in range(30_000):
        (package := Path(f"src/part_{number // 100}")).mkdir(parents=True, exist_ok=True)
        source = f'def step_{number}(rows):\n    """Step {number}."""\n    return rows[{number}:]\n'
        (package / f"module_{number}.py").write_text(source)
    for name in ("first map", "next map"):
        with step(name):
            assert nbsolve("map", "double is wrong")["files"][0] == "a.py"
    with scripted([{"tool": "write", "arguments": {"path": "a.py", "text": MENDED}}], "Done."):
        round_trip(Path("a.py"), "mend double", "--check", "python check.py")


def candidate(folder: Path, sandbox: str, kind: str) -> None:
    """The next candidate is right, and must not suffer for it."""
    project()
    mount(folder / "tmp", 300)
    os.environ["NBSOLVE_SANDBOX_RULES"] = json.dumps({"version": 1, "rules": {"max_memory_mb": 1000}})
    with scripted(f"{CANDIDATES[kind]}\n{FAULTY}", MENDED), step("solve"):
        result = nbsolve("solve", *TASK, "--sandbox", sandbox)
    assert result.get("status") == "verified", result
    [log] = folder.glob("home/sessions/*/log.jsonl")
    events = map(json.loads, log.read_text().splitlines())
    print(" ", next(event["data"]["summary"] for event in events if event.get("kind") == "attempt"))


def full_disk(folder: Path, place: str) -> None:
    """With ever more room, each command says why it stops, and leaves the file whole."""
    mount(disk := folder / place, 8)
    os.chdir(folder / "root")
    project()
    said: Counter[str] = Counter()

    def squeezed(*words: str) -> Iterator[dict[str, Any]]:
        for room in (0, 1, 2, 4, 8, 16, 64, 1024):
            with filled(disk, room * 4096):
                reply = nbsolve(*words)
            said[f"{words[0]}: {reply.get('error') or reply['status'] + ' ' + reply['reason']}"] += 1
            yield reply

    with scripted(MENDED), step("solve, apply and undo"):
        for result in squeezed("solve", *TASK):
            if result.get("status") == "paused":
                result = nbsolve("resume", result["session"])
            assert result.get("status") == "verified" or "No space left" in result.get("error", ""), result
        for action, old, new in (("apply", FAULTY, MENDED), ("undo", MENDED, FAULTY)):
            for reply in squeezed(action, result["session"]):
                assert Path("a.py").read_text() == (old if "error" in reply else new), reply
                if "error" not in reply:
                    break
    print(*(f"  {count} x {text}" for text, count in said.items()), sep="\n")
    assert sorted(file.name for file in Path().iterdir()) == ["a.py", "check.py"]


def full_kernel(folder: Path) -> None:
    """The temporary folder has no room for a variable, and then none at all."""
    mount(disk := folder / "tmp", 8)
    with Server(folder) as server, server.notebook("a.ipynb") as notebook, step("%solve and Fix, twice"):
        notebook.run("%load_ext nbsolve\nimport nbsolve\nvalues = bytearray(20 << 20)")
        for room in (7 << 20, 0):
            with filled(disk, room):
                notebook.run("len(valuse)")
                notebook.run("%solve")
                assert "No space left" in str(notebook.outputs), notebook.outputs
                cell = notebook.run("len(valuse)")
                reply = notebook.task(cell=cell, status=200 if room else 409)
                assert "No space left" in str(ended(server, reply["view"]) if room else reply), reply


def stall(folder: Path, when: str) -> None:
    project()

    def slowly(_: object) -> Raw:
        time.sleep(600 if when == "before-headers" else 0)
        return Raw(
            time.sleep(n and (0.2 if when == "dripping" else 600)) or delta(content="x") for n in range(3000)
        )

    with ScriptedModel([slowly, f"```python\n{MENDED}```"]) as model:
        os.environ.update(NBSOLVE_MODEL="openai-compatible:any", NBSOLVE_BASE_URL=model.url)
        with step("--timeout 10"):
            assert (result := nbsolve("solve", *TASK, "--timeout", "10"))["status"] == "out_of_budget", result
        assert nbsolve("resume", result["session"], "--timeout", "100")["status"] == "verified"


def restart(folder: Path, ending: str) -> None:
    project()
    with scripted(f"import os\nos.system('sleep 600')\n{FAULTY}", MENDED) as model:
        with Server(folder, env=model) as server:
            name = begun(server, "--trial-timeout", "100")["session"]
            eventually(lambda: time.sleep(0.2) or "sleep" in [each.info["name"] for each in others()], 300)
            with step("until all has ended"):
                getattr(server.process, ending)()
                eventually(lambda: not others())
        with Server(folder, env=model) as server, step("resume"):
            view = server.get(f"sessions/{name}")
            print(f"  it reads as {view['status']}: {view['reason']}")
            view = server.post("tasks", command="resume", session=name, line="--trial-timeout 5")["view"]
            assert ended(server, view)["status"] == "verified"


CASES = [
    *("sessions", "server_sessions", "frame", "notebook", "repository"),
    *(f"candidate:{sandbox}:{kind}" for sandbox in ("bubblewrap", "landlock") for kind in CANDIDATES),
    *(f"full_disk:{place}" for place in ("home", "tmp", "root")),
    "full_kernel",
    *(f"stall:{when}" for when in ("before-headers", "mid-stream", "dripping")),
    *(f"restart:{ending}" for ending in ("terminate", "kill")),
]


def project() -> None:
    Path("a.py").write_text(FAULTY)
    Path("check.py").write_text(CHECK)


def nbsolve(*words: str) -> Any:
    """The JSON, or the one line that says why there is none."""
    command = [sys.executable, "-m", "nbsolve", *words, "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return json.loads(done.stdout) if done.stdout else {"error": done.stderr.strip().splitlines()[-1]}


def round_trip(file: Path, *task: str) -> None:
    before = hash(file.read_bytes())
    with step("solve"):
        result = nbsolve("solve", *task)
    assert result.get("status") in ("verified", "runs"), result
    for action in ("apply", "undo"):
        with step(action):
            reply = nbsolve(action, result["session"])
        assert (hash(file.read_bytes()) == before) == (action == "undo"), reply


@contextmanager
def scripted(*replies: object) -> Iterator[dict[str, str]]:
    """A model that all commands use. A text is sent as code."""
    script = [f"```python\n{each}```" if str(each).endswith("\n") else each for each in replies]
    with ScriptedModel(script) as model:
        os.environ.update(env := {"NBSOLVE_MODEL": "openai-compatible:any", "NBSOLVE_BASE_URL": model.url})
        yield env


def begun(server: Server, *options: str) -> Any:
    return server.post("tasks", command="solve", line=shlex.join([*TASK, *options]))["view"]


def ended(server: Server, view: Any) -> Any:
    while view["status"] == "running":
        view = server.get(f"sessions/{view['session']}/wait")
    return view


def mount(folder: Path, megabytes: int) -> None:
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder], check=True)


@contextmanager
def filled(disk: Path, room: int) -> Iterator[None]:
    assert disk.is_mount()
    with tempfile.TemporaryFile(dir=disk) as ballast:
        os.posix_fallocate(ballast.fileno(), 0, psutil.disk_usage(str(disk)).free - room)
        yield


def others() -> list[psutil.Process]:
    processes = psutil.process_iter(["status", "name"])
    return [each for each in processes if each.pid != 1 and each.info["status"] != psutil.STATUS_ZOMBIE]


def leftovers(folder: Path) -> list[str]:
    files = [*folder.glob("tmp/*"), *Path("/dev/shm").iterdir(), *folder.glob("root/.*.nbsolve")]
    return [*map(str, files), *(each.info["name"] for each in others())]


@contextmanager
def step(name: str) -> Iterator[None]:
    """Prints what all other processes took. A sandbox's short-lived ones can escape the count of CPU time."""
    started, done, peak = time.monotonic(), threading.Event(), 0
    first: dict[int, float] = {each.pid: sum(each.cpu_times()[:2]) for each in others()}
    last, reaped = dict(first), total_cpu()

    def sample() -> None:
        nonlocal peak
        pause = 0.0
        while not done.wait(pause):
            began, held = time.thread_time(), 0
            for process in others():
                with suppress(psutil.Error):
                    last[process.pid] = sum(process.cpu_times()[:2])
                    held += process.memory_full_info().pss
            peak, pause = max(peak, held), max(0.1, 10 * (time.thread_time() - began))
            if held > MAX_BYTES or time.monotonic() - started > MAX_SECONDS:
                print(f"  {name} passed its cap")
                os._exit(1)

    (sampler := threading.Thread(target=sample, daemon=True)).start()
    yield
    done.set()
    sampler.join()
    cpu = max(total_cpu() - reaped, sum(last.values()) - sum(first.values()))
    print(f"  {name:<24} {time.monotonic() - started:6.1f} s, CPU {cpu:5.1f} s, peak {peak >> 20:5,} MB")


def total_cpu() -> float:
    total = sum(os.times()[2:4])
    for process in others():
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


if __name__ == "__main__":
    main()
