"""What is known of each provider and model: catalog.toml, under the user's own tables."""

import math
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from importlib.resources import files
from typing import Any, Literal
from urllib.parse import urlsplit

from nbsolve.errors import UsageError
from nbsolve.events import Json
from nbsolve.models.protocol import Record

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PROFILES = ("fast", "reasoning")  # every model takes these, if only to change nothing
_GROUPS = ("endpoints", "models", "profiles")
_NOT_SETTINGS = ("name", "model", "batch", "continues", "rates")
_GO_WITH_THE_INPUT_PRICE = ("cached_price", "cache_write_price", "long_prompt")


@dataclass(frozen=True)
class Entry(Record):
    """A hosted model's record, with where it is and its quirks."""

    model: str = ""  # what the service calls it
    protocol: Literal["chat", "responses", "messages"] = "chat"
    base_url: str = ""
    effort: str = ""
    body: dict[str, Any] = field(default_factory=dict)  # further fields of every request
    limit_field: str = "max_tokens"  # what the chat protocol calls the output limit
    api_version: str = "2023-06-01"  # of the messages protocol
    takes_temperature: bool = True
    binds_reasoning: bool = False  # reasoning is refused once anything before it has changed
    truncates: bool = False  # a request that is too long loses messages silently
    reports_cost: bool = False

    @property
    def lacks_key(self) -> bool:
        """A server on this machine may want none."""
        wanted = bool(self.api_key_env) and origin(self.base_url)[1] not in _LOOPBACK
        return wanted and not os.environ.get(self.api_key_env, "").strip()


class Catalog:
    def __init__(self, added: Mapping[str, Any] = {}) -> None:
        text = files("nbsolve.models").joinpath("catalog.toml").read_text("utf-8")
        self.providers: dict[str, Json] = tomllib.loads(text)
        for name, table in added.items():
            if name in ("local", "none") or not re.fullmatch(r"\w[\w.-]*", name):
                raise UsageError(f"providers.{name}: a provider cannot have that name.")
            _validate(table, f"providers.{name}")
            name = self._spelt(name) or name
            self.providers[name] = _extended(self.providers.get(name, {}), table)

    def entry(self, name: str, profile: str | None = None, settings: Mapping[str, Any] = {}) -> Entry:
        """Each layer overrides the last: provider, endpoint, model, profile, settings."""
        table = self._table(name)
        if profile and profile not in (known := dict.fromkeys([*_PROFILES, *table.get("profiles", ())])):
            raise UsageError(f"{name} has no profile named {profile!r}: choose from {', '.join(known)}.")
        table = _overlaid(_overlaid(table, table.get("profiles", {}).get(profile, {})), settings)
        return Entry(**{key: value for key, value in table.items() if key not in _GROUPS})

    def profiles(self, name: str) -> list[str]:
        return list(self._table(name).get("profiles", ()))

    def _table(self, name: str) -> Json:
        prefix, _, model = name.partition(":")
        given, _, endpoint = prefix.partition("@")
        if not (provider := self._spelt(given)) or not model.strip():
            raise UsageError(
                f"unknown model {name!r}: use {self._meant(name) or 'none, local or PROVIDER:NAME'}. "
                "`nbsolve models` lists them."
            )
        table = self.providers[provider]
        endpoints = table.get("endpoints", {})
        if endpoint and endpoint not in endpoints:
            choices = " or ".join([provider, *(f"{provider}@{each}" for each in endpoints)])
            raise UsageError(f"{provider} has no endpoint named {endpoint!r}: use {choices}.")
        table = _overlaid(table, endpoints.get(endpoint, {}))
        table = _overlaid(table, table.get("models", {}).get(model, {}))
        place = f"{provider}@{endpoint}" if endpoint else provider
        return table | {"name": f"{place}:{model}", "model": model}

    def _spelt(self, given: str) -> str | None:
        """The provider, however it is punctuated: `llamacpp` is `llama.cpp`."""
        return next((name for name in self.providers if _letters(name) == _letters(given)), None)

    def _meant(self, name: str) -> str | None:
        listed = [
            f"{each}:{model}" for each, table in self.providers.items() for model in table.get("models", ())
        ]
        return next(iter(get_close_matches(name, listed, n=1, cutoff=0.7)), None)


def _overlaid(under: Mapping[str, Any], over: Mapping[str, Any]) -> Json:
    merged = dict(under)
    # A key stays with the address that it was named for.
    if "base_url" in over and origin(over["base_url"]) != origin(under.get("base_url", "")):
        merged.pop("api_key_env", None)
    for name in _GO_WITH_THE_INPUT_PRICE if "input_price" in over else ():
        merged.pop(name, None)
    return {**merged, **over, "body": {**under.get("body", {}), **over.get("body", {})}}


def _extended(table: Json, added: Mapping[str, Any]) -> Json:
    merged = _overlaid(table, added)
    for group in added.keys() & _GROUPS:
        known = table.get(group, {})
        merged[group] = known | {
            name: _extended(known.get(name, {}), own) for name, own in added[group].items()
        }
    return merged


def _validate(table: object, where: str) -> None:
    from pydantic import TypeAdapter, ValidationError

    kinds: Json = {each.name: each.type for each in fields(Entry) if each.name not in _NOT_SETTINGS}
    for name, value in _items(table, where):
        if name in _GROUPS:
            for member, inner in _items(value, f"{where}.{name}"):
                _validate(inner, f"{where}.{name}.{member}")
            continue
        if name not in kinds:
            raise UsageError(f"{where}.{name}: there is no such field. Choose from {', '.join(kinds)}.")
        try:
            TypeAdapter(kinds[name]).validate_python(value, strict=True)
        except ValidationError as error:
            raise UsageError(f"{where}.{name}: {error.errors()[0]['msg'].lower()}.") from None
        if type(value) in (int, float) and not 0 <= value < math.inf:
            raise UsageError(f"{where}.{name} must be a finite number, and not negative.")
        if name == "api_key_env" and value:
            require_variable(value, f"{where}.")


def require_variable(name: str, where: str) -> None:
    """The error never repeats `name`, since the key itself may have been pasted there."""
    if not (name in os.environ or re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+", name)):
        raise UsageError(f"{where}api_key_env names an environment variable, and not the key.")


def _items(table: object, where: str) -> list[tuple[str, Any]]:
    if not isinstance(table, dict):
        raise UsageError(f"{where} must be a table.")
    return list(table.items())


def origin(url: str) -> tuple[str, str | None, int | None]:
    try:
        parts = urlsplit(url.strip())
        return parts.scheme, parts.hostname, parts.port
    except ValueError:  # it is refused before any request
        return "", None, None


def _letters(name: str) -> str:
    return re.sub(r"[._-]", "", name.lower())
