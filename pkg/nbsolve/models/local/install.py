"""Where a converted model lives, and how it gets there whole or not at all."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nbsolve.errors import ModelError, UsageError
from nbsolve.models.protocol import Progress
from nbsolve.models.waiting import TICK

FORMAT = 1  # raise it when the converter's output changes
# Xet is off because only plain downloads report steady progress.
_ENVIRONMENT = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}


def locate(name: str, home: Path) -> tuple[str, Path]:
    """The model's source, a hub id or an absolute path, and the folder for its converted form."""
    identity: list[object] = [FORMAT]
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        source = name
    else:
        folder = Path(os.path.expanduser(name)).resolve()  # noqa: PTH111 (pathlib's raises for an unknown user)
        if not (folder / "config.json").is_file():
            raise UsageError(f"local:{name} is neither a hub id (OWNER/NAME) nor a folder with a config.json")
        source = str(folder)
        files = sorted(file for file in folder.iterdir() if file.is_file())
        identity += [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    digest = hashlib.sha256(repr([source, identity]).encode()).hexdigest()[:12]
    return source, home.absolute() / "models" / f"{Path(source).name}-{digest}"


def install(source: str, folder: Path, progress: Progress) -> None:
    """The folder appears by a rename, so one that exists is complete."""
    if folder.exists():
        return
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with locked(folder, progress):
            if folder.exists():
                return
            for leftover in folder.parent.glob(f"partial-{folder.name[-12:]}-*"):
                shutil.rmtree(leftover, ignore_errors=True)
            with tempfile.TemporaryDirectory(
                prefix=f"partial-{folder.name[-12:]}-", dir=folder.parent
            ) as work:
                _prepare(source, Path(work), progress).rename(folder)
    except OSError as error:
        raise ModelError(f"cannot store the model in {folder.parent}: {error.strerror}") from error


@contextmanager
def locked(folder: Path, progress: Progress) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(f"{folder}.lock")
    while not lock.is_locked:
        try:
            lock.acquire(timeout=TICK)
        except Timeout:
            progress("waiting for another process to prepare the model", None)
    try:
        yield
    finally:
        lock.release()


def _prepare(source: str, work: Path, progress: Progress) -> Path:
    """A child can be stopped in mid-download, and keeps its memory and settings out of the user's kernel."""
    target, log = work / "model", work / "log"
    target.mkdir()
    command = [sys.executable, "-P", "-m", f"{__package__}.prepare", source, str(target)]
    status, share = "preparing", None
    with log.open("wb") as output, log.open("rb") as news:
        child = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | _ENVIRONMENT)
        try:
            while child.poll() is None:
                for step in re.findall(rb'(?m)^\["\w+", [\w.-]+\]', news.read()):
                    status, share = json.loads(step)
                progress(status, share)
                time.sleep(TICK)
        finally:
            _stop(child)
    if child.returncode:
        last_words = log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
        reason = last_words if child.returncode == 1 else f"ended with code {child.returncode} while {status}"
        raise ModelError(f"cannot use local:{source}: {reason}")
    for file in target.iterdir():
        with file.open("r+b") as written:
            os.fsync(written.fileno())
    return target


def _stop(child: subprocess.Popen[bytes]) -> None:
    """Also remove its unfinished downloads, which the hub's client would never pick up again."""
    import psutil

    unfinished = []
    if child.poll() is None:
        with suppress(psutil.Error):
            files = psutil.Process(child.pid).open_files()
            unfinished = [Path(file.path) for file in files if file.path.endswith(".incomplete")]
        child.kill()
    child.wait()
    for file in unfinished:
        file.unlink(missing_ok=True)
