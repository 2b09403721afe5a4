"""Settings: an argument, else the environment, else the project's file, else the user's."""

import json
import math
import os
import re
import tomllib
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, get_args

from nbsolve import places
from nbsolve.decoding import read_toml
from nbsolve.errors import UsageError
from nbsolve.places import PROJECT_FILE
from nbsolve.task import LOOP_CALLS, Budget

MODES = ("read-only", "ask", "auto")
GIT_RECORDS = ("off", "checkpoint", "commit")
BUDGET_OPTIONS = {
    "calls": "max_calls",
    "tool_calls": "max_tool_calls",
    "tokens": "max_tokens",
    "dollars": "max_cost",
    "seconds": "timeout",
    "trial_seconds": "trial_timeout",
    "context": "context",
    "margin": "margin",
}

# These say where code and keys are sent, what is charged, how well trials are confined, and whether git is written.
_NEED_TRUST = {
    "escalate",
    "base_url",
    "api_key_env",
    "input_price",
    "output_price",
    "providers",
    "packs",
    "sandbox",
    "mode",
    "git",
}
_SPENDING = {
    "max_calls": LOOP_CALLS,
    "max_tool_calls": Budget.tool_calls,
    "max_tokens": Budget.tokens,
    "max_cost": math.inf,
    "timeout": Budget.seconds,
}
# Any other model is downloaded, or has an address of its own that code would be sent to.
_STAYS_HERE = re.compile(r"none|local|openai-compatible:.*")
_OF_A_SERVER = ("base_url", "api_key_env", "context")
_PRICES = ("input_price", "output_price")
_TABLES = ("providers", "packs")
_USERS_OWN = {"unsandboxed", "trusted", "weekly_cap"}
_MAY_BE_ZERO = {
    "max_calls",
    "max_tool_calls",
    "max_cost",
    "weekly_cap",
    "margin",
    "seed",
    "input_price",
    "output_price",
}


@dataclass(frozen=True)
class Settings:
    model: str | None = None
    escalate: str | None = None
    profile: str | None = None
    providers: dict[str, Any] = field(default_factory=dict)
    packs: dict[str, Any] = field(default_factory=dict)
    base_url: str | None = None
    api_key_env: str = "NBSOLVE_API_KEY"
    native_tools: bool | None = None
    input_price: float | None = None
    output_price: float | None = None
    seed: int | None = None
    max_calls: int | None = Budget.calls
    max_tool_calls: int = Budget.tool_calls
    max_tokens: int = Budget.tokens
    max_cost: float | None = Budget.dollars
    weekly_cap: float | None = None
    timeout: float = Budget.seconds
    trial_timeout: float | None = Budget.trial_seconds
    context: int | None = Budget.context
    margin: int = Budget.margin
    mode: str = "auto"
    git: str = "off"
    cache: bool = False
    experience: bool = False
    sandbox: str | None = None
    unsandboxed: bool = False
    trusted: dict[str, bool] = field(default_factory=dict)

    @property
    def chosen_model(self) -> str:
        from nbsolve.models import local_is_installed

        return self.model or ("local" if local_is_installed() else "none")

    def escalated(self) -> "Settings":
        """For the model that takes over."""
        return _settled(vars(self), {"model": self.escalate})

    @property
    def budget(self) -> Budget:
        limits = {name: getattr(self, option) for name, option in BUDGET_OPTIONS.items()}
        return Budget(**limits, weekly_dollars=self.weekly_cap)


def user_file() -> Path:
    return places.configuration() / "settings.toml"


def load(root: Path, arguments: Mapping[str, Any]) -> tuple[Settings, list[str]]:
    """The settings for a project, and a note for each of its own that was not heeded."""
    validate(arguments)
    user, project = _read(user_file()), _read(root / PROJECT_FILE)
    ignored = project.keys() & _USERS_OWN
    notes = [f"{PROJECT_FILE} cannot set {name}." for name in sorted(ignored)]
    if not user.get("trusted", {}).get(str(root)):
        withheld = _widening(project, user)
        notes += [
            f"{PROJECT_FILE} sets {name}, which counts only after `nbsolve trust`."
            for name in sorted(withheld)
        ]
        ignored |= withheld
    heeded = {name: value for name, value in project.items() if name not in ignored}
    # Each apart, since the variable's address is for whichever model is chosen.
    variables = [{name: os.environ.get(f"NBSOLVE_{name.upper()}") or None} for name in ("model", "base_url")]
    return _settled(user, heeded, *variables, arguments), notes


def _widening(project: Mapping[str, Any], user: Mapping[str, Any]) -> set[str]:
    """The project's settings that would allow more than the user's own, or than the defaults."""
    names = project.keys() & _NEED_TRUST
    model = project.get("model", "none")
    if not _STAYS_HERE.fullmatch(model) or (lacks_address(model) and user.get("model", model) != model):
        names.add("model")
    return names | {name for name, most in _SPENDING.items() if project.get(name, 0) > user.get(name, most)}


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Each layer overrides those before it. What one of those says of a model stays with that model."""
    *lower, top = ({name: value for name, value in each.items() if value is not None} for each in layers)
    chosen = ChainMap(top, *reversed(lower))
    model, escalate = chosen.get("model", "none"), chosen.get("escalate")
    kept = {
        name: value for each in lower for name, value in each.items() if _holds(each, name, model, escalate)
    }
    return kept | top


def _holds(layer: Mapping[str, Any], name: str, model: str, escalate: str | None) -> bool:
    """Whether a setting holds for `model`. It is for the provider named beside it, or else for the first model."""
    if name not in (*_OF_A_SERVER, *_PRICES, "native_tools") or layer.get("model") == model:
        return True
    if name in _OF_A_SERVER and lacks_address(model):
        return True
    if model == escalate:
        return False
    if "model" in layer:
        return bool(layer["model"].partition(":")[0] == model.partition(":")[0])
    is_free = name in _PRICES and layer[name] == 0  # as only a server of the user's own is
    return not is_free or bool(_STAYS_HERE.fullmatch(model))


def lacks_address(model: str) -> bool:
    """Whether it has none but the one that the settings give."""
    return model.startswith(("openai-compatible:", "openai-compatible@"))


def _settled(*layers: Mapping[str, Any]) -> Settings:
    values = merged(*layers)
    for key in _TABLES:
        values[key] = {name: table for layer in layers for name, table in (layer.get(key) or {}).items()}
    settings = Settings(**values)
    is_second = bool(settings.escalate) and settings.model == settings.escalate
    if not settings.base_url and (is_second or any(layer.get("base_url") for layer in layers)):
        return replace(settings, api_key_env="")  # the user's key stays with the first address
    return settings


def remember(*key: str) -> None:
    """Set a key of the user's file to true, and leave the rest as the user wrote it."""
    from nbsolve.workspace import Change, apply_changes
    from nbsolve.workspace.text import TextFile

    path, known = user_file(), _read(user_file())
    for part in key:
        known = known.get(part, {})
    if known is True:  # type: ignore[comparison-overlap]
        return
    line = ".".join([key[0], *(json.dumps(part, ensure_ascii=False) for part in key[1:])]) + " = true\n"
    file = TextFile.decode(path.name, path.read_bytes()) if path.exists() else TextFile(path.name, None)
    try:
        tomllib.loads(line + file.text)
    except tomllib.TOMLDecodeError:
        raise UsageError(f"{path} already sets {key[0]}: change it there.") from None
    apply_changes([Change(places.located(path), file.content, file.encode(line + file.text))])


def _read(path: Path) -> dict[str, Any]:
    if os.path.lexists(path) and not path.exists():  # its limits must not lapse unseen
        raise UsageError(f"{path} is a link that leads nowhere.")
    return validate(read_toml(path), f"{path}: ") if path.is_file() else {}


def validate(given: Mapping[str, Any], where: str = "") -> dict[str, Any]:
    kinds: dict[str, Any] = {each.name: (*get_args(each.type), each.type)[0] for each in fields(Settings)}
    kinds |= dict.fromkeys(("trusted", *_TABLES), dict)
    for name, value in given.items():
        if not (kind := kinds.get(name)):
            raise UsageError(f"{where}{name}: there is no such setting.")
        if value is not None and type(value) is not kind and (type(value), kind) != (int, float):
            raise UsageError(f"{where}{name} must be of type {kind.__name__}, not {value!r}.")
        if type(value) in (int, float) and not (
            0 < value < math.inf or (value == 0 and name in _MAY_BE_ZERO)
        ):
            raise UsageError(f"{where}{name} must be a positive number, not {value}.")
    if not all(isinstance(table, dict) for table in (given.get("packs") or {}).values()):
        raise UsageError(f"{where}packs has a table for each pack, as in [packs.NAME].")
    if variable := given.get("api_key_env"):
        from nbsolve.models.catalog import require_variable

        require_variable(variable, where)
    for name, choices in (("mode", MODES), ("git", GIT_RECORDS)):
        if given.get(name) not in (None, *choices):
            raise UsageError(f"{where}{name} is one of {', '.join(choices)}, not {given[name]!r}.")
    return dict(given)
