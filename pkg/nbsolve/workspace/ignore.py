"""What is no part of a project's source: what git ignores, environments, caches and data."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from nbsolve.decoding import text_of

CACHES = frozenset(
    {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".ipynb_checkpoints", ".hg", ".svn"}
)
DATA = frozenset({
    ".arrow", ".csv", ".feather", ".gz", ".h5", ".jpeg", ".jpg", ".mp4", ".nc", ".npy", ".npz", ".onnx",
    ".parquet", ".pkl", ".png", ".pt", ".safetensors", ".tar", ".tif", ".tsv", ".wav", ".xlsx", ".zip",
})  # fmt: skip
ENVIRONMENT_SIGNS = frozenset({"pyvenv.cfg", "conda-meta"})


class _Layer(NamedTuple):
    """One file of patterns. A path from the root becomes its own by losing `inside` and gaining `above`."""

    inside: str
    above: str
    decide: Callable[[str], bool | None]


class Ignored(NamedTuple):
    """Git's rules, with or without git. Ask about a folder, with its `/`, before what is in it."""

    layers: tuple[_Layer, ...] = ()

    @classmethod
    def around(cls, root: Path) -> "Ignored":
        """The rules that reach `root` from a repository at or above it, unless they ignore all of it."""
        top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)
        if top is None:
            return cls()
        steps = [f"{part}/" for part in root.relative_to(top).parts]
        rules = cls().entering(top / ".git/info/exclude", "")
        for depth in range(len(steps)):
            rules = rules.entering(top.joinpath(*steps[:depth], ".gitignore"), "".join(steps[:depth]))
            if rules.matches("".join(steps[: depth + 1])):
                return cls()
        return cls(
            tuple(_Layer("", "".join(steps).removeprefix(at), decide) for at, _, decide in rules.layers)
        )

    def entering(self, file: Path, prefix: str) -> "Ignored":
        """With the patterns of `file`, which hold under `prefix`."""
        try:
            text = text_of(file.read_bytes(), errors="replace") if file.is_file() else ""
        except OSError:
            return self
        return Ignored((_Layer(prefix, "", _decider(text)), *self.layers)) if text else self

    def matches(self, path: str) -> bool:
        for inside, above, decide in self.layers:
            if (decision := decide(above + path[len(inside) :])) is not None:
                return decision
        return False


@lru_cache(maxsize=1024)
def _decider(text: str) -> Callable[[str], bool | None]:
    """pathspec tries each pattern on each path, which is slow, and lets one match a path for its folder's sake.

    So, as in git, only the patterns whose last step matches the name are tried.
    """
    from pathspec import GitIgnoreSpec

    rules = []
    for line in reversed(text.split("\n")):
        stripped = line if line.endswith("\\ ") else line.rstrip(" ")
        glob = stripped.removesuffix("/")
        with suppress(ValueError, re.error):  # git passes over a line such as `build\`
            whole, last = GitIgnoreSpec.from_lines(
                [glob, "/" + glob.removeprefix("!").rpartition("/")[2]]
            ).patterns
            if whole.regex and last.regex:
                rules.append((last.regex.search, whole.regex.search, glob != stripped, whole.include))

    @cache
    def rules_for(name: str) -> list[tuple[Callable[[str], object], bool, bool | None]]:
        return [
            (matches, only_folders, ignores) for names, matches, only_folders, ignores in rules if names(name)
        ]

    def decide(path: str) -> bool | None:
        bare = path.removesuffix("/")
        for matches, only_folders, ignores in rules_for(bare.rpartition("/")[2]):
            if (bare != path or not only_folders) and matches(bare):
                return ignores
        return None

    return decide
