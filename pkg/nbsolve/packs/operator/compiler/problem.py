"""Loads a file in KernelBench's form: a class `Model`, and the functions `get_inputs` and `get_init_inputs`."""

import runpy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from nbsolve.errors import UsageError

from .decompose import first_line


@dataclass(frozen=True)
class Problem:
    model: torch.nn.Module
    inputs: list[Any]


def load_problem(path: Path | str, device: str = "meta", with_inputs: bool = True) -> Problem:
    """Runs the file. On the meta device its tensors have no values, and take no memory."""
    if not Path(path).is_file():
        raise UsageError(f"{path} is not a file")
    try:
        with torch.device(device):
            names = runpy.run_path(str(path))
            if missing := [name for name in ("Model", "get_inputs", "get_init_inputs") if name not in names]:
                raise UsageError(f"{path} does not define {' or '.join(missing)}")
            model = names["Model"](*names["get_init_inputs"]())
            return Problem(model, list(names["get_inputs"]()) if with_inputs else [])
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"{path} raised {type(error).__name__}: {first_line(error)}") from error
