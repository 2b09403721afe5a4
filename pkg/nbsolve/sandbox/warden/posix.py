"""Starts the command, and reaps its tree, on Linux and macOS."""

import _thread
import os
import resource
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

_SIGKILL, _SET_CHILD_SUBREAPER = 9, 36
_MFD_CLOEXEC = 1


def spawn(orders: "dict[str, Any]") -> int:
    if sys.platform == "linux":
        import ctypes

        # Orphans become our children instead of init's, so setsid and double forks stay in the tree.
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    if "landlock" in orders:
        return _spawn_confined(orders, orders["landlock"])
    return os.fork() or _become(orders, lambda: None)


def _spawn_confined(orders: "dict[str, Any]", landlock: "dict[str, Any]") -> int:
    from . import broker
    from .confine import confine
    from .kernel import Kernel

    kernel = Kernel()
    ours, theirs = broker.channel()

    def lock() -> None:
        listener = confine(kernel, landlock)
        if landlock["broker"]:
            broker.hand_over(theirs, listener)

    child = os.fork() or _become(orders, lock)
    theirs.close()
    if landlock["broker"]:
        _thread.start_new_thread(broker.serve, (ours, kernel), landlock["broker"])
    return child


def _become(orders: "dict[str, Any]", lock: "Callable[[], None]") -> "NoReturn":
    try:
        _limit(orders)
        for descriptor, content in orders.get("files", {}).items():
            from .kernel import Kernel  # conda's Pythons are built without os.memfd_create

            os.dup2(Kernel()("memfd_create", b"sandbox", _MFD_CLOEXEC), descriptor)
            os.pwrite(descriptor, content, 0)
        if "user" in orders:
            os.setgroups([])
            os.setgid(orders["user"])
            os.setuid(orders["user"])
        os.chdir(orders["cwd"])
        lock()
        os.execve(orders["argv"][0], orders["argv"], orders["env"])
    except BaseException as error:
        os.write(2, f"The sandbox could not start: {error}\n".encode(errors="replace"))
        os._exit(126)


def _limit(orders: "dict[str, Any]") -> None:
    import _signal  # type: ignore[import-not-found]  # `signal` brings enum, which doubles the start

    os.setsid()
    for number in (
        _signal.SIGPIPE,
        _signal.SIGXFSZ,
    ):  # Python ignores these, and a command would inherit that
        _signal.signal(number, _signal.SIG_DFL)
    for kind, limit in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_FSIZE, orders["file_size"])):
        ceiling = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (limit if ceiling == resource.RLIM_INFINITY else min(limit, ceiling),) * 2)
    if os.access("/proc/self/oom_score_adj", os.W_OK):  # if memory runs out first, spare the user's kernel
        os.write(os.open("/proc/self/oom_score_adj", os.O_WRONLY), b"1000")


def wait(child: int) -> int:
    """The command's exit status, as a shell gives it. Orphans are reaped meanwhile."""
    while (ended := os.wait())[0] != child:
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    return 128 - code if code < 0 else code


def end_tree(child: int) -> None:
    try:  # noqa: SIM105 (contextlib is a slow import)
        os.killpg(child, _SIGKILL)
    except OSError:
        pass
    try:
        while True:
            if not _reap_soon():
                from .tree import kill_descendants

                kill_descendants(os.getpid())
    except ChildProcessError:
        pass


def _reap_soon() -> bool:
    """Whether a child ends by itself in a moment, as bubblewrap's init does."""
    for _ in range(100):
        if os.waitpid(-1, os.WNOHANG)[0]:
            return True
        time.sleep(0.0005)
    return False
