"""From a model's name and the user's settings to the model, and which names there are."""

import os
from collections.abc import Mapping
from dataclasses import fields, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from nbsolve.errors import UsageError
from nbsolve.events import Json
from nbsolve.installing import install_command
from nbsolve.models.catalog import Catalog, origin
from nbsolve.models.local import CONTEXT
from nbsolve.models.protocol import Model, Record

DEFAULT_LOCAL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
LOCAL_EXTRA = ("huggingface_hub", "ml_dtypes", "numpy", "onnx", "onnxruntime", "safetensors", "tokenizers")


def local_is_installed() -> bool:
    return all(find_spec(module) for module in LOCAL_EXTRA)


def open_model(
    name: str,
    *,
    home: Path,
    base_url: str | None = None,
    api_key_env: str = "",
    profile: str | None = None,
    providers: Mapping[str, Any] = {},
    overrides: Mapping[str, Any] = {},
) -> Model | None:
    """Check the settings, and load or download nothing.

    `providers` extend the catalog, and `overrides` replace fields of the model's Record.
    `api_key_env` names the user's own key, for the server at `base_url`.
    """
    if name == "none":
        return None
    settings = [field.name for field in fields(Record)]
    if unknown := sorted(overrides.keys() - settings):
        raise UsageError(f"unknown model setting {unknown[0]!r}: choose from {', '.join(settings)}")
    provider, _, checkpoint = (f"local:{DEFAULT_LOCAL}" if name == "local" else name).partition(":")
    if provider == "local" and checkpoint.strip():
        if not local_is_installed():
            raise UsageError(f"the local model is not installed: run {install_command('local')}")
        from nbsolve.models.local.model import LocalModel

        return LocalModel(checkpoint, home, overrides)

    from nbsolve.models.hosted import HostedModel

    catalog = Catalog(providers)
    entry = catalog.entry(name, profile, {**overrides, **({"base_url": base_url} if base_url else {})})
    # With no address of its own, the user's key is for the server of the model that was named beside it.
    named = os.environ.get("NBSOLVE_MODEL", "")
    is_for_it = base_url or (
        _provider(named) == _provider(name)
        and origin(catalog.entry(named).base_url) == origin(entry.base_url)
    )
    if is_for_it and (os.environ.get(api_key_env) or not entry.api_key_env):
        entry = replace(entry, api_key_env=api_key_env)
    elif entry.lacks_key:
        raise UsageError(f"{entry.name} needs a key: set {entry.api_key_env}")
    return HostedModel(entry)


def offered(providers: Mapping[str, Any] = {}, base_url: str | None = None) -> list[Json]:
    """The models that there are to choose from, by what the catalog says. No server is asked.

    A name that ends in a colon stands for any other model there. `detail` is what it lacks, or else its price.
    """
    catalog = Catalog(providers)
    rows = [
        _row(Record("none"), "", "only the fixes that need no model") | {"context": None},
        _row(
            Record("local", CONTEXT),
            "" if local_is_installed() else install_command("local"),
            "very small, on this CPU",
        ),
    ]
    for provider, table in catalog.providers.items():
        listed = [f"{provider}:{model}" for model in table.get("models", ())]
        endpoints = [f"{provider}@{endpoint}:" for endpoint in table.get("endpoints", ())]
        for name in (*listed, f"{provider}:", *endpoints):
            whole = name if name in listed else f"{name}NAME"
            entry = catalog.entry(whole)
            address = "" if entry.base_url or base_url else "NBSOLVE_BASE_URL"
            unset = entry.api_key_env if entry.lacks_key else address
            price = f"${entry.input_price:g} in, ${entry.output_price:g} out" if entry.priced else "unpriced"
            row = _row(replace(entry, name=name), unset and f"set {unset}", price)
            rows.append(row | {"protocol": entry.protocol, "profiles": catalog.profiles(whole)})
    return rows


def _row(record: Record, lacks: str, summary: str) -> Json:
    shown = {name: getattr(record, name) for name in ("name", "context", "input_price", "output_price")}
    return shown | {"protocol": None, "profiles": [], "ready": not lacks, "detail": lacks or summary}


def _provider(name: str) -> str:
    return name.partition(":")[0].partition("@")[0]
