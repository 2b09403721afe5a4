"""A result as JSON."""

from contextlib import suppress

from nbsolve.errors import UsageError
from nbsolve.events import Json
from nbsolve.store import Session


def document(log: Session) -> Json:
    state = log.state
    proposal = state.proposal or {}
    offered = ("status", "origin", "note", "diff", "code", "remainder", "checks")
    return {
        "status": state.status,
        "session": state.session,
        "name": state.name or None,
        "parent": state.parent,
        "role": state.role,
        "children": list(state.children.values()),
        "goal": state.plan.get("goal"),
        "workspace": state.plan.get("workspace"),
        "version": state.version,
        "reason": state.reason,
        "diff": proposal.get("diff", ""),
        **{key: proposal.get(key) for key in ("code", "remainder", "origin", "note", "evidence")},
        "parts": proposal.get("parts", []),
        "repeats": proposal.get("repeats", []),
        "effects": proposal.get("artifacts", {}).get("effects", []),
        "checks": proposal.get("checks", state.checks),
        "answer": state.answer,
        "citations": state.citations,
        "map": state.map and {**state.map, "text": _text(log, state.map["text"])},
        "question": state.question and state.question["text"],
        "shown": state.question and state.question.get("shown"),
        "key": state.question and state.question.get("key"),
        "choices": [{key: each[key] for key in offered} for each in state.proposals if not proposal],
        "tuning": {**state.findings, "trials": state.trials} if state.findings else None,
        "stages": [
            {key: each[key] for key in ("name", "by", "status", "summary")} for each in state.stages.values()
        ],
        "applied": state.applied,
        "remarks": state.remarks,
        "standing": state.standing,
        "model": state.plan.get("model"),
        "calls": state.calls,
        "tool_calls": state.tool_calls,
        "tokens": {"input": state.input_tokens, "output": state.output_tokens},
        "cost": state.dollars,
        "started": state.started,
        "seconds": round(state.seconds, 3),
        "sandbox": state.plan.get("sandbox"),
        "route": state.plan.get("route"),
        "capabilities": state.plan.get("capabilities"),
    }


def _text(log: Session, digest: str) -> str | None:
    with suppress(UsageError, OSError):  # the standing tells of the damage
        return log.blob(digest).decode()
    return None
