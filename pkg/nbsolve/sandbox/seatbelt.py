"""macOS's sandbox-exec. In its profiles, the last rule that matches decides."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nbsolve.sandbox.base import Sandbox
from nbsolve.sandbox.policy import Policy
from nbsolve.sandbox.process import LocalProcess, Process

# sysctl is granted by name: kern.procargs2 would give away other programs' environments.
_BASE = """\
(version 1)
(deny default)
(allow process-fork process-exec)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name-prefix "sysctl.proc_") (sysctl-name-prefix "kern.sysv.") (sysctl-name-prefix "kern.proc.pid.")
  (sysctl-name "kern.argmax" "kern.boottime" "kern.hostname" "kern.maxfilesperproc" "kern.maxproc"
    "kern.ngroups" "kern.secure_kernel" "kern.usrstack64" "kern.version" "vm.loadavg"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow ipc-posix-sem ipc-posix-shm)
(allow system-socket (socket-domain AF_UNIX))
(allow file-read-metadata)
(allow file-read-data (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read-data file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))"""
_NETWORK = """\
(allow system-socket)
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.DNSConfiguration"
  "com.apple.SystemConfiguration.configd" "com.apple.networkd" "com.apple.trustd.agent"))"""
_READ = "file-read-data file-read-xattr file-map-executable"


class Seatbelt(Sandbox):
    name = "sandbox-exec"
    gaps = (
        "Code can see the names and sizes of your other files, but not what is in them.",
        "Code can read and write your other programs' named shared memory.",
        "A process that detaches itself can outlive the run and its limits, though it stays confined.",
    )

    def _launch(self, orders: dict[str, Any], policy: Policy) -> Process:
        return LocalProcess(
            orders | {"argv": ["/usr/bin/sandbox-exec", "-p", profile(policy), "--", *orders["argv"]]}
        )


def profile(policy: Policy) -> str:
    return "\n".join(_rules(policy))


def _rules(policy: Policy) -> Iterator[str]:
    yield _BASE
    for path, readable in policy.view.rules.items():
        yield f"({'allow' if readable else 'deny'} {_READ} {_under(path)})"
    private = _under(policy.view.write)
    yield f"(allow {_READ} file-write* {private})"
    yield f"(allow network-bind network-inbound (local unix-socket {private}))"
    yield f"(allow network-outbound (remote unix-socket {private}))"
    if policy.network:
        yield _NETWORK


def _under(path: Path) -> str:
    escaped = str(path).replace("\\", "\\\\").replace('"', '\\"')
    return f'(subpath "{escaped}")'
