"""Watches code run: where its time goes, or what its functions are given and hold."""

from __future__ import annotations

import inspect
import linecache
import os
import sys
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

from nbsolve.trial.failure import headline
from nbsolve.trial.project import Editable
from nbsolve.trial.values import schema, sounds_secret
from nbsolve.trial.witness import literal

_SAMPLE_SECONDS, _HOT_LINES = 0.002, 6
_MAX_TRACED, _KEPT_CALLS, _MAX_LOCALS, _MAX_VALUE = 20_000, 6, 12, 200
_NOT_DATA = (".py", ".pyc", ".toml", ".ini", ".cfg", ".pth", "nodeids", "lastfailed", "stepwise")


def profiled(work: Callable[[], None], editable: Editable, job: dict[str, Any]) -> dict[str, Any]:
    """By sampling, which does not slow Python code more than a library's. Each line has what it calls."""
    spent: dict[tuple[str, int], float] = defaultdict(float)
    worker, done = threading.get_ident(), threading.Event()

    def sample() -> None:
        last = time.perf_counter()
        while not done.wait(_SAMPLE_SECONDS):
            frame: FrameType | None = sys._current_frames()[worker]
            while frame and not editable[frame.f_code.co_filename]:
                frame = frame.f_back
            now = time.perf_counter()
            spent[(frame.f_code.co_filename, frame.f_lineno or 0) if frame else ("", 0)] += now - last
            last = now

    sampler = threading.Thread(target=sample, daemon=True)
    sampler.start()
    try:
        work()
    finally:
        done.set()
        sampler.join()
    whole = sum(spent.values())
    hot = sorted((place for place in spent if place[1]), key=lambda place: -spent[place])[:_HOT_LINES]
    lines = [
        [editable[file], line, spent[file, line] / whole, linecache.getline(file, line).strip()[:_MAX_VALUE]]
        for file, line in hot
    ]
    return {"lines": lines}


def traced(work: Callable[[], None], editable: Editable, job: dict[str, Any]) -> dict[str, Any]:
    """The last calls into the editable code, or of one `function`, however the work ends."""
    tracer = _Tracer(editable, job["function"], (job["tree"], job["root"], *job["data"]))
    sys.addaudithook(tracer.notice)
    sys.settrace(tracer.on_call)
    try:
        with suppress(Exception, SystemExit):
            work()
    finally:
        sys.settrace(None)
    return {"traced": list(tracer.calls), "count": tracer.count, "cut": tracer.count >= _MAX_TRACED}


class _Tracer:
    """Once the program has read data, which a model may not see, values are told only by their form."""

    def __init__(self, editable: Editable, function: str, folders: tuple[str, ...]) -> None:
        self.calls: deque[str] = deque(maxlen=_KEPT_CALLS)
        self.count = 0
        self._editable, self._function, self._folders = editable, function.rpartition(".")[2], folders
        self._has_data = False

    def notice(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int) and not arguments[2] & os.O_WRONLY:
            path = os.path.abspath(os.fsdecode(arguments[0]))
            is_code = path.endswith(_NOT_DATA) or path.startswith((sys.prefix, sys.base_prefix))
            self._has_data |= path.startswith(self._folders) and not is_code
        self._has_data |= event in ("sqlite3.connect", "socket.connect", "subprocess.Popen")

    def on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        code = frame.f_code
        path = self._editable[code.co_filename]
        is_function = code.co_flags & inspect.CO_OPTIMIZED and not code.co_name.startswith("<")
        if not (path and is_function) or self._function not in ("", code.co_name):
            return None
        self.count += 1
        if self.count >= _MAX_TRACED:
            sys.settrace(None)
            return None
        names = inspect.getargvalues(frame)
        parameters = filter(None, [*names.args, names.varargs, names.keywords])
        given = {
            name: self._told(name, frame.f_locals[name]) for name in parameters if name in frame.f_locals
        }
        raised: list[str] = []

        def on_event(frame: FrameType, event: str, value: Any) -> Any:
            if event != "return":
                said = value and (value[0].__name__ if self._has_data else headline(value[1]))
                raised[:] = [f"raised {said}"] if event == "exception" else []
                frame.f_trace_lines = bool(raised)  # a line that runs after it has caught it
                return on_event
            held = [self._told(name, item) for name, item in list(frame.f_locals.items())[:_MAX_LOCALS]]
            changed = "; ".join(text for text in held if text not in given.values())
            ending = raised[0] if raised and value is None else f"returned {self._told('result', value)}"
            self.calls.append(
                f"{path}: {code.co_name}({'; '.join(given.values())})\n  at line {frame.f_lineno}, {ending}"
                + (f"\n  with {changed}" if changed else "")
            )
            return on_event

        frame.f_trace_lines = False
        return on_event

    def _told(self, name: str, value: Any) -> str:
        if sounds_secret(name):
            return f"{name} = <hidden>"
        with suppress(Exception):  # describing an object runs the user's code
            if text := None if self._has_data else literal(value):
                return f"{name} = {text[:_MAX_VALUE]}{'...' if len(text) > _MAX_VALUE else ''}"
            return schema(name, value, False, "")[: 3 * _MAX_VALUE]
        return f"{name}: {type(value).__name__}"
