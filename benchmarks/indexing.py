"""The time and memory that a map takes, beside aider's, and at ten times the size. See docs/benchmarks.md.

python benchmarks/indexing.py PROJECT --edit FILE [--aider PYTHON] [--times 10]

PROJECT is copied first. Memory is the peak of the sum over a process and its workers.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from kernel import Kernel

QUERY = "QuerySet.bulk_update ignores F expressions when the batch size is set"
ROUNDS = 3


def process(command, stdin=""):
    """Seconds and megabytes."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as given:
        print(stdin, file=given, flush=True)
        given.seek(0)
        child = psutil.Popen(command, stdin=given, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while child.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (child, *child.children())))
            with suppress(psutil.TimeoutExpired):
                child.wait(0.05)
    if child.returncode:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, peak / 1e6


def after_edits(file, ask, rounds):
    ask()
    seconds = []
    for _ in range(rounds):
        with file.open("a") as text:
            text.write(f"\n\ndef added_{time.time_ns()}():\n    pass\n")
        start = time.perf_counter()
        ask()
        seconds.append(time.perf_counter() - start)
    return median(seconds)


def measure(command, stdin, rounds):
    cold, memory = process(command, stdin)
    warm = [process(command, stdin) for _ in range(rounds)]
    return {
        "cold, s": cold,
        "warm, s": median(seconds for seconds, _ in warm),
        "cold, MB": memory,
        "warm, MB": max(memory for _, memory in warm),
    }


def nbsolve(root, edited):
    figures = measure(
        [sys.executable, "-m", "nbsolve", "map", QUERY, "--workspace", root, "--json"], "", ROUNDS
    )
    with Kernel(root) as kernel:

        def ask():
            if error := kernel.run(f"import nbsolve; drawn = nbsolve.repo_map({QUERY!r})").error:
                raise SystemExit(error)

        return figures | {"after an edit, s": after_edits(edited, ask, 2 * ROUNDS + 1)}


def aider(root, edited, python, cache):
    command = [python, Path(__file__).with_name("aider_map.py"), root, cache]
    figures = measure(command, json.dumps(QUERY), 1)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as live:

        def ask():
            print(json.dumps(QUERY), file=live.stdin, flush=True)
            json.loads(live.stdout.readline())

        return figures | {"after an edit, s": after_edits(edited, ask, ROUNDS)}


def multiplied(project, target, times):
    """Copies that differ in every file, since equal contents are indexed once."""
    for number in range(times):
        shutil.copytree(project, copy := target / f"copy{number}")
        for file in filter(Path.is_file, copy.rglob("*")):
            mark = f"\ncopy_{number}_of_{file.stat().st_size} = {number}\n"
            file.write_bytes(file.read_bytes() + mark.encode())
    return target


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("project", type=Path)
    parser.add_argument("--edit", required=True, help="a Python file of the project")
    parser.add_argument("--aider", metavar="PYTHON", help="of an environment with aider-chat")
    parser.add_argument("--times", type=int, help="also measure this many copies as one project")
    options = parser.parse_args()

    def report(name, figures):
        shown = {what: round(value, 3) for what, value in figures.items()}
        print(name, shown, f"load {os.getloadavg()[0]:.1f}", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        os.environ["NBSOLVE_HOME"] = f"{folder}/home"
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        root = shutil.copytree(options.project, Path(folder, "project"))
        report("nbsolve", nbsolve(root, root / options.edit))
        if options.aider:
            report("aider", aider(root, root / options.edit, options.aider, f"{folder}/aider"))
        if options.times:
            root = multiplied(options.project, Path(folder, "large"), options.times)
            report(f"nbsolve x{options.times}", nbsolve(root, root / "copy0" / options.edit))


if __name__ == "__main__":
    main()
