"""The one conversation loop. The short path is this loop with no tools."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from nbsolve.agent.actions import calls_of, result_of
from nbsolve.agent.memory import Thread, kept, recollection
from nbsolve.agent.meter import ContextFull, Meter
from nbsolve.agent.prompts import Opening
from nbsolve.agent.questions import objection, objection_to_call
from nbsolve.agent.run import Run
from nbsolve.errors import OutOfBudget, ToolError
from nbsolve.events import Json
from nbsolve.models import Call, Message
from nbsolve.task import Edits
from nbsolve.tools import Desk, Tool

_MAX_REPLY_TOKENS = 16_384
_WORTH_SAVING = 200  # characters of an output that the model already has
_LEAST_KEPT = 400
_MAX_SAME_REFUSALS = 4
_MAX_SUMMARY = 120
_MEMORY = "task memory"


class Conversation:
    """Messages are only ever added, until all are replaced at once: services cache and sign what came before."""

    def __init__(self, run: Run, meter: Meter, opening: Opening, tools: Sequence[Tool], edits: Edits) -> None:
        self.desk = Desk(run.workspace, run.trials, run.session, edits, run.secrets.hide)
        self._run, self._meter, self._opening = run, meter, opening
        self._tools = {tool.name: run.hooked(tool) for tool in tools}
        self._messages = list(opening.request.messages)
        self._room = opening.request.max_tokens
        self._heard = 0
        self._kept: dict[tuple[str, str], Json] = {}  # the edits of the newest turn, as it logged them
        self._refused: list[tuple[str, str]] = []  # one call, as often as it was refused in a row
        # A resumed task begins its conversations in the same order, so each finds its own thread.
        run.conversations += 1
        self._name = f"{run.name}{run.conversations}"
        self._earlier = run.session.state.threads.get(self._name)

    def until_reply(self) -> str:
        """Carry out the model's actions until it replies with none."""
        message = self._resumed() or self._query()
        while calls := calls_of(message):
            reply = self._run.session.state.threads[self._name]["call"]
            for number, call in enumerate(calls):
                self.desk.place = f"{reply}.{number}"
                self._messages.append(result_of(call, self._execute(call)))
            message = self._query()
        return message.text

    def tell(self, text: str) -> None:
        self._messages.append(Message("user", text))

    def _resumed(self) -> Message | None:
        """Take up an earlier run's thread. The result is the reply that it had not finished acting on."""
        if not self._earlier:
            return None
        thread, self._earlier = Thread.of(self._run, self._earlier), None
        self.desk.edits = thread.edits
        if not thread.messages:
            self._compact("")
            return None
        self._messages, self._heard = thread.messages, thread.heard
        return thread.messages[-1] if thread.messages[-1].role == "assistant" else None

    def _query(self) -> Message:
        run, newest = self._run, None
        while True:
            run.tick()
            # A model with no tools cannot read a file again, so there Apply must refuse it.
            if self._tools and (changed := run.workspace.refresh()):
                self.tell(
                    f"The user has changed {', '.join(changed)}, so what you read of it is out of date."
                )
            for text in run.session.state.steering[self._heard :]:
                self.tell(f"The user adds: {text}")
            self._heard = len(run.session.state.steering)
            edits, advises = self._logged_edits(), bool(run.name) and run.task.read_only
            run.session.log("turn", thread=self._name, edits=edits, heard=self._heard, advises=advises)
            request = replace(self._opening.request, messages=tuple(self._messages), max_tokens=self._room)
            try:
                [reply] = self._meter.ask(request, self._opening.sections)
            except ContextFull:
                if newest == "" or self._messages == list(self._opening.request.messages):
                    raise
                if newest is None:
                    self._note_summary()
                newest = self._unread() if newest is None else _halved(newest)
                self._compact(newest)
                continue
            if reply.whole:
                self._messages.append(reply.message)
                return reply.message
            # Never act on part of a reply. A model that reasons first may only need more room.
            self._room = min(2 * self._room, _MAX_REPLY_TOKENS)

    def _logged_edits(self) -> Json:
        """Only a file whose text is new is hashed."""
        edits = self.desk.edits.items()
        self._kept = {edit: self._kept.get(edit) or kept(self._run, dict([edit])) for edit in edits}
        return {name: record[name] for (name, _), record in self._kept.items()}

    def _unread(self) -> str:
        """What the model has been told since its last reply."""
        roles = [message.role for message in self._messages]
        start = len(roles) - roles[::-1].index("assistant") if "assistant" in roles else len(roles)
        return "\n\n".join(message.text for message in self._messages[start:])

    def _note_summary(self) -> None:
        run = self._run
        run.report(_MEMORY, _MEMORY, "done", "The window was full, so the conversation was summed up.")
        if run.is_selected(_MEMORY):
            run.mark(_MEMORY, "activated")
            run.mark(_MEMORY, "delivered")

    def _compact(self, newest: str) -> None:
        state = self._run.session.state
        self._messages, self._heard = list(self._opening.request.messages), len(state.steering)
        last_step = f"\n\nThe last step gave:\n{newest}" if newest else ""
        self.tell(recollection(state, self.desk.edits) + last_step)

    def _execute(self, call: Call) -> str:
        run, place, state = self._run, self.desk.place, self._run.session.state
        if state.tool_calls >= run.task.budget.tool_calls and place not in state.acted:
            raise OutOfBudget(f"All {run.task.budget.tool_calls} tool calls are spent (--max-tool-calls).")
        summary = _in_short(call.name, run.secrets.hide(call.arguments))
        run.activity(summary)
        if self._tools:
            run.mark("tools", "activated")
        before = self.desk.edits
        try:
            output = self._unless_known(self._allowed(call)(self.desk, call.arguments))
        except ToolError as error:
            output = f"Error: {error}"
        refused, this = output.startswith("Error: "), (call.name, call.arguments)
        if refused:
            summary += f" (refused: {run.secrets.hide(output).removeprefix('Error: ')[:_MAX_SUMMARY]})"
        diff = run.kept_diff(self.desk.edits) if self.desk.edits != before else None
        run.session.log("tool", name=call.name, summary=summary, refused=refused, diff=diff, place=place)
        self._refused = [each for each in (*self._refused, this) if refused and each == this]
        if len(self._refused) >= _MAX_SAME_REFUSALS:
            raise run.giving_up(f"The model is stuck: it repeats a call that is refused. {output}")
        return output

    def _allowed(self, call: Call) -> Tool:
        if not (tool := self._tools.get(call.name)):
            known = ", ".join(self._tools) or "none; reply with a code block"
            raise ToolError(f'An action is valid JSON with a known "tool". The tools are: {known}.')
        if refused := self._objection(tool, call):
            raise ToolError(refused)
        return tool

    def _objection(self, tool: Tool, call: Call) -> str:
        """One of nbsolve's own that only writes needs no yes, since the change is shown before it runs."""
        run, session = self._run, self._run.session
        # A mark is turned back into its secret, for the sake of edits. Such a tool could send that anywhere.
        if tool.is_foreign and run.secrets.are_in(call.arguments, run.workspace.has_read):
            question = (
                "Call this tool? It runs outside the sandbox, and would be sent a secret from your files."
            )
            shown = run.secrets.hide(f"{call.name} {call.arguments}")
            return objection_to_call(session, self.desk.place, question, shown)
        if (
            not run.task.asks_first
            or tool.effect == "read"
            or (tool.effect == "write" and not tool.is_foreign)
        ):
            return ""
        shown = f"{call.name} {call.arguments}\n{run.workspace.diff(self.desk.edits)}"
        if tool.is_foreign:
            question = "Call this tool? It runs outside the sandbox."
            return objection_to_call(session, self.desk.place, question, shown)
        return objection(session.state, "Run this in the sandbox?", shown=shown)

    def _unless_known(self, output: str) -> str:
        """What is still in the window is not sent twice."""
        header, _, body = output.partition("\n")
        if len(body := body.strip()) > _WORTH_SAVING and (
            any(body in message.text for message in self._messages[: len(self._opening.request.messages)])
            or any(output in message.text for message in self._messages)
        ):
            return f"{header}\n[The rest is exactly as you were shown it above.]"
        return output


def _in_short(tool: str, arguments: str) -> str:
    """A call as one line, for people: its values, with no JSON around them."""
    with suppress(ValueError, AttributeError, RecursionError):
        arguments = " · ".join(str(value) for name, value in json.loads(arguments).items() if name != "hash")
    return " ".join(f"{tool} {arguments}".split())[:_MAX_SUMMARY]


def _halved(text: str) -> str:
    return f"{text[: len(text) // 2]}\n[cut to make room]" if len(text) > _LEAST_KEPT else ""
