"""E2B: each command has a virtual machine of its own, to which what was granted is uploaded."""

import os
import shlex
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from typing import Any

from nbsolve.errors import SandboxError
from nbsolve.installing import install_command
from nbsolve.sandbox.base import Sandbox
from nbsolve.sandbox.cargo import Cargo
from nbsolve.sandbox.environment import PROXIES
from nbsolve.sandbox.guests import BOOT, GuestProcess
from nbsolve.sandbox.policy import Policy
from nbsolve.sandbox.process import Process

KEY = "E2B_API_KEY"
LEASE_SECONDS = 120  # E2B ends a machine this long after it last heard from nbsolve
_TEMPLATE = "code-interpreter-v1"  # the SDK's own default has neither pytest nor IPython
_NOBODY = 65534
# It waits for nbsolve to die. Unless that happens, it never pays for the SDK.
_REAPER = "import sys; sys.stdin.read(); import e2b; e2b.Sandbox.kill(sys.argv[1], debug=False)"


class E2B(Sandbox):
    foreign = remote = True
    gaps = (
        "The workspace, the paths given to --read and the variables that a cell uses are uploaded to E2B.",
        "Files that git ignores stay here, so checks run without them unless --read names them.",
        "A key in an ordinary file or variable is blanked only if its form is well known.",
        "Code can change the machine's /tmp and use the template's services, which may give it root there.",
    )
    gpu_gaps = ("Your GPU cannot be used.",)

    def __init__(self, template: str = "") -> None:
        self.name, self._template = f"e2b:{template}" if template else "e2b", template or _TEMPLATE
        if not find_spec("e2b"):
            raise SandboxError(f"its SDK is not installed: run `{install_command('e2b')}`")
        if not os.environ.get(KEY, "").strip():
            raise SandboxError(f"{KEY} is not set")

    def _launch(self, orders: dict[str, Any], policy: Policy) -> Process:
        key = os.environ[KEY].strip()
        cargo = Cargo(policy, key)

        def censored(text: str) -> str:
            return os.fsdecode(cargo.censor(os.fsencode(text)))

        orders |= {
            "argv": list(map(censored, orders["argv"])),
            "env": {name: censored(value) for name, value in orders["env"].items() if name not in PROXIES},
            "private": str(policy.granted.write),
            "user": _NOBODY,
        }
        try:
            machine = _Machine(self._template, key, policy.network)
        except OSError as error:
            raise SandboxError(f"The sandbox could not start: {error}") from None
        return GuestProcess(machine, orders, cargo)


class _Machine:
    def __init__(self, template: str, key: str, network: bool) -> None:
        import e2b

        self._key, self._closed, self._closing = key, threading.Event(), threading.Lock()
        with self._translated(), ExitStack() as stack:
            dismissal = stack.enter_context(ExitStack())  # of the reaper, once the machine has been killed
            self._machine = e2b.Sandbox.create(
                template,
                timeout=LEASE_SECONDS,
                metadata={"started-by": "nbsolve"},
                allow_internet_access=network,
                network={"allow_public_traffic": False},
                lifecycle={"on_timeout": "kill"},
                api_key=key,
                debug=False,  # or a variable could have the SDK use a port of this machine
            )
            stack.callback(self._kill)
            reaper = subprocess.Popen(
                [sys.executable, "-P", "-c", _REAPER, self._machine.sandbox_id],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            dismissal.enter_context(reaper)
            dismissal.callback(reaper.kill)
            self._command = self._machine.commands.run(
                f"exec python3 -ISBc {shlex.quote(BOOT)}",
                background=True,
                user="root",  # to put the files at their own paths
                stdin=True,
                timeout=0,
                retain_output=False,
            )
            self._held = stack.pop_all()
        threading.Thread(target=self._renew, daemon=True).start()

    def send(self, data: bytes) -> None:
        try:
            with self._translated():
                self._command.send_stdin(data)
        except OSError:
            self.close()  # some of it may have come, so it cannot be sent again
            raise

    def __iter__(self) -> Iterator[bytes]:
        with self._translated():
            for stdout, stderr, _ in self._command:
                yield (stdout or stderr or "").encode()

    def close(self) -> None:
        self._closed.set()
        with self._closing:
            self._held.close()

    def _kill(self) -> None:
        with suppress(OSError), self._translated():  # its lease then runs out
            self._machine.kill()

    def _renew(self) -> None:
        while not self._closed.wait(LEASE_SECONDS / 4):
            with suppress(OSError), self._translated():
                self._machine.set_timeout(LEASE_SECONDS)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        """The SDK's errors have no common base, and may quote the key."""
        try:
            yield
        except Exception as error:
            said = " ".join(str(error).replace(self._key, "***").split())[:300]
            raise OSError(f"E2B: {said or type(error).__name__}") from None
