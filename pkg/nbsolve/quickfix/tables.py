"""The facts that quick fixes draw on, kept as TOML beside the code."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

LIBRARIES = ("pandas", "numpy", "scipy", "sklearn", "matplotlib", "seaborn", "python")


@cache
def table(name: str) -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / "data" / f"{name}.toml").read_text(encoding="utf-8"))
