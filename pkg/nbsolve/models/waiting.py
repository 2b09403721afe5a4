"""Keeps the caller responsive, and in charge, while slow work blocks."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from nbsolve.errors import Cancelled, ModelError
from nbsolve.models.protocol import Progress

T = TypeVar("T")
TICK = 0.1
_GRACE = 2  # seconds for abandoned work to clean up


def watch(work: Callable[[Progress], T], progress: Progress, seconds: float = math.inf) -> T:
    """Run `work` on a thread, and pass its newest status to `progress` on this one at every tick.

    Once this call has ended, for any reason, the next report that `work` makes raises Cancelled.
    """
    outcome: Future[T] = Future()
    abandoned = threading.Event()
    newest: tuple[str, float | None] = ("waiting", None)

    def report(status: str, share: float | None) -> None:
        nonlocal newest
        if abandoned.is_set():
            raise Cancelled("the request was abandoned")
        newest = status, share

    def run() -> None:
        try:
            outcome.set_result(work(report))
        except BaseException as error:
            outcome.set_exception(error)

    deadline = time.monotonic() + seconds
    progress(*newest)
    worker = threading.Thread(target=run, name="nbsolve-model", daemon=True)
    try:
        worker.start()
        while True:
            worker.join(TICK)
            if outcome.done():
                return outcome.result()
            if time.monotonic() > deadline:
                raise ModelError(f"the model did not finish its reply within {seconds:.3g} s")
            progress(*newest)
    finally:
        abandoned.set()
        if worker.is_alive():
            worker.join(_GRACE)
