"""Landlock and seccomp, for containers that deny namespaces: what was not granted is denied."""

import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from nbsolve.errors import SandboxError
from nbsolve.sandbox import seccomp
from nbsolve.sandbox.base import Sandbox
from nbsolve.sandbox.credentials import is_secret_entry
from nbsolve.sandbox.policy import Policy
from nbsolve.sandbox.process import LocalProcess, Process
from nbsolve.sandbox.seccomp import ALLOW, ASK, DENY, MISSING, SKIP, UNSUPPORTED, Argument, Rule
from nbsolve.sandbox.view import View

# Access rights, from linux/landlock.h.
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_REMOVE_FILE, _MAKE_REGULAR, _TRUNCATE, _IOCTL_DEVICE = 1 << 5, 1 << 8, 1 << 14, 1 << 15
_RIGHTS_BY_ABI = {1: 13, 2: 14, 3: 15, 4: 15, 5: 16}
_TRUNCATE_ABI, _SCOPES_ABI = 3, 6
_SCOPES = 1 | 2  # abstract sockets and signals stay inside
_USE = _READ_FILE | _WRITE_FILE | _TRUNCATE
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
_SET_FLAGS_IOCTLS = (0x40086602, 0x401C5820)  # FS_IOC_SETFLAGS and FS_IOC_FSSETXATTR: chattr


class Landlock(Sandbox):
    name = "landlock"
    gpu_gaps = (*Sandbox.gpu_gaps, "With a GPU, code can change your other programs' settings in /proc.")

    def __init__(self, *, brokered: bool = True, newest_abi: int = _SCOPES_ABI) -> None:
        """Unless `brokered`, the warden is not asked about calls: some hosts have taken that channel."""
        from nbsolve.sandbox.warden.kernel import Kernel

        seccomp.assemble(())  # refuses an unknown processor
        try:
            self._abi = min(newest_abi, Kernel()("landlock_create_ruleset", None, 0, 1))
        except OSError as error:
            raise SandboxError("Landlock is not enabled in this kernel") from error
        self._brokered = brokered
        self.gaps = tuple(self._gaps())

    def _gaps(self) -> Iterator[str]:
        yield "Code can see the names and sizes of your other files, but not what is in them."
        yield "Code can see the command lines of your other programs, and slow those programs down."
        yield "Code can read and write files in the shared-memory folder, /dev/shm."
        if self._abi < _SCOPES_ABI:
            yield "Code can stop your other programs, and the sandbox's own time and memory limits."
        if not self._brokered:
            yield "Code can change the permissions and dates of your other files."

    def _launch(self, orders: dict[str, Any], policy: Policy) -> Process:
        handled = (1 << _RIGHTS_BY_ABI[min(self._abi, 5)]) - 1
        grants = [
            *_readable(policy.view),
            *((device, _USE) for device in _DEVICES),
            *((str(device), _USE | _IOCTL_DEVICE) for device in policy.devices),
            *([("/proc", _USE)] if policy.devices and _is_proc_harmless() else []),
            ("/proc", _READ_FILE | _READ_DIR),  # /proc/self differs for each process of the tree
            ("/dev/shm", _USE | _MAKE_REGULAR | _REMOVE_FILE),  # multiprocessing's locks live there
            (str(policy.view.write), handled),
        ]
        landlock = {
            "handled": handled,
            "scopes": _SCOPES if self._abi >= _SCOPES_ABI else 0,
            "grants": grants,
            "filter": seccomp.assemble(self._calls(policy)),
            "broker": {"write": str(policy.view.write), "network": policy.network}
            if self._brokered
            else None,
        }
        return LocalProcess(orders | {"landlock": landlock})

    def _calls(self, policy: Policy) -> Iterator[Rule]:
        """Close what Landlock leaves open."""
        yield from seccomp.ALWAYS
        # A datagram socket can send to any path with no connect, so only streams are allowed.
        stream = (Argument(0, socket.AF_UNIX), Argument(1, socket.SOCK_STREAM, 0xF))
        yield Rule("socketpair", ALLOW, stream)
        if self._brokered:
            yield Rule("socket", ALLOW, stream)
            if policy.devices:  # CUDA listens on one of these, which can only send where it is connected
                yield Rule("socket", ALLOW, (stream[0], Argument(1, socket.SOCK_SEQPACKET, 0xF)))
            yield Rule("connect chmod fchmod fchmodat fchmodat2 utimensat", ASK)
            yield Rule("utime utimes futimesat", DENY)
        if policy.network:
            yield from (Rule("socket", ALLOW, (Argument(0, f),)) for f in (socket.AF_INET, socket.AF_INET6))
        yield Rule("socket socketpair", DENY)

        yield Rule("chown fchown lchown fchownat", SKIP)  # tar and cp -p give up if these fail
        yield Rule("setxattr lsetxattr fsetxattr setxattrat file_setattr", UNSUPPORTED)
        yield Rule("removexattr lremovexattr fremovexattr removexattrat", UNSUPPORTED)
        yield from (Rule("ioctl", UNSUPPORTED, (Argument(1, request),)) for request in _SET_FLAGS_IOCTLS)
        yield Rule("shmget shmat shmctl semget semop semtimedop semctl", DENY)
        yield Rule("msgget msgsnd msgrcv msgctl mq_open mq_unlink", DENY)
        yield Rule("prlimit64", ALLOW, (Argument(0, 0),))
        yield Rule("prlimit64", DENY)
        if self._abi < _SCOPES_ABI:
            yield Rule("kill", DENY, (Argument(0, 0xFFFFFFFF),))  # -1: every process of the user's
        if self._abi < _TRUNCATE_ABI:
            yield Rule("truncate", DENY)
            yield Rule("openat2", MISSING)
            for call, flags in (("open", 1), ("openat", 2)):
                for unwritable in (os.O_RDONLY, os.O_ACCMODE):
                    yield Rule(
                        call, DENY, (Argument(flags, os.O_TRUNC | unwritable, os.O_TRUNC | os.O_ACCMODE),)
                    )


def _is_proc_harmless() -> bool:
    """CUDA names its threads by writing to /proc. Outside a container, root could set the kernel's options there."""
    return not os.access("/proc/sys/kernel/core_pattern", os.W_OK)


def _readable(view: View) -> Iterator[tuple[str, int]]:
    """Landlock can only allow, so a folder that holds something hidden is granted entry by entry."""
    ruled = {str(path) for path in view.rules}
    split = {str(above) for path, readable in view.rules.items() if not readable for above in path.parents}
    pending = [str(path) for path, readable in view.rules.items() if readable]
    while pending:
        path = pending.pop()
        if path not in split:
            yield path, _EXECUTE | _READ_FILE | _READ_DIR
            continue
        yield path, _READ_DIR
        folder = Path(path).name
        with suppress(OSError), os.scandir(path) as entries:
            for entry in entries:
                new_secret = entry.is_file(follow_symlinks=False) and is_secret_entry(folder, entry.name)
                if entry.path not in ruled and not new_secret:
                    pending.append(entry.path)
