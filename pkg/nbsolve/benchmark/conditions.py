"""What a result depends on besides its task and its policy, so that no run mixes the results of two set-ups."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from nbsolve import config, packs, places
from nbsolve.benchmark.saving import digest_of
from nbsolve.events import Json

_PACKAGE = Path(__file__).parents[1]
_NO_BEARING = {"__pycache__", ".git", "labextension", "suite"}
_CARRIED = (
    "base_url", "api_key_env", "profile", "native_tools", "input_price", "output_price",
    "max_tokens", "max_cost", "context", "margin",
)  # fmt: skip


def models_of(names: Iterable[str], given: Json, are_here: bool) -> dict[str, Json]:
    """Each model, with the settings that hold for it in this folder: a trial runs in another.

    A worker has only its own keys and providers, so its models cannot be tried from here.
    """
    from nbsolve.plan import model_for

    names = list(names) or [config.load(Path.cwd(), given)[0].chosen_model]
    unplaced = list(filter(config.lacks_address, names))
    models = {}
    for name in names:
        # Where one model has no address of its own, the address is for that one.
        own = {"model": name, "escalate": ""} | (
            {"base_url": ""} if unplaced and name not in unplaced else {}
        )
        settings, notes = config.load(Path.cwd(), given | own)
        models[name] = {key: value for key in _CARRIED if (value := getattr(settings, key)) is not None}
        if are_here:
            model_for(settings, notes)
            provider = name.partition(":")[0].partition("@")[0]
            if provider in settings.providers:
                models[name]["providers"] = {provider: settings.providers[provider]}
    return models


def fingerprint() -> str:
    """Of nbsolve's code, the user's packs and skills, and the settings that a trial reads for itself."""
    own = places.configuration()
    settings, _ = config.load(own, {})
    folders = {own / name for name in ("packs", "skills", "prompts", "workflows", "guidance", "AGENTS.md")}
    folders |= {pack.folder for pack in packs.installed(own) if pack.folder and pack.origin != "built-in"}
    read = [settings.packs, settings.sandbox, settings.trial_timeout]
    return digest_of([_own_code(), _digest(folders), repr(read)])


def withheld(sources: Iterable[Path]) -> Iterator[str]:
    """The places that hold answers, but for a virtual environment in one, which the checks may need."""
    for place in (each.resolve() for each in sources):
        environments = {file.parent for file in place.glob("*/pyvenv.cfg")}
        yield from map(str, sorted(set(place.iterdir()) - environments) if environments else [place])


@cache
def _own_code() -> str:
    """Once in a process: it has loaded the code by then."""
    return _digest([_PACKAGE])


def _digest(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in sorted(paths):
        if path.is_file():
            digest.update(os.fsencode(path.name) + b"\0" + path.read_bytes())
        elif path.is_dir() and path.name not in _NO_BEARING and not (path / "pyvenv.cfg").exists():
            digest.update(_digest(path.iterdir()).encode())
    return digest.hexdigest()
