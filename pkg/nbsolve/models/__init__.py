"""Models by name: `none`, `local`, or `PROVIDER[@ENDPOINT]:NAME`."""

from collections.abc import Mapping
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from nbsolve.errors import UsageError
from nbsolve.models.counting import estimate
from nbsolve.models.protocol import Call, Count, Message, Model, Progress, Record, Reply, Request, Response

__all__ = [
    "Call",
    "Count",
    "Message",
    "Model",
    "Progress",
    "Record",
    "Reply",
    "Request",
    "Response",
    "estimate",
    "local_is_installed",
    "open_model",
]

DEFAULT_LOCAL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
LOCAL_EXTRA = ("huggingface_hub", "ml_dtypes", "numpy", "onnx", "onnxruntime", "safetensors", "tokenizers")


def local_is_installed() -> bool:
    return all(find_spec(module) for module in LOCAL_EXTRA)


def open_model(
    name: str,
    *,
    home: Path,
    base_url: str | None = None,
    api_key: str | None = None,
    overrides: Mapping[str, Any] = {},
) -> Model | None:
    """Check the settings, and load or download nothing. `overrides` replace fields of the model's Record."""
    if name == "none":
        return None
    settings = [field.name for field in fields(Record)]
    if unknown := sorted(overrides.keys() - settings):
        raise UsageError(f"unknown model setting {unknown[0]!r}: choose from {', '.join(settings)}")
    prefix, _, model = (f"local:{DEFAULT_LOCAL}" if name == "local" else name).partition(":")
    provider, _, endpoint = prefix.partition("@")
    if provider not in ("local", "openai-compatible") or not model.strip():
        raise UsageError(f"unknown model {name!r}: use none, local, local:HUB_ID or openai-compatible:NAME")
    if endpoint:
        raise UsageError(f"{provider} has no endpoint named {endpoint!r}: use {provider}:{model}")
    if provider == "openai-compatible":
        from nbsolve.models.compatible import CompatibleModel

        return CompatibleModel(model, base_url, api_key, overrides)
    if not local_is_installed():
        raise UsageError("the local model is not installed: run pip install 'nbsolve[local]'")
    from nbsolve.models.local.model import LocalModel

    return LocalModel(model, home, overrides)
