"""Where nbsolve keeps things, which is never in a workspace, and where a path that was typed leads."""

import os
from contextlib import suppress
from pathlib import Path
from unicodedata import normalize

import platformdirs

from nbsolve.errors import UsageError

PROJECT_FILE, PROJECT_FOLDER = "nbsolve.toml", ".nbsolve"  # these the user writes, and nbsolve only reads
SHELVES = (PROJECT_FOLDER, ".agents")  # a project's folders of skills and prompts


def home() -> Path:
    """Sessions, indexes and caches. Each trial of a benchmark has its own."""
    return Path(os.environ.get("NBSOLVE_STATE") or lasting())


def lasting() -> Path:
    """Models and the ledger."""
    folder = os.environ.get("NBSOLVE_HOME") or platformdirs.user_data_path("nbsolve")
    return Path(folder).expanduser().absolute()


def configuration() -> Path:
    """What the user writes: settings, their own catalog, packs, skills and prompts."""
    return lasting() if os.environ.get("NBSOLVE_HOME") else platformdirs.user_config_path("nbsolve")


def located(given: str | os.PathLike[str], start: Path = Path()) -> Path:
    """The real path for one that was typed, whether or not anything is there."""
    try:
        path = start / os.path.expanduser(given)  # noqa: PTH111 (pathlib's raises for a name such as `~draft`)
        real = os.path.realpath(as_listed(path))
        Path(real).exists()  # which raises for a name that is too long
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise UsageError(f"{os.fspath(given)[:200]!r} is not a valid path: {cause}.") from None
    if os.path.islink(real) or os.path.realpath(real) != real:  # noqa: PTH114 (it gives up at a loop)
        raise UsageError(f"{given} leads through a link that loops.")
    return Path(real)


def as_listed(path: Path) -> Path:
    """Names that look the same can differ: a Mac saves `é` as two characters, and a keyboard types one."""
    if str(path).isascii():
        return path
    found = Path()
    for part in path.parts:
        names: list[str] = []
        with suppress(OSError):
            names = [] if part.isascii() else [each.name for each in found.iterdir()]
        alike = [name for name in names if normalize("NFC", name) == normalize("NFC", part)]
        found /= alike[0] if len(alike) == 1 else part
    return found
