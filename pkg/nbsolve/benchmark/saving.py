"""A run's folder. Each result is a file named by what it depends on, so none is half written or counted twice."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from nbsolve import places
from nbsolve.errors import UsageError
from nbsolve.events import Json
from nbsolve.places import located
from nbsolve.sandbox.locks import abandoned
from nbsolve.store import write_whole

REPORT = "report.json"


class Saved:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, name: str) -> Json | None:
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads((self.folder / name).read_bytes()))
        return None

    def put(self, name: str, content: Json | str) -> Path:
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        write_whole(path, (content if isinstance(content, str) else json.dumps(content, indent=1)).encode())
        return path


@contextmanager
def run_folder(out: str | os.PathLike[str] | None, suite: str, request: object) -> Iterator[Saved]:
    """With no `out`, the same request goes on with its unfinished run, or else starts a new one."""
    if out is None:
        stem = f"{as_name(suite)}-{digest_of(request)[:6]}"
        folders = (places.home() / "bench" / f"{stem}-{number}" for number in count(1))
        out = next(each for each in folders if not (Saved(each).get(REPORT) or {}).get("complete"))
    folder = located(out)
    if folder.is_file() or (any(folder.glob("[!.]*")) and not (folder / "trials").is_dir()):
        raise UsageError(f"--out {folder} holds other things than a run: name a new or empty folder.")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    (folder / "trials").mkdir(exist_ok=True)
    with abandoned(folder / ".lock") as is_free:
        if not is_free:
            raise UsageError(f"Another run is using {folder}.")
        yield Saved(folder)


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def as_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text)[:80]
