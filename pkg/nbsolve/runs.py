"""A session is one or more runs: the first, and one for each resume or follow-up."""

import json
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from nbsolve import config, places
from nbsolve.agent.secrets import MARK
from nbsolve.errors import UsageError
from nbsolve.events import SUCCESSES, Json, Watcher
from nbsolve.packs.hooks import finished
from nbsolve.plan import Prepared, prepare
from nbsolve.result import Result
from nbsolve.sandbox import scratch_folder
from nbsolve.store import Session, Store, Unsaved
from nbsolve.stored import NEWEST
from nbsolve.work import work


def begin(
    options: Json,
    watch: Watcher | None,
    name: str | None = None,
    kept: Json | None = None,
    blobs: Iterable[bytes] = (),
) -> Result:
    """A recheck has what is `kept` of a proposal, and the `blobs` that this names."""
    store = Store(places.home())
    store.settle()
    if name is not None:
        store.require_free(name)
    with scratch_folder() as scratch:
        prepared = prepare(scratch=scratch, **options)
        log = store.create()
        with log.writing():
            for blob in blobs:
                log.keep(blob)
            log.log("started", **prepared.record, name=name or "", kept=kept)
            result = _worked(prepared, log, options, watch)
    return followed_up(result, watch)


def go_on(result: Result, changes: Mapping[str, Any], watch: Watcher | None) -> Result:
    log, state = result.log, result.state
    Store(places.home()).settle()
    with log.writing(), scratch_folder() as scratch:
        log.require_intact()
        log.receive()
        if state.applied:
            raise UsageError(f"Session {log.id} is applied: undo it first, or start a new task.")
        options = _changed(result, {name: value for name, value in changes.items() if value is not None})
        # Steering is told to a model at its next turn. Once the task has ended, it can only be a revision.
        later = state.unheeded if state.status in SUCCESSES else []
        options["goal"] = "\nThen: ".join(filter(None, [options["goal"], *later]))
        prepared = prepare(scratch=scratch, **options)
        if "base_url" in state.needs and "base_url" not in prepared.needs and not changes.get("model"):
            # Or what was meant for a gateway would go to the provider itself.
            raise UsageError(f"Session {log.id} used a base URL that is no longer set: give --base-url.")
        revised = _requirements(prepared.plan.goal, prepared.arguments) != _requirements(
            state.plan["goal"], state.arguments
        )
        # A search for something faster that found nothing may go on with more calls, or another model.
        is_open = state.status == "unchanged" and state.plan["route"] == "optimisation"
        if state.status in SUCCESSES and not (revised or is_open):
            raise UsageError(f"Session {log.id} is finished. To revise it, give a new goal or check.")
        log.log(
            "resumed",
            **prepared.record,
            revised=revised,
            heard=len(state.steering) if later else state.heard,
            followed=len(state.follow_ups) if later else 0,
        )
        result = _worked(prepared, log, options, watch)
    return followed_up(result, watch)


def options_of(result: Result) -> Json:
    """What asks for a session's task once more."""
    options = _logged(result.log) | result.live | {"as_logged": True}
    if "cell" in result.state.needs and "cell" not in options:
        raise UsageError("That session's cell is no longer at hand: run the cell and %solve again.")
    return options


def _requirements(goal: str, arguments: Json) -> list[object]:
    judges = (list(arguments.get(name, ())) for name in ("check", "hidden"))
    return [goal, *judges, arguments.get("metric") or "", bool(arguments.get("maximise"))]


def _logged(log: Session) -> Json:
    return {"goal": log.state.plan["goal"], **log.state.arguments}


def _changed(result: Result, changes: Json) -> Json:
    """The limits are those that the session began with, whatever the settings say by now."""
    plan = result.state.plan
    options = {option: plan["budget"][name] for name, option in config.BUDGET_OPTIONS.items()}
    options |= {name: value for name, value in options_of(result).items() if value is not None}
    if "model" in changes:
        options.setdefault("model", plan["model"])  # so that what was set for the default one stays with it
    options = config.merged(options, changes) | {"as_logged": "goal" not in changes}
    for name in ("tools", "packs"):  # a hook may be a guard, and must not just vanish
        if name in result.state.needs and name not in options:
            raise UsageError(
                f"Session {result.session} had {name} that only the process which began it has. "
                f"Give them again: nbsolve.resume({result.session!r}, {name}=[...])."
            )
    if lost := [name for name in _logged(result.log) if MARK.search(str(options.get(name)))]:
        raise UsageError(f"The session's {lost[0]} spelt out a secret, which was not kept: give it again.")
    return options


def _worked(prepared: Prepared, log: Session, options: Json, watch: Watcher | None) -> Result:
    procedure = prepared.procedure
    live = {"cell": procedure.task.cell, "packs": options.get("packs"), "tools": options.get("tools")}
    live |= {name: options.get(name) for name, kept in _logged(log).items() if MARK.search(json.dumps(kept))}
    NEWEST.append(result := Result(log, procedure, {name: value for name, value in live.items() if value}))
    activity = partial(watch or (lambda *_: None), log.state)
    try:
        work(prepared, log, activity)
        for fault in finished(result, prepared.packs):
            log.log("remark", summary=result.without_secrets(fault))
    except (Unsaved, OSError) as error:
        log.halt(str(error if isinstance(error, Unsaved) else Unsaved(error)))
    return result


def followed_up(result: Result, watch: Watcher | None) -> Result:
    state = result.state
    if state.order:  # it came too late for the run that has ended, and holds for the next
        return result
    if state.unheeded and state.status in SUCCESSES and state.plan["model"] != "none":
        return go_on(result, {}, watch)
    # A hidden test never steers the search, not even by calling in a stronger model.
    judged = any(check["hidden"] for check in state.checks or (state.proposal or {}).get("checks", ()))
    stuck = state.status in ("failed", "out_of_budget") and 0 < state.calls < state.plan["budget"]["calls"]
    if stuck and not judged and (stronger := state.plan["escalate"]):
        return go_on(result, {"model": stronger}, watch)
    return result
