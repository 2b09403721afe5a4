"""What the chat prints. All of it passes `printable` before it is coloured."""

import json
import os
import re
import traceback
from textwrap import indent

from pygments.console import colorize

from nbsolve.cli.outcome import Outcome
from nbsolve.errors import NbsolveError
from nbsolve.events import Json
from nbsolve.hosts.timeline import tone_of
from nbsolve.views import printable, words

NAME = "/"  # how the chat spells `nbsolve`

_TONES = {"good": "green", "bad": "red", "warning": "yellow", "neutral": "faint"}
_MARKS = {"+": "green", "-": "red", "@": "cyan"}
_SILENT = ("started", "request", "response", "finished")  # the toolbar or the result tells of these
_MAX_LIVE_LINES = 60


class Screen:
    def __init__(self) -> None:
        self._shown: list[str] = []  # the newest diff, file by file

    def event(self, event: Json) -> None:
        if event["kind"] == "started":
            self._shown = []
        if event["text"] and event["kind"] not in _SILENT:
            self.say(f"  {event['text']}", event["tone"])
        # There can be hundreds of blind tries, and each one's line already says what it changed.
        if event["diff"] and event["data"].get("origin", "model") == "model":
            files = re.split(r"(?m)^(?=--- .*\n\+\+\+ )", printable(event["diff"]))
            lines = "".join(file for file in files if file not in self._shown).splitlines()
            self._shown = files
            if lines:
                print(indent(_diff("\n".join(lines[:_MAX_LIVE_LINES])), "    "))
            if more := lines[_MAX_LIVE_LINES:]:
                self.say(f"    and {len(more):,} more lines")

    def outcome(self, outcome: Outcome, as_json: bool) -> None:
        text = json.dumps(outcome.json, indent=2) if as_json else printable(outcome.text)
        text = text.replace(f"`{NAME} ", f"`{NAME}")
        if outcome.result and not as_json:
            state = outcome.result.state
            diffs = [each["diff"] for each in words.shown(state)] + [(state.question or {}).get("shown", "")]
            for diff in filter(None, {printable(each).rstrip("\n") for each in diffs}):
                text = text.replace(diff, _diff(diff))
            headline = words.headline(state)
            text = "\n" + text.replace(
                headline, _coloured(headline, "bold", _TONES[tone_of(state.status)]), 1
            )
        print(text)
        if outcome.problem:
            self.say(outcome.problem, "bad")

    def error(self, error: Exception) -> None:
        is_meant = isinstance(error, NbsolveError | OSError)
        self.say(str(error) if is_meant else "".join(traceback.format_exception(error)), "bad")

    def say(self, text: str, tone: str = "neutral") -> None:
        print(_coloured(printable(text), _TONES[tone]))


def _diff(diff: str) -> str:
    return "\n".join(
        _coloured(line, _MARKS[line[0]]) if line[:1] in _MARKS else line for line in diff.split("\n")
    )


def _coloured(text: str, *colours: str) -> str:
    for colour in () if os.environ.get("NO_COLOR") else colours:
        text = colorize(colour, text)
    return text
