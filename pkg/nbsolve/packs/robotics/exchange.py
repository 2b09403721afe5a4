"""Runs the user's code and the simulator at once, each in its own sandbox, with a pipe each way between them."""

import os
import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from nbsolve.packs import Edits, Json, Trial, Trials

_CALLER, _SIMULATOR = f"{__package__}.caller", f"{__package__}.simulator.job"
_GRACE_SECONDS = 30  # to judge what happened before the user's code ran out of time


def exchange(trials: Trials, edits: Edits, seconds: float, code: Json, order: Json) -> tuple[Trial, Trial]:
    """The trials of the user's `code`, and of the simulator that carries out `order`."""
    oracle = trials.oracle
    with ThreadPoolExecutor(1) as thread, _pipes(trials.policy.write, oracle.policy.write) as pipes:
        ours, theirs, release = pipes

        def simulate() -> Trial:
            try:  # the simulator stays, since a model with meshes takes long to compile
                if oracle.staying == _SIMULATOR:
                    return oracle.further(seconds + _GRACE_SECONDS, **order, **theirs)
                return oracle.job(_SIMULATOR, {}, seconds + _GRACE_SECONDS, stay=True, **order, **theirs)
            finally:
                release()

        simulating = thread.submit(simulate)
        try:
            called = trials.job(_CALLER, edits, seconds, **code, **ours)
        finally:
            release()
        return called, simulating.result()


@contextmanager
def _pipes(one: Path, other: Path) -> Iterator[tuple[Json, Json, Callable[[], None]]]:
    """Each sandbox writes only its own folder, so each pipe has a name in both.

    Until they are released, a side that is ready waits for the other. After that it finds the line dead.
    """
    down, up = (f".pipe-{secrets.token_hex(8)}" for _ in range(2))
    with ExitStack() as stack:
        held = []
        for name in (down, up):
            os.mkfifo(other / name, 0o600)
            stack.callback((other / name).unlink, missing_ok=True)
            held.append(stack.enter_context((other / name).open("r+b", buffering=0)))
            os.link(other / name, one / name)
            stack.callback((one / name).unlink, missing_ok=True)

        def release() -> None:
            for file in held:
                file.close()

        yield (
            {"incoming": str(one / down), "outgoing": str(one / up)},
            {"incoming": str(other / up), "outgoing": str(other / down)},
            release,
        )
