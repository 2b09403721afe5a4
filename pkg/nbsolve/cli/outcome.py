"""What a command is told of its front end, and what it gives back."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TextIO

from nbsolve.events import SUCCESSES, Json, State, Watcher
from nbsolve.task import Cell
from nbsolve.views import printable, text

if TYPE_CHECKING:
    from nbsolve.result import Result


@dataclass(frozen=True)
class Front:
    name: str  # how it spells `nbsolve`
    watch: Watcher
    cell: Cell | None = None


@dataclass(frozen=True)
class Outcome:
    json: Any
    text: str
    result: "Result | None" = None
    succeeded: bool = True
    problem: str = ""
    figure: Json | None = None  # for plotly, where the front end can draw
    is_table: bool = False  # its lines must not be wrapped

    @classmethod
    def of(cls, result: "Result", front: Front, problem: str = "") -> Self:
        succeeded = result.status in SUCCESSES and not problem
        with result.log.showing():
            return cls(result.to_dict(), text(result.state, front.name), result, succeeded, problem)


class Progress:
    """One line for each step, and for each tenth of a long wait such as a download."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._steps = stream, 0
        self._said, self._when = "", 0.0

    def __call__(self, state: State, doing: str, share: float | None) -> None:
        lines, self._steps = state.steps[max(self._steps, state.earlier_steps) :], len(state.steps)
        now = doing if share is None else f"{doing} {int(share * 10) * 10}%"
        if now not in (self._said, *state.steps[-1:]) and time.monotonic() > self._when + 1:
            self._said, self._when = now, time.monotonic()
            lines.append(now)
        for line in lines:
            print(printable(f"  {line}"), file=self._stream, flush=True)
