"""The files that a build is made from."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from nbsolve.packs import Edits, Trials

_MAX_ENTRIES, _MAX_BYTES = 200, 1_000_000


def files_of(trials: Trials, edits: Edits) -> Iterator[tuple[str, Path]]:
    """A snapshot's entries under `tree`, with the folders above the workspace, so that `../library` still holds."""
    copy = trials.copy(edits)
    yield from _entries(trials, "tree", copy.parents[len(trials.task.root.parts) - 2])


def _entries(trials: Trials, name: str, path: Path) -> Iterator[tuple[str, Path]]:
    # A snapshot only links to data and ignored folders. Tests write into small ones, such as `out/`.
    if path.is_symlink() and (real := path.readlink()) == trials.workspace.real(str(path)) != path:
        path = real if real.is_relative_to(trials.task.root) and _is_small(trials, real) else path
    yield name, path
    if path.is_dir() and not path.is_symlink():
        for inner in sorted(path.iterdir()):
            yield from _entries(trials, f"{name}/{inner.name}", inner)


def _is_small(trials: Trials, path: Path) -> bool:
    """And with nothing in it that the sandbox hides."""
    found = [path, *islice(path.rglob("*"), _MAX_ENTRIES)]
    return (
        len(found) <= _MAX_ENTRIES
        and all(trials.policy.view.shows(each) and (each.is_file() or each.is_dir()) for each in found)
        and sum(each.lstat().st_size for each in found) <= _MAX_BYTES
    )
