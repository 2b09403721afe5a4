"""Whether a stored session's evidence still holds. Nothing is run."""

import json

from nbsolve.events import Json
from nbsolve.phrases import listed
from nbsolve.store import Session
from nbsolve.workspace.footing import differences

_GIVEN_UP = ("failed", "out_of_budget", "cancelled")  # these show what met an earlier version, if any did


def standing_of(log: Session) -> Json | None:
    state = log.state
    if damage := log.damage:
        return {"status": "damaged", "reason": f"The session is damaged: {listed(damage)}.", "files": []}
    if not (state.proposals or state.checks):
        return None
    footing = json.loads(log.blob(state.footing)) if state.footing else None
    if files := differences(footing, state.arguments, log.changes()):
        reason = f"The evidence is stale: since it was checked, there are changes to {listed(files)}."
        return {"status": "stale", "reason": reason, "files": files}
    if state.stale and state.status in _GIVEN_UP:
        return {"status": "stale", "reason": "The evidence is stale: the task has been revised.", "files": []}
    if footing is None:
        basis = "a kernel's variables" if "cell" in state.needs else "files that were not recorded"
        return {"status": "unknown", "reason": f"The evidence rests on {basis}.", "files": []}
    return {"status": "current", "reason": "The evidence is current.", "files": []}
