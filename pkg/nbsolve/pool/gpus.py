"""One GPU to a job. Dask does not share them out, and two jobs on one would spoil each other's times."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import quote

from nbsolve import places
from nbsolve.sandbox.locks import abandoned


@contextmanager
def one_gpu(wanted: bool, pause: Callable[[], None]) -> Iterator[dict[str, str]]:
    """Waits for a free one, and gives the variables that hide the rest."""
    if not (wanted and (devices := _devices())):
        yield {}
        return
    (folder := places.lasting() / "gpus").mkdir(parents=True, exist_ok=True)
    while True:
        for device in devices:
            with abandoned(folder / f"{quote(device, safe='')}.lock") as is_free:
                if is_free:
                    yield {"CUDA_VISIBLE_DEVICES": device}
                    return
        pause()


def _devices() -> list[str]:
    """By UUID, since under Slurm and Kubernetes every worker may know its own GPU as number 0."""
    if not (program := shutil.which("nvidia-smi")):
        return []
    query = [program, "--query-gpu=index,uuid", "--format=csv,noheader"]
    lines = subprocess.run(query, capture_output=True, text=True, check=False).stdout.splitlines()
    found = {number: uuid for number, _, uuid in (line.partition(", ") for line in lines) if uuid}
    names = map(str.strip, os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(found)).split(","))
    return [found.get(name, name) for name in names if name in found or name.startswith(("GPU-", "MIG-"))]
