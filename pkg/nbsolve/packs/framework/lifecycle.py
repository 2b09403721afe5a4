"""The check that no order of threads, calls and errors leads to a leak, a double release or a deadlock."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import PurePath
from typing import Annotated, Literal

from pydantic import Field

from nbsolve.packs import Check, Edits, Json, Task, Trials, UsageError, Verdict, counted
from nbsolve.packs.framework import ledger, plots
from nbsolve.packs.framework.ledger import Event
from nbsolve.packs.framework.settings import Unfinished, expression, is_target, job, script_line, target

_MAX_SHOWN = 40
_SCENARIO = re.compile(r"(.*/)?(test_|scenario)[^/]*\.py")


class Lifecycle(Check):
    def __init__(
        self,
        task: Task,
        run: str,
        acquire: tuple[str, ...] = (),
        release: tuple[str, ...] = (),
        fails: tuple[str, ...] = (),
        calls: str = "",
        end: str = "",
        handle: Literal["result", "arguments"] = "result",
        depth: Annotated[int, Field(ge=0, le=12)] = 4,
        faults: Annotated[int, Field(ge=0, le=5)] = 1,
        preemptions: Annotated[int, Field(ge=0, le=10)] = 2,
        lines: bool = False,
        timeouts: bool = False,
        runs: Annotated[int, Field(ge=1, le=1_000_000)] = 2000,
    ) -> None:
        if bool(acquire) != bool(release):
            raise UsageError("Give both acquire and release, or neither to look only for deadlocks.")
        if is_target(run):
            scenario: Json = {"run": asdict(target("run", run, task.root))}
        elif calls or end:
            raise UsageError("calls and end are for an object, so run must be FILE.py:EXPRESSION.")
        else:
            scenario = script_line("run", run, task.root, anywhere=True)
        # Any other file that `run` names may be the very code to mend.
        file = scenario["run"]["place"] if "run" in scenario else scenario["arguments"][0]
        self.trusted = [file] if _SCENARIO.fullmatch(file) and not PurePath(file).is_absolute() else []
        self.held_back = [] if "source" in scenario else [task.root / name for name in self.trusted]
        declared = {"acquire": acquire, "release": release, "fails": fails}
        self._order = {
            **scenario,
            **{role: [_function(role, name, task) for name in names] for role, names in declared.items()},
            "calls": [_call("calls", each) for each in calls.split(";") if each.strip()],
            "end": end and _call("end", end),
            "handle": handle,
            "depth": depth,
            "faults": faults,
            "preemptions": preemptions,
            "lines": lines,
            "timeouts": timeouts,
            "runs": runs,
        }

    def run(self, trials: Trials, edits: Edits, seconds: float) -> Verdict:
        # A hidden scenario is in no snapshot but this one.
        root, held = trials.task.root, trials.task.held_back if self.hidden else ()
        extra = {name: (root / name).read_bytes() for name in self.trusted if root / name in held}
        try:
            report = job(
                trials, "exploring", edits, seconds, extra, **self._order, seconds_to_search=seconds / 2
            )
        except Unfinished as unfinished:
            return unfinished.verdict
        for rows in report["traces"]:
            trace = [Event(*map(str, row)) for row in rows]
            if fault := ledger.fault(trace):
                return _failed(trace, fault, int(report["runs"]), complete=report["unfinished"] is None)
        return self._faultless(report)

    def _faultless(self, report: Json) -> Verdict:
        """No fault was found, which says only as much as was tried."""
        order, unexplored = self._order, report["unfinished"]
        runs = counted(report["runs"], "run")
        refused = [call for call in order["calls"] if call not in report["reached"]]
        if order["acquire"] and not report["acquired"]:
            advice = "If the resource is what acquire is called with, add handle=arguments."
            return Verdict("failed", f"Nothing was acquired in {runs}. {advice}")
        if refused and refused == order["calls"]:
            return Verdict("failed", f"None of the calls ever returned in {runs}.")
        weaknesses = [f"{call} never returned." for call in refused]
        weaknesses += [
            f"{target['expression']} was never called, so it never failed."
            for target in order["fails"]
            if target["expression"] not in report["reached"]
        ]
        if bounds := [f"{name}={str(order[name]).lower()}" for name in report["bounds"]]:
            weaknesses.insert(0, f"There are orders beyond {', '.join(bounds)}, which were not tried.")
        detail = f"No {'leak, double release or ' if order['acquire'] else ''}deadlock in {runs}"
        if unexplored is None:
            detail += ", which are all that the bounds allow"
        else:
            covered = (
                f"only orders with under {unexplored} preemptions"
                if unexplored
                else "not even the orders with no preemption"
            )
            weaknesses.insert(0, f"The search was cut off (see runs=), and {covered} were all tried.")
        metrics = {"runs": report["runs"], "complete": int(unexplored is None)}
        return Verdict("passed", detail, tuple(weaknesses), metrics=metrics)


def _failed(trace: Sequence[Event], fault: ledger.Fault, runs: int, complete: bool) -> Verdict:
    steps = ledger.length(trace)
    lines = [_line(number, event) for number, event in enumerate(trace, 1)]
    if len(lines) > _MAX_SHOWN:
        lines[10 : 10 - _MAX_SHOWN] = [f"[... {len(lines) - _MAX_SHOWN} steps ...]"]
    which = "The shortest trace" if complete else "The shortest trace found"
    opening = f"{fault.kind.capitalize()}: {fault.text}. {which} has {counted(steps, 'step')}:"
    metrics = {"runs": runs, "complete": int(complete), "trace_steps": steps}
    figure = plots.trace(trace[-_MAX_SHOWN:], fault, max(0, len(trace) - _MAX_SHOWN))
    return Verdict("failed", "\n".join([opening, *lines]), metrics=metrics, plots=[figure])


def _line(number: int, event: Event) -> str:
    if event.kind == "stuck":
        return f"Then {event.actor} {event.text}."
    if event.kind == "crash":
        return f"{number}. {event.actor} raises:\n{event.text}"
    return f"{number}. {event.actor} {event.text}" + (f" ({event.place})" if event.place else "")


def _function(setting: str, text: str, task: Task) -> Json:
    found = target(setting, text, task.root)
    if not re.fullmatch(r"[\w.]+", found.expression):
        raise UsageError(
            f"{setting} must name a function or a method, as in pool.py:Pool.take, not {text!r}."
        )
    return asdict(found)


def _call(setting: str, text: str) -> str:
    """`close` stands for `close()`."""
    call = expression(setting, text)
    if not re.match(r"[^\W\d]", call):
        raise UsageError(f"{setting} must name methods of what run gives, as in put(1), not {text!r}.")
    return call if "(" in call else f"{call}()"
