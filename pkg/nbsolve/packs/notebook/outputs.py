"""Whether cells still show the numbers that they were saved with. The layout may differ."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal

from nbsolve.notebook import CellDraft
from nbsolve.packs.notebook.graph import Cells, labels

_MAX_CHARACTERS = 4000
_NUMBER = re.compile(r"(?<![\w.])-?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?(?=L?(?!\w|\.\d))")
# A prompt, an object's address, a figure's size, and a model's settings.
_NO_RESULT = re.compile(r"^Out\[\d+\]:|<[^<>\n]*>|^[A-Z]\w*\(\w+=[\s\S]*\)$", re.MULTILINE)
_ROUNDING = 1e-6


def agrees(cell: CellDraft, output: str) -> bool | None:
    """None if there is nothing to compare: no saved number, a time, or a table that is not shown whole."""
    saved = _saved_text(cell)
    if "%time" in cell.source or any(
        "..." in text or len(text) > _MAX_CHARACTERS for text in (saved, output)
    ):
        return None
    if not (before := _numbers(saved)):
        return None
    now = _numbers(output.replace("True", "1").replace("False", "0"))
    return all(any(_same(old, new) for new in now) for old in before - now)


def comparison(cells: Cells, agreed: Mapping[int, bool | None]) -> str:
    if not (compared := [position for position, same in agreed.items() if same is not None]):
        return ""
    differing = [cells[position] for position in compared if not agreed[position]]
    told = f"{len(compared) - len(differing)} of {len(compared)} saved outputs have the same numbers now"
    return f"{told}: look at {labels(differing)}" if differing else told


def _saved_text(cell: CellDraft) -> str:
    texts = []
    for output in cell.original.outputs if cell.original else ():
        match output:
            case {"name": "stdout", "text": text} | {"execution_count": _, "data": {"text/plain": text}}:
                texts.append("".join(map(str, text)) if isinstance(text, list) else str(text))
    return "\n".join(texts)


def _numbers(text: str) -> set[str]:
    return set(_NUMBER.findall(_NO_RESULT.sub(" ", text)))


def _same(one: str, other: str) -> bool:
    """To the last digit of the one that shows fewer."""
    slack = max(_last_place(one), _last_place(other)) / 2
    return math.isclose(float(one), float(other), rel_tol=_ROUNDING, abs_tol=slack * (1 + _ROUNDING))


def _last_place(number: str) -> float:
    """A whole number is exact, so that Python 2's `3 / 2` does not pass for 1.5."""
    exponent = int(Decimal(number).as_tuple().exponent)
    return 0 if float(number).is_integer() or exponent > 0 else 10.0**exponent
