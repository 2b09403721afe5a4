"""Carries a prepared task to its end, and logs how it ended."""

import errno
import json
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
from nbsolve.store import Session, Unsaved
from nbsolve.strategies.ending import Ending
from nbsolve.strategies.procedure import Procedure
from nbsolve.task import Candidate
from nbsolve.workspace.footing import footing_of

_NO_SANDBOX = (
    "There is no sandbox here, so trials could use all of your files and the network. Run them anyway?"
)


class Shutdown(KeyboardInterrupt):
    """The task's host is ending. Nobody has asked to cancel the task."""


def work(prepared: Prepared, session: Session, activity: Callable[[str, float | None], None]) -> None:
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
    ending = _ending(run, prepared)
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


def _ending(run: Run, prepared: Prepared) -> Ending:
    if not prepared.may_run:
        return Ending("needs_input", question={"kind": "consent", "text": _NO_SANDBOX})
    stopped = prepared.procedure.stopped
    queued = turn(run.task.gpu, run.activity) if prepared.procedure.runs_code else nullcontext()
    try:
        with queued, _closing(run), prepared.owner.blamed():
            if run.task.cell:
                run.mark("live variables", "activated")
            return _carried(run, prepared.procedure)
    except NeedsInput as stop:
        return Ending("needs_input", question=stop.question)
    except Paused as stop:
        return stopped(run, "paused", str(stop))
    except Shutdown:
        return stopped(run, "paused", "Its server stopped before it had finished.")
    except KeyboardInterrupt:
        return stopped(run, "cancelled", "It was interrupted.")
    except Cancelled as stop:
        return stopped(run, "cancelled", str(stop))
    except OutOfBudget as stop:
        return stopped(run, "out_of_budget", str(stop))
    except (NbsolveError, OSError) as error:
        return stopped(run, "failed", str(error))


def _carried(run: Run, procedure: Procedure) -> Ending:
    """The files are recorded before any check sees them. A cell's repair reads no tree, and so has no footing."""
    try:
        if run.task.edit and not run.task.cell:
            files = footing_of(run.session.state.arguments, run.workspace.entries)
            run.session.log("footing", files=run.session.keep(json.dumps(files).encode()))
        if not (kept := run.session.state.kept):
            return procedure.carry(run)
        edits = run.workspace.edits_from(run.session.changes(proposal=kept), kept["parts"])
        return procedure.confirm(run, Candidate(edits, kept["origin"], "The parts that you kept"))
    except OSError as error:
        raise Unsaved(error) if error.errno in (errno.ENOSPC, errno.EDQUOT) else error from None
