"""Shows in a trace what the user's code does with queues, semaphores, events and pools."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import wraps
from queue import Queue
from threading import BoundedSemaphore, Event, Semaphore
from typing import Any
from unittest.mock import patch

from nbsolve.packs.framework.jobs.loading import is_own

_SIGNALS = (
    (Queue, ("put", "put_nowait"), "puts an item on a queue"),
    (Queue, ("get", "get_nowait"), "gets an item from a queue"),
    (Queue, ("task_done",), "marks an item done"),
    (Semaphore, ("acquire", "__enter__"), "takes a semaphore"),
    (Semaphore, ("release", "__exit__"), "lets go of a semaphore"),
    (BoundedSemaphore, ("release",), "lets go of a semaphore"),
    (Event, ("set",), "sets an event"),
    (Event, ("clear",), "clears an event"),
    (ThreadPoolExecutor, ("submit",), "submits a task"),
)


@contextmanager
def noting_signals(note: Callable[[str, str], None]) -> Iterator[None]:
    def noting(method: Callable[..., Any], text: str) -> Callable[..., Any]:
        @wraps(method)
        def noted(*arguments: Any, **keywords: Any) -> Any:
            result = method(*arguments, **keywords)
            refused = result is False and method.__name__ == "acquire"
            if not refused and is_own(sys._getframe(1).f_code.co_filename):
                note("signal", text)
            return result

        return noted

    with ExitStack() as stack:
        for owner, names, text in _SIGNALS:
            # A method with two names stays one, as it may be declared too.
            noted = {vars(owner)[name]: noting(vars(owner)[name], text) for name in names}
            for name in names:
                stack.enter_context(patch.object(owner, name, noted[vars(owner)[name]]))
        yield
