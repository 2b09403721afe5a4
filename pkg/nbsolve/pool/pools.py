"""Where jobs run: threads here, or Dask's workers. Either only waits for the job's own process."""

import secrets
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from importlib.util import find_spec
from typing import TypeVar

from nbsolve.errors import NbsolveError, UsageError
from nbsolve.events import Json
from nbsolve.installing import install_command
from nbsolve.pool.job import Job, run

Submit = Callable[[Job], "Future[Json]"]
Key = TypeVar("Key")

MAX_WORKERS = 256
_TICK_SECONDS, _CONNECT_SECONDS = 0.25, 10


def open_pool(workers: int | None = None, scheduler: str | None = None) -> AbstractContextManager[Submit]:
    """Leaving the block stops whatever has not ended."""
    validate_pool(workers, scheduler)
    return _cluster(scheduler) if scheduler else _local(workers or 1)


def validate_pool(workers: int | None, scheduler: str | None) -> None:
    if scheduler and workers is not None:
        raise UsageError("A cluster has its own workers: give --workers or --scheduler, not both.")
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise UsageError(f"--workers is from 1 to {MAX_WORKERS}, not {workers}.")
    if scheduler and not find_spec("distributed"):
        raise UsageError(f"--scheduler needs Dask: run `{install_command('dask')}`.")


def as_they_end(
    futures: Mapping["Future[Json]", Key], tick: Callable[[], None]
) -> Iterator[tuple[Key, Json]]:
    """Each job's key and outcome, once."""
    pending = set(futures)
    while pending:
        tick()
        ended, pending = wait(pending, _TICK_SECONDS, FIRST_COMPLETED)
        for future in ended:
            yield futures[future], _outcome(future)


def _outcome(future: "Future[Json]") -> Json:
    if future.cancelled():
        raise NbsolveError("The scheduler was lost, or it cancelled the work.")
    if error := future.exception():  # such as a worker without nbsolve, or a job whose workers all died
        return {"error": f"{type(error).__name__}: {error}".splitlines()[0]}
    return future.result()


@contextmanager
def _local(workers: int) -> Iterator[Submit]:
    threads, stopped = ThreadPoolExecutor(workers), threading.Event()
    try:
        yield lambda job: threads.submit(run, job, stopped.is_set)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        stopped.set()
        threads.shutdown()


@contextmanager
def _cluster(address: str) -> Iterator[Submit]:
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(f"No Dask scheduler answers at {address}: {error}".splitlines()[0]) from None

    def submit(job: Job) -> "Future[Json]":
        key = f"nbsolve-{secrets.token_hex(8)}"  # by its own keys, Dask would give two repeats one result
        future: Future[Json] = client.get_executor().submit(_on_worker, job, key, key=key)
        return future

    with client:
        yield submit


def _on_worker(job: Job, key: str) -> Json:
    """Dask does not stop a task that is cancelled, or whose client has gone: it only marks it."""
    from distributed import get_worker

    task = get_worker().state.tasks[key]
    return run(job, lambda: task.state == "cancelled")
