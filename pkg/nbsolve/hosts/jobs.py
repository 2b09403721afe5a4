"""A command at work: its events as they are logged, and the threads that keep a host free meanwhile."""

import threading
import time
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from nbsolve import places
from nbsolve.cli.options import execute
from nbsolve.cli.outcome import Front, Outcome
from nbsolve.errors import Cancelled
from nbsolve.events import Json, State, Watcher
from nbsolve.hosts.timeline import worded
from nbsolve.store import Session, Store
from nbsolve.views import printable


class Job:
    """`tell` is given each event that the command adds to a session, and `watch` what is going on now."""

    def __init__(
        self,
        arguments: Namespace,
        tell: Callable[[Json], object],
        watch: Watcher | None = None,
        name: str = "nbsolve",
    ) -> None:
        self.arguments, self._tell, self._watch, self._name = arguments, tell, watch, name
        self.session = ""  # once it has begun
        self.doing = ""
        self.is_stopped = False
        self._log: Session | None = None  # a reader of its own, since the writer's belongs to the run
        self._began, self._told = 0.0, 0
        self._lock = threading.Lock()  # candidates that are checked at once each report

    @property
    def runs_a_task(self) -> bool:
        return "events" in self.arguments

    def run(self) -> Outcome:
        self._go_on()
        self._began = time.time()
        outcome = execute(self.arguments, Front(self._name, self._hear))
        if outcome.result and self.runs_a_task:
            self._catch_up(outcome.result.state)
        return outcome

    def stop(self) -> None:
        """From any thread. A session that has begun ends as `cancelled`."""
        self.is_stopped = True

    def _go_on(self) -> None:
        if self.is_stopped:
            raise Cancelled("It was cancelled.")

    def _hear(self, state: State, doing: str, share: float | None) -> None:
        self.doing = printable(doing if share is None else f"{doing} {share:.0%}")
        if state.session:  # `inspect` has none
            self._catch_up(state)
        if self._watch:
            self._watch(state, doing, share)
        self._go_on()

    def _catch_up(self, state: State) -> None:
        with self._lock:
            if not self._log or self._log.id != state.session:
                self._log = Session(Store(places.home()).folder / state.session)
                self.session, self._told = state.session, 0
                events = self._log.events()[: self._log.state.events]
            else:
                events = self._log.follow() if state.events > self._told else []
            for index, event in enumerate(events, self._told):
                self._told = index + 1
                if event.time >= self._began:  # the others are an earlier run's
                    line = {"session": self.session, **worded(event, index), "data": event.data}
                    self._tell(line | {"diff": line["diff"] and self._log.blob(line["diff"]).decode()})


class Jobs:
    """Tasks take turns, since `last()` is one for the whole process. Any other command runs at once."""

    def __init__(self) -> None:
        self._tasks, self._others = ThreadPoolExecutor(1, "nbsolve-task"), ThreadPoolExecutor(8, "nbsolve")
        self._unfinished: set[Job] = set()

    def start(self, job: Job) -> Future[Outcome]:
        self._unfinished.add(job)
        future = (self._tasks if job.runs_a_task else self._others).submit(job.run)
        future.add_done_callback(lambda _: self._unfinished.discard(job))
        return future

    def wait(self) -> None:
        """For all that were started. No more can be."""
        self._tasks.shutdown()
        self._others.shutdown()

    def stop(self) -> None:
        for job in list(self._unfinished):
            job.stop()
        self.wait()
