"""The warden's life: start the command, watch it, and leave nothing behind."""

import _thread
import marshal
import os
import sys
import time

from .disk import Disk

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from typing import Any

WATCH_SECONDS = 0.1


def main() -> None:
    orders = marshal.loads(_read(int.from_bytes(_read(8))))
    disk, reporting = Disk(orders["write"]), _thread.allocate_lock()
    if sys.platform == "win32":
        import subprocess

        from .tree import kill_descendants

        _thread.start_new_thread(_watch, (orders, disk, reporting))
        code = subprocess.call(orders["argv"], env=orders["env"], cwd=orders["cwd"])
        kill_descendants(os.getpid())
    else:
        from .posix import end_tree, spawn, wait

        child = spawn(orders)
        _thread.start_new_thread(_watch, (orders, disk, reporting))
        code = wait(child)
        end_tree(child)
    with reporting:
        os._exit(code)


def _read(size: int) -> bytes:
    """Unbuffered, since what follows belongs to the command."""
    data = b""
    while len(data) < size:
        data += os.read(0, size - len(data)) or sys.exit(1)
    return data


def _watch(orders: "dict[str, Any]", disk: Disk, reporting: _thread.LockType) -> None:
    time.sleep(WATCH_SECONDS)  # a short command never pays for psutil
    import psutil

    from .tree import kill_descendants, watch

    notice = ""
    try:
        parent = psutil.Process(orders["parent"])
        notice = watch(
            orders["memory"],
            disk,
            lambda: parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE,
            WATCH_SECONDS,
        )
    except psutil.NoSuchProcess:
        pass
    finally:
        with reporting:
            kill_descendants(os.getpid())
            os.write(2, notice.encode())
