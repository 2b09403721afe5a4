"""Where nbsolve keeps things. It is never in a workspace."""

import os
from pathlib import Path

import platformdirs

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
