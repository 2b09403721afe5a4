"""What both views say, worded once."""

from collections.abc import Collection
from pathlib import PurePath

from nbsolve.events import Json, State
from nbsolve.phrases import listed

HEADLINES = {
    "running": "Working",
    "verified": "Verified",
    "runs": "Runs, but no check tested its results",
    "unverified": "Not verified",
    "unchanged": "Nothing to change",
    "answered": "Answer",
    "failed": "Not solved",
    "out_of_budget": "Out of budget",
    "cancelled": "Cancelled",
    "paused": "Paused",
    "needs_input": "Your call",
}
MARKS = {"passed": "✓", "failed": "✗", "could not run": "?"}
_STAGE_MARKS = {"done": "✓", "failed": "✗", "started": "…"}
_MAX_STAGES, _MAX_RECENT = 20, 4


def headline(state: State) -> str:
    of_a_check = {"unchanged": "Passed", "failed": "Failed"} if state.plan.get("route") == "check" else {}
    return of_a_check.get(state.status, HEADLINES[state.status])


def shown(state: State) -> list[Json]:
    return [state.proposal] if state.proposal else state.proposals


def stages(state: State) -> list[str]:
    """The newest. Their marks say what was carried out: only the checks are evidence."""
    lines = list(map(_stage, state.stages.values()))
    ends = {name: child[len(state.session) - 6 :] for name, child in state.children.items()}
    roles = [f"{role} `{ends[name]}`" for name, role in state.roles.items()][-_MAX_STAGES:]
    return lines[-_MAX_STAGES:] + ([f"Child sessions: {', '.join(roles)}"] if roles else [])


def recent(state: State) -> list[str]:
    """The newest steps, less those that `stages` tells."""
    staged = tuple(f"{record['name']} (" for record in state.stages.values())
    return [step for step in state.steps[-_MAX_RECENT:] if not step.startswith(staged)]


def cost(state: State) -> str:
    spent = "no model call"
    if state.calls:
        price = "unpriced" if state.dollars is None else f"${state.dollars:.4f}" if state.dollars else "free"
        tokens = f"{state.input_tokens:,} tokens in, {state.output_tokens:,} out"
        spent = f"{state.calls} of {state.plan['budget']['calls']} calls to {state.plan['model']} · {tokens} · {price}"
    return f"{spent} · {state.seconds:.1f} s"


def standing(state: State, statuses: Collection[str] = ("current", "unknown")) -> list[str]:
    return [state.standing["reason"]] if state.standing and state.standing["status"] in statuses else []


def remarks(state: State) -> list[str]:
    """What to know when applying."""
    return [*standing(state, ("stale", "damaged")), *state.remarks]


def cautions(state: State) -> list[str]:
    unconfined = state.plan.get("sandbox") == "none" and state.arguments.get("mode") != "read-only"
    unheeded = [] if state.status == "running" else state.unheeded
    passed = [] if state.proposals else [check for check in state.checks if check["passed"]]
    return [
        *dict.fromkeys(weakness for check in passed for weakness in check.get("weaknesses", ())),
        *remarks(state),
        *state.plan.get("notes", ()),
        *(["No sandbox: trials run with all of your rights."] if unconfined else []),
        *(f"Not yet acted on: {text}" for text in unheeded),
    ]


def effect(change: Json) -> str:
    losses = [
        f"{change[key]:,} {words}"
        for key, words in (("rows_lost", "rows lost"), ("new_nans", "new NaNs"))
        if change[key]
    ]
    return "; ".join([change["text"], *losses])


def half_run(proposal: Json) -> list[str]:
    """Why the whole cell must not simply be run again."""
    spoilt = proposal["spoilt"]
    warnings = []
    if repeats := [name for name in proposal["repeats"] if name not in spoilt]:
        warnings.append(
            f"Running the whole cell would change {_names(repeats)} a second time, so run only the remainder."
        )
    if spoilt:
        warnings.append(
            f"The failed run already changed {_names(spoilt)}, and the remainder would repeat that: rebuild it first."
        )
    return warnings


def next_step(state: State, command: str) -> str:
    """`command` is how this front end spells `nbsolve`."""
    name, proposal = state.session[-6:], state.proposal
    if state.role and state.parent:
        return f"This is the {state.role} of a task: `{command} show {state.parent[-6:]}`."
    if state.question and state.question["kind"] == "choice":
        return f"Apply with `{command} apply {name} --choice {'N' if state.proposals[1:] else 1}`."
    if state.question:
        reply = '"your answer"' if state.question["kind"] == "question" else "yes"
        expect = f" --expect {state.question['key']}" if state.answers else ""
        refusal = ', or `"no, and why"`' if state.question.get("goes_on") else ", or `no`"
        return f"Answer with `{command} answer {name} {reply}{expect}`{refusal if reply == 'yes' else ''}."
    if state.status == "paused":
        return f"`{command} resume {name}` goes on, with what is left of the budget."
    if not proposal or proposal["status"] == "failed":
        return ""
    if not state.applied:
        if proposal["changes"]:
            return (
                f"Nothing has changed yet: `{command} apply {name}` writes it to {listed(_files(proposal))}."
            )
        what = "the remainder" if proposal["repeats"] else "it"
        return f"`%nbsolve apply {name}` inserts {what} as a new cell, without running it."
    if not proposal["changes"]:
        return f"The cell is {'edited' if state.in_place else 'inserted below'}, and has not been run."
    told = [f"Applied. `{command} undo {name}` takes it back."]
    if _files(proposal, ".ipynb"):
        told.append("If the notebook is open, reload it from disk before you save.")
    return " ".join(told + old_code(state) if command.startswith("%") else told)


def old_code(state: State) -> list[str]:
    """After an Apply. `importlib.reload` is not enough: objects and imported names keep the old code."""
    if not (state.applied and state.proposal and (modules := _files(state.proposal, ".py"))):
        return []
    return [f"A kernel that has imported {listed(modules)} runs the old code until you restart it."]


def _files(proposal: Json, suffix: str = "") -> list[str]:
    names = (PurePath(change["path"]).name for change in proposal["changes"])
    return [name for name in names if name.lower().endswith(suffix)]


def _stage(record: Json) -> str:
    """The mark stands for the status."""
    status = record["status"]
    return f"{_STAGE_MARKS[status]} {record['summary'].replace(f' ({status}): ', ': ', 1)}"


def _names(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
