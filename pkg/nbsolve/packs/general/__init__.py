"""The pack that takes whatever task no other has claimed."""

from nbsolve.agent import dialogue
from nbsolve.packs import Kit, Pack, Procedure, Task
from nbsolve.strategies import sources
from nbsolve.strategies.answer import Answer
from nbsolve.strategies.stages import StagedRepair


def register(api: Pack) -> None:
    for tool in dialogue.TOOLS:
        api.tool(tool.function, tool.effect)
    api.source(sources.quick_fixes)
    api.source(sources.mutations)
    api.source(sources.model)

    @api.procedure
    def claim(task: Task, kit: Kit) -> Procedure:
        return Answer(task, kit) if task.read_only else StagedRepair(task, kit)
