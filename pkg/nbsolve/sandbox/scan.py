"""A bounded search of the user's folders for what must stay unreadable."""

import os
from collections import defaultdict
from collections.abc import Collection
from heapq import heappop, heappush
from itertools import islice
from pathlib import Path

from nbsolve.sandbox.credentials import is_secret_entry

MAX_ENTRIES = 300_000
MAX_FOLDER_ENTRIES = 100_000  # so that one huge folder does not starve the others
FOLDER_COST = 5  # opening a folder takes about as long as reading this many entries
# Each hidden path is a mount under bubblewrap, whose start slows with the square of their number.
FEW_PATHS = 32
MAX_PATHS = 1000


def scan(roots: Collection[Path], skip: Collection[Path]) -> tuple[set[Path], set[Path]]:
    """The secrets under `roots`, and the folders that were not searched.

    A folder waits as long as the folders above it are wide, so source code comes before a data set's classes.
    """
    secrets: set[Path] = set()
    unscanned: set[Path] = set()
    skipped = {str(path) for path in (*skip, *roots)}
    queue = sorted((1, str(root)) for root in roots if root.is_dir())
    budget = MAX_ENTRIES
    while queue and budget > 0:
        width, folder = heappop(queue)
        try:
            with os.scandir(folder) as listing:
                entries = list(islice(listing, MAX_FOLDER_ENTRIES + 1))
        except OSError:
            unscanned.add(Path(folder))
            continue
        budget -= len(entries) + FOLDER_COST
        if len(entries) > MAX_FOLDER_ENTRIES:
            unscanned.add(Path(folder))
            continue
        name, below = folder.rpartition(os.sep)[2], []
        for entry in entries:
            if entry.path in skipped:
                continue
            if is_secret_entry(name, entry.name):
                # A link cannot be hidden, but what it points to can.
                secrets.add(Path(os.path.realpath(entry.path)))
            elif entry.is_dir(follow_symlinks=False):
                below.append(entry.path)
            elif not (entry.is_file(follow_symlinks=False) or entry.is_symlink()):
                secrets.add(Path(entry.path))  # a socket, pipe or device leads out of the sandbox
        for child in below:
            heappush(queue, (width * len(below), child))
    secrets = {path for path in secrets if any(root in path.parents for root in roots)}
    unscanned = _merge(unscanned | {Path(folder) for _, folder in queue}, FEW_PATHS, roots)
    if len(secrets) + len(unscanned) > MAX_PATHS:
        merged = _merge(secrets | unscanned, MAX_PATHS, roots)
        if len(merged) > MAX_PATHS:
            merged = {root for root in roots if any(path.is_relative_to(root) for path in merged)}
        return secrets & merged, merged - secrets
    return secrets, unscanned


def _merge(paths: set[Path], limit: int, roots: Collection[Path]) -> set[Path]:
    """Replace crowds of paths by a folder that holds them, deepest first, but never by a whole root."""
    kept = {root.parts[:depth] for root in roots for depth in range(len(root.parts) + 1)}
    merged = {path.parts for path in paths}
    for depth in reversed(range(1, max(map(len, merged), default=0))):
        crowds = defaultdict(list)
        for parts in merged:
            if len(parts) > depth and parts[:depth] not in kept:
                crowds[parts[:depth]].append(parts)
        for folder, crowd in sorted(crowds.items(), key=lambda item: -len(item[1])):
            if len(merged) > limit and len(crowd) > 1:
                merged.difference_update(crowd)
                merged.add(folder)
    return {Path(*parts) for parts in merged}
