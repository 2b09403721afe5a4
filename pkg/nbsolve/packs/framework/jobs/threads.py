"""Runs real threads one at a time, in an order that is chosen for them, on a clock that jumps."""

from __future__ import annotations

import _thread
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import thread as pools
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import count
from types import FrameType
from typing import Any
from unittest.mock import patch

from nbsolve.packs.framework.jobs.loading import is_own, root
from nbsolve.packs.framework.ledger import ENDLESS, MAX_TURNS

_FAIR_TURNS = 100
_ACTIVE: dict[int, threading.Thread] = vars(threading)["_active"]


class Halt(BaseException):
    """Unwinds each thread once a run has been judged."""


def _held() -> _thread.LockType:
    lock = _thread.allocate_lock()
    lock.acquire()
    return lock


@dataclass(eq=False)
class Actor:
    name: str
    daemon: bool = False
    done: bool = False
    ready: Callable[[], bool] = lambda: True
    deadline: float | None = None
    asleep: bool = False
    waiting: Callable[[], str] = str
    turn: _thread.LockType = field(default_factory=_held)  # released to let it go on
    gone: _thread.LockType = field(default_factory=_held)


def place() -> str:
    """The user's line that is running."""
    frame: FrameType | None = sys._getframe()
    while frame and not is_own(frame.f_code.co_filename):
        frame = frame.f_back
    return f"{frame.f_code.co_filename.removeprefix(root())}:{frame.f_lineno}" if frame else ""


class Scheduler:
    """`choose` is given the cost of each option, in preemptions, and says which to take."""

    def __init__(
        self,
        choose: Callable[[Sequence[int]], int],
        note: Callable[..., None],
        on_error: Callable[[BaseException], None],
    ) -> None:
        self.note, self.halted = note, False
        self.tracer: Callable[..., Any] | None = None  # for `sys.settrace` in each thread
        self.lock_numbers = count(1)
        self.hasty = False  # whether a time-out may fire while another thread can go on
        self.could_time_out = False
        self._choose, self._on_error = choose, on_error
        self._actors: list[Actor] = []
        self._threads: dict[threading.Thread, Actor] = {}
        self._elapsed, self._turns, self._since = 0.0, 0, 0
        self._local, self._ended = threading.local(), _held()

    @property
    def me(self) -> Actor:
        actor: Actor = getattr(self._local, "actor", None) or self._actors[0]
        return actor

    @property
    def is_threaded(self) -> bool:
        return len(self._actors) > 1

    def run(self, main: Callable[[], object]) -> None:
        """Returns once all but the daemons have ended, or none can go on."""

        def program() -> None:
            _ACTIVE[_thread.get_ident()] = (
                threading.main_thread()
            )  # or the threads that it starts are daemons
            try:
                main()
            finally:
                vars(pools)["_python_exit"]()

        with self._patched():
            self._spawn(Actor("main"), program).turn.release()
            self._ended.acquire()
            for actor in self._actors:
                if not actor.done:
                    actor.turn.release()
                actor.gone.acquire(timeout=1)  # one that swallows Halt for ever is left behind

    def halt(self) -> None:
        if not self.halted:
            self.halted = True
            self._ended.release()
            if not self.me.done:
                self.me.turn.acquire()
        if not self.me.done:
            raise Halt

    def wait(
        self,
        ready: Callable[[], bool] = lambda: True,
        seconds: float | None = None,
        waiting: Callable[[], str] = str,
    ) -> bool:
        """A point at which another thread may run. False if the time ran out."""
        if self.halted:
            raise Halt
        me = self.me
        me.ready, me.waiting = ready, waiting
        me.deadline = None if seconds is None else self._elapsed + seconds
        self._switch(me)
        return ready()

    def _switch(self, me: Actor) -> None:
        alive = [actor for actor in self._actors if not actor.done]
        if all(actor.daemon for actor in alive):
            return self.halt()
        options = self._options(me, alive)
        self._turns += self.is_threaded or not me.ready()  # so that a long import is no endless loop
        if not options or self._turns > MAX_TURNS:
            for actor in alive:
                self.note("stuck", ENDLESS if options else actor.waiting(), actor=actor.name, place="")
            return self.halt()
        # Nothing bounds how long a thread may take, so a sleeper can wake before any of them.
        timed = [actor for actor in alive if actor.deadline is not None and actor not in (*options, me)]
        sleepers = [actor for actor in timed if actor.asleep or self.hasty]
        self.could_time_out |= sleepers != timed
        costs = [int(options[0] is me and actor is not me) for actor in options] + [1] * len(sleepers)
        chosen = [*options, *sleepers][self._choose(costs)]
        if not chosen.ready() and chosen.deadline is not None:
            self._elapsed = max(self._elapsed, chosen.deadline)
        if chosen is not me:
            self._since = self._turns
            chosen.turn.release()
            if not me.done:
                me.turn.acquire()
        return self.halt() if self.halted else None

    def _options(self, me: Actor, alive: Sequence[Actor]) -> list[Actor]:
        """Who can run, with the one that is running first. One that spins must let the others have a turn."""
        others = [
            actor for actor in alive if actor is not me and (actor.ready() or actor.deadline is not None)
        ]
        turn = others if others and self._turns - self._since > _FAIR_TURNS else alive
        options = [actor for actor in turn if actor.ready()]
        if not options:
            soonest = min((actor.deadline for actor in turn if actor.deadline is not None), default=None)
            options = [actor for actor in turn if soonest is not None and actor.deadline == soonest]
        return sorted(options, key=lambda actor: actor is not me)

    def _spawn(self, actor: Actor, body: Callable[[], object]) -> Actor:
        def live() -> None:
            self._local.actor = actor
            actor.turn.acquire()
            try:
                if not self.halted:
                    sys.settrace(self.tracer)
                    body()
            except BaseException as error:
                if not self.halted:
                    self._on_error(error)
            finally:
                sys.settrace(None)
                actor.done = True
                if not self.halted:
                    self._switch(actor)
                _ACTIVE.pop(_thread.get_ident(), None)
                actor.gone.release()

        self._actors.append(actor)
        _thread.start_new_thread(live, ())
        return actor

    def _start(self, thread: threading.Thread) -> None:
        if self.halted:
            raise Halt
        if thread in self._threads:
            raise RuntimeError("threads can only be started once")

        def body() -> None:
            vars(thread)["_ident"] = _thread.get_ident()
            _ACTIVE[_thread.get_ident()] = thread
            thread.run()

        self._threads[thread] = self._spawn(Actor(f"thread {len(self._actors)}", thread.daemon), body)

    def _join(self, thread: threading.Thread, timeout: float | None = None) -> None:
        if thread not in self._threads:
            raise RuntimeError("cannot join thread before it is started")
        other, at = self._threads[thread], place()
        self.wait(lambda: other.done, timeout, lambda: f"waits at {at} for {other.name} to end")

    def sleep(self, seconds: float) -> None:
        self.me.asleep = True
        self.wait(lambda: False, seconds)
        self.me.asleep = False

    @contextmanager
    def _patched(self) -> Iterator[None]:
        """The standard library builds conditions, semaphores, events, barriers, queues and pools on these."""
        global _current
        began, epoch = time.monotonic(), time.time()

        def now() -> float:
            self._elapsed += 1e-6
            return began + self._elapsed

        changes: dict[object, dict[str, Any]] = {
            threading: {"Lock": Lock, "_allocate_lock": Lock, "_CRLock": None, "_time": now},
            threading.Thread: {
                "start": lambda thread: self._start(thread),
                "join": lambda thread, timeout=None: self._join(thread, timeout),
                "is_alive": lambda thread: (
                    self.wait() and thread in self._threads and not self._threads[thread].done
                ),
            },
            pools: {"_global_shutdown_lock": Lock(), "_shutdown": False, "_threads_queues": {}},
            queue: {"time": now, "SimpleQueue": vars(queue)["_PySimpleQueue"]},
            time: {
                "sleep": _sleep,
                "monotonic": now,
                "perf_counter": now,
                "time": lambda: epoch + now() - began,
            },
        }
        with ExitStack() as stack:
            for owner, attributes in changes.items():
                stack.enter_context(patch.multiple(owner, **attributes))
            _current = self
            yield
            _current = None


_current: Scheduler | None = None  # a library keeps its locks, and `sleep`, past the run that imported it


def _sleep(seconds: float) -> None:
    if _current:
        _current.sleep(seconds)


class Lock:
    def __init__(self) -> None:
        self._holder: Actor | None = None
        self._scheduler = _current
        # The standard library's inner locks are of no interest, but for the one behind an RLock.
        maker = sys._getframe(1)
        if type(maker.f_locals.get("self")).__name__ == "_RLock":
            maker = sys._getframe(3)
        own = is_own(maker.f_code.co_filename)
        self._name = f"lock #{next(_current.lock_numbers)}" if _current and own else ""

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if not (scheduler := _current):
            return True
        at = place()
        if blocking:
            scheduler.wait(
                lambda: not self.locked(), timeout if timeout >= 0 else None, lambda: self._awaited(at)
            )
        elif self._name:
            scheduler.wait()
        if self.locked():
            return False
        self._holder, self._scheduler = scheduler.me, scheduler
        if self._name:
            scheduler.note("lock", f"takes {self._name}")
        return True

    def release(self) -> None:
        if _current and not _current.halted and not self.locked():
            raise RuntimeError("release unlocked lock")
        self._holder = None
        if _current and self._name:
            _current.note("unlock", f"lets go of {self._name}")

    def locked(self) -> bool:
        return bool(self._holder) and self._scheduler is _current

    def _at_fork_reinit(self) -> None:
        self._holder = None

    def _awaited(self, at: str) -> str:
        if self._name and self._holder:
            ended = " has ended and" if self._holder.done else ""
            return f"waits at {at} for {self._name}, which {self._holder.name}{ended} holds"
        return f"waits{f' at {at}' if at else ''} for a signal that no thread can send"

    __enter__ = acquire

    def __exit__(self, *_: object) -> None:
        self.release()
