"""Policies: the ways to run a task that are compared. Each is paired against the one that lacks only its addition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nbsolve import packs
from nbsolve.benchmark.problem import Suite
from nbsolve.errors import UsageError
from nbsolve.events import Json

_SWITCHES = ("retrieval", "packs", "quick fixes", "mutations")


@dataclass(frozen=True)
class Policy:
    against: str = ""
    gate: bool = True  # or else the checks are only described, and the first fix that imports is offered
    options: Json = field(default_factory=dict)  # of `solve`

    def suits_model(self, name: str) -> bool:
        """Roles and planned stages need a model that can use tools."""
        consults = self.options.get("role") or self.options.get("stages", "none") not in ("none", "auto")
        return not (consults and name.partition(":")[0] in ("none", "local"))

    def suits(self, kind: str) -> bool:
        divides = self.options.keys() & {"branches", "role"} or self.options.get("stages", "none") != "none"
        return {"files": True, "cell": self.gate and not divides, "kernel": not self.options}[kind]


def _only(*switches: str, **options: object) -> Json:
    return {"without": [name for name in _SWITCHES if name not in switches], "stages": "none", **options}


_GATED = ("retrieval", "packs")
POLICIES: Mapping[str, Policy] = {
    "bare": Policy("", False, _only()),
    "retrieval": Policy("bare", False, _only("retrieval")),
    "packs": Policy("retrieval", False, _only(*_GATED)),
    "gate": Policy("packs", True, _only(*_GATED)),
    "quick-fixes": Policy("gate", True, _only(*_GATED, "quick fixes")),
    "mutations": Policy("gate", True, _only(*_GATED, "mutations")),
    "stages": Policy("gate", True, _only(*_GATED, stages="auto")),
    "planner": Policy("gate", True, _only(*_GATED, stages="model")),
    "reviewer": Policy("gate", True, _only(*_GATED, role=["reviewer"])),
    "branches": Policy("gate", True, _only(*_GATED, branches=3)),
    "default": Policy("gate"),
}


def spelt_out(switches: Sequence[str]) -> list[str]:
    """As `solve` takes them: `retrieval` and `packs` each stand for several names."""
    from nbsolve.tools import built_in, files

    domains = [pack.name for pack in packs.installed() if pack.route and not pack.always]
    meanings = {
        "retrieval": [tool.name for tool in built_in() if tool not in files.BUILT_IN],
        "packs": domains,
    }
    return [name for switch in switches for name in meanings.get(switch, [switch])]


def chosen_policies(suite: Suite, names: Sequence[str], ablate: bool) -> dict[str, Policy]:
    known = dict(POLICIES)
    for name, table in suite.policies.items():
        if name in POLICIES:
            raise UsageError(f"The suite's policy {name} has the name of a built-in one.")
        options = {key: value for key, value in table.items() if key not in ("against", "gate")}
        known[name] = Policy(table.get("against", "default"), table.get("gate", True), options)
    for name, each in known.items():
        if name in suite.policies and each.against not in known.keys() - {name}:
            raise UsageError(
                f"The suite's policy {name} is against {each.against!r}, which is no other policy."
            )
    suitable = {name: each for name, each in known.items() if each.suits(suite.problems[0].kind)}
    if unknown := [name for name in names if name not in suitable]:
        raise UsageError(f"For this suite, --policy is one of {', '.join(suitable)}, not {unknown[0]!r}.")
    if ablate and names:
        raise UsageError("--ablate takes every policy: give it or --policy, not both.")
    return suitable if ablate else {name: suitable[name] for name in names or ["default"]}
