"""What the agent says to any model, and what it hears back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol


@dataclass(frozen=True)
class Call:
    """A tool call. `arguments` is JSON as the model wrote it, so it may be malformed."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    calls: tuple[Call, ...] = ()
    answers: str = ""  # the id of the call that a tool message answers
    reasoning: str = ""  # some services want it back on tool turns


@dataclass(frozen=True)
class Request:
    messages: tuple[Message, ...]
    max_tokens: int = 1024  # for each sample
    tools: tuple[Mapping[str, Any], ...] = ()  # each has a name, a description and JSON-schema parameters
    samples: int = 1  # at most `Record.batch`
    temperature: float | None = None  # None is the model's own default
    # Only for a model that `continues`: the text that each reply begins with, and texts that end it.
    start: str = ""
    stop: tuple[str, ...] = ()
    seconds: float = 600  # for the whole response


@dataclass(frozen=True)
class Reply:
    message: Message  # includes `Request.start` and the stop text that ended it
    whole: bool  # False when the output limit cut it short: never act on it


@dataclass(frozen=True)
class Response:
    replies: tuple[Reply, ...]
    input_tokens: int
    output_tokens: int
    estimated: bool = False  # the service reported no usage


@dataclass(frozen=True)
class Record:
    """A model's limits, prices and quirks."""

    name: str
    context: int = 32_768
    native_tools: bool = True
    batch: int = 1  # samples worth drawing in one request
    continues: bool = False  # it can finish a reply that was begun for it
    input_price: float | None = None  # dollars for a million tokens; None is unpriced, never free
    output_price: float | None = None


@dataclass(frozen=True)
class Count:
    tokens: int
    method: Literal["tokenizer", "tiktoken", "estimate"]


# Called several times a second while a model works, with a short status such as "downloading" or
# "writing" and the share done, if known. Whatever it raises ends the request and propagates.
Progress = Callable[[str, float | None], None]


class Model(Protocol):
    @property
    def record(self) -> Record: ...

    def count(self, text: str) -> Count:
        """Never loads weights and never waits for the network."""

    def complete(self, request: Request, progress: Progress) -> Response:
        """Make exactly one physical request. Raises ModelError."""
