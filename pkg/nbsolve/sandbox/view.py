"""The file system as a sandboxed command sees it. Every back end enforces this one description."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nbsolve.errors import SandboxError
from nbsolve.sandbox.credentials import homes, is_secret, settings_folders
from nbsolve.sandbox.scan import scan

# Environments are not scanned, but their tools keep tokens in these places.
_ENVIRONMENT_SECRETS = (
    *(".env", ".git", ".condarc", "condarc", "pip.conf"),
    *("conda-meta/state", "etc/conda/activate.d", "etc/jupyter"),
)
_MAX_LINKS = 40


@dataclass(frozen=True)
class View:
    write: Path
    rules: Mapping[Path, bool]
    """Real paths, parents first, and whether each is readable. The deepest rule above a path decides."""
    links: Mapping[Path, Path]
    """Symbolic links on the way to readable paths, where no rule shows them."""
    unscanned: tuple[Path, ...]
    """Folders that are unreadable because they were too large to search for secrets."""

    def shows(self, path: Path) -> bool:
        real = _real(path)
        return real.is_relative_to(self.write) or _allows(self.rules, real)

    def identities(self) -> list[tuple[int, int]]:
        """These change if a path with a rule is replaced, as by an editor. A running sandbox then loses the rule."""
        found = []
        for path in self.rules:
            with suppress(OSError):
                status = path.lstat()
                # A new file often gets the number of one that has just gone.
                found.append((status.st_ino, status.st_ctime_ns * stat.S_ISREG(status.st_mode)))
        return found


def build_view(
    write: Path, read: Iterable[Path], runtime: Iterable[Path], hide: Iterable[Path], system: Iterable[Path]
) -> View:
    links: dict[Path, Path] = {}

    def follow(paths: Iterable[Path]) -> list[Path]:
        return [real for path in paths if os.path.exists(real := _follow(path.absolute(), links))]  # noqa: PTH110

    private = _follow(write.absolute(), links)
    hidden = {_real(path) for path in hide}
    if any(path.is_relative_to(private) for path in hidden):
        raise SandboxError(f"Nothing can be hidden inside the writable folder {write}")
    closed = hidden | settings_folders()
    trusted = [path for path in follow(runtime) if path not in closed]
    roots = [
        path
        for path in follow(path for path in read if not is_secret(path))
        if (path.is_file() or path.is_dir())
        and not (is_secret(path) or path in closed or any(map(path.is_relative_to, (private, *hidden))))
    ]

    rules = dict.fromkeys(_dotfiles([*roots, *trusted]), False)
    rules |= dict.fromkeys([*follow(system), *trusted, *roots], True)
    rules |= dict.fromkeys([*closed, *_environment_secrets(trusted)], False)
    secrets, unscanned = scan(roots, skip=[private, *rules])
    rules |= dict.fromkeys((secrets - set(trusted)) | unscanned, False)

    needed: dict[Path, bool] = {}
    for path in sorted(rules, key=lambda path: path.parts):
        if rules[path] != _allows(needed, path) and not path.is_relative_to(private):
            needed[path] = rules[path]
    unseen = {at: to for at, to in links.items() if not (_allows(needed, at) or at.is_relative_to(private))}
    return View(private, needed, unseen, tuple(sorted(unscanned)))


def _allows(rules: Mapping[Path, bool], path: Path) -> bool:
    return next((rules[above] for above in (path, *path.parents) if above in rules), False)


def _dotfiles(granted: list[Path]) -> Iterator[Path]:
    """Any program may keep a token in its dotfile, so granting a home folder grants none of them."""
    for home in homes():
        whole = any(home.is_relative_to(path) for path in granted)
        with suppress(OSError):  # a secret may be a link into a granted folder, such as one of dotfiles
            yield from (_real(path) for path in home.glob(".*") if whole or is_secret(path.name))


def _environment_secrets(runtime: list[Path]) -> Iterator[Path]:
    for path in (root / name for root in runtime for name in _ENVIRONMENT_SECRETS):
        if os.path.lexists(path) and path not in runtime:
            yield _real(path)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # unlike Path.resolve, it survives a loop of links


def _follow(path: Path, links: dict[Path, Path]) -> Path:
    """The real path. Each link on the way is added to `links`."""
    real, pending, hops = Path(), list(reversed(path.parts)), 0
    while pending:
        part = pending.pop()
        real = real.parent if part == ".." else real / part
        if hops < _MAX_LINKS and os.path.islink(real):  # noqa: PTH114 (Path's raises where access is denied)
            links[real] = real.readlink()
            pending += reversed(links[real].parts)
            real, hops = real.parent, hops + 1
    return real
