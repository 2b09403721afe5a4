"""What a task may draw on from earlier sessions. Each is off unless the user asks for it."""

from nbsolve.packs import Pack, Procedure
from nbsolve.packs.memory.cached import CACHE, DAYS, CachedAnswer
from nbsolve.packs.memory.experience import experience

_BANK = "experience"


def register(api: Pack) -> None:
    if api.options.get("cache"):
        api.procedure(lambda task, kit: CachedAnswer(task, kit) if task.read_only else None)
    if bank := api.options.get("experience"):
        api.source(experience, _BANK)

    @api.explain
    def explain(procedure: Procedure) -> None:
        if procedure.task.read_only:
            because = f"The same question of the same code, within {DAYS} days, costs no call."
            procedure.consider(
                CACHE, isinstance(procedure, CachedAnswer), because, "It was not asked for (--cache)."
            )
            return
        because = "This project's verified repairs are tried first, and checked again."
        or_not = "This kind of task does not draw on it." if bank else "It was not asked for (--experience)."
        procedure.consider(_BANK, _BANK in procedure.capabilities, because, or_not)
