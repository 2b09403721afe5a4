"""Carries a prepared task to its end, and logs how it ended."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial

from nbsolve.agent.questions import keyed
from nbsolve.agent.run import Run
from nbsolve.checks import Trials
from nbsolve.errors import Cancelled, NbsolveError, NeedsInput, OutOfBudget, PackError, Paused
from nbsolve.events import Json
from nbsolve.packs.hooks import hooked
from nbsolve.plan import Prepared
from nbsolve.sandbox import turn
from nbsolve.store import Session
from nbsolve.strategies.ending import Ending

_NO_SANDBOX = (
    "There is no sandbox here, so trials could use all of your files and the network. Run them anyway?"
)


def work(
    prepared: Prepared,
    session: Session,
    carry: Callable[[Run], Ending],
    activity: Callable[[str, float | None], None],
) -> None:
    procedure = prepared.procedure
    task, workspace = procedure.task, procedure.workspace
    trials = Trials(task, workspace, prepared.sandbox, prepared.python, prepared.scratch)
    run = Run(
        task,
        session,
        workspace,
        trials,
        procedure.checks,
        procedure.model,
        procedure.tools,
        procedure.guidance,
        activity,
        partial(hooked, packs=prepared.packs),
    )
    ending = _ending(run, prepared, carry)
    if ending.status in ("verified", "runs", "answered"):
        for name in ("tools", "map", "live variables", "hidden tests"):
            if session.state.plan["capabilities"].get(name, {}).get("activated"):
                run.mark(name, "delivered")
    elif (stale := session.state.stale) and ending.status in ("failed", "out_of_budget", "cancelled"):
        ending = _falling_back(ending, stale)
    question = ending.question and keyed(ending.question)
    session.receive()
    session.log(
        "finished", **vars(replace(ending, reason=run.secrets.hide(ending.reason), question=question))
    )


def _falling_back(ending: Ending, stale: Json) -> Ending:
    """A revision that fails shows the earlier fix. If it was that fix which failed, it shows how."""
    tried = {} if ending.chosen is None else ending.proposals[ending.chosen]
    note = "This met the task before it was revised, so its evidence is stale."
    earlier = {**stale, "status": "unverified", "note": note, "evidence": None}
    if tried.get("diff") == stale["diff"]:
        earlier["checks"] = tried["checks"]
    return replace(ending, proposals=[earlier], chosen=0, checks=tried.get("checks", ending.checks))


@contextmanager
def _closing(run: Run) -> Iterator[None]:
    with closing(run.trials):
        try:
            yield
        finally:
            for check in run.used.values():
                with suppress(PackError), check.blamed():
                    check.close()


def _ending(run: Run, prepared: Prepared, carry: Callable[[Run], Ending]) -> Ending:
    if not prepared.may_run:
        return Ending("needs_input", question={"kind": "consent", "text": _NO_SANDBOX})
    stopped = prepared.procedure.stopped
    queued = turn(run.task.gpu, run.activity) if prepared.procedure.runs_code else nullcontext()
    try:
        with queued, _closing(run), prepared.owner.blamed():
            if run.task.cell:
                run.mark("live variables", "activated")
            return carry(run)
    except NeedsInput as stop:
        return Ending("needs_input", question=stop.question)
    except Paused as stop:
        return stopped(run, "paused", str(stop))
    except KeyboardInterrupt:
        return stopped(run, "cancelled", "It was interrupted.")
    except Cancelled as stop:
        return stopped(run, "cancelled", str(stop))
    except OutOfBudget as stop:
        return stopped(run, "out_of_budget", str(stop))
    except (NbsolveError, OSError) as error:
        return stopped(run, "failed", str(error))
