"""Problems whose project is in a container image."""

import shutil
from pathlib import Path

from nbsolve.benchmark.problem import output_of

ENGINES = ("docker", "podman")
_PROJECT = "/testbed"


def copy_out(image: str, root: Path, engine: str | None) -> str:
    """Copies the project, with whatever was built in it, and gives the sandbox to run it in. Nothing is pulled."""
    engine = engine or next(filter(shutil.which, ENGINES), ENGINES[0])
    container = output_of(engine, "create", "--pull=never", "--network=none", "--", image, "true")
    try:
        output_of(engine, "cp", f"{container}:{_PROJECT}/.", root)
    finally:
        output_of(engine, "rm", "--volumes", container)
    shutil.rmtree(root / ".git", ignore_errors=True)  # its history may hold the fix
    return f"{engine}:{image}"
