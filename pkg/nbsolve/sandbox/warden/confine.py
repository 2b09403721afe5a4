"""Locks the calling process, and all that it starts, with Landlock and seccomp."""

import ctypes
import os
import stat
import struct

from .kernel import Kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SET_PDEATHSIG, _SET_NO_NEW_PRIVS, _SIGKILL = 1, 38, 9
_CAPABILITY_VERSION_3 = 0x20080522
_FILE_RIGHTS = 0xC007  # execute, write, read, truncate, ioctl: the others are for folders only
_PATH_BENEATH, _SET_MODE_FILTER, _NEW_LISTENER = 1, 1, 8


def confine(kernel: Kernel, orders: "dict[str, Any]") -> int:
    """Apply `handled`, `scopes`, `grants` and `filter`. With a `broker`, return its listener."""
    ruleset = kernel(
        "landlock_create_ruleset", struct.pack("QQQ", orders["handled"], 0, orders["scopes"]), 24
    )
    for path, rights in orders["grants"]:
        try:
            # A rule on a link itself grants nothing: what it points to must have a rule of its own.
            target = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            continue
        if not stat.S_ISDIR(os.fstat(target).st_mode):
            rights &= _FILE_RIGHTS
        if rights := rights & orders["handled"]:
            kernel("landlock_add_rule", ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, target))
        os.close(target)

    kernel("prctl", _SET_NO_NEW_PRIVS, 1)  # this also keeps root from regaining its capabilities at exec
    kernel("capset", struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24))
    kernel("prctl", _SET_PDEATHSIG, _SIGKILL)
    kernel("landlock_restrict_self", ruleset)
    program = ctypes.create_string_buffer(orders["filter"])
    header = struct.pack("HP", len(orders["filter"]) // 8, ctypes.addressof(program))
    return kernel("seccomp", _SET_MODE_FILTER, _NEW_LISTENER if orders["broker"] else 0, header)
