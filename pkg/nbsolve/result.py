"""How a session ended, and what can be done with it."""

import os
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nbsolve import config, places, views
from nbsolve.errors import Conflict, UsageError
from nbsolve.events import Json, Kind, State, Status
from nbsolve.store import Session, Store, Unsaved
from nbsolve.task import CELL
from nbsolve.views.document import document
from nbsolve.views.plots import plots
from nbsolve.workspace import Change, git
from nbsolve.workspace.resaved import resaved
from nbsolve.workspace.standing import standing_of

if TYPE_CHECKING:
    from nbsolve.strategies.procedure import Procedure

APPLICABLE = ("verified", "runs", "unverified")
UNFINISHED: tuple[Status, ...] = ("running", "paused", "needs_input")
_MAX_SUBJECT = 72


class Result:
    """Each key of `to_dict()` is also an attribute."""

    session: str
    status: Status
    diff: str
    code: str | None
    remainder: str | None

    def __init__(self, log: Session, procedure: "Procedure | None" = None, live: Json | None = None) -> None:
        self.log = log
        # Only in the process that ran it. `live` has the options that no log can hold: a cell, and packs.
        self._procedure, self.live = procedure, live or {}
        self._kernel: Callable[..., Any] | None = None

    @property
    def state(self) -> State:
        return self.log.state

    @property
    def kernel(self) -> Callable[..., Any]:
        """After `tune`: called as the operator is. It is the operator itself if nothing better was verified."""
        if not self._procedure:
            raise UsageError(f"Session {self.session} tuned no function in this process, so see its `code`.")
        if self._kernel is None:
            self._kernel = self._procedure.load(self.state.proposal)
        return self._kernel

    @property
    def figure(self) -> Any:
        """After `tune`: a plotly figure of the trials, or None if nothing was timed."""
        if not (figure := views.figure(self.state)):
            return None
        from plotly.graph_objects import Figure

        return Figure(figure)

    @property
    def figures(self) -> list[Any]:
        """The plotly figures that the checks drew."""
        from plotly.graph_objects import Figure

        return list(map(Figure, plots(self.log)))

    @property
    def standing(self) -> Json | None:
        """Whether the evidence still holds, looked at afresh: its `status`, a `reason` and the changed `files`.

        The status is "current", "stale", "damaged" or "unknown". With no evidence, there is no standing.
        """
        return self.review()

    def review(self) -> Json | None:
        """Work out the standing, and have the views show it. Nothing is run."""
        self.state.standing = standing_of(self.log)
        return self.state.standing

    def to_dict(self) -> Json:
        with self.log.showing():
            return document(self.log)

    def apply(self, choice: int | None = None, held: Collection[str] = (), *, git: str | None = None) -> None:
        """Write the changed files, or put the cell below the current one. Nothing is run.

        `held` names what a front end has open and changes itself: paths in the workspace, or "<cell>".
        `git` is "off", "checkpoint" or "commit"; by default, what the task was given.
        """
        config.validate({"git": git})
        kept_as = git or self.state.arguments.get("git") or "off"
        Store(places.home()).settle()
        with self.log.writing():
            self.log.require_intact()
            if choice is not None or (self.state.chosen is None and len(self.state.proposals) == 1):
                self.choose(1 if choice is None else choice)
            proposal = self.state.proposal
            if self.state.applied and proposal and proposal["changes"]:
                raise UsageError(f"Session {self.session} is already applied.")
            if not proposal or proposal["status"] not in APPLICABLE:
                several = not proposal and self.state.proposals
                raise UsageError(
                    "Say which fix to apply, with --choice."
                    if several
                    else f"There is no fix to apply: the status is {self.status}."
                )
            shell = proposal["remainder"] is not None and CELL not in held and _shell()
            self._follow_saves(proposal, held)
            self.log.set_applied(True, held)
            if shell:
                shell.set_next_input(proposal["remainder" if proposal["repeats"] else "code"])
            if kept_as != "off" and proposal["changes"]:
                self._keep_in_git(kept_as)

    def undo(self, held: Collection[str] = ()) -> None:
        Store(places.home()).settle()
        with self.log.writing():
            proposal = self.state.proposal
            if not (proposal and self.state.applied):
                raise UsageError(f"Session {self.session} is not applied.")
            if not proposal["changes"] and CELL not in held:
                statement = proposal.get("unwrapping")
                after = f" If it has run, also run `{statement}`." if statement else ""
                raise UsageError(f"Apply only inserted a cell: delete that cell to undo it.{after}")
            self._follow_saves(proposal, held)
            self.log.set_applied(False, held)

    def rename(self, name: str) -> None:
        """The name then works wherever the id does."""
        self.log.follow()
        if name != self.state.name:
            Store(places.home()).require_free(name)
            self._tell("named", [self.status], name=name)

    def delete(self) -> None:
        """The user's files stay as they are, so an applied fix can no longer be undone."""
        Store(places.home()).delete(self.session)

    def export(self, format: str = "html") -> str:
        """The session as the text of an "html", "jsonl" or "trajectory" file, with its secrets hidden."""
        from nbsolve.views.export import export

        self.log.follow()
        self.review()
        with self.log.showing():
            return export(self.log, format, self._hider())

    def pause(self) -> None:
        """Stop at the next safe point, from any process. `resume` goes on."""
        self._tell("pause", ["running"])

    def cancel(self) -> None:
        self._tell("cancel", UNFINISHED)

    def steer(self, text: str, later: bool = False) -> None:
        """Add to what the model is told: at its next turn, or `later`, as a follow-up once the task is done."""
        if not text.strip():
            raise UsageError("There is nothing to tell the model.")
        self._tell("follow_up" if later else "steer", UNFINISHED, text=self.without_secrets(text.strip()))

    def choose(self, number: int) -> None:
        """Pick one of the fixes on offer, counting from 1."""
        with self.log.writing():
            count = len(self.state.proposals)
            if not 1 <= number <= count:
                raise UsageError(f"There is no fix number {number}: session {self.session} has {count}.")
            if self.state.applied and self.state.proposals[0]["changes"] and self.state.chosen != number - 1:
                raise UsageError("Another fix is applied: undo it first.")
            if count > 1 or self.state.chosen is None:
                self.log.log("answer", choice=number - 1)

    def changes(self, held: Collection[str] = ()) -> list[Change]:
        """What Apply writes to files."""
        return self.log.changes(held)

    def without_secrets(self, words: str) -> str:
        """The user's words, as they may be logged."""
        from nbsolve.agent.secrets import MARK

        return MARK.sub("<secret>", self._hider()(words))  # a mark's number would mean another in a run

    def _hider(self) -> Callable[[Any], Any]:
        from nbsolve.agent.secrets import Secrets

        holders = [self.live["cell"].namespace] if "cell" in self.live else []
        with suppress(UsageError):  # a key's variable may have any name
            settings, _ = config.load(Path(self.state.plan["workspace"]), {})
            tables = [self.state.arguments, vars(settings), *settings.providers.values()]
            holders += [{"api_key": os.environ.get(table.get("api_key_env") or "")} for table in tables]
        return Secrets(*holders).hide_all

    def _follow_saves(self, proposal: Json, held: Collection[str]) -> None:
        """A notebook that was saved again with the same code keeps its new outputs."""
        root, keep, moved = Path(self.state.plan["workspace"]), self.log.keep, {}
        for change in self.changes(held) if proposal.get("parts") else ():
            if (now := resaved(change, root, proposal["parts"], self.state.applied)) is not change:
                moved[str(now.path)] = {"before": keep(now.before or b""), "after": keep(now.after or b"")}
        if moved:
            changes = [each | moved.get(each["path"], {}) for each in proposal["changes"]]
            self.log.log("resaved", changes=changes)

    def _keep_in_git(self, kind: str) -> None:
        plan, proposal = self.state.plan, self.state.proposal or {}
        note = "" if proposal["origin"] == "model" else proposal["note"]  # nothing has checked its words
        subject = " ".join((plan["goal"] or note or "Repair the code").split())[:_MAX_SUBJECT]
        passed = "".join(f"Passed: {check['name']}\n" for check in proposal["checks"] if check["passed"])
        message = self._hider()(f"{subject}\n\nBy nbsolve: {proposal['status']}.\n{passed}")
        remark = git.record(kind, Path(plan["workspace"]), self.changes(), self.session, message)
        with suppress(Unsaved):
            self.log.log("remark", summary=remark)

    def _tell(self, kind: Kind, statuses: Collection[Status], **data: Any) -> None:
        self.log.follow()
        if self.status not in statuses:
            raise UsageError(f"Session {self.session} is not running: it is {self.status}.")
        self.log.post(kind, **data)
        if self.status != "running":
            with suppress(Conflict), self.log.writing():
                self.log.receive()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "log" or name not in (values := self.to_dict()):
            raise AttributeError(f"'Result' object has no attribute {name!r}")
        return values[name]

    def __repr__(self) -> str:
        with self.log.showing():
            return views.text(self.state, "nbsolve")

    def _repr_html_(self) -> str:
        return views.html(self.state)


def _shell() -> Any:
    ipython = sys.modules.get("IPython")
    if not (ipython and (shell := ipython.get_ipython())):
        raise UsageError("This fix is a cell: apply it in a notebook, or copy it from `nbsolve show`.")
    return shell
