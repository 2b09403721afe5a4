"""Finds the back ends that work here, by running a command in each."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial

from nbsolve.errors import SandboxError, UsageError
from nbsolve.phrases import last_line
from nbsolve.sandbox.base import Sandbox, Unconfined
from nbsolve.sandbox.bubblewrap import Bubblewrap
from nbsolve.sandbox.landlock import Landlock
from nbsolve.sandbox.policy import Policy
from nbsolve.sandbox.rules import Rules
from nbsolve.sandbox.scratch import scratch_folder
from nbsolve.sandbox.seatbelt import Seatbelt

# Best first: each back end's platform, and the ways to set it up.
_BACK_ENDS: dict[str, tuple[str, list[Callable[[], Sandbox]]]] = {
    "bubblewrap": ("linux", [Bubblewrap, partial(Bubblewrap, sized=False)]),
    "landlock": ("linux", [Landlock, partial(Landlock, brokered=False)]),
    "sandbox-exec": ("darwin", [Seatbelt]),
}
# Never chosen unless they are named. Each may be followed by a colon and an image or template.
_ON_REQUEST = ("podman", "docker", "e2b")
_IMAGE = re.compile(r"\w[\w.:/@-]*")
_PROBE = 'echo > inside && chmod +x inside && ! (read line < "$0") && { (echo > "$0") || :; }'


def detect(name: str | None = None) -> Sandbox:
    """The best sandbox that works here and that the admin allows, or the named one."""
    if name is None:
        return next((found for _, found in survey() if isinstance(found, Sandbox)), Unconfined())
    if name == Unconfined.name:
        return Unconfined()
    kind, colon, image = name.partition(":")
    if name not in _BACK_ENDS and not (kind in _ON_REQUEST and (not colon or _IMAGE.fullmatch(image))):
        choices = ", ".join([*_BACK_ENDS, "podman[:IMAGE]", "docker[:IMAGE]", "e2b[:TEMPLATE]"])
        raise UsageError(f"Unknown sandbox {name!r}: choose {choices} or none")
    Rules.current().require(name)
    if isinstance(found := _requested(kind, image) if kind in _ON_REQUEST else _probe(name), str):
        raise UsageError(f"The {name} sandbox does not work here: {found}")
    return found


def native(sandbox: Sandbox) -> Sandbox:
    """One in which this machine's programs run, nbsolve's own Python among them: if it can be, of the same kind."""
    if not sandbox.foreign:
        return sandbox
    kind = sandbox.name.partition(":")[0]
    found = detect(kind if kind != "e2b" and sys.platform == "linux" else None)
    if isinstance(found, Unconfined):
        raise UsageError(f"This needs a sandbox on this machine beside {sandbox.name}, and none works here.")
    return found


def survey() -> Iterator[tuple[str, Sandbox | str]]:
    """This system's back ends, best first: each one, or the reason why it cannot be used."""
    for name, (platform, _) in _BACK_ENDS.items():
        if platform == sys.platform:
            yield (
                name,
                _probe(name) if Rules.current().allows(name) else "the server's admin does not allow it",
            )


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


def _requested(kind: str, image: str) -> Sandbox | str:
    """A failure is not remembered, since the user may pull the image or set the key, and try again."""
    if os.name != "posix":
        return "on Windows it needs WSL 2"
    try:
        if kind != "e2b":
            return _container(kind, image)
        from nbsolve.sandbox.e2b import E2B

        return E2B(image)  # a test command would start a machine, which is charged for
    except SandboxError as error:
        return str(error)


@cache
def _container(engine: str, image: str) -> Sandbox:
    from nbsolve.sandbox.container import Container

    return _proven(Container(engine, image))


def _proven(sandbox: Sandbox) -> Sandbox:
    with scratch_folder() as folder:
        private, outside = folder / "private", folder / "outside"
        private.mkdir()
        outside.write_text("unreadable\n")
        policy = Policy(private, memory=1 << 30)
        done = sandbox.run(["/bin/sh", "-c", _PROBE, outside], policy, cwd=private, seconds=30)
        # A sandbox may have a temporary folder of its own at that path, where writing does no harm.
        if outside.read_text() != "unreadable\n":
            raise SandboxError("it let a test command change a file")
    if done.code != 0:
        raise SandboxError(last_line(done.output) or "it did not confine a test command")
    return sandbox
