"""Anthropic's messages."""

import json
from collections import defaultdict
from itertools import groupby

from pydantic import BaseModel

from nbsolve.events import Json
from nbsolve.models.catalog import Entry
from nbsolve.models.protocol import Call, Message, Request, Response
from nbsolve.models.wires.wire import Heard, Tokens, Wire, call_id, object_in

_CACHED = {"cache_control": {"type": "ephemeral"}}  # everything up to a block with this mark
_LEAST_THINKING = 1024  # tokens
_THOUGHTS = ("thinking", "redacted_thinking")


class _Block(BaseModel, extra="allow"):
    type: str
    text: str = ""
    thinking: str = ""
    signature: str = ""
    id: str | None = None
    name: str = ""
    input: Json | None = None


class _Delta(BaseModel):
    text: str = ""
    thinking: str = ""
    signature: str = ""
    partial_json: str = ""
    stop_reason: str | None = None


class _Usage(BaseModel):
    input_tokens: Tokens = None  # only those after the last cached block
    cache_read_input_tokens: Tokens = None
    cache_creation_input_tokens: Tokens = None
    output_tokens: Tokens = None


class _Message(BaseModel):
    content: list[_Block] | None = None
    stop_reason: str | None = None
    usage: _Usage | None = None


class _Event(_Message):
    """An answer that was not streamed has the type `message`."""

    type: str
    index: int = 0
    message: _Message | None = None
    content_block: _Block | None = None
    delta: _Delta | None = None


class Messages(Wire):
    path = "/v1/messages"
    speaks = "a message"
    finished = ("end_turn", "tool_use", "stop_sequence")
    cut_short = ("max_tokens", "model_context_window_exceeded")

    def __init__(self, entry: Entry) -> None:
        super().__init__(entry)
        self._stop, self._ended = "", False
        self._usage: dict[str, int] = defaultdict(int)
        self._blocks: dict[int, _Block] = {}
        self._deltas: dict[int, list[_Delta]] = defaultdict(list)

    def headers(self, key: str) -> dict[str, str]:
        older = {"x-api-key": key} if key else {}  # some servers read only this
        return {"anthropic-version": self.entry.api_version, **super().headers(key), **older}

    def fitted(self, body: Json) -> Json:
        """Thinking must leave room for the reply, and a small window leaves less than the profile asks for."""
        thinking, room = body.get("thinking", {}), body["max_tokens"] - _LEAST_THINKING
        if thinking.get("budget_tokens", 0) <= max(0, room):
            return body
        off = room < _LEAST_THINKING
        return body | {"thinking": {"type": "disabled"} if off else thinking | {"budget_tokens": room}}

    def body(self, request: Request) -> Json:
        system = "\n\n".join(message.text for message in request.messages if message.role == "system")
        said = [message for message in request.messages if message.role != "system" and _blocks(message)]
        # The results of parallel calls belong in one turn.
        turns: list[Json] = [
            {"role": role, "content": [block for message in group for block in _blocks(message)]}
            for role, group in groupby(said, lambda m: "assistant" if m.role == "assistant" else "user")
        ]
        # The newest mark writes the cache. The one before it is where the last request wrote.
        for turn in [turn for turn in turns if turn["role"] == "user"][-2:]:
            turn["content"][-1] |= _CACHED
        body: Json = {
            "model": self.entry.model,
            "messages": turns,
            "max_tokens": request.max_tokens,
            "stream": True,
        }
        if system.strip():
            body["system"] = [{"type": "text", "text": system, **_CACHED}]
        if request.tools:
            body["tools"] = [
                {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
                for tool in request.tools
            ]
        if self.entry.effort:
            body["output_config"] = {"effort": self.entry.effort}
        return body

    def add(self, document: object) -> bool:
        event = _Event.model_validate(document)
        message = event.message or event
        self._blocks |= enumerate(message.content or [])
        if message.usage:  # each count is the total so far
            for name, tokens in message.usage.model_dump(exclude_none=True).items():
                self._usage[name] = tokens or self._usage[name]
        if event.content_block:
            self._blocks[event.index] = event.content_block
        if event.delta and event.type == "content_block_delta":
            self._deltas[event.index].append(event.delta)
        if self._stop in ("", *self.finished):
            self._stop = (event.delta or message).stop_reason or self._stop
        self._ended = event.type in ("message_stop", "message")
        return self._ended

    def heard(self) -> Heard:
        calls, blocks = [], list(self._blocks.values())
        for index, block in self._blocks.items():
            deltas = self._deltas[index]
            for name in ("text", "thinking", "signature"):
                if more := "".join(getattr(delta, name) for delta in deltas):
                    setattr(block, name, getattr(block, name) + more)
            if block.type == "tool_use":
                arguments = "".join(delta.partial_json for delta in deltas) or json.dumps(block.input or {})
                block.id, block.input = call_id(block.id), object_in(arguments) or {}
                calls.append(Call(block.id, block.name, arguments))
        read, written = self._usage["cache_read_input_tokens"], self._usage["cache_creation_input_tokens"]
        sent = self._usage["input_tokens"] + read + written
        kept = [block for block in blocks if block.type != "text" or block.text.strip()]
        thought = any(block.type in _THOUGHTS for block in kept)
        intact = self._ended and self._deltas.keys() <= self._blocks.keys()
        return Heard(
            self._stop if intact else "",
            Response((), sent, self._usage["output_tokens"], cached_tokens=read, cache_write_tokens=written),
            text="".join(block.text for block in blocks),
            reasoning="".join(block.thinking for block in blocks),
            calls=tuple(calls),
            verbatim=[block.model_dump(exclude_unset=True, exclude_none=True) for block in kept if thought],
        )


def _blocks(message: Message) -> list[Json]:
    if message.verbatim:
        return list(json.loads(message.verbatim))
    if message.role == "tool":
        return [{"type": "tool_result", "tool_use_id": message.answers, "content": message.text}]
    said: list[Json] = (
        [{"type": "text", "text": message.text}] if message.text.strip() else []
    )  # a blank one is refused
    return said + [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": object_in(call.arguments) or {}}
        for call in message.calls
    ]
