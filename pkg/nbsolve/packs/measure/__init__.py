"""Measured optimisation, and what helps a model to find a fault."""

from nbsolve.agent.prompts import is_small
from nbsolve.packs import Kit, Procedure, Task, UsageError
from nbsolve.packs.pack import Pack
from nbsolve.task import wants_speed
from nbsolve.tools.tracing import trace
from nbsolve.workspace import is_notebook
from nbsolve.workspace.statements import split_at


def _claim(task: Task, kit: Kit) -> Procedure | None:
    if task.maximise and not task.metric:
        raise UsageError("--maximise needs a --metric.")
    if task.read_only and not task.metric:
        return None
    is_plain = not (task.is_divided or any(map(is_notebook, task.edit)))
    if task.metric or (is_plain and wants_speed(task.goal) and _has_workload(task)):
        from nbsolve.packs.measure.procedure import CellOptimisation, FileOptimisation

        return (CellOptimisation if task.cell and not task.metric else FileOptimisation)(task, kit)
    if is_plain and kit.model and not (is_small(kit.model) or task.cell or task.checks or task.has_hidden):
        from nbsolve.packs.measure.reproducing import Reproducing

        return Reproducing(task, kit)
    return None


def _has_workload(task: Task) -> bool:
    if not (cell := task.cell):
        return bool(task.checks)
    whole = split_at(cell.source, (0, 0))[1]
    is_a_check = not cell.typed and any(statement.asserts for statement in whole)  # under `%%solve`
    return bool(whole) and not (cell.error or task.edit or is_a_check)


def _explain(procedure: Procedure) -> None:
    """Say why each of these is selected or not, unless the procedure has."""
    task = procedure.task
    converses = procedure.capabilities.get("model", {}).get("selected") and not is_small(procedure.model)
    reasons = {
        "differential": (
            any(check.lstrip().startswith("diff:") for check in task.checks),
            "A function is compared with another on generated inputs.",
            "No check is diff:reference or diff:before.",
        ),
        "optimisation": (False, "", "It needs a goal about speed and a cell or a check, or a --metric."),
        "reproduction": (False, "", "It is for a project with no check, and a model that uses tools."),
        "new evidence": (
            bool(converses),
            "A failure that repeats is answered with a trace or a slice, and then ends the task.",
            "It is for a model that learns from its failures.",
        ),
    }
    is_general = procedure.route is None or "optimisation" in procedure.capabilities
    for name, reason in reasons.items():
        if is_general and not task.read_only and name not in procedure.capabilities:
            procedure.consider(name, *reason)


def register(api: Pack) -> None:
    api.tool(trace)
    api.procedure(_claim)
    api.explain(_explain)
