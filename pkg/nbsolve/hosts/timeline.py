"""An event as a line of a timeline, for the panel, the terminal and other programs."""

from nbsolve.events import Event, Json, is_rating
from nbsolve.views import printable, words

_TONES = {
    **dict.fromkeys(("verified", "unchanged"), "good"),
    **dict.fromkeys(("runs", "answered", "running"), "neutral"),
    **dict.fromkeys(("needs_input", "unverified", "cancelled", "paused"), "warning"),
}
_TOLD = {"cancel": "Told to stop", "pause": "Told to pause", "applied": "Applied", "undone": "Undone"}
_MAX_SAID = 400
_QUOTED = {"note": "The model notes", "steer": "You said", "follow_up": "For afterwards, you said"}


def tone_of(status: str) -> str:
    return _TONES.get(status, "bad")


def worded(entry: Event, index: int) -> Json:
    data, tone = entry.data, "neutral"
    match entry.kind:
        case "started":
            text = f"Started on the {data['plan']['route']} route, with {_model(data)}"
        case "request" if data.get("rated"):
            text = "Asked the model to rate the rival fixes"
        case "request":
            text = "Asked the model" + (f" for {data['samples']} samples" if data["samples"] > 1 else "")
        case "response" if is_rating(data):
            text = f"The model rated them: {data['input_tokens']:,} tokens in"
        case "response":
            tokens = f"{data['input_tokens']:,} tokens in, {data['output_tokens']:,} out"
            text = (
                f"The model: {said} ({tokens})" if (said := _said(data)) else f"The model replied: {tokens}"
            )
        case "tool":
            text, tone = data["summary"], "bad" if data.get("refused") else "neutral"
        case "attempt":
            text = data["summary"]
            tone = "good" if all(check["passed"] for check in data["checks"]) else "bad"
        case "finished":
            text, tone = words.HEADLINES[data["status"]], tone_of(data["status"])
        case "resumed":
            text = f"{'Revised' if data['revised'] else 'Resumed'}, with {_model(data)}"
        case "stage":
            text, tone = data["summary"], {"done": "good", "failed": "bad"}.get(data["status"], "neutral")
        case "map":
            text = f"Mapped {len(data['files'])} files, in {data['tokens']:,} tokens"
        case "answer" if "choice" in data:
            text = f"You chose fix {data['choice'] + 1}"
        case "answer":
            reply = data.get("text", "") if data["agreed"] else f"no {data.get('text', '')}"
            text = f"You answered: {reply.strip() or 'yes'}"
        case kind if kind in _QUOTED:
            text = f"{_QUOTED[kind]}: {data['text']}"
        case kind:
            text = _TOLD.get(kind) or data.get("summary", "")
    return {
        "index": index,
        "kind": entry.kind,
        "time": entry.time,
        "text": printable(text),
        "tone": tone,
        "diff": data.get("diff"),
    }


def _model(data: Json) -> str:
    return "no model" if (name := data["plan"]["model"]) == "none" else f"the model {name}"


def _said(response: Json) -> str:
    """Its words, up to any code."""
    text = "".join(reply["message"]["text"] for reply in response["replies"][:1])
    return " ".join(text.partition("```")[0].split())[:_MAX_SAID]
