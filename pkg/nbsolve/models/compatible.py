"""Any server that speaks OpenAI's chat-completions protocol."""

import json
import secrets
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, NonNegativeInt, ValidationError

from nbsolve.errors import ModelError
from nbsolve.models.counting import count_hosted, well_formed
from nbsolve.models.protocol import Call, Count, Message, Progress, Record, Reply, Request, Response
from nbsolve.models.service import Service

_FINISHED = ("stop", "tool_calls", "eos", "eos_token", "end_turn", "stop_sequence")
_CUT_SHORT = ("length", "model_length", "max_tokens")


class CompatibleModel:
    def __init__(
        self, name: str, base_url: str | None, key: str | None, overrides: Mapping[str, Any]
    ) -> None:
        self.record = replace(Record(f"openai-compatible:{name}"), **overrides)
        self._name = name
        self._service = Service(base_url, "/chat/completions", key)
        self._reasoning_field = "reasoning_content"  # it goes back under the name that it came by

    def count(self, text: str) -> Count:
        return count_hosted(text)

    def complete(self, request: Request, progress: Progress) -> Response:
        if request.samples != 1 or request.start:
            raise ModelError(f"{self.record.name} writes one reply at a time, and cannot continue one")
        body, answer = self._body(request), _Answer()
        self._service.post(body, answer.add, progress, request.seconds)
        if not answer.finish:
            raise ModelError("the model's reply ended with no stop reason, so it may be incomplete")
        if answer.finish not in _FINISHED + _CUT_SHORT:
            raise ModelError(f"the service stopped the model's reply: {self._service.quote(answer.finish)}")
        self._reasoning_field = answer.reasoning_field or self._reasoning_field

        message, usage = answer.message(), answer.usage
        written = [message.text, message.reasoning, *(call.name + call.arguments for call in message.calls)]
        sent = json.dumps([body["messages"], request.tools and body["tools"]], ensure_ascii=False)
        return Response(
            (Reply(message, whole=answer.finish in _FINISHED),),
            input_tokens=usage.prompt_tokens or self.count(sent).tokens,
            output_tokens=usage.completion_tokens or self.count("".join(written)).tokens,
            estimated=not usage.prompt_tokens or (not usage.completion_tokens and any(written)),
        )

    def _body(self, request: Request) -> dict[str, Any]:
        """As few fields as will do: each one is refused by some server."""
        body: dict[str, Any] = {
            "model": self._name,
            "messages": [self._encode(message) for message in request.messages],
            "max_tokens": request.max_tokens,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if request.tools:
            body["tools"] = [{"type": "function", "function": dict(tool)} for tool in request.tools]
        if request.temperature is not None:
            body["temperature"] = request.temperature
        return body

    def _encode(self, message: Message) -> dict[str, Any]:
        encoded: dict[str, Any] = {"role": message.role, "content": message.text}
        if message.role == "tool":
            encoded["tool_call_id"] = message.answers
        if message.calls:
            encoded["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                }
                for call in message.calls
            ]
            if message.reasoning:
                encoded[self._reasoning_field] = message.reasoning
        return encoded


class _Function(BaseModel):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _CallDelta(BaseModel):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Part(BaseModel):
    text: str = ""


class _Delta(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[_CallDelta] | None = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None


class _Choice(BaseModel):
    delta: _Delta | None = None
    message: _Delta | None = None  # a reply that was not streamed is one big delta
    finish_reason: str | None = None
    usage: _Usage | None = None


class _Chunk(BaseModel):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None


class _Answer:
    """A reply, put together from its chunks."""

    def __init__(self) -> None:
        self.finish = ""
        self.usage = _Usage()
        self.reasoning_field = ""
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls: list[Call] = []
        self._places: dict[int | None, int] = {}  # from the server's index to ours

    def add(self, document: object) -> None:
        try:
            chunk = _Chunk.model_validate(document)
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"])) or "its top level"
            raise ModelError(f"the server's answer is not a chat completion: {place} is malformed") from None
        for choice in (chunk.choices or [])[:1]:
            self._merge(choice.delta or choice.message or _Delta())
            self.usage = choice.usage or self.usage
            if self.finish in ("", *_FINISHED):  # a later "stop" does not mend a cut reply
                self.finish = choice.finish_reason or self.finish
        self.usage = chunk.usage or self.usage

    def message(self) -> Message:
        calls = tuple(
            Call(call.id or f"call_{secrets.token_hex(6)}", call.name, well_formed(call.arguments) or "{}")
            for call in self._calls
        )
        text, reasoning = (well_formed("".join(parts)) for parts in (self._text, self._reasoning))
        return Message("assistant", text, calls, reasoning=reasoning)

    def _merge(self, delta: _Delta) -> None:
        content = delta.content or delta.refusal or ""
        self._text += [content] if isinstance(content, str) else [part.text for part in content]
        if reasoning := delta.reasoning_content or delta.reasoning:
            self._reasoning.append(reasoning)
            self.reasoning_field = "reasoning_content" if delta.reasoning_content else "reasoning"
        for call in delta.tool_calls or []:
            self._merge_call(call)

    def _merge_call(self, delta: _CallDelta) -> None:
        function = delta.function or _Function()
        place = self._places.get(delta.index)
        # Some servers give every call the same index, or none: then a name under another id begins the next.
        if place is None or (function.name and self._is_another(delta, self._calls[place])):
            place = self._places[delta.index] = len(self._calls)
            self._calls.append(Call("", "", ""))
        call, more = self._calls[place], function.arguments or ""
        arguments = call.arguments + (more if isinstance(more, str) else json.dumps(more))
        self._calls[place] = Call(call.id or delta.id or "", call.name or function.name or "", arguments)

    @staticmethod
    def _is_another(delta: _CallDelta, call: Call) -> bool:
        return bool(call.name) and (delta.id != call.id if delta.id else delta.index is None)
