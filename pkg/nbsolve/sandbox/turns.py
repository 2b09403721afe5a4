"""The queue of a user's runs on this machine: first come, first served, and one at a time on the GPU.

A run holds the lock of a ticket from when it arrives until it ends, so one that dies gives up its place.
"""

import platform
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import astuple, dataclass
from pathlib import Path

from nbsolve import places
from nbsolve.sandbox.locks import abandoned, lock_on
from nbsolve.sandbox.process import TICK_SECONDS
from nbsolve.sandbox.rules import VERSION, Rules
from nbsolve.sandbox.system import gpu_devices


@dataclass(frozen=True, order=True)
class _Ticket:
    number: int
    limit: int  # of runs at once, or 0. A run that no server started has none
    gpu: int

    @property
    def name(self) -> str:
        return "-".join(map(str, astuple(self))) + ".ticket"


@contextmanager
def turn(gpu: bool, waiting: Callable[[str], None]) -> Iterator[None]:
    """Wait until this run may go. Meanwhile `waiting` is told why, again and again, and may raise to give up."""
    limit, gpu = Rules.current().max_runs or 0, gpu and bool(gpu_devices())
    with ExitStack() as held:
        with _queue() as queue:
            ticket = _Ticket(max(queue).number + 1 if queue else 0, limit, int(gpu))
            held.enter_context(lock_on(_folder() / ticket.name))
        while reason := _waits([*queue, ticket])[-1]:
            waiting(reason)
            time.sleep(TICK_SECONDS)
            with _queue() as everyone:
                queue = [other for other in everyone if other < ticket]
        yield


def census() -> dict[str, int]:
    with _queue() as queue:
        running = [ticket for ticket, reason in zip(queue, _waits(queue), strict=True) if not reason]
    return {
        "running": len(running),
        "waiting": len(queue) - len(running),
        "on_gpu": sum(ticket.gpu for ticket in running),
    }


def _waits(queue: list[_Ticket]) -> list[str]:
    """For each ticket, why it waits, or nothing if it runs. Waiting for the GPU holds up no other run."""
    reasons: list[str] = []
    for ahead, ticket in enumerate(queue):
        if ticket.gpu and (rivals := sum(other.gpu for other in queue[:ahead])):
            reasons.append(f"Waiting for the GPU, with {rivals} ahead")
        elif 0 < ticket.limit <= reasons.count(""):
            reasons.append(f"Waiting for a turn, with {ahead} ahead: this server runs {ticket.limit} at once")
        else:
            reasons.append("")
    return reasons


@contextmanager
def _queue() -> Iterator[list[_Ticket]]:
    """The live tickets in order. Nobody joins during the block."""
    folder, live = _folder(), []
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with lock_on(folder / "queue.lock"):
        for path in list(folder.glob("*.ticket")):
            with abandoned(path) as is_over:
                pass
            if is_over:
                with suppress(OSError):
                    path.unlink()
            else:
                live.append(_Ticket(*map(int, path.stem.split("-"))))
        yield sorted(live)


def _folder() -> Path:
    """Several machines may share one home folder."""
    return places.home() / f"queue-{VERSION}" / platform.node()
