"""The job that runs a script in several processes, one after another, in one folder. It runs none of it itself."""

import ast
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from nbsolve.packs import FORKS
from nbsolve.packs.framework.jobs.leg import checkpoints, run_leg
from nbsolve.packs.framework.jobs.loading import Data, root
from nbsolve.packs.framework.jobs.watching import warm

__all__ = ["run", "warm"]

# The user's environment need not have nbsolve.
_INTERPRETER = """
import json, sys, types
job, order = json.load(sys.stdin)
del sys.path[0]
sys.modules["nbsolve"] = types.ModuleType("nbsolve")
sys.modules["nbsolve"].__path__ = job["package"]
from nbsolve.packs import enter
from nbsolve.packs.framework.jobs.leg import run_leg
enter(job)
run_leg(order)
"""


def run(job: Data) -> Data:
    """Each of the `legs` is an order for `run_leg`, and one that has a `hash_seed` gets a new interpreter.

    A leg's `stop` counts from the start of the first.
    """
    _remove(checkpoints(job["checkpoint"]))  # the private copy's, which an earlier run of the user's has left
    legs: list[Data] = []
    done, newest = 0, ""
    for order in job["legs"]:
        arguments = [word.replace("{checkpoint}", newest) for word in order["arguments"]]
        order = order | {"arguments": arguments, "checkpoint": job["checkpoint"]}
        if "stop" in order:
            order["stop"] = max(1, order["stop"] - done)
        legs.append(leg := _leg(job, order))
        if "error" in leg or not leg["saves"] or (leg["finished"] and "stop" in order):
            break
        done, newest = done + len(leg["steps"]), _newest(leg["saves"][-1]["files"], job["checkpoint"])
    # The copy is made afresh for the next job, but the private home and temporary folders are not.
    saved = (file for leg in legs for save in leg.get("saves", ()) for file in save["files"])
    _remove(file for file in saved if file.startswith((str(Path.home()), tempfile.gettempdir(), "/tmp/")))
    sources = {file for leg in legs for file in leg.pop("sources", ())}
    return {"legs": legs, "hashes": any(_hashes(Path(file)) for file in sources)}


def _leg(job: Data, order: Data) -> Data:
    folder = Path(tempfile.mkdtemp())
    report = folder / "report.json"
    order = order | {"report": str(report)}
    if "hash_seed" in order or not FORKS:
        request = [job | {"package": list(sys.modules["nbsolve"].__path__)}, order]
        env = os.environ | {"PYTHONHASHSEED": str(order.get("hash_seed", 0))}
        command = [sys.executable, "-uBc", _INTERPRETER]
        code = subprocess.run(command, input=json.dumps(request), text=True, env=env, check=False).returncode
    elif child := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    else:
        run_leg(order)
    lost = {"error": f"The script's process ended abruptly, with status {code}."}
    leg: Data = json.loads(report.read_text()) if report.exists() else lost
    shutil.rmtree(folder)
    return leg


def _newest(files: list[str], pattern: str) -> str:
    """The file of a save, or the folder that the pattern names and that holds it."""
    written = [Path(file) for file in reversed(files)]
    if pattern:
        matches = list(Path(root()).glob(pattern))
        written = [match for file in written for match in matches if file.is_relative_to(match)]
    elif moved := [file for file in written if not file.exists()]:  # into place, from another name
        beside = (file for file in moved[0].parent.glob("*") if file.is_file() and file not in written)
        written += sorted(beside, key=lambda file: -file.stat().st_mtime_ns)[: len(moved)]
    # The largest, since the best model so far may be saved beside the whole state.
    return str(max(filter(Path.exists, written), key=lambda file: file.stat().st_size, default=""))


def _remove(files: Iterable[str]) -> None:
    for file in list(files):
        Path(file).unlink(missing_ok=True)


def _hashes(file: Path) -> bool:
    """Whether the code may depend on the hashes of strings, which every fork shares and no two real runs do."""
    nodes = list(ast.walk(ast.parse(file.read_bytes()))) if file.suffix == ".py" and file.exists() else []
    # As in `mode in {"a", "b"}`, where no order shows.
    compared = {each for node in nodes if isinstance(node, ast.Compare) for each in node.comparators}
    return any(
        isinstance(node, (ast.Set, ast.SetComp)) or getattr(node, "id", "") in ("set", "frozenset", "hash")
        for node in nodes
        if node not in compared
    )
