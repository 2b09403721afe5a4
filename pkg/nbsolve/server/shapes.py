"""A session as the JSON that the panel draws. It is folded by `State` and worded by `views`, as the card is."""

import time
from functools import lru_cache
from pathlib import Path

from nbsolve.events import Json, State
from nbsolve.hosts.root import Root
from nbsolve.hosts.timeline import tone_of
from nbsolve.notebook import Notebook
from nbsolve.result import APPLICABLE, UNFINISHED
from nbsolve.store import Session
from nbsolve.task import CELL
from nbsolve.views import figure, printable, tuning, words
from nbsolve.views.plain import plan_rows
from nbsolve.views.plots import plots

_STOPPED = ("paused", "cancelled", "out_of_budget", "failed")
_MAX_TITLE = 200


def row(state: State, root: Root) -> Json | None:
    """None for a session that has not started, or whose workspace is outside the root."""
    plan = state.plan
    if not plan or (workspace := root.file(plan["workspace"])) is None:
        return None
    cell = plan.get("cell") or {}
    # A notebook's check, "it runs from the top", would read as the outcome.
    subjects = [f"Fix {name}" for name in plan["edit"]] if plan["route"] == "notebook" else plan["checks"]
    names = [state.name, plan["goal"], cell.get("source", ""), *subjects, *plan["edit"]]
    return {
        "session": state.session,
        "status": state.status,
        "headline": words.headline(state),
        "tone": tone_of(state.status),
        "title": printable(
            next((name.strip().split("\n")[0] for name in names if name.strip()), "")[:_MAX_TITLE]
        ),
        "started": state.started,
        "role": state.role,
        "parent": state.parent,
        "applied": state.applied,
        "in_place": state.in_place,
        "workspace": workspace,
        "notebook": root.file(cell["notebook"]) if cell.get("notebook") else None,
        "cell": cell.get("id") or None,
    }


def view(log: Session, root: Root) -> Json:
    """What a row lacks."""
    state = log.state
    plan, shown = state.plan, words.shown(state)
    is_running = state.status == "running"
    seconds = state.seconds_at(time.time()) if is_running else state.seconds
    first = (state.chosen or 0) + 1
    proposals = [_proposal(each, number, log, root) for number, each in enumerate(shown, first)]
    found = state.findings if "contract" in state.findings else {}
    listings = tuning.contract(found["contract"]) if found else {}
    if found.get("best"):
        listings["The kernel"] = tuning.source(found["best"]["text"])
    orders = {
        "cancel": state.status in UNFINISHED,
        "pause": is_running and not state.order,
        "resume": state.status in _STOPPED and not state.applied,
        "steer": state.status in UNFINISHED and plan["model"] != "none",
    }
    return {
        "count": state.events,
        "name": state.name,
        "goal": printable(plan["goal"]),
        "reason": printable(state.reason),
        "answer": printable(state.answer),
        "citations": [_citation(each, state, root) for each in state.citations if each["exists"]],
        "seconds": seconds,
        "model": plan["model"],
        "sandbox": plan["sandbox"],
        "source": _typed(state),
        "question": state.question and _question(state.question),
        "proposals": proposals,
        "checks": [] if shown else list(map(_check, state.checks)),
        "facts": _labelled(tuning.outcome(state) if found else {}),
        "listings": [{"label": label, "text": printable(text)} for label, text in listings.items()],
        "figure": figure(state),
        "plots": [] if is_running else plots(log),
        "cautions": [
            *(tuning.remarks(state) if found else ()),
            *words.cautions(state),
            *words.old_code(state),
        ],
        "files": _ranked(state.map),
        "cost": words.cost(state),
        "budget": _budget(state, seconds),
        "context": _context(state.context) if state.calls else None,
        "can": {
            **{order: can and not state.role for order, can in orders.items()},  # a role follows its parent
            "apply": not can_undo(state) and any(each["applicable"] for each in proposals),
            "undo": can_undo(state),
        },
    }


def can_undo(state: State) -> bool:
    """Not after `%nbsolve apply` of a cell, which only inserts a copy: the fix can still be applied in place."""
    return state.applied and (state.in_place or bool(state.proposal and state.proposal["changes"]))


def preview(plan: Json) -> Json:
    return {
        "rows": _labelled(plan_rows(plan)),
        "capabilities": [
            {"name": name, "selected": each["selected"], "reason": each["reason"]}
            for name, each in plan["capabilities"].items()
        ],
        "context": _context(plan["context"]),
        "files": _ranked(plan["map"]),
        "notes": plan["notes"],
    }


def _citation(citation: Json, state: State, root: Root) -> Json:
    file = root.file(Path(state.plan["workspace"], citation["path"]))
    return {key: citation[key] for key in ("place", "cell", "line")} | {
        "file": file,
        "code": printable(citation["code"]),
    }


def _ranked(drawn: Json | None) -> list[Json]:
    if not drawn:
        return []
    return [
        {"path": path, "reasons": drawn["reasons"][path], "tokens": drawn["costs"].get(path, 0)}
        for path in drawn["files"]
    ]


def _question(question: Json) -> Json:
    texts = {key: printable(question.get(key, "")) for key in ("kind", "text", "key", "shown")}
    return {**texts, "goes_on": bool(question.get("goes_on"))}


def _typed(state: State) -> str | None:
    """The plan's text has its secrets hidden. A proposal's is exact, for Apply to compare."""
    cell = state.plan.get("cell")
    return (state.proposals[0] if state.proposals else cell).get("typed", "") if cell else None


def _proposal(proposal: Json, number: int, log: Session, root: Root) -> Json:
    artifacts = proposal["artifacts"]
    parts = [_part(part, log.state, root) for part in proposal.get("parts", ())]
    notebooks = {part["file"] for part in parts if part["cell"]}
    originals = {root.file(change["path"]): change["before"] for change in proposal["changes"]}
    return {
        "choice": number,
        "applicable": proposal["status"] in APPLICABLE,
        **{key: proposal[key] for key in ("status", "origin", "code", "remainder", "repeats", "evidence")},
        "note": printable(proposal["note"]),
        "diff": printable(proposal["diff"]),
        "parts": parts,
        "outlines": {file: _outline(log, originals[file]) for file in notebooks if originals.get(file)},
        "warnings": words.half_run(proposal),
        "checks": list(map(_check, proposal["checks"])),
        "effects": [
            {
                "name": each["name"],
                "text": words.effect(each),
                "alarming": bool(each["rows_lost"] or each["new_nans"]),
            }
            for each in artifacts.get("effects", ())
        ],
        "output": printable(artifacts.get("output", "")),
        "value": printable(artifacts.get("value", "")),
        "figures": artifacts.get("figures", []),
        "table": artifacts.get("table"),
    }


def _part(part: Json, state: State, root: Root) -> Json:
    if part["path"] == CELL:
        placed = {"file": CELL, "before": _typed(state), "action": "replace" if _typed(state) else "insert"}
    else:
        placed = {"file": root.file(Path(state.plan["workspace"], part["path"]))}
    return {**part, **placed, "diff": printable(part["diff"])}


@lru_cache(8)
def _outline(log: Session, digest: str) -> list[Json]:
    cells = Notebook.parse(log.blob(digest)).list()
    return [{"id": cell.id, "type": cell.type, "source": cell.source} for cell in cells]


def _check(check: Json) -> Json:
    told = {"mark": words.MARKS[check["outcome"]], "detail": printable(check["detail"])}
    return {key: check[key] for key in ("name", "outcome", "hidden")} | told


def _budget(state: State, seconds: float) -> list[Json]:
    limits = state.plan["budget"]
    bars = [
        ("calls", state.calls, limits["calls"], "{:,}"),
        (
            "tool calls",
            state.tool_calls,
            limits["tool_calls"] if state.plan["path"] == "tools" else None,
            "{:,}",
        ),
        ("tokens", state.tokens_spent, limits["tokens"], "{:,}"),
        ("cost", state.dollars_spent, limits["dollars"], "${:.2f}"),
        ("seconds", seconds, limits["seconds"], "{:,.0f}"),
    ]
    return [
        {"name": name, "used": used, "limit": limit, "text": f"{form.format(used)} of {form.format(limit)}"}
        for name, used, limit, form in bars
        if limit
    ]


def _context(context: Json) -> Json:
    parts = {**context["sections"], "reply": context["reserve"], "margin": context["margin"]}
    return {"window": context["window"], "parts": [{"name": name, "tokens": n} for name, n in parts.items()]}


def _labelled(rows: dict[str, str]) -> list[Json]:
    return [{"label": label, "value": printable(value)} for label, value in rows.items()]
