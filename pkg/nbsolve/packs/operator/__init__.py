"""Turns PyTorch code into verified, measured kernels."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nbsolve.packs import Kit, Pack, Procedure, Task


def register(api: "Pack") -> None:
    tuned: Any = api.flag("tune", None)  # what a session was given, if it is resumed

    @api.procedure
    def claim(task: "Task", kit: "Kit") -> "Procedure | None":
        from nbsolve.packs.operator.tuning.calls import request_in
        from nbsolve.packs.operator.tuning.request import Request

        request = Request.of(**tuned) if tuned and tuned["operator"] else request_in(task)
        if not request:
            return None
        from nbsolve.packs.operator.tuning.procedure import Tuning

        return Tuning(request, task, kit)
