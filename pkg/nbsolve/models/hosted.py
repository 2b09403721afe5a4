"""A model behind HTTP, whichever protocol it speaks.

httpx and pydantic load with the first request, so neither `inspect` nor a quick fix waits for them.
"""

import hashlib
import json
import os
import re
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from nbsolve.errors import ModelError, UsageError
from nbsolve.models.catalog import Entry, origin
from nbsolve.models.counting import estimate, hosted_counter, well_formed
from nbsolve.models.protocol import Call, Count, Fault, Message, Progress, Reply, Request, Response, TooLong

if TYPE_CHECKING:
    from nbsolve.models.service import Service
    from nbsolve.models.wires import Heard, Wire

_SHORTEST_KEY = 12  # anything shorter is a stand-in such as "EMPTY", which code may well spell too
_LEAST_CONTEXT = 2048  # no server cuts a request shorter than this
_LEAST_SHARE = 0.6  # of our estimate, that a tokenizer finds in ASCII text


class HostedModel:
    def __init__(self, entry: Entry) -> None:
        self.record, self._key = entry, os.environ.get(entry.api_key_env, "").strip()
        self._variable = entry.api_key_env or "api_key_env"
        _require_address(entry.base_url)
        if not re.fullmatch(r"[!-~]*", self._key):
            raise UsageError(
                f"the API key holds a space or a character outside ASCII: check {self._variable}"
            )
        self._count = hosted_counter()
        self._last_read: tuple[tuple[Message, ...], int] = ((), 0)  # the last request, and its tokens

    def count(self, text: str) -> Count:
        return self._count(text)

    def complete(self, request: Request, progress: Progress) -> Response:
        if request.samples != 1 or request.start:
            raise Fault(f"{self.record.name} writes one reply at a time, and cannot continue one")
        wire = self._wire(self.record)
        messages, seal = self._unsealed(request)
        heard = self._exchange(wire, replace(request, messages=messages), progress)
        if not heard.stop:
            raise ModelError("the model's reply ended with no stop reason, so it may be incomplete")
        message = self._message(heard, seal)
        spent = self._spent(request, heard.usage, message)
        if heard.stop not in wire.finished + wire.cut_short:
            reason = self._service.explainer.quote(heard.stop)
            raise Fault(f"the service stopped the model's reply: {reason}", spent)
        if (self.record.truncates or heard.truncates) and self._was_truncated(
            request, heard.usage.input_tokens
        ):
            raise TooLong(
                f"the server read only {spent.input_tokens:,} tokens of the request, and dropped the rest: "
                "raise its context (OLLAMA_CONTEXT_LENGTH for Ollama), and give the same as --context",
                spent,
            )
        return replace(spent, replies=(Reply(message, whole=heard.stop in wire.finished),))

    @cached_property
    def _wire(self) -> type["Wire"]:
        from nbsolve.models.wires import WIRES

        return WIRES[self.record.protocol]

    @cached_property
    def _service(self) -> "Service":
        from nbsolve.models.service import Service

        return Service(self.record.base_url, self._wire.path, self._variable, self._key)

    def _exchange(self, wire: "Wire", request: Request, progress: Progress) -> "Heard":
        from pydantic import ValidationError

        body = wire.body(request)
        if request.temperature is not None and self.record.takes_temperature:
            body["temperature"] = request.temperature
        try:
            self._service.post(
                wire.headers(self._key),
                wire.fitted(body | self.record.body),
                wire.add,
                progress,
                request.seconds,
            )
            return wire.heard()
        except ValidationError as error:
            place = self._service.explainer.quote(".".join(map(str, error.errors()[0]["loc"])))
            raise ModelError(
                f"the server's answer is not {wire.speaks}: {place or 'its top level'} is malformed"
            ) from None

    def _unsealed(self, request: Request) -> tuple[tuple[Message, ...], str]:
        """The messages without the reasoning that the service would refuse, and the seal for its reply.

        That is another model's, and where reasoning is bound, any that comes after a change to the history.
        """
        bound = self.record.binds_reasoning
        digest = hashlib.sha256(ascii((self.record.name, bound and request.tools)).encode())
        messages = []
        for message in request.messages:
            is_refused = message.verbatim and message.seal != digest.hexdigest()
            messages.append(replace(message, verbatim="") if is_refused else message)
            if bound:
                digest.update(ascii(messages[-1]).encode())
        return tuple(messages), digest.hexdigest()

    def _message(self, heard: "Heard", seal: str) -> Message:
        def clean(text: str) -> str:
            return well_formed(text.replace(self._key, "[key]") if len(self._key) >= _SHORTEST_KEY else text)

        calls = tuple(Call(clean(call.id), clean(call.name), clean(call.arguments)) for call in heard.calls)
        message = Message("assistant", clean(heard.text), calls, reasoning=clean(heard.reasoning))
        if not (heard.verbatim and (heard.text.strip() or calls)):  # reasoning alone is refused
            return message
        return replace(message, verbatim=clean(json.dumps(heard.verbatim, ensure_ascii=False)), seal=seal)

    def _spent(self, request: Request, usage: Response, reply: Message) -> Response:
        """What the service counted, and our estimate of what it did not."""
        sent = usage.input_tokens or self.count(_text_of(request)).tokens
        cached = min(usage.cached_tokens, sent)
        return replace(
            usage,
            input_tokens=sent,
            output_tokens=usage.output_tokens or self.count(reply.written).tokens,
            cached_tokens=cached,
            cache_write_tokens=min(usage.cache_write_tokens, sent - cached),
            estimated=not usage.input_tokens or bool(reply.written and not usage.output_tokens),
        )

    def _was_truncated(self, request: Request, read: int) -> bool:
        """It read far less than was sent, or a full window, or no more than last time though more was sent."""
        # Templates leave out old reasoning, and tokenizers differ too much outside ASCII.
        plain = replace(request, messages=tuple(replace(m, reasoning="") for m in request.messages), tools=())
        sent = estimate(_text_of(plain).encode("ascii", "ignore").decode()).tokens
        (before, read_before), self._last_read = self._last_read, (request.messages, read)
        grew = before != request.messages and before == request.messages[: len(before)]
        stuck = grew and read <= read_before and not any(message.reasoning for message in before)
        # Windows are powers of two.
        full = _LEAST_CONTEXT - 1 <= read < sent and 1 in (read.bit_count(), (read + 1).bit_count())
        return read > 0 and sent > _LEAST_CONTEXT and (read < _LEAST_SHARE * sent or full or stuck)


def _require_address(url: str) -> None:
    """The URL is never repeated here, since a key may have been pasted into it."""
    advice = "set NBSOLVE_BASE_URL to one such as http://localhost:11434/v1"
    if not url:
        raise UsageError(f"this model needs its server's address: {advice}")
    scheme, host, _ = origin(url)
    if not (
        scheme in ("http", "https") and re.fullmatch(r"[\w.:-]+", host or "") and url.strip().isprintable()
    ):
        raise UsageError(f"the base URL is malformed: {advice}")
    if "@" in urlsplit(url.strip()).netloc:
        raise UsageError("the base URL holds a user name or password: put the key in NBSOLVE_API_KEY")


def _text_of(request: Request) -> str:
    return "\n".join([*(message.written for message in request.messages), *map(json.dumps, request.tools)])
