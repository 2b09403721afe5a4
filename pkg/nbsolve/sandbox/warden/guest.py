"""The warden in a container or on another machine. It needs only Linux and Python 3.9.

It and nbsolve exchange lines of JSON, each a list that starts with its kind:

    from nbsolve    orders ORDERS, start, input DATA (none ends it), kill, sync, and `ferry`'s changes
    to nbsolve      ready, output DATA, synced, exit STATUS, and `ferry`'s changes

When its own input ends, nbsolve has gone, and so does the command. Files travel only if the orders name
a `private` folder; the command then runs as `user`, who may change nothing else of what was sent.
"""

import base64
import ctypes
import json
import os
import signal
import stat
import threading
import time
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NoReturn

from .disk import Disk
from .ferry import MAX_BYTES, Change, Ferry, TooMuch, listing
from .posix import end_tree, spawn, wait
from .tree import kill_descendants, stopped, watch

MARK = "\x1e"  # before each line to nbsolve, since an engine's own messages come the same way
_SET_DUMPABLE, _SET_NO_NEW_PRIVILEGES = 4, 38
_WATCH_SECONDS = 0.1


def main() -> NoReturn:
    # As a container's first process, this one then takes no signal from the command, and shows it nothing.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    for option, value in ((_SET_DUMPABLE, 0), (_SET_NO_NEW_PRIVILEGES, 1)):
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
    os.umask(0o022)
    _Guest().serve()


class _Guest:
    def __init__(self) -> None:
        self._requests, self._replies = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
        self._replying, self._ferrying = threading.Lock(), threading.Lock()
        self._input: SimpleQueue[bytes] = SimpleQueue()
        self._ferry = Ferry()  # of the private folder: nothing else goes back
        self._say("ready")
        self._orders = self._next()[1]

    def serve(self) -> NoReturn:
        while (request := self._next())[0] != "start":
            self._receive(request)
        child, stdin, stdout = self._spawn()
        for work, arguments in ((self._obey, ()), (self._watch, ()), (self._feed, (stdin,))):
            threading.Thread(target=work, args=arguments, daemon=True).start()
        forwarding = threading.Thread(target=self._forward, args=(stdout,))
        forwarding.start()
        code = wait(child)
        end_tree(child)
        forwarding.join()
        if "private" in self._orders and not self._send_files():
            code = 128 + signal.SIGKILL
        self._say("exit", code)
        os._exit(0)

    def _spawn(self) -> tuple[int, int, int]:
        (their_input, stdin), (stdout, their_output) = os.pipe(), os.pipe()
        if "user" in self._orders:  # or it could not open /dev/stdin and /dev/stderr
            for pipe in (stdin, stdout):
                os.fchown(pipe, self._orders["user"], -1)
        # An image says where its programs are. An engine may add a proxy's address, with its password.
        env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        for standard, pipe in enumerate((their_input, their_output, their_output)):
            os.dup2(pipe, standard)
        child = spawn({**self._orders, "env": {**env, **self._orders["env"]}})
        for standard in range(3):
            os.dup2(self._replies.fileno(), standard)
        os.close(their_input)
        os.close(their_output)
        return child, stdin, stdout

    def _next(self) -> Change:
        if not (line := self._requests.readline()).endswith(b"\n"):
            _leave()
        return list(json.loads(line))

    def _obey(self) -> None:
        try:
            while request := self._next():
                if request[0] == "input":
                    self._input.put(base64.b64decode(request[1]))
                elif request[0] == "kill":
                    kill_descendants(os.getpid())
                elif request[0] != "sync":
                    self._receive(request)
                elif self._send_files():
                    self._say("synced")
        except Exception as error:
            self._stop(stopped(str(error)))
            _leave()

    def _feed(self, stdin: int) -> None:
        """Apart from `_obey`, so that a command that does not read can still be killed. No data ends it."""
        with suppress(OSError), open(stdin, "wb") as pipe:
            while data := self._input.get():
                pipe.write(data)
                pipe.flush()

    def _forward(self, stdout: int) -> None:
        while data := os.read(stdout, 1 << 16):
            self._print(data)

    def _watch(self) -> None:
        disk = Disk(self._orders["write"])
        time.sleep(_WATCH_SECONDS)
        self._stop(watch(self._orders["memory"], disk, lambda: True, _WATCH_SECONDS))

    def _stop(self, notice: str) -> None:
        self._print(notice.encode(errors="replace"))
        kill_descendants(os.getpid())

    def _receive(self, change: Change) -> None:
        with self._ferrying:
            if Path(change[1]).is_relative_to(self._orders["private"]):
                self._ferry.apply(change, MAX_BYTES, self._give)
            else:
                Ferry().apply(change, MAX_BYTES, _show)

    def _give(self, path: str) -> None:
        os.lchown(path, self._orders["user"], self._orders["user"])
        if path == self._orders["private"]:
            _open_way(path)

    def _send_files(self) -> bool:
        try:
            with self._ferrying:
                for change in self._ferry.changes(listing([self._orders["private"]])):
                    self._say(*change)
        except TooMuch as error:
            self._stop(stopped(f"its files came to {error}"))
            return False
        return True

    def _print(self, data: bytes) -> None:
        self._say("output", base64.b64encode(data).decode())

    def _say(self, *reply: Any) -> None:
        try:
            with self._replying:
                self._replies.write(f"{MARK}{json.dumps(reply)}\n".encode())
                self._replies.flush()
        except OSError:
            _leave()


def _show(path: str) -> None:
    """Let everyone read it, and only its owner change it."""
    if not stat.S_ISLNK(mode := os.lstat(path).st_mode):
        os.chmod(path, 0o755 if mode & stat.S_IXUSR else 0o644)
    _open_way(path)


def _open_way(path: str) -> None:
    """The image may have closed a folder above, such as /root."""
    for folder in Path(path).parents:
        if not (mode := folder.stat().st_mode) & stat.S_IXOTH:
            folder.chmod(mode | stat.S_IXOTH)


def _leave() -> NoReturn:
    kill_descendants(os.getpid())
    os._exit(1)
