"""The one conversation loop. The short path is this loop with no tools."""

from collections.abc import Sequence
from dataclasses import replace

from nbsolve.agent.actions import calls_of, result_of
from nbsolve.agent.meter import ContextFull, Meter
from nbsolve.agent.prompts import Opening
from nbsolve.agent.run import Run
from nbsolve.errors import OutOfBudget, ToolError
from nbsolve.models import Call, Message
from nbsolve.task import Edits
from nbsolve.tools import Desk, Tool

_DROPPED = "[dropped to make room]"
_MAX_REPLY_TOKENS = 16_384


class Conversation:
    def __init__(self, run: Run, meter: Meter, opening: Opening, tools: Sequence[Tool], edits: Edits) -> None:
        self.desk = Desk(run.workspace, run.trials, edits)
        self._run, self._meter, self._opening = run, meter, opening
        self._tools = {tool.name: tool for tool in tools}
        self._history: list[Message] = []
        self._room = opening.request.max_tokens

    def until_reply(self) -> str:
        """Carry out the model's actions until it replies with none."""
        while True:
            message = self._query()
            calls = calls_of(message)
            if not calls:
                return message.text
            self._history += [result_of(call, self._execute(call)) for call in calls]

    def tell(self, text: str) -> None:
        self._history.append(Message("user", text))

    def _query(self) -> Message:
        first = self._opening.request
        while True:
            try:
                request = replace(first, messages=(*first.messages, *self._history), max_tokens=self._room)
                [reply] = self._meter.ask(request, self._opening.sections)
            except ContextFull:
                if not self._make_room():
                    raise
                continue
            if reply.whole:
                self._history.append(reply.message)
                return reply.message
            # Never act on part of a reply. A model that reasons first may only need more room.
            self._room = min(2 * self._room, _MAX_REPLY_TOKENS)

    def _make_room(self) -> bool:
        """Drop the older half of what the model was told. Doing it seldom keeps a service's prompt cache warm."""
        told = [
            i
            for i, message in enumerate(self._history[:-1])
            if message.role != "assistant" and message.text != _DROPPED
        ]
        for index in told[: (len(told) + 1) // 2]:
            self._history[index] = replace(self._history[index], text=_DROPPED)
        return bool(told)

    def _execute(self, call: Call) -> str:
        run = self._run
        if run.session.state.tool_calls >= run.task.budget.tool_calls:
            raise OutOfBudget(f"All {run.task.budget.tool_calls} tool calls are spent (--max-tool-calls).")
        summary = f"{call.name} {call.arguments}"[:120]
        run.activity(summary)
        if self._tools:
            run.mark("tools", "activated")
        try:
            if call.name not in self._tools:
                known = ", ".join(self._tools) or "none; reply with a code block"
                raise ToolError(f'An action is valid JSON with a known "tool". The tools are: {known}.')
            output = self._tools[call.name](self.desk, call.arguments)
        except ToolError as error:
            output = f"Error: {error}"
        run.session.log("tool", name=call.name, summary=summary, refused=output.startswith("Error: "))
        return output
