"""What the trials add up to. An arm is one policy with one model."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, geometric_mean, median

from nbsolve.benchmark.intervals import paired, wilson
from nbsolve.events import Json

Arm = tuple[str, str]


def arms_of(trials: Iterable[Json]) -> dict[Arm, list[Json]]:
    arms: dict[Arm, list[Json]] = defaultdict(list)
    for trial in trials:
        arms[trial["policy"], trial["model"]].append(trial)
    return dict(arms)


def summary(trials: Sequence[Json], is_scored: bool) -> Json:
    """Of one arm. What was spent is known only of the trials whose session ended."""
    ended = [trial for trial in trials if trial["status"]]
    solved = [trial for trial in trials if trial["solved"]]
    shares = list(_shares(trials).values())
    tokens = {side: sum(trial["tokens"][side] for trial in ended) for side in ("input", "output")}
    costs, times = [trial["cost"] for trial in ended], [trial["seconds"] for trial in ended]
    outcomes = Counter(trial["outcome"] for trial in trials)
    return {
        "policy": trials[0]["policy"],
        "model": trials[0]["model"],
        "tasks": len(shares),
        "trials": len(trials),
        "solved": len(solved),
        "solved_by": dict(Counter(trial["origin"] for trial in solved)),
        "rate": fmean(shares) if is_scored else None,
        "interval": wilson(shares) if is_scored else None,
        "false_claims": outcomes["false claim"],
        "outcomes": dict(outcomes.most_common()),
        "calls": sum(trial["calls"] for trial in ended),
        "tool_calls": sum(trial["tool_calls"] for trial in ended),
        "tokens": tokens,
        "tokens_per_solved": sum(tokens.values()) / len(solved) if solved else None,
        "cost": None if None in costs else sum(costs),
        "seconds": round(sum(times), 3),
        "median_seconds": median(times) if times else None,
        "over_budget": sum(not trial["within_budget"] for trial in trials),
        **_kernels(trials),
    }


def comparisons(arms: Mapping[Arm, Sequence[Json]], against: Mapping[str, str]) -> list[Json]:
    """Each policy against its own baseline, or else the first, and each model against the first."""
    found: list[Json] = []
    for (policy, model), trials in arms.items():
        first_policy, first_model = next(iter(arms))
        baseline = against.get(policy, "")
        if (baseline, model) not in arms and against.get(first_policy) != policy:
            baseline = first_policy
        for other in ((baseline, model), (policy, first_model)):
            if other in arms and other != (policy, model):
                gain = paired(_shares(trials), _shares(arms[other]))
                named = {"policy": policy, "model": model, "against": {"policy": other[0], "model": other[1]}}
                found += [named | gain] if gain else []
    return found


def _shares(trials: Iterable[Json]) -> dict[str, float]:
    results = defaultdict(list)
    for trial in trials:
        results[trial["task"]].append(trial["solved"])
    return {task: fmean(solved) for task, solved in results.items()}


def _kernels(trials: Sequence[Json]) -> Json:
    """KernelBench's fast_1 is the share of problems with a right kernel that is faster than eager."""
    if not (found := [trial for trial in trials if "kernel" in trial]):
        return {}
    right = [trial["kernel"] for trial in found if trial["solved"]]
    speedups = [kernel["speedup"] for kernel in right if "speedup" in kernel]
    is_timed = any("speedup" in trial["kernel"] for trial in found)
    return {
        "kernels": {
            "fast_1": sum(speedup > 1 for speedup in speedups) / len(trials) if is_timed else None,
            "mean_speedup": geometric_mean(speedups) if speedups else None,
            "keep_a_vendor_call": sum(bool(kernel.get("vendor_calls")) for kernel in right),
            "spill_registers": sum(bool(kernel.get("spills")) for kernel in right),
        }
    }
