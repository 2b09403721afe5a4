"""The files that a notebook writes. The user's checks must see these, and not what an older run left."""

import os
import re
import stat
from pathlib import Path

from nbsolve.packs import Trials
from nbsolve.workspace.mirror import signature

_MAX_BYTES = 200_000_000
# A check's command names the outputs that it judges too. Its code and its fixtures stay as the user has them.
_OF_THE_CHECKS = re.compile(
    r"(^|/)(tests?/|__snapshots__/|[^./]+$)|-info/|\.(pyc?|pth|sh|bash|toml|ini|cfg)$"
)

Stamps = dict[Path, tuple[int, ...]]


def stamps(trials: Trials) -> Stamps:
    """Of the plain files in the copy, if there is a check to show any to. No link is followed."""
    copy = trials.workspace.copy
    if not (trials.task.checks or trials.task.has_hidden) or copy.resolve() != copy:
        return {}
    paths = (Path(folder, name) for folder, _, names in os.walk(copy) for name in names)
    return {path: signature(status) for path in paths if stat.S_ISREG((status := path.lstat()).st_mode)}


def written_since(trials: Trials, before: Stamps) -> dict[str, bytes]:
    """By their names in the workspace. Past the limit a file is empty, since its old content would mislead."""
    if not before:
        return {}
    trials.leave()
    trials.close()  # nothing may change the copy while it is read
    workspace, room, files = trials.workspace, _MAX_BYTES, {}
    written = (path for path, stamp in stamps(trials).items() if stamp != before.get(path))
    for size, path in sorted((path.stat().st_size, path) for path in written):
        name, room = path.relative_to(workspace.copy).as_posix(), room - size
        if name not in workspace.judges or not _OF_THE_CHECKS.search(name):
            files[name] = path.read_bytes() if room >= 0 and os.access(path, os.R_OK) else b""
    return files
