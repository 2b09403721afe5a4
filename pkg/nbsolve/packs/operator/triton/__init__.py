"""The Triton back end: schedules, source, and two ways to check it with no GPU."""

from .ahead import Resources, compile_ahead
from .emitter import emit, scaled, schedules
from .interpreter import Run, interpret, interpreting
from .loading import KernelFault, load
from .schedule import Schedule

__all__ = [
    "KernelFault",
    "Resources",
    "Run",
    "Schedule",
    "compile_ahead",
    "emit",
    "interpret",
    "interpreting",
    "load",
    "scaled",
    "schedules",
]
