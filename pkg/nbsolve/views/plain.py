"""For terminals, logs and front ends with no HTML."""

import re
from collections.abc import Iterator
from textwrap import indent

from nbsolve.events import Json, State
from nbsolve.views import tuning, words

_RANKED_FILES = 8


def printable(text: str) -> str:
    """Models and trials write some of this text, and must not be able to steer a terminal."""
    return re.sub(
        r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]",
        "\ufffd",
        text.replace("\r\n", "\n"),
    )


def text(state: State, command: str) -> str:
    lines = [f"{words.headline(state)}. {state.reason}".strip(), state.answer]
    lines += [f"  {each['place']}: {each['code']}" for each in state.citations if each["exists"]]
    lines += [f"  {line}" for line in words.stages(state)]
    lines += [state.question["text"], state.question.get("shown", "")] if state.question else []
    proposals = words.shown(state)
    lines += _tuned(state) if state.findings else []
    for number, proposal in enumerate([] if state.findings else proposals, 1):
        if len(proposals) > 1:
            lines.append(f"\nFix {number}:")
        lines += _proposal(proposal)
    lines += [] if proposals else _checks(state.checks)
    lines += [*words.standing(state), *words.cautions(state), words.next_step(state, command)]
    lines.append(f"[{words.cost(state)} · sandbox: {state.plan.get('sandbox')} · session {state.session}]")
    return printable("\n".join(filter(None, lines)))


def plan_rows(plan: Json) -> dict[str, str]:
    context, budget = plan["context"], plan["budget"]
    sections = ", ".join(f"{name} {tokens:,}" for name, tokens in context["sections"].items())
    money = "" if budget["dollars"] is None else f", ${budget['dollars']:g}"
    return {
        "Route": f"{plan['route']}. {' '.join(plan['reasons'])}",
        "Model": f"{plan['model']} ({plan['path']} path)",
        "May change": ", ".join(plan["edit"]) or "nothing",
        "Checks": "; ".join(plan["checks"]) or "none",
        "Sandbox": " ".join([f"{plan['sandbox']}.", *plan["sandbox_gaps"]]),
        "Context": f"{sections}; reply {context['reserve']:,}; margin {context['margin']:,}; "
        f"of {context['window']:,} tokens (by {context['counted_by']})",
        "Budget": f"{budget['calls']} calls, {budget['tool_calls']} tool calls, {budget['tokens']:,} tokens, "
        f"{budget['seconds']:g} s{money}",
    }


def plan_text(plan: Json) -> str:
    lines = [f"{label:<11} {value}" for label, value in plan_rows(plan).items()]
    for name, capability in plan["capabilities"].items():
        lines.append(f"  [{'x' if capability['selected'] else ' '}] {name:<15} {capability['reason']}")
    return printable("\n".join([*lines, *(_ranked(plan["map"]) if plan.get("map") else ()), *plan["notes"]]))


def _ranked(drawn: Json) -> Iterator[str]:
    kind, best = "focused" if drawn["focused"] else "broad", drawn["files"][:_RANKED_FILES]
    yield f"{'Map':<11} {kind}: {len(drawn['files'])} files, in {drawn['tokens']:,} of {drawn['budget']:,} tokens"
    width = max(map(len, best), default=0)
    yield from (f"  {path:<{width}}  {', '.join(drawn['reasons'][path])}" for path in best)
    if left_out := list(drawn["left_out"])[:_RANKED_FILES]:
        yield f"{'Left out':<11} {', '.join(left_out)}"


def _tuned(state: State) -> Iterator[str]:
    found = state.findings
    if state.proposal:
        yield f"\n{tuning.source(found['best']['text'])}\n"
    for label, value in (tuning.contract(found["contract"]) | tuning.outcome(state)).items():
        yield f"{label:<13}{indent(value, ' ' * 13).lstrip()}"
    yield from tuning.remarks(state)


def _proposal(proposal: Json) -> Iterator[str]:
    yield proposal["note"]
    yield proposal["diff"].rstrip("\n")
    yield from _checks(proposal["checks"])
    if evidence := proposal["evidence"]:
        yield f"Evidence: {evidence['strength']}. {' '.join(evidence['caveats'])}".strip()
    yield from (
        f"  {change['name']}: {words.effect(change)}" for change in proposal["artifacts"].get("effects", ())
    )
    yield from words.half_run(proposal)
    if proposal["repeats"]:
        yield indent(proposal["remainder"], "    ")


def _checks(checks: list[Json]) -> Iterator[str]:
    for check in checks:
        detail = (
            f"\n{indent(check['detail'], '    ')}"
            if "\n" in check["detail"]
            else f": {check['detail']}".rstrip(": ")
        )
        yield f"{words.MARKS[check['outcome']]} {check['name']}{' (hidden)' if check['hidden'] else ''}{detail}"
