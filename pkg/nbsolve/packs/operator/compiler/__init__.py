"""From PyTorch code to loop nests: `capture` gives a `Program`, and `fuse` the `Plan` that a back end emits."""

from .capture import capture, record
from .fusion import fuse
from .ir import Buffer, Plan, Source
from .problem import Problem, load_problem
from .program import Program, Unsupported
from .shrink import shrink

__all__ = [
    "Buffer",
    "Plan",
    "Problem",
    "Program",
    "Source",
    "Unsupported",
    "capture",
    "fuse",
    "load_problem",
    "record",
    "shrink",
]
