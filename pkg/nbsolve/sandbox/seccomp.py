"""System call filters: a few rules, assembled into classic BPF."""

import errno
import platform
import struct
from collections.abc import Iterable
from typing import NamedTuple

from nbsolve.errors import SandboxError
from nbsolve.sandbox.warden.syscalls import numbers

ALLOW, ASK, KILL = 0x7FFF0000, 0x7FC00000, 0x80000000
SKIP = 0x00050000  # succeed and do nothing; with an error number added, fail
DENY, MISSING, UNSUPPORTED = SKIP | errno.EACCES, SKIP | errno.ENOSYS, SKIP | errno.EOPNOTSUPP

_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_X32 = 0x40000000


class Argument(NamedTuple):
    """Holds when the low 32 bits of an argument, masked, equal `value`."""

    position: int
    value: int
    mask: int = 0xFFFFFFFF


class Rule(NamedTuple):
    calls: str
    action: int
    when: tuple[Argument, ...] = ()


ALWAYS = (
    Rule("add_key request_key keyctl", MISSING),  # the user's kernel keyrings outlive any namespace
    Rule("io_uring_setup", MISSING),  # its requests pass by this filter
    Rule("bpf perf_event_open syslog", DENY),
    Rule("socket", DENY, (Argument(0, 40),)),  # AF_VSOCK reaches a virtual machine's host from any namespace
)


def assemble(rules: Iterable[Rule]) -> bytes:
    """The first rule that matches decides, and a call that none matches is allowed."""
    machine = platform.machine()
    if machine not in _ARCHITECTURES or struct.calcsize("P") != 8:
        raise SandboxError(f"there is no system call filter for {machine}")
    known = numbers(machine)
    # Another calling convention numbers the calls differently, and would slip through.
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE_AT),
        (_IF_EQUAL, 1, 0, _ARCHITECTURES[machine]),
        (_RETURN, 0, 0, KILL),
        (_LOAD, 0, 0, _NUMBER_AT),
        (_IF_AT_LEAST, 0, 1, _X32),
        (_RETURN, 0, 0, MISSING),
    ]
    for rule in rules:
        for call in rule.calls.split():
            if (number := known[call]) is None:
                continue
            block = [(_RETURN, 0, 0, rule.action)]
            for position, value, mask in rule.when:
                load = (_LOAD, 0, 0, _ARGUMENTS_AT + 8 * position)
                block = [load, (_AND, 0, 0, mask), (_IF_EQUAL, 0, len(block), value), *block]
            program += [(_LOAD, 0, 0, _NUMBER_AT), (_IF_EQUAL, 0, len(block), number), *block]
    program.append((_RETURN, 0, 0, ALLOW))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)
