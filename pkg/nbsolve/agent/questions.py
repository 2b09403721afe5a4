"""Questions to the user. One ends the run, and finds its answer in the log when the task is resumed."""

import hashlib
import json
from typing import Any

from nbsolve.checks import Check, Trials, Verdict
from nbsolve.errors import NeedsInput
from nbsolve.events import Json, State
from nbsolve.store import Session
from nbsolve.task import Edits


def keyed(question: Json) -> Json:
    """An answer is filed under this key, and so covers exactly what was shown."""
    return {**question, "key": hashlib.sha256(json.dumps(question).encode()).hexdigest()[:12]}


def ask(state: State, kind: str, text: str, **details: Any) -> Json:
    """The answer's `agreed` and `text`. `details` are `shown`, and the `options` that a yes sets."""
    question = {"kind": kind, "text": text, "goes_on": True, **details}
    if answer := state.answers.get(keyed(question)["key"]):
        return answer
    raise NeedsInput(question)


def objection(state: State, text: str, **details: Any) -> str:
    """Ask for an approval. The result is empty if it is given, and otherwise for the model to read."""
    answer = ask(state, "approval", text, **details)
    return "" if answer["agreed"] else f"The user refused. {answer['text']}".strip()


def objection_to_call(session: Session, place: str, text: str, shown: str) -> str:
    """For a call that acts outside the sandbox. A yes is used up by the first `place` that makes it."""
    call = keyed({"text": text, "shown": shown})["key"]
    places = session.state.approved.get(call, [])
    repeat = places.index(place) if place in places else len(places)
    if repeat:
        text += " The same call has been made before."
    refused = objection(session.state, text, shown=shown, repeat=repeat)
    if not refused and place not in places:
        session.log("approved", call=call, place=place)
    return refused


def objection_to_change(state: State, diff: str) -> str:
    return objection(state, "Run this change in the sandbox?", shown=diff)


class Approved(Check):
    name, behavioural, models_only = "you approved running it", False, True

    def __init__(self, state: State) -> None:
        self._state = state

    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        refused = objection_to_change(self._state, trials.workspace.diff(edits))
        return Verdict("failed" if refused else "passed", refused)
