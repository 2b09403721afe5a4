"""Times each feature through each interface that offers it, at a usual size and at ten times that.

    python benchmarks/interfaces.py [--only PATTERN] [--through NAME] [--rounds N] [--cpu]

The project is a tenth of the installed networkx, and then all of it. The model is scripted, and answers at once.
Each time is the best of its rounds. Python and the kernel have run the feature before, so they have its imports.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path

import psutil

import nbsolve
from nbsolve.index import Index
from nbsolve.store import Store

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))  # jupyter-core has a `jupyter` module too
from jupyter import Server
from scripted import ScriptedModel
from server import write as write_session

INTERFACES, SIZES = ("python", "magic", "command", "server"), (1, 10)
NO_PINGS = "--ServerApp.tornado_settings={'ws_ping_interval': 0}"  # nothing answers them between cells
QUERY = "shortest path lengths are wrong when an edge has no weight"
FAULTY = "def total(prices):\n    return max(prices)\n"
TEST = "from billing import total\n\ndef test_total():\n    assert total([1, 2, 4]) == 7\n"
OPERATOR = """import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return torch.tanh(x) * x.abs().mean(-1, keepdim=True)
def get_inputs():
    return [torch.randn({}, 512)]
def get_init_inputs():
    return []
"""


@dataclass
class Case:
    """One job in each interface's terms. The command line and `%nbsolve` share `words`."""

    words: list[str] = field(default_factory=list)
    python: Callable[[], object] | None = None
    server: Callable[[], object] | None = None
    magic: str = ""  # where it is not `%nbsolve WORDS`
    before: Callable[[], object] = lambda: None  # untimed


class Bench:
    def __init__(self, server, notebook, model, size):
        self.server, self.notebook, self.model, self.size = server, notebook, model, size
        self.folder = server.root / f"size{size}"
        self.project = self.folder / "project"
        library = Path(find_spec("networkx").origin).parent
        for file in sorted(library.rglob("*.py"))[:: max(SIZES) // size]:
            self.put(f"project/graphs/{file.relative_to(library).as_posix()}", file.read_text("utf-8"))
        self.put("project/billing.py", FAULTY)
        self.put("project/test_billing.py", TEST)

    def put(self, name, text):
        (file := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, "utf-8")
        return file

    def indexed(self):
        Index(self.project)
        return self.project

    def task(self, command, goal, workspace, status, **options):
        if command != "ask":
            options = {"without": "mutations", **options}
        options |= {"model": "openai-compatible:any", "base_url": self.model.url}
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]

        def python():
            outcome = getattr(nbsolve, command)(goal, workspace=workspace, **options)
            assert not status or outcome.status == status, outcome

        def server():
            line, folder = f"{goal} {shlex.join(flags)}", str(workspace.relative_to(self.server.root))
            reply = self.server.post("tasks", command=command, line=line, folder=folder)
            self.ended(reply, status)

        return Case([command, goal, f"--workspace={workspace}", *flags], python, server)

    def ended(self, reply, status):
        if status:
            view = self.server.get(f"sessions/{reply['view']['session']}/wait", timeout=300)
            assert view["status"] == status, view

    def solve_cell(self):
        table = (
            f"import pandas as pd\nsales = pd.DataFrame({{'units': range({10**6 * self.size}), 'region': 1}})"
        )
        failed = {}
        self.notebook.run(table)
        return Case(
            server=lambda: self.ended(self.notebook.task(cell=failed), "runs"),
            magic="%solve",
            before=lambda: failed.update(self.notebook.run("sales.groupby('regoin')['units'].sum()")),
        )

    def solve_file(self):
        others = (f"def scale_{n}(x):\n    return x * {n}\n\n\n" for n in range(50 * self.size))
        self.put("file/billing.py", "".join(others) + FAULTY)
        self.put("file/test_billing.py", TEST)
        return self.task(
            "solve", "fix total", self.folder / "file", "verified", edit="billing.py", check="pytest"
        )

    def solve_notebook(self):
        self.write_notebook("notebook/a.ipynb", last="print(valeu_0)")
        return self.task("solve", "fix it", self.folder / "notebook", "runs", edit="a.ipynb")

    def solve_project(self):
        return self.task("solve", "fix total", self.indexed(), "verified", check="pytest test_billing.py")

    def inspect(self):
        return self.task("inspect", QUERY, self.indexed(), None)

    def ask(self):
        return self.task("ask", f"why {QUERY}", self.indexed(), "answered")

    def map(self):
        words = ["map", QUERY, f"--workspace={self.indexed()}"]
        return Case(words, lambda: nbsolve.repo_map(QUERY, workspace=self.project))

    def map_with_no_index(self):
        case = self.map()
        case.before = lambda: shutil.rmtree(self.server.home / "index", ignore_errors=True)
        return case

    def search(self):
        words = ["search", QUERY, f"--workspace={self.indexed()}"]
        return Case(words, lambda: nbsolve.search(QUERY, workspace=self.project))

    def notebook_edit(self):
        file = self.write_notebook("edited.ipynb")
        return Case(
            ["notebook", "replace", str(file), "--cell=7", "--source=x = 1"],
            lambda: nbsolve.Notebook.open(file).replace(7, "x = 1"),
            before=lambda: self.write_notebook("edited.ipynb"),
        )

    def check(self):
        check = "pytest test_passing.py"
        self.put("project/test_passing.py", "".join(f"def test_{n}(): ...\n" for n in range(20 * self.size)))
        words = ["check", check, f"--workspace={self.project}"]
        return Case(words, lambda: nbsolve.check(check, workspace=self.project))

    def sessions(self):
        store, plan = Store(self.server.home), nbsolve.inspect("a goal", workspace=self.project, model="none")
        for _ in range(100 * self.size - len(store.matching())):
            write_session(store.create(), {"arguments": {}, "plan": plan.to_dict() | {"map": None}}, 20)
        store.matching()
        return Case(["sessions"], nbsolve.sessions, lambda: self.server.get("sessions", limit=1000))

    def show(self):
        name = self.solved().session
        return Case(
            ["show", name],
            lambda: nbsolve.session(name),
            lambda: [self.server.get(f"sessions/{name}{part}") for part in ("", "/standing")],
        )

    def apply(self):
        return self.changing("apply", "undo")

    def undo(self):
        return self.changing("undo", "apply")

    def tune(self):
        file = self.put("operator/gate.py", OPERATOR.format(256 * self.size))
        words = ["tune", str(file), "--backend=c", "--no-compile", "--model=none"]
        return Case(words, lambda: nbsolve.tune(file, backend="c", compile=False, model="none"))

    def calibrate(self):
        for number in range(self.size):
            self.put(f"suite/task{number}/task.toml", 'goal = "fix total"\ncheck = "pytest"\n')
            self.put(f"suite/task{number}/start/billing.py", FAULTY)
            self.put(f"suite/task{number}/start/test_billing.py", TEST)
            self.put(f"suite/task{number}/reference/billing.py", FAULTY.replace("max", "sum"))
        suite = str(self.folder / "suite")
        return Case(["bench", suite, "--calibrate"], lambda: nbsolve.bench(suite, calibrate=True))

    def solved(self):
        self.put("project/billing.py", FAULTY)
        self.solve_project().python()
        return nbsolve.last()

    def changing(self, action, opposite):
        name = self.solved().session

        def before():
            if (result := nbsolve.session(name)).state.applied == (action == "apply"):
                getattr(result, opposite)()

        return Case(
            [action, name],
            lambda: getattr(nbsolve.session(name), action)(),
            lambda: self.server.post(f"sessions/{name}/{action}"),
            before=before,
        )

    def write_notebook(self, name, last="pass"):
        sources = ["value_0 = 1", *(f"value_{n + 1} = value_{n} + 1" for n in range(40 * self.size)), last]
        output = {"output_type": "stream", "name": "stdout", "text": ["a line of output\n"] * 500}
        cell = {"cell_type": "code", "metadata": {}, "execution_count": None, "outputs": [output]}
        cells = [cell | {"id": f"c{n}", "source": source} for n, source in enumerate(sources)]
        return self.put(
            name, json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}, indent=1)
        )

    def ways(self, case):
        """Each interface that offers the case, and how to call it."""

        def magic():
            cell = self.notebook.run(case.magic or f"%nbsolve {shlex.join(case.words)}")
            assert not cell["error"] and "UsageError" not in str(self.notebook.outputs), self.notebook.outputs

        def command():
            done = subprocess.run([sys.executable, "-m", "nbsolve", *case.words], capture_output=True)
            assert not done.returncode, done

        calls = (case.python, magic, command if case.words else None, case.server)
        return {name: call for name, call in zip(INTERFACES, calls, strict=True) if call}


FEATURES = (
    *(
        Bench.solve_cell,
        Bench.solve_file,
        Bench.solve_notebook,
        Bench.map_with_no_index,
        Bench.map,
        Bench.search,
    ),
    *(
        Bench.inspect,
        Bench.ask,
        Bench.solve_project,
        Bench.check,
        Bench.notebook_edit,
        Bench.show,
        Bench.apply,
    ),
    *(Bench.undo, Bench.sessions, Bench.tune, Bench.calibrate),
)


def reply(body):
    """A model that runs a command, reads the faulty file and mends it. A question is answered at once."""
    tools = {tool["function"]["name"] for tool in body.get("tools", ())}
    if "edit" not in tools:
        return "The weight defaults to 1." if tools else f"```python\n{FAULTY.replace('max', 'sum')}```"
    results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
    if len(results) < 2:
        call = [("run", {"command": "ls"}), ("read", {"path": "billing.py"})][len(results)]
    elif len(results) == 2:
        seen = results[1].partition("hash ")[2][:8]
        call = "edit", {"path": "billing.py", "old": "max(", "new": "sum(", "hash": seen}
    else:
        return "It is mended."
    return {"tool": call[0], "arguments": call[1]}


def cpu_time():
    """Of this process and all below it, the ended ones too."""
    seconds = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return seconds


def timed(case, call, clock):
    case.before()
    began = clock()
    call()
    return clock() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", action="append", metavar="PATTERN", help="features, as in 'solve*'")
    parser.add_argument("--through", action="append", choices=INTERFACES)
    parser.add_argument("--rounds", type=int, default=1, metavar="N")
    parser.add_argument(
        "--cpu",
        action="store_true",
        help="CPU time, for a busy machine; it misses sandboxed processes that are killed",
    )
    options = parser.parse_args()
    clock, interfaces = cpu_time if options.cpu else time.perf_counter, options.through or INTERFACES
    features = [f for f in FEATURES if any(fnmatch(f.__name__, each) for each in options.only or ["*"])]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder), arguments=[NO_PINGS]) as server,
        server.notebook("notebooks/a.ipynb") as notebook,
        ScriptedModel([reply]) as model,
    ):
        os.environ["NBSOLVE_HOME"] = str(server.home)
        notebook.run("%load_ext nbsolve")
        benches = [Bench(server, notebook, model, size) for size in SIZES]
        print(f"{'ms, at 1x / 10x':18}", *(f"{name:>14}" for name in interfaces))
        for feature in features:
            times = defaultdict(list)
            for bench in benches:
                case = feature(bench)
                for name, call in bench.ways(case).items():
                    if name in interfaces:
                        if bench.size == 1 and name in ("python", "magic"):
                            timed(case, call, clock)
                        best = min(timed(case, call, clock) for _ in range(options.rounds))
                        times[name].append(f"{best * 1000:.0f}")
            row = (f"{' / '.join(times[name]):>14}" for name in interfaces)
            print(f"{feature.__name__.replace('_', ' '):18}", *row, flush=True)
    print(f"The load was {os.getloadavg()[0]:.1f}.")


if __name__ == "__main__":
    main()
