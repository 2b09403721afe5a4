"""Judges a cell's fix. This runs in the sandbox as a script, beside the files that it names."""

import os
import sys
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

SETUP_FILE, FAILED_FILE, CELL_FILE, EXPECT_FILE = "setup.txt", "failed.txt", "cell.txt", "expect.txt"


def new_shell() -> Any:
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    os.environ["MPLBACKEND"] = "Agg"
    return InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))


def replay() -> None:
    setup, failed, cell, expect = (
        Path(name).read_text("utf-8") for name in (SETUP_FILE, FAILED_FILE, CELL_FILE, EXPECT_FILE)
    )
    shell = new_shell()
    shell.run_cell(setup).raise_error()
    shell.run_cell(failed)  # it half runs, as it did for the user
    with redirect_stdout(StringIO()) as printed:
        shell.run_cell(cell).raise_error()
    pyplot = sys.modules.get("matplotlib.pyplot")
    drew = bool(pyplot and any(pyplot.figure(number).axes for number in pyplot.get_fignums()))
    assert eval(expect, shell.user_ns | {"drew": drew, "printed": printed.getvalue()}), expect


if __name__ == "__main__":
    replay()
