"""Finds where two training runs part, and tells the cause from its effects."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from nbsolve.packs import Json

# In the order in which, within one step, a difference in one can cause those in the rest.
STATES = (
    "weights", "scheduler", "optimiser", "scaler", "mode", "RNG", "data order", "buffers", "gradients", "updates",
    "checkpoint",
)  # fmt: skip
# These may differ to no effect: a generator that nothing relies on, or a forward pass that is only logged.
_INPUTS = ("mode", "RNG", "data order")

Differences = dict[str, list[str]]  # for each state that differs, how


@dataclass(frozen=True)
class Leg:
    """What one process did, as `jobs.leg` reports it."""

    report: Json
    start: int = 0  # how many steps of the whole run lie before it
    idle: frozenset[str] = frozenset()  # generators that are known to have no effect

    @property
    def steps(self) -> list[Json]:
        return list(self.report["steps"])

    @property
    def end(self) -> int:
        return self.start + len(self.report["steps"])

    @cached_property
    def saves(self) -> dict[int, Json]:
        """By the number of steps before each. One before any step has nothing to resume."""
        return {self.start + int(save["step"]): save for save in self.report["saves"] if save["step"]}

    def state(self, step: int) -> Json:
        """Steps count from 1."""
        saved = self.saves.get(step, {}).get("checkpoint", {})
        return {**self.report["steps"][step - self.start - 1], "checkpoint": saved}


@dataclass(frozen=True)
class Divergence:
    step: int
    state: str
    differences: Differences
    notes: list[str] = field(default_factory=list)

    def evidence(self) -> list[str]:
        """A line for each state that differs, the cause first."""
        order = sorted(self.differences, key=lambda state: state != self.state)
        lines = (f"- {state}: {'; '.join(self.differences[state][:4])}".rstrip(": ") for state in order)
        return [*lines, *self.notes]


def with_idle_generators(straight: Leg, equal: Leg) -> Leg:
    """A generator that differs between two runs with equal results has no part in them."""
    theirs = equal.state(1)["RNG"]
    idle = (name for name, state in straight.state(1)["RNG"].items() if state != theirs[name])
    return replace(straight, idle=frozenset(idle))


def placed(straight: Leg, reports: Sequence[Json]) -> list[Leg]:
    legs = [Leg(reports[0])]
    for report in reports[1:]:
        stopped = max(legs[-1].saves, default=legs[-1].end)
        legs.append(
            Leg(report, _start(straight, report["steps"][0], stopped) if report["steps"] else stopped)
        )
    return legs


def _start(straight: Leg, first: Json, stopped: int) -> int:
    """A resumed process may go back to an earlier checkpoint, or to the very start. Its first step tells."""
    for start in range(min(stopped, straight.end - 1), 0, -1):
        if straight.state(start + 1)["trained"] == first["trained"] != straight.state(1)["trained"]:
            return start
    afresh = all(straight.state(1)[state] == first[state] for state in ("trained", "optimiser", "data order"))
    return 0 if afresh else stopped


def alteration(original: Leg, changed: Leg, repeatable: bool) -> str:
    """How a change to the code has changed the uninterrupted run. Weights tell only if the original repeats."""
    pairs = zip(original.steps, changed.steps, strict=False) if repeatable else ()
    for step, (old, new) in enumerate(pairs, 1):
        if old["updates"] != new["updates"]:
            return f"its weights are others from step {step} on"
        # By value, since a variable may have been renamed.
        if lost := [name for name, held in old["weights"].items() if held not in new["weights"].values()]:
            return f"the weights of {lost[0]} are others from step {step} on"
    shorter, longer = sorted((original, changed), key=lambda leg: leg.end)
    if shorter.report["finished"] and shorter.end < longer.end:
        return f"it {'ends' if shorter is changed else 'goes on'} after {shorter.end} steps"
    before, after = (sum(step <= shorter.end for step in leg.saves) for leg in (original, changed))
    # One may be lost at the end, by moving the save past the step.
    return f"it saves at {after} of its steps, not {before}" if repeatable and after < before - 1 else ""


def compared(straight: Leg, leg: Leg) -> Iterator[tuple[int, Differences]]:
    """For each step that both took."""
    # A generator matters only if the run draws from it.
    generators = straight.state(1)["RNG"]
    used = {
        name for name in generators if any(step["RNG"][name] != generators[name] for step in straight.steps)
    }
    for step in range(leg.start + 1, min(leg.end, straight.end) + 1):
        wanted, found = straight.state(step), leg.state(step)
        wanted["RNG"] = {name: wanted["RNG"][name] for name in sorted(used - straight.idle)}
        differences = {state: _differences(state, wanted[state], found[state]) for state in STATES}
        if wanted["trained"] != found["trained"] and not differences["weights"]:
            differences["weights"] = ["the parameters that the optimiser trains"]
        theirs, ours = (each.saves.get(step, {}).get("written") for each in (straight, leg))
        if leg.start and theirs and ours and len(theirs) != len(ours):  # as when the best score is forgotten
            differences["checkpoint"] = [f"it writes {' and '.join(ours)}, not {' and '.join(theirs)}"]
        yield step, {state: how for state, how in differences.items() if how}


def divergence(straight: Leg, leg: Leg) -> Divergence | None:
    for step, differences in compared(straight, leg):
        if set(differences) <= set(_INPUTS):
            continue
        notes = _notes(straight, leg, step, differences)
        suspects = list(differences)
        if "gradients" not in differences:
            suspects = [state for state in suspects if state not in _INPUTS]
        elif "data order" in differences and _were_restored(straight, leg, differences):
            suspects.remove("RNG")  # it went astray only with the loader
        return Divergence(step, suspects[0], differences, notes)
    return None


def _differences(state: str, wanted: Json, found: Json) -> list[str]:
    # Either run may hold a model that the other has no need of yet, such as a copy of the best so far.
    optional = state in ("weights", "buffers", "checkpoint", "RNG")
    names = [name for name in wanted if name in found] if optional else list(wanted | found)
    how = []
    for name in names:
        theirs, ours = str(wanted.get(name, "missing")), str(found.get(name, "missing"))
        if ours == theirs:
            continue
        if ours == "missing":
            how.append(f"{name} is missing")
        else:
            how.append(name if "#" in ours + theirs else f"{name} is {_contrasted(ours, theirs)}")
    return how


def _contrasted(ours: str, theirs: str) -> str:
    with suppress(ValueError):
        if len(rounded := dict.fromkeys(f"{float(text):.8g}" for text in (ours, theirs))) == 2:
            ours, theirs = rounded
    return f"{ours[:40]}, not {theirs[:40]}"


def _were_restored(straight: Leg, leg: Leg, differences: Differences) -> bool:
    """Whether the generators that differ were once given the states that they had at the save."""
    saved = straight.saves.get(leg.start, {}).get("RNG", {})
    return "RNG" in differences and all(saved.get(name) in leg.report["held"] for name in differences["RNG"])


def _notes(straight: Leg, leg: Leg, step: int, differences: Differences) -> list[str]:
    notes = []
    if "data order" in differences:
        batches = [each["data order"] for each in straight.steps]
        if (batch := leg.state(step)["data order"]) in batches:
            notes.append(
                f"Its batch is the one that the uninterrupted run had at step {batches.index(batch) + 1}."
            )
    if set(differences) - {"checkpoint"} == {"updates"}:
        notes.append(
            "The gradients are equal, so the update reads something else, such as a velocity or a rate."
        )
    if _were_restored(straight, leg, differences):
        notes.append(
            "The generators were restored, but then drawn from differently. "
            "Building a model draws from them, and so does each new iterator of a DataLoader."
        )
    return notes
