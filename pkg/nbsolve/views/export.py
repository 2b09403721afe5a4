"""A session as a file to share. Whole files of the user's are left out: only diffs and messages go in."""

import json
import re
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from nbsolve.errors import UsageError
from nbsolve.events import FORMAT, Event, Json, State, is_rating
from nbsolve.store import Session
from nbsolve.task import pack_check
from nbsolve.views import card
from nbsolve.views.plain import printable
from nbsolve.views.plots import plots

FORMATS = ("html", "jsonl", "trajectory")


def export(log: Session, form: str, hide: Callable[[Any], Any]) -> str:
    """`hide` takes the secrets out of JSON data. It learns them as it goes, so all passes through it twice."""
    if form not in FORMATS:
        raise UsageError(f"The format is one of {', '.join(FORMATS)}, not {form!r}.")
    entries = hide(hide(list(_entries(log))))
    state = State(log.id)
    if form == "jsonl":
        return _lines({"format": FORMAT, "session": log.id, "standing": log.state.standing}, *entries)
    for entry in entries:
        state.add(Event(**entry))
    if log.state.clock:  # no event says that its process has ended
        state.status, state.reason = log.state.status, log.state.reason
    state.standing = log.state.standing
    if form == "trajectory":
        return _lines(_trajectory(state, entries))
    when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(state.started))
    page = card.template("export.html").render(state=state, when=when, card=card.html(state), entries=entries)
    return _with_plots(printable(page), hide(plots(log, hidden=False)))


def _with_plots(page: str, drawn: list[Json]) -> str:
    """plotly.js is put into the page, which so needs no network. No script runs but those with the nonce."""
    if not drawn:
        return page
    from plotly.offline import get_plotlyjs

    nonce = secrets.token_hex(16)
    scripts = card.template("plots.html").render(plots=drawn, nonce=nonce, library=get_plotlyjs())
    page = page.replace("default-src 'none';", f"default-src 'none'; script-src 'nonce-{nonce}';", 1)
    return page.replace("<h2>", f"{scripts}\n<h2>", 1)


def _entries(log: Session) -> Iterator[Json]:
    """The events, with the texts that they refer to. A request has only the messages that are new."""

    def text(digest: str) -> str | None:
        try:
            return log.blob(digest).decode(errors="replace")
        except (UsageError, OSError):  # the standing tells of the damage
            return None

    sent: set[str] = set()
    events = log.events()[: log.state.events]
    specs = _hidden_specs(events)
    for event in events:
        data = _without_hidden_tests(event.data, specs)
        if event.kind == "request":
            fresh = [digest for digest in data["messages"] if digest not in sent]
            data["messages"] = [_said(json.loads(found)) for found in map(text, fresh) if found]
            sent.update(fresh)
        elif event.kind == "response" and is_rating(data):  # the model wrote none of its replies
            data |= {"surprises": [reply["surprise"] for reply in data["replies"]], "replies": []}
        elif event.kind == "response":
            data["replies"] = [{**reply, "message": _said(reply["message"])} for reply in data["replies"]]
        elif event.kind == "finished" and _quotes_hidden_test(event.data):
            data["reason"] = "A hidden check could not run."
        elif field := {"attempt": "diff", "map": "text"}.get(event.kind):
            data[field] = text(data[field])
        yield {"kind": event.kind, "time": event.time, "data": data}


def _hidden_specs(events: Sequence[Event]) -> dict[str, str]:
    """Each `PACK:NAME key=value` that was ever hidden, with its name alone. Its seeds and targets are the test."""
    plans = [event.data for event in events if "plan" in event.data]
    given = [spec for each in plans for spec in each["arguments"].get("hidden", ())]
    names = [name for each in plans for name in each["plan"]["checks"]]
    given += [name.removesuffix(" (hidden)") for name in names if name.endswith(" (hidden)")]
    # A visible check may start as a hidden one does, and stays whole.
    specs = {name: name for name in names if not name.endswith(" (hidden)") and pack_check(name)}
    return {spec.strip(): ":".join(parts[:2]) for spec in given if (parts := pack_check(spec))} | specs


def _without_hidden_tests(data: Any, specs: Mapping[str, str]) -> Any:
    """A copy that says only whether they passed. How one failed quotes it, and an export may be fed to a model."""
    if isinstance(data, str) and specs:
        longest_first = "|".join(map(re.escape, sorted(specs, key=len, reverse=True)))
        return re.sub(longest_first, lambda found: specs[found[0]], data)
    if isinstance(data, list):
        return [_without_hidden_tests(item, specs) for item in data]
    if not isinstance(data, dict):
        return data
    copied = {key: _without_hidden_tests(value, specs) for key, value in data.items()}
    return copied | {"detail": "", "metrics": {}, "table": None} if data.get("hidden") is True else copied


def _quotes_hidden_test(ending: Json) -> bool:
    checks = (check for proposal in ending.get("proposals", ()) for check in proposal["checks"])
    return any(check["hidden"] and check["detail"] == ending["reason"] != "" for check in checks)


def _said(message: Json) -> Json:
    """Without a service's verbatim copy, in which no secret could be found and hidden."""
    return {key: value for key, value in message.items() if key != "verbatim"}


def _trajectory(state: State, entries: list[Json]) -> Json:
    steps = []
    for entry in entries:
        data = entry["data"]
        match entry["kind"]:
            case "request" if not data.get("rated"):
                steps += [
                    {"step": "message", **each} for each in data["messages"] if each["role"] != "assistant"
                ]
            case "response":
                steps += [{"step": "message", **reply["message"]} for reply in data["replies"]]
            case "attempt":
                steps.append({"step": "attempt", **{key: data[key] for key in ("origin", "diff", "checks")}})
    proposal = state.proposal or {}
    return {
        "session": state.session,
        **{key: state.plan[key] for key in ("goal", "checks", "model")},
        "steps": steps,
        "status": state.status,
        "diff": proposal.get("diff", ""),
        "verdicts": proposal.get("checks", state.checks),
        "applied": state.applied,
        "standing": state.standing,
    }


def _lines(*documents: Json) -> str:
    return "".join(f"{json.dumps(document)}\n" for document in documents)
