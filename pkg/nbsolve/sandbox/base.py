"""What all back ends share. Each adds only the way it confines a command."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

from nbsolve.errors import SandboxError
from nbsolve.sandbox.environment import prepare_environment
from nbsolve.sandbox.policy import Policy
from nbsolve.sandbox.process import Completed, LocalProcess, Process
from nbsolve.sandbox.rules import Rules

Argv = Sequence[str | os.PathLike[str]]
# A shell finds the program from inside, so a missing one is status 127 under every back end.
_LAUNCH = ("/bin/sh", "-c", 'exec "$@"', "sandbox") if os.name == "posix" else ()
_NO_ENV: Mapping[str, str] = MappingProxyType({})


class Sandbox(ABC):
    name: str
    gaps: tuple[str, ...] = ()
    """The guarantees that do not hold here, in users' words."""
    gpu_gaps: tuple[str, ...] = ("Code can use all of any GPU's memory, and talk to its driver.",)
    """Further ones, under a policy with a GPU."""
    foreign = False
    """Whether commands find an image's system and Python, and not this machine's."""
    remote = False
    """Whether they find copies of the files, so that no pipe or socket among them leads here."""

    def start(self, argv: Argv, policy: Policy, *, cwd: Path, env: Mapping[str, str] = _NO_ENV) -> Process:
        """Start a long-lived command. `env` adds to the allow-listed environment."""
        Rules.current().require(self.name, policy.network)
        if not argv:
            raise SandboxError("There is no command to run")
        if not policy.write.is_dir():
            raise SandboxError(f"The sandbox's writable folder {policy.write} does not exist")
        if not (cwd.is_dir() and policy.view.shows(cwd)):
            raise SandboxError(f"{cwd} is not a folder that the sandbox can read")
        command = [os.fspath(word) for word in argv]
        if any("\0" in word for word in (*command, *env, *env.values())):
            raise SandboxError("A command or its environment cannot hold a NUL character")
        orders = {
            "argv": [*_LAUNCH, *command],
            "env": {**prepare_environment(policy, self.foreign), **env},
            "cwd": str(cwd.resolve()),
            "write": str(policy.view.write),
            "memory": policy.memory,
            "file_size": policy.file_size,
        }
        return self._launch(orders, policy)

    def run(
        self,
        argv: Argv,
        policy: Policy,
        *,
        cwd: Path,
        env: Mapping[str, str] = _NO_ENV,
        seconds: float,
        tick: Callable[[], None] = lambda: None,
    ) -> Completed:
        """Run a command to its end. Whatever `tick` raises ends the tree and propagates."""
        with self.start(argv, policy, cwd=cwd, env=env) as process:
            return process.finish(seconds, tick)

    @abstractmethod
    def _launch(self, orders: dict[str, Any], policy: Policy) -> Process:
        """Have a warden carry out these orders under `policy`."""


class Unconfined(Sandbox):
    name = "none"
    gaps = (
        "Code can read, change and delete all of your files, keys included.",
        "Code can use the network.",
        "Code can read and stop your other programs, and leave its own running.",
    )

    def _launch(self, orders: dict[str, Any], policy: Policy) -> Process:
        return LocalProcess(orders)
