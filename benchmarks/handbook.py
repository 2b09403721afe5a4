"""Runs notebooks from the top in a real kernel, with `%solve` after each failure, and prints every repair to review.

    unshare -rn sh -c 'ip link set lo up; python benchmarks/handbook.py PATH/TO/notebooks_v1'

Run it with no network: these notebooks try to download. They also write files, so each runs in a copy.
"""

import argparse
import json
import re
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from kernel import Kernel
from nbsolve.workspace.statements import split_at

CELL_SECONDS = 60
OUTSIDE = re.compile(r"%pip install|network|no file|URLError|FileNotFound|ModuleNotFound", re.IGNORECASE)


def run_cell(kernel: Kernel, source: str):
    try:
        return kernel.run(source, timeout=CELL_SECONDS)
    except TimeoutError:
        kernel.manager.interrupt_kernel()
        return kernel.run("")


def outcomes(notebook: Path, model: str):
    """For each cell that fails: its class, its error and the result."""
    unmade = {}  # names that a failed cell would have set, and that failure's class
    with Kernel(notebook.parent) as kernel:
        kernel.run("%load_ext nbsolve")
        for cell in json.loads(notebook.read_text())["cells"]:
            source = "".join(cell["source"])
            if cell["cell_type"] != "code" or not (error := run_cell(kernel, source).error):
                continue
            result = {"status": "", "reason": "", "diff": ""}
            # An unknown magic, or an error while a value is displayed, leaves no failure to repair.
            magic = f"%solve --model {model} --trial-timeout {CELL_SECONDS}"
            if not error.startswith("UsageError") and not kernel.run(magic).error:
                result = kernel.value("__import__('nbsolve').last().to_dict()")
            uses = {name for statement in split_at(source, (0, 0))[1] for name in statement.reads}
            if any(output["output_type"] == "error" for output in cell["outputs"]):
                kind = "meant to fail, " + (
                    "repaired" if result["status"] in ("runs", "verified") else "declined"
                )
            elif result["status"] in ("runs", "verified"):
                applied = run_cell(kernel, kernel.run("%nbsolve apply").inserted[0])
                kind = "repaired, but fails in the kernel" if applied.error else "repaired"
            elif OUTSIDE.search(f"{result['reason']} {error}") or "outside" in map(unmade.get, uses):
                kind = "outside"
            else:
                kind = "declined"
            if not kind.startswith(("repaired", "meant")):
                unmade |= {
                    name: kind for statement in split_at(source, (0, 0))[1] for name in statement.binds
                }
            yield kind, error, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="none")
    parser.add_argument("--only", default="*", help="a pattern for the notebooks' names")
    arguments = parser.parse_args()
    tally = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(arguments.folder, Path(scratch, "book")))
        for notebook in sorted(copy.glob(f"{arguments.only}.ipynb")):
            for kind, error, result in outcomes(notebook, arguments.model):
                tally[kind] += 1
                changed = [line for line in result["diff"].splitlines()[2:] if line.startswith(("+", "-"))]
                print(
                    f"{notebook.stem[:5]} {kind} [{result['status']}] {error[:110]!r} {result['reason'][-110:]!r}"
                )
                print(*(f"      {line}\n" for line in changed), sep="", end="", flush=True)
    print(dict(tally))


if __name__ == "__main__":
    main()
