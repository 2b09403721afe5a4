"""Cells that fail, or are to be written, against live variables. A fix is right if `expect` holds after it."""

from pathlib import Path

from nbsolve.benchmark.loaders.records import records
from nbsolve.benchmark.loaders.replay import CELL_FILE, EXPECT_FILE, FAILED_FILE, SETUP_FILE
from nbsolve.benchmark.problem import Problem, Suite
from nbsolve.errors import UsageError
from nbsolve.events import Json


def load(file: Path) -> Suite:
    cases = records(file, ("id", "expect"), ("setup", "cell", "goal", "reference"))
    description = "Notebook cells, each judged by an expectation that no session is given."
    return Suite(file.stem, description, list(map(_problem, cases)))


def _problem(case: Json) -> Problem:
    if not (cell := case["cell"].strip("\n")) and not case["goal"]:
        raise UsageError(f"The case {case['id']} has neither a cell nor a goal.")
    texts = {
        SETUP_FILE: case["setup"],
        FAILED_FILE: "" if case["goal"] else cell,  # with a goal, the cell is its check
        CELL_FILE: cell,
        EXPECT_FILE: case["expect"],
        "replay.py": Path(__file__).with_name("replay.py").read_text("utf-8"),
    }
    return Problem(
        case["id"],
        case["goal"],
        kind="cell",
        difficulty="easy",
        check=["python replay.py"],
        start={name: text.encode() for name, text in texts.items()},
        reference={FAILED_FILE: b"", CELL_FILE: case["reference"].encode()} if case["reference"] else None,
    )
