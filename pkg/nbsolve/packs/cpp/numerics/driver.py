"""Asks a built unit for numbers. Nothing that it says is a verdict."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from queue import Empty, Queue

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nbsolve.packs import Process, Verdict, trimmed

Array = NDArray[np.float64]
_MARK = "@nbsolve "
_MAX_LINE_BYTES, _MAX_REMARKS, _KEPT_LINES, _TICK_SECONDS = 32_000_000, 20_000, 20, 0.1


class Stopped(Exception):
    """The check has its verdict."""

    def __init__(self, verdict: Verdict | str) -> None:
        self.verdict = Verdict("failed", verdict) if isinstance(verdict, str) else verdict


class Driver:
    """See `native/driver.cpp` for the format."""

    def __init__(self, process: Process, seconds: float, tick: Callable[[], None]) -> None:
        self._process, self._tick, self._seconds = process, tick, seconds
        self.left = seconds  # of the time that it may keep the check waiting
        self.remarks: list[tuple[str, str]] = []  # marked lines that were no answer
        self.took = 0.0  # for the last request, by this process's clock
        self._lines: Queue[tuple[str, str, float] | None] = Queue()
        self._printed: deque[str] = deque(maxlen=_KEPT_LINES)
        threading.Thread(target=self._listen, daemon=True).start()

    def ask(self, command: str, numbers: ArrayLike = (), size: int | None = None) -> Array:
        return self.ask_each(command, [numbers], size).ravel()

    def ask_each(self, command: str, requests: Iterable[ArrayLike], size: int | None = None) -> Array:
        """A row for each request, all of one size."""
        rows = [np.ravel(each).tolist() for each in requests]
        text = "".join(f"{command} {len(row)} {' '.join(map(repr, row))}\n" for row in rows)
        started = time.perf_counter()
        threading.Thread(target=self._send, args=(text,), daemon=True).start()
        answers = [self._answer(command, row, started) for row in rows]
        self.took = answers[-1][1] - started
        self.left -= self.took
        with suppress(ValueError):
            found = np.array([words.split() for words, _ in answers], dtype=float)
            if size in (None, found.shape[1]):
                return found
        raise Stopped(f"The program's answer to `{command}` is not the numbers that were asked for.")

    def _answer(self, command: str, request: Sequence[float], started: float) -> tuple[str, float]:
        while time.perf_counter() - started < self.left:
            self._tick()
            try:
                line = self._lines.get(timeout=_TICK_SECONDS)
            except Empty:
                continue
            if line and line[0] == command:
                return line[1:]
            if line is None or line[0] == "error":
                why = f"It threw: {line[1][:500]}" if line else "The program crashed or exited."
                given = f"It was at `{command}`, with {spelt(request)}." if request else ""
                raise Stopped("\n".join(filter(None, (trimmed("".join(self._printed)).strip(), given, why))))
            self.remarks.append(line[:2])
            if len(self.remarks) > _MAX_REMARKS:
                raise Stopped(f"Values leave the tape in too many ways to list (over {_MAX_REMARKS:,}).")
        raise Stopped(f"It was still running after {self._seconds:.0f} s (--trial-timeout sets this limit).")

    def _send(self, text: str) -> None:
        with suppress(OSError, ValueError):  # a program that has ended says why in its output
            self._process.stdin.write(text.encode())
            self._process.stdin.flush()

    def _listen(self) -> None:
        with suppress(OSError, ValueError):
            while line := self._process.stdout.readline(_MAX_LINE_BYTES).decode(errors="replace"):
                if line.startswith(_MARK):
                    name, _, words = line.removeprefix(_MARK).strip().partition(" ")
                    self._lines.put((name, words, time.perf_counter()))
                elif line.strip():
                    self._printed.append(line[:500])
        self._lines.put(None)


def spelt(numbers: ArrayLike, most: int = 24) -> str:
    flat = np.ravel(numbers)
    return f"[{', '.join(f'{each:.6g}' for each in flat[:most])}{', ...' if len(flat) > most else ''}]"
