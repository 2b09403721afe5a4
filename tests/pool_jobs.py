"""Jobs for tests of the pool. A job's process imports them by name."""

import os
import subprocess
import sys
import time
from pathlib import Path

from nbsolve import places
from nbsolve.errors import UsageError
from nbsolve.pool import allow


def surroundings(folder):
    return {"files": os.listdir(folder), "home": str(places.home()), "lasting": str(places.lasting())}  # noqa: PTH208


def refuse(folder):
    raise UsageError("Not like that.")


def crash(folder):
    raise KeyError("oops")


def hang(folder, note, then=None):
    """Notes its own process and a child's, and never ends."""
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True)
    Path(f"{note}.new").write_text(f"{os.getpid()} {child.pid}")
    Path(f"{note}.new").rename(note)
    if then is not None:
        allow(folder, then)
    time.sleep(600)


def meet_on_gpus(folder, place, count):
    """Holds its GPU until that many jobs have begun. Two on one GPU would fail to make the same folder."""
    device = os.environ["CUDA_VISIBLE_DEVICES"]
    Path(place, device).mkdir()
    Path(place, f"job-{os.getpid()}").touch()
    while len(list(Path(place).glob("job-*"))) < count:
        time.sleep(0.02)
    Path(place, device).rmdir()
    return {"device": device}
