"""A real Dask scheduler on loopback, with each worker in a process of its own."""

import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import psutil


@contextmanager
def cluster(count):
    """Gives the scheduler's address and the workers' processes."""
    from distributed import Client, LocalCluster

    with ExitStack() as stack:
        place = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
        address = stack.enter_context(LocalCluster(n_workers=0, **place)).scheduler_address
        words = "--host 127.0.0.1 --nthreads 1 --no-nanny --no-dashboard --dashboard-address 127.0.0.1:0"
        workers = []
        for _ in range(count):
            argv = [sys.executable, "-m", "distributed.cli.dask_worker", address, *words.split()]
            workers.append(stack.enter_context(subprocess.Popen(argv, stderr=subprocess.DEVNULL)))
            stack.callback(workers[-1].kill)
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(count, timeout=120)
        yield address, workers


def eventually(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
