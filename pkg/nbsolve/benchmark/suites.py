"""Finds the suite that a user names."""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

from nbsolve import packs
from nbsolve.benchmark.folders import read_suite
from nbsolve.benchmark.loaders import LOADERS
from nbsolve.benchmark.problem import Suite
from nbsolve.errors import UsageError
from nbsolve.places import located


def open_suite(spec: str | os.PathLike[str]) -> Suite:
    """A pack's name comes before a folder's, so a folder named like a pack is `./NAME`."""
    name = spec if isinstance(spec, str) else ""
    kind, _, path = name.partition(":")
    if kind in LOADERS and path:
        return _loaded(kind, located(path))
    offered = {
        pack.name: (pack, pack.folder / "suite")
        for pack in packs.installed(Path.cwd())
        if pack.folder and (pack.folder / "suite").is_dir()
    }
    if name in offered:
        pack, folder = offered[name]
        if problem := pack.problem():
            raise UsageError(problem)
        return read_suite(folder, name)
    if not (folder := located(spec)).is_dir():
        known = ", ".join([*offered, *(f"{each}:PATH" for each in LOADERS)])
        raise UsageError(f"There is no suite {spec}: give a folder, or one of {known}.")
    return read_suite(folder, folder.name)


def _loaded(kind: str, path: Path) -> Suite:
    suite = LOADERS[kind](path)
    if not suite.problems:
        raise UsageError(f"{path} has no {kind} tasks.")
    [(commonest, count)] = Counter(problem.id for problem in suite.problems).most_common(1)
    if count > 1:
        raise UsageError(f"{path} has {count} tasks named {commonest}.")
    return replace(suite, source=path)
