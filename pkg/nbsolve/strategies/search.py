"""The one search: generate candidates, check each on a snapshot, and keep the best."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from nbsolve.agent.lanes import Lanes
from nbsolve.agent.run import Run
from nbsolve.errors import ModelError, OutOfBudget
from nbsolve.strategies.choice import Choice
from nbsolve.strategies.sources import Batches, furthest
from nbsolve.task import Candidate, Edits

Source = Callable[[Run], Batches]
# Told whether more candidates may come, it says which attempts to offer, or None to go on.
Choose = Callable[[bool], Choice | None]

_MAX_FOLLOW_UPS = 24


def search(run: Run, sources: Mapping[str, Source], choose: Choose) -> Choice | None:
    """Draw on each source in turn, until the evidence settles it. None if nothing passed."""
    lanes = Lanes(run)
    try:
        for name, source in sources.items():
            if run.task.cell and run.baseline.verdicts and furthest(run).last.external:
                break  # a missing file or package is not for a model to work around
            run.mark(name, "activated")
            for batch in source(run):
                for candidate in lanes.ahead(replace(each, source=name) for each in batch):
                    _pursue(run, candidate)
                if choice := choose(True):
                    return choice
    except (OutOfBudget, ModelError):
        if run.seconds_left > 0 and (choice := choose(False)):
            return choice
        raise
    finally:
        lanes.close()
    return choose(False)


def _pursue(run: Run, first: Candidate) -> None:
    """Check a candidate. Where it only gets as far as another error, go on with that one's quick fixes."""
    pending = [first]
    seen: list[Edits] = []
    while pending and len(seen) <= _MAX_FOLLOW_UPS:
        candidate = pending.pop(0)
        if candidate.edits not in seen:
            seen.append(candidate.edits)
            attempt = run.attempt(candidate)
            fixes = () if "quick fixes" in run.task.without else attempt.last.fixes
            # A model's guess is not helped by a second guess.
            if not first.blind and (first.origin == "quickfix" or len(fixes) == 1):
                pending += [
                    replace(candidate, edits=f.edits, note=f"{candidate.note}; {f.note}".lstrip("; "))
                    for f in fixes
                ]
