"""Reads a trajectory's CSV file, as a program or a spreadsheet saves it."""

import csv
import re

import numpy as np

from nbsolve.packs.robotics.simulator import Unusable
from nbsolve.packs.robotics.simulator.robot import Array

_EMPTY = re.compile(r"[\s,;]*|#(?!N/A|[A-Z/0]+[!?]).*")  # a comment, but not a spreadsheet's #DIV/0!
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_TIME = re.compile(r"(t|time(stamp)?|sec(ond)?s?)(?![a-z\d]).*", re.IGNORECASE)


def table_of(path: str, text: str) -> Array:
    """A row for each time: that, and then each joint's position."""
    lines = {at: line for at, line in enumerate(text.split("\n"), 1) if not _EMPTY.fullmatch(line)}
    last = lines[max(lines)].strip() if lines else ""
    delimiter = next((each for each in ";\t," if each in last), " ")
    rows: list[list[float]] = []
    time = 0
    for at, line in lines.items():
        cells = _cells(line, delimiter)
        words = [cell for cell in cells if not _NUMBER.fullmatch(cell)]
        named = [column for column, cell in enumerate(cells) if _TIME.fullmatch(cell)]
        if not rows and (words == cells or named):  # a title, the header, or units
            time = named[0] if named and len(cells) == len(_cells(last, delimiter)) else time
        elif words:
            raise Unusable(f"{path}, line {at}: {words[0][:40]!r} is not a number.")
        elif len(cells) != len(_cells(last, delimiter)):
            raise Unusable(f"{path}, line {at}: it has {len(cells)} numbers, unlike the last row.")
        else:
            rows.append([float(cell) for cell in (cells[time], *cells[:time], *cells[time + 1 :])])
    table = np.array(rows)
    if len(table) < 2 or not (np.diff(table[:, 0]) > 0).all():
        raise Unusable(
            f"{path} must have two or more rows of numbers: a rising time, then each joint's position."
        )
    return table


def _cells(line: str, delimiter: str) -> list[str]:
    """A comma that is left in a cell is a decimal one."""
    cells = next(csv.reader([line.strip()], delimiter=delimiter, skipinitialspace=True))
    trimmed = (cell.strip().removesuffix(",") for cell in cells)  # columns may be parted by a comma and a tab
    return [cell.replace(",", ".").replace("\u2212", "-") for cell in trimmed if cell]
