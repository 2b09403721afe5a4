"""The schedules that are worth timing for a program."""

from dataclasses import replace

import torch

from ..compiler import Program, fuse
from .module import ModuleWriter
from .schedule import Schedule


def schedules(program: Program) -> list[Schedule]:
    """The best guess, then each change of one choice that gives different code."""
    plan, guess = fuse(program, vendor=True), Schedule(threads=torch.get_num_threads())
    candidates = [
        guess,
        replace(guess, threads=1),
        *(replace(guess, tile=tile) for tile in (4096, 256)),
        *(replace(guess, unroll=unroll) for unroll in (8, 1)),
    ]
    distinct: dict[str, Schedule] = {}
    for schedule in candidates:
        distinct.setdefault(ModuleWriter(plan, schedule, "kernel").code, schedule)
    return list(distinct.values())
