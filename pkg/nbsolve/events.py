"""The entries of a session's log, and the state that they add up to."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

FORMAT = 1

Json = dict[str, Any]
Kind = Literal[
    "started", "resumed", "capability", "map", "turn", "request", "response", "tool", "note", "attempt", "finding",
    "finished", "cancel", "pause", "steer", "follow_up", "answer", "applied", "undone",
    "named", "forked", "footing", "memo", "remark", "resaved", "stage", "role", "recall", "external", "approved",
]  # fmt: skip
Status = Literal[
    "running", "verified", "runs", "unverified", "unchanged", "answered",
    "failed", "out_of_budget", "cancelled", "paused", "needs_input",
]  # fmt: skip
SUCCESSES = ("verified", "runs", "answered", "unchanged")
CHILD = "-r"  # a role's session has its parent's id, and then this and a number


@dataclass(frozen=True)
class Event:
    kind: Kind
    time: float
    data: Json


@dataclass
class State:
    session: str
    name: str = ""
    parent: str | None = None  # the session that this is a fork of, or plays a role for
    role: str | None = None
    events: int = 0
    status: Status = "running"
    reason: str = ""
    arguments: Json = field(default_factory=dict)  # enough to ask for the same task again
    needs: list[str] = field(default_factory=list)  # what else that takes: cell, base_url, tools or packs
    plan: Json = field(default_factory=dict)
    version: int = 1  # of the requirements
    reworded: bool = False  # a revision has changed the goal, and not only the checks
    kept: Json | None = None  # for a recheck: a proposal's `origin` and `changes`, and the `parts` to check

    # What is spent.
    started: float = 0
    seconds: float = 0
    clock: float | None = None  # up to when `seconds` counts; None between runs
    calls: int = 0
    tool_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float | None = 0  # None once an unpriced model was called
    unanswered: list[Json] = field(default_factory=list)  # the most that each such request can have cost
    is_waiting: bool = False  # for a model's reply
    context: Json = field(default_factory=dict)  # the newest request's use of the window

    # What was done.
    map: Json | None = None  # the newest that a model was sent; its `text` is a blob's digest
    steps: list[str] = field(default_factory=list)
    acted: set[str] = field(default_factory=set)  # the places of the tool calls that are counted
    earlier_steps: int = 0  # how many of them were taken before the newest resume
    attempts: int = 0
    outcomes: list[str] = field(default_factory=list)  # of the attempts at this version
    failure: str = ""  # of the newest attempt
    hypotheses: list[str] = field(default_factory=list)  # the model's notes, which nothing has checked
    trials: list[Json] = field(default_factory=list)  # the attempts that were measured
    findings: Json = field(default_factory=dict)  # what a pack has learnt so far, by name
    stages: dict[str, Json] = field(default_factory=dict)  # each one's newest record, by its `by` and `name`
    threads: dict[str, Json] = field(default_factory=dict)  # each conversation, as of its newest request
    turn: Json | None = None  # whose the next request is
    roles: dict[str, str] = field(default_factory=dict)  # of its children, by the names of their runs
    recalled: dict[str, str] = field(default_factory=dict)  # blobs of what need not be found out again
    externals: dict[str, str] = field(default_factory=dict)  # each outside call's output, as a blob, or ""

    # What the user has said.
    order: Literal["cancel", "pause"] | None = None
    steering: list[str] = field(default_factory=list)
    heard: int = 0  # how much of the steering a model was sent
    follow_ups: list[str] = field(default_factory=list)
    answers: dict[str, Json] = field(default_factory=dict)  # by the key of their question
    approved: dict[str, list[str]] = field(
        default_factory=dict
    )  # for each outside call, where a yes was used
    letters: set[str] = field(default_factory=set)  # the inbox messages that are logged

    # How it ended.
    proposals: list[Json] = field(default_factory=list)
    chosen: int | None = None
    stale: Json | None = None  # the proposal that met an earlier version
    checks: list[Json] = field(default_factory=list)  # the verdicts, while no proposal is chosen
    question: Json | None = None
    answer: str = ""
    citations: list[Json] = field(default_factory=list)
    applied: bool = False
    logged_as_applied: bool = False  # it lags while the disk is too full for one more event
    undone: bool = False
    in_place: bool = False  # a front end has edited the cell itself
    remarks: list[str] = field(default_factory=list)  # on the newest Apply or Undo

    # For later.
    footing: str | None = None  # a blob with the fingerprints of the files that the newest run checked
    memo: Json = field(default_factory=dict)  # what other sessions may find this one by
    standing: Json | None = None  # of the evidence, as it was last reviewed; this is never logged

    @property
    def proposal(self) -> Json | None:
        return None if self.chosen is None else self.proposals[self.chosen]

    @property
    def children(self) -> dict[str, str]:
        """Their ids, by the names of their runs."""
        return {name: f"{self.session}{CHILD}{number}" for number, name in enumerate(self.roles, 1)}

    @property
    def tokens_spent(self) -> int:
        """For the budget. A request whose reply was lost may still be billed in full."""
        return self.input_tokens + self.output_tokens + sum(int(each["tokens"]) for each in self.unanswered)

    @property
    def dollars_spent(self) -> float:
        return (self.dollars or 0) + sum(float(each["dollars"] or 0) for each in self.unanswered)

    @property
    def unheeded(self) -> list[str]:
        return [*self.steering[self.heard :], *self.follow_ups]

    @property
    def evidence_blobs(self) -> set[str]:
        changes = [change for proposal in self.proposals for change in proposal["changes"]]
        digests = [change[side] for change in changes for side in ("before", "after")]
        return set(filter(None, [*digests, self.footing, (self.map or {}).get("text")]))

    def seconds_at(self, now: float) -> float:
        return self.seconds + (max(0, now - self.clock) if self.clock else 0)

    @property
    def summary(self) -> Json:
        cell = self.plan.get("cell")
        return {
            "session": self.session,
            "name": self.name,
            "parent": self.parent,
            "role": self.role,
            "status": self.status,
            "goal": self.plan.get("goal", ""),
            "workspace": self.plan.get("workspace"),
            "edit": self.plan.get("edit", []),
            "cell": cell and {"id": cell["id"], "notebook": cell["notebook"], "source": cell["source"][:200]},
            "started": self.started,
            "applied": self.applied,
            "undone": self.undone,
            "memo": self.memo,
        }

    def add(self, event: Event) -> None:
        self.events += 1
        if self.clock:
            self.seconds, self.clock = self.seconds_at(event.time), event.time
        if letter := event.data.get("letter"):
            self.letters.add(letter)
        if fold := getattr(self, f"_on_{event.kind}", None):  # other kinds are only for the record
            fold(event.data)
        if event.kind in ("started", "resumed"):
            self.started, self.clock = self.started or event.time, event.time
        elif event.kind == "forked":
            self.started = event.time

    def _on_started(self, data: Json) -> None:
        self.arguments, self.needs = _asked(data)
        self.plan, self.context = data["plan"], data["plan"]["context"]
        self.name, self.kept = data.get("name", self.name), data.get("kept", self.kept)
        self.parent, self.role = data.get("parent", self.parent), data.get("role")

    def _on_named(self, data: Json) -> None:
        self.name = data["name"]

    def _on_forked(self, data: Json) -> None:
        self.parent, self.name, self.memo, self.remarks = data["parent"], data["name"], {}, []
        self.applied = self.logged_as_applied = False

    def _on_resumed(self, data: Json) -> None:
        if data["revised"]:
            if self.proposal and self.proposal["status"] in SUCCESSES:
                self.stale, self.threads = self.proposal, {}  # the next version builds on that alone
            self.version, self.kept = self.version + 1, None
            self.reworded |= data["plan"]["goal"] != self.plan["goal"]
            self.outcomes, self.failure = [], ""
            self.heard, self.follow_ups = data["heard"], self.follow_ups[data["followed"] :]
        if data["revised"] or data["plan"]["model"] != self.plan["model"]:
            self.threads = {name: {"edits": thread["edits"]} for name, thread in self.threads.items()}
        self._on_started(data)
        self.earlier_steps = len(self.steps)
        self.status, self.reason, self.answer, self.order = "running", "", "", None
        self.proposals, self.chosen, self.checks, self.question = [], None, [], None
        self.footing, self.standing, self.remarks, self.undone = None, None, [], False

    def _on_capability(self, data: Json) -> None:
        self.plan["capabilities"][data["name"]][data["stage"]] = True

    def _on_map(self, data: Json) -> None:
        self.map = data

    def _on_turn(self, data: Json) -> None:
        self.turn = data

    def _on_request(self, data: Json) -> None:
        self.calls += data["samples"]
        self.context = context = data["context"]
        tokens = sum(context["sections"].values()) + context["reserve"] * data["samples"]
        self.unanswered.append({"tokens": tokens, "dollars": data.get("dollars")})
        self.is_waiting = True
        if self.turn:
            self.threads[self.turn["thread"]] = {
                **self.turn,
                "messages": data["messages"],
                "footing": self.footing,
                "call": self.calls,
            }
            if not self.turn.get("advises"):  # a role that cannot act on the user's words has not heeded them
                self.heard = max(self.heard, self.turn["heard"])

    def _on_response(self, data: Json) -> None:
        self.unanswered.pop()
        self.input_tokens += data["input_tokens"]
        self.output_tokens += data["output_tokens"]
        unpriced = self.dollars is None or data["dollars"] is None
        self.dollars = None if unpriced else self.dollars + data["dollars"]
        self.is_waiting = False
        if self.turn and data["replies"]:  # a request that was refused has none, and is sent again
            self.threads[self.turn["thread"]]["replies"], self.turn = data["replies"], None

    def _on_tool(self, data: Json) -> None:
        if (place := data.get("place")) in self.acted:  # a resume acts on the model's whole reply again
            return
        if place:
            self.acted.add(place)
        self.tool_calls += 1
        self.steps.append(data["summary"])

    def _on_attempt(self, data: Json) -> None:
        self.attempts += 1
        self.steps.append(data["summary"])
        self.outcomes.append(data["summary"])
        self.failure = next(
            (check["detail"] for check in reversed(data["checks"]) if not check["passed"]), ""
        )
        if data.get("metrics"):
            self.trials.append({"summary": data["summary"], "origin": data["origin"], **data["metrics"]})

    def _on_stage(self, data: Json) -> None:
        self.stages[f"{data['by']}: {data['name']}"] = data
        self.steps.append(data["summary"])

    def _on_role(self, data: Json) -> None:
        self.roles[data["name"]] = data["role"]

    def _on_recall(self, data: Json) -> None:
        """With no data, what was kept has turned out to be stale."""
        self.recalled = {**self.recalled, data["key"]: data["found"]} if data else {}

    def _on_external(self, data: Json) -> None:
        self.externals[data["call"]] = data.get("output", "")

    def _on_approved(self, data: Json) -> None:
        self.approved.setdefault(data["call"], []).append(data["place"])

    def _on_note(self, data: Json) -> None:
        self.hypotheses.append(data["text"])

    def _on_finding(self, data: Json) -> None:
        self.findings |= data

    def _on_finished(self, data: Json) -> None:
        self.status, self.reason = data["status"], data["reason"]
        self.answer, self.checks = data.get("answer", ""), data.get("checks", [])
        self.citations = data.get("citations", [])
        self.proposals, self.chosen = data.get("proposals", []), data.get("chosen")
        self.question, self.clock, self.is_waiting, self.turn = data.get("question"), None, False, None
        if self.status != "needs_input":
            self.recalled = {}

    def _on_cancel(self, data: Json) -> None:
        self.order = "cancel"
        if self.status in ("paused", "needs_input"):
            self.status, self.reason, self.question = "cancelled", "It was cancelled.", None

    def _on_pause(self, data: Json) -> None:
        self.order = self.order or "pause"

    def _on_steer(self, data: Json) -> None:
        self.steering.append(data["text"])
        self.steps.append(f"You said: {data['text']}")

    def _on_follow_up(self, data: Json) -> None:
        self.follow_ups.append(data["text"])

    def _on_answer(self, data: Json) -> None:
        question, self.question = self.question or {}, None
        if "choice" in data:
            self.chosen = data["choice"]
            self.status, self.reason = self.proposals[data["choice"]]["status"], ""
            return
        self.answers[question.get("key", "")] = {**data, "question": question.get("text", "")}
        if data["agreed"] or question.get("goes_on"):
            self.status = "paused"
            if data["agreed"]:
                self.arguments = self.arguments | question.get("options", {})
        else:
            self.status = "unverified" if self.proposal else "cancelled"

    def _on_applied(self, data: Json) -> None:
        self.applied = self.logged_as_applied = True
        self.undone, self.remarks, self.in_place = False, [], "<cell>" in data.get("held", ())

    def _on_undone(self, data: Json) -> None:
        self.applied = self.logged_as_applied = False
        self.undone, self.remarks, self.in_place = True, [], False

    def _on_resaved(self, data: Json) -> None:
        assert self.chosen is not None
        self.proposals[self.chosen] = {**self.proposals[self.chosen], "changes": data["changes"]}

    def _on_remark(self, data: Json) -> None:
        self.remarks.append(data["summary"])

    def _on_footing(self, data: Json) -> None:
        self.footing = data["files"]

    def _on_memo(self, data: Json) -> None:
        self.memo |= data


def is_rating(response: Json) -> bool:
    """Whether its replies were given to the model to rate, and not written by it."""
    return any(reply.get("surprise") is not None for reply in response["replies"])


def _asked(data: Json) -> tuple[Json, list[str]]:
    """A run's arguments and needs. The earliest logs of format 1 mark the needs among the arguments."""
    arguments = dict(data["arguments"])
    marks = {"cell": arguments.pop("for_cell", False), "base_url": arguments.pop("addressed", False)}
    marks |= arguments.pop("brought", {})
    return arguments, data.get("needs") or [name for name, is_needed in marks.items() if is_needed]


# Told of the session's state, of what is going on now, and of the share of that which is done.
Watcher = Callable[[State, str, float | None], None]
