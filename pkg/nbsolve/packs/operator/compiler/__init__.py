"""From PyTorch code to loop nests: `capture` gives a `Program`, and `fuse` the `Plan` that a back end emits."""

from .capture import capture
from .fusion import fuse
from .ir import Buffer, Plan, Source
from .program import Program, Unsupported

__all__ = ["Buffer", "Plan", "Program", "Source", "Unsupported", "capture", "fuse"]
