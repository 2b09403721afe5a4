"""Finds the back ends that work here, by running a command in each."""

import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from nbsolve.errors import SandboxError, UsageError
from nbsolve.sandbox.base import Sandbox, Unconfined
from nbsolve.sandbox.bubblewrap import Bubblewrap
from nbsolve.sandbox.landlock import Landlock
from nbsolve.sandbox.policy import Policy
from nbsolve.sandbox.seatbelt import Seatbelt

# Best first: each back end's platform, and the ways to set it up.
_BACK_ENDS: dict[str, tuple[str, list[Callable[[], Sandbox]]]] = {
    "bubblewrap": ("linux", [Bubblewrap, partial(Bubblewrap, sized=False)]),
    "landlock": ("linux", [Landlock, partial(Landlock, brokered=False)]),
    "sandbox-exec": ("darwin", [Seatbelt]),
}
_PROBE = 'echo > inside && chmod +x inside && ! (read line < "$0") && ! (echo > "$0")'


def detect(name: str | None = None) -> Sandbox:
    """The best sandbox that works here, or the named one."""
    if name is None:
        return next((found for found in map(_probe, _BACK_ENDS) if isinstance(found, Sandbox)), Unconfined())
    if name == Unconfined.name:
        return Unconfined()
    if name not in _BACK_ENDS:
        raise UsageError(f"Unknown sandbox {name!r}: choose {', '.join(_BACK_ENDS)} or none")
    if isinstance(found := _probe(name), str):
        raise UsageError(f"The {name} sandbox does not work here: {found}")
    return found


@cache
def _probe(name: str) -> Sandbox | str:
    """The back end, or the reason why it does not work."""
    platform, set_ups = _BACK_ENDS[name]
    reason = "it is for another operating system"
    for set_up in set_ups if sys.platform == platform else ():
        try:
            return _proven(set_up())
        except SandboxError as error:
            reason = str(error)
    return reason


def _proven(sandbox: Sandbox) -> Sandbox:
    with tempfile.TemporaryDirectory(prefix="nbsolve-") as folder:
        private, outside = Path(folder, "private"), Path(folder, "outside")
        private.mkdir()
        outside.write_text("unreadable\n")
        policy = Policy(private, memory=1 << 30)
        done = sandbox.run(["/bin/sh", "-c", _PROBE, outside], policy, cwd=private, seconds=30)
    if done.code != 0:
        raise SandboxError(done.output.strip().rpartition("\n")[2] or "it did not confine a test command")
    return sandbox
