"""Repairs a whole notebook, so that it runs from the top in a fresh kernel."""

import os
import re
import shlex

from nbsolve.packs import Kit, Procedure, Task, UsageError
from nbsolve.packs.pack import Pack
from nbsolve.workspace import is_notebook


def _claim(task: Task, kit: Kit) -> Procedure | None:
    if task.cell or task.read_only:
        return None
    named = re.sub(r"(?i)^(fix|repair|mend) +", "", task.goal)
    if (
        task.edit == (".",)
        and not task.checks
        and is_notebook(named)
        and os.access(task.root / named, os.F_OK)
    ):
        raise UsageError(f"To repair a notebook, give it as `--edit {shlex.quote(named)}`.")
    names = [name for name in task.edit if is_notebook(name)]
    if len(names) > 1 and not (task.goal or task.checks):
        raise UsageError("Notebooks are repaired one at a time: give one with --edit.")
    if len(names) != 1:
        return None
    from nbsolve.packs.notebook.procedure import NotebookRepair

    return NotebookRepair(task, kit, names[0])


def register(api: Pack) -> None:
    api.procedure(_claim)
