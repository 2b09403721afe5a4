"""Keeps the caller responsive, and in charge, while slow work blocks."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from nbsolve.errors import Cancelled, ModelError
from nbsolve.models.protocol import Progress

T = TypeVar("T")
TICK = 0.1
GRACE = 2  # seconds for abandoned work to clean up


def watch(work: Callable[[Progress], T], progress: Progress, seconds: float = math.inf) -> T:
    """Run `work` on a thread, and pass its newest status to `progress` on this one at every tick.

    Once this call has ended, for any reason, the next report that `work` makes raises Cancelled.
    """
    abandoned = threading.Event()
    newest: tuple[str, float | None] = ("waiting", None)

    def report(status: str, share: float | None) -> None:
        nonlocal newest
        if abandoned.is_set():
            raise Cancelled("the request was abandoned")
        newest = status, share

    progress(*newest)
    # Python waits for this thread on exit, where a daemon could be torn down inside native code.
    worker = ThreadPoolExecutor(1, "nbsolve-model")
    outcome = worker.submit(work, report)
    try:
        worker.shutdown(wait=False)
        return attend(outcome, lambda: progress(*newest), seconds)
    finally:
        abandoned.set()
        wait([outcome], GRACE)


def attend(outcome: Future[T], tick: Callable[[], None], seconds: float) -> T:
    """Wait for a model's work, and call `tick` meanwhile."""
    deadline = time.monotonic() + seconds
    while not wait([outcome], TICK).done:
        if time.monotonic() > deadline:
            raise ModelError(f"the model did not finish its reply within {seconds:.3g} s")
        tick()
    return outcome.result()
