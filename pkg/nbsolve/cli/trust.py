"""`nbsolve trust`."""

from argparse import ArgumentParser
from typing import Any

from nbsolve import config
from nbsolve.cli.outcome import Front, Outcome
from nbsolve.errors import UsageError
from nbsolve.places import located


def declare(command: str, parser: ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default=".")


def execute(command: str, options: dict[str, Any], front: Front) -> Outcome:
    folder = located(options["folder"])
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder.")
    config.remember("trusted", str(folder))
    return Outcome({"trusted": str(folder)}, f"{folder} may now set anything, and load its own packs.")
