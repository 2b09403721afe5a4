"""Extracts facts on all cores.

Workers are new interpreters. `multiprocessing` would either fork a kernel, or run the user's script again.
"""

import json
import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from queue import SimpleQueue
from typing import IO, NamedTuple, cast

from nbsolve.errors import NbsolveError
from nbsolve.index.extraction import Document, Unreadable, decode, document, unreadable
from nbsolve.shadows import library_path

BYTES_PER_WORKER = 1_000_000  # for less, starting one costs more than it saves
_START = "import sys; sys.path += sys.argv[1:]; from nbsolve.index.workers import serve; serve()"

Batch = list[tuple[str, bytes, bytes | None]]  # path, key, and the content unless its key is known


class Row(NamedTuple):
    """A text's facts as they are stored."""

    length: int
    problem: str
    modules: str
    names: str
    facts: str
    terms: str

    @classmethod
    def of(cls, found: Document) -> "Row":
        modules = {
            taken.module + taken.name if taken.module.endswith(".") else taken.module
            for taken in found.facts.imports
        }
        facts = json.dumps(found.facts, separators=(",", ":"), check_circular=False)
        return cls(
            found.length, found.facts.problem, "\n".join(sorted(modules)), found.names, facts, found.terms
        )


Done = list[tuple[str, bytes, Row | None]]


def extract(batch: Batch) -> Done:
    return [(path, key, None if content is None else _row(path, content)) for path, key, content in batch]


def extract_all(batches: Iterable[Batch], size: int) -> Generator[Done, None, None]:
    """In order, and with only a few batches in memory. `size` is the number of bytes to expect."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    count = min(cores, size // BYTES_PER_WORKER)
    if count < 2:
        yield from map(extract, batches)
        return
    idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()
    with ThreadPoolExecutor(count) as threads, ExitStack() as stack:
        for _ in range(count):
            worker = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, *library_path()],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                process_group=0,  # an interrupt is for the parent, which ends them
            )
            stack.callback(_end, worker)
            idle.put(worker)
        running: deque[Future[Done]] = deque()
        for batch in batches:
            running.append(threads.submit(_ask, idle, batch))
            if len(running) > 4 * count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def serve() -> None:
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):  # the parent has ended
        while True:
            _send(extract(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)


def _ask(idle: "SimpleQueue[subprocess.Popen[bytes]]", batch: Batch) -> Done:
    worker = idle.get()
    try:
        _send(batch, cast(IO[bytes], worker.stdin))
        return cast(Done, pickle.load(cast(IO[bytes], worker.stdout)))
    except (OSError, EOFError, ValueError, pickle.UnpicklingError):
        raise NbsolveError(
            f"an indexing process ended while it read the files from {batch[0][0]} on"
        ) from None
    finally:
        idle.put(worker)


def _send(message: object, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _end(worker: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), worker:
        worker.kill()


def _row(path: str, content: bytes) -> Row:
    try:
        return Row.of(document(path, decode(path, content)))
    except Unreadable as reason:
        return Row.of(unreadable(str(reason)))
