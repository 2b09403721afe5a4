"""Linux namespaces: what was not granted does not exist."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nbsolve.errors import SandboxError
from nbsolve.sandbox import seccomp
from nbsolve.sandbox.base import Sandbox
from nbsolve.sandbox.policy import Policy
from nbsolve.sandbox.process import LocalProcess, Process

_OWN = (Path("/dev"), Path("/proc"))
_OPTIONS_FD, _FILTER_FD = 100, 101


class Bubblewrap(Sandbox):
    name = "bubblewrap"

    def __init__(self, *, sized: bool = True) -> None:
        """Unless `sized`, /dev/shm is left unlimited: older versions of bwrap cannot limit it."""
        program = shutil.which("bwrap")
        if program is None:
            raise SandboxError("bwrap is not installed")
        self._program = str(Path(program).absolute())
        self._sized = sized
        self.gaps = () if sized else ("Files in /dev/shm do not count towards the memory limit.",)
        self._filter = seccomp.assemble(seccomp.ALWAYS)

    def _launch(self, orders: dict[str, Any], policy: Policy) -> Process:
        options = ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--seccomp", str(_FILTER_FD)]
        options += ["--share-net"] if policy.network else []
        options += [str(word) for mount in _mounts(policy, self._sized) for word in mount]
        options += ["--chdir", orders["cwd"]]
        # bwrap itself is not confined, so it must not run under the command's LD_PRELOAD.
        options += [word for pair in orders["env"].items() for word in ("--setenv", *pair)]
        confined = {
            "argv": [self._program, "--args", str(_OPTIONS_FD), "--", *orders["argv"]],
            "env": {},
            "files": {_OPTIONS_FD: os.fsencode("\0".join(options) + "\0"), _FILTER_FD: self._filter},
        }
        return LocalProcess(orders | confined)


def _mounts(policy: Policy, sized: bool) -> Iterator[tuple[object, ...]]:
    view = policy.view
    covers = [Path("/"), *_OWN]
    rules = dict(view.rules)
    if rules.pop(Path("/"), False):
        yield "--ro-bind", "/", "/"
    yield "--proc", "/proc", "--dev", "/dev"
    yield *(("--size", policy.memory) if sized else ()), "--tmpfs", "/dev/shm"
    for device in policy.devices:
        yield "--dev-bind", device, device  # any other bind mounts with devices off
    for path, readable in rules.items():
        if readable:
            yield "--ro-bind-try", path, path
        elif path in _OWN or not os.path.exists(path):  # noqa: PTH110 (Path's raises if access is denied)
            continue
        elif path.is_dir():
            yield "--tmpfs", path
            covers.append(path)
        else:
            yield "--ro-bind", os.devnull, path  # devices are off on this mount, so opening it is denied
    for link, target in view.links.items():
        yield "--symlink", target, link
    yield "--bind", view.write, view.write
    for cover in covers:
        yield "--remount-ro", cover
