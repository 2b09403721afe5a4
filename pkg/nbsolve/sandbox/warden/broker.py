"""Makes, on the command's behalf, the calls whose paths Landlock does not check.

chmod, utime and connecting to a unix socket are needed inside the private folder (by the linker, shutil
and multiprocessing) and harmful outside it, and seccomp cannot see paths. So seccomp hands them over.
Each target is opened once, then checked and used by that descriptor: it cannot be swapped in between.
"""

import _socket
import _thread
import ctypes
import errno
import os
import struct
import time

from .kernel import Kernel

# Requests of linux/seccomp.h.
_RECEIVE, _SEND, _IS_VALID, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_CONTINUE, _REPLACE = 1, 1
_NOTIFICATION = "QIIiIQ6Q"
_CWD, _NO_FOLLOW, _EMPTY_PATH = -100, 0x100, 0x1000
_MAX_PATH = 4096


def channel() -> tuple[_socket.socket, _socket.socket]:
    return _socket.socketpair()


def hand_over(end: _socket.socket, listener: int) -> None:
    end.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))])


def serve(end: _socket.socket, kernel: Kernel, write: str, network: bool) -> None:
    """Answer the listener that arrives on `end` for as long as the command lives."""
    for _, _, data in end.recvmsg(1, _socket.CMSG_SPACE(4))[1]:
        (listener,) = struct.unpack("i", data)
        while True:
            notification = ctypes.create_string_buffer(struct.calcsize(_NOTIFICATION))
            try:
                kernel("ioctl", listener, _RECEIVE, notification)
            except OSError:  # the caller was interrupted, or is gone
                time.sleep(0.001)
                continue
            # One thread each, since a connection may wait for its server.
            _thread.start_new_thread(_Call(kernel, listener, notification.raw, write, network).answer, ())


class _Call:
    def __init__(self, kernel: Kernel, listener: int, notification: bytes, write: str, network: bool) -> None:
        self._kernel, self._listener, self._write, self._network = kernel, listener, write, network
        self._id, pid, _, number, _, _, *self._arguments = struct.unpack(_NOTIFICATION, notification)
        self._name = next(name for name, known in kernel.numbers.items() if known == number)
        self._caller = b"/proc/%d/" % pid
        self._opened: list[int] = []

    def answer(self) -> None:
        flags, error = 0, 0
        try:
            flags = self._perform()
        except OSError as failure:
            error = failure.errno or errno.EACCES
        except (OverflowError, ValueError, struct.error):
            error = errno.EFAULT
        for descriptor in self._opened:
            os.close(descriptor)
        try:
            self._kernel("ioctl", self._listener, _SEND, struct.pack("QqiI", self._id, 0, -error, flags))
        except OSError:  # nobody waits for the answer any more
            return

    def _perform(self) -> int:
        first, second, third, fourth = self._arguments[:4]
        descriptor = ctypes.c_int(first).value
        match self._name:
            case "connect":
                return self._connect(descriptor, self._memory(second, min(third & 0xFFFFFFFF, 128)))
            case "utimensat":
                path, flags = (self._text(second), fourth) if second else (b"", _EMPTY_PATH)
                times = self._memory(third, 32).ljust(32) if third else None
                self._kernel("utimensat", _CWD, self._private(descriptor, path, flags), times)
                return 0
            case "chmod":
                target, mode = self._private(_CWD, self._text(first)), second
            case "fchmod":
                target, mode = self._private(descriptor, b"", _EMPTY_PATH), second
            case _:
                flags = fourth if self._name == "fchmodat2" else 0
                target, mode = self._private(descriptor, self._text(second), flags), third
        os.chmod(target, mode & 0o1777)
        return 0

    def _connect(self, descriptor: int, address: bytes) -> int:
        """Connect a new socket, and put it in the place of the caller's."""
        if struct.unpack_from("H", address)[0] != _socket.AF_UNIX:
            if self._network:
                return _CONTINUE
            raise PermissionError
        target = self._private(_CWD, address[2:].partition(b"\0")[0])
        status = os.read(self._open(self._caller + b"fdinfo/%d" % descriptor, os.O_RDONLY), 256).split()
        flags = int(status[status.index(b"flags:") + 1], 8)
        connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM | flags & os.O_NONBLOCK)
        try:
            connection.connect(target)
            order = struct.pack(
                "QIIII", self._id, _REPLACE, connection.fileno(), descriptor, flags & os.O_CLOEXEC
            )
            self._kernel("ioctl", self._listener, _ADD_DESCRIPTOR, order)
        finally:
            connection.close()
        return 0

    def _private(self, folder: int, path: bytes, flags: int = 0) -> bytes:
        """A fixed name for the file that the caller means, provided that it lies in the private folder."""
        start = self._caller + (b"cwd" if folder == _CWD else b"fd/%d" % folder)
        if path.startswith(b"/proc/self/"):
            path = self._caller + path.removeprefix(b"/proc/self/")
        elif path:
            path = os.path.join(start, path)
        elif flags & _EMPTY_PATH:
            path, flags = start, 0
        pinned = b"/proc/self/fd/%d" % self._open(
            path, os.O_PATH | (os.O_NOFOLLOW if flags & _NO_FOLLOW else 0)
        )
        if not (os.fsdecode(os.readlink(pinned)) + "/").startswith(self._write + "/"):
            raise PermissionError
        self._kernel(
            "ioctl", self._listener, _IS_VALID, struct.pack("Q", self._id)
        )  # the pid was still its own
        return pinned

    def _text(self, address: int) -> bytes:
        return self._memory(address, _MAX_PATH).partition(b"\0")[0]

    def _memory(self, address: int, size: int) -> bytes:
        return os.pread(self._open(self._caller + b"mem", os.O_RDONLY), size, address)

    def _open(self, path: bytes, flags: int) -> int:
        self._opened.append(os.open(path, flags))
        return self._opened[-1]
