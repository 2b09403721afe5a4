"""What the agent says to any model, and what it hears back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from nbsolve.errors import ModelError

_UNDERCOUNT = 1.5  # how much more than our count a service's own tokenizer may find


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
    reasoning: str = ""
    # A reply as the service wants it back, with its signed or encrypted reasoning, as JSON. It stands in
    # for the fields above as long as `seal`, a digest of the model and what came before, still holds.
    verbatim: str = ""
    seal: str = ""

    @property
    def written(self) -> str:
        return self.text + self.reasoning + "".join(call.name + call.arguments for call in self.calls)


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
    # Only for a model that `rates`: it draws no sample, and replies with `start` and each of these in turn.
    rated: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reply:
    message: Message  # includes `Request.start` and the stop text that ended it
    whole: bool  # False when the output limit cut it short: never act on it
    surprise: float | None = None  # only of a rated reply: in nats, without the beginning that all share


@dataclass(frozen=True)
class Response:
    replies: tuple[Reply, ...]
    input_tokens: int  # all of them, cached or not
    output_tokens: int  # reasoning included
    estimated: bool = False  # the service reported no usage
    cached_tokens: int = 0  # read from the service's prompt cache
    cache_write_tokens: int = 0
    dollars: float | None = None  # where the service names the charge itself


NOT_RUN = Response((), 0, 0, dollars=0)


class Fault(ModelError):
    """A failed request, with what it `spent`. With None, as after any other ModelError, it may be billed in full."""

    def __init__(
        self, reason: str, spent: Response | None = NOT_RUN, retries: int = 0, wait: float | None = None
    ) -> None:
        super().__init__(reason)
        self.spent = spent
        self.retries, self.wait = retries, wait  # how often it is worth sending again, and after how long


class TooLong(Fault):
    """The service found that the request does not fit the model's context."""


@dataclass(frozen=True)
class Record:
    """A model's limits and prices."""

    name: str
    context: int = 32_768
    native_tools: bool = True
    batch: int = 1  # samples worth drawing in one request
    continues: bool = False  # it can finish a reply that was begun for it
    input_price: float | None = None  # dollars for a million tokens; None is unpriced, never free
    output_price: float | None = None
    cached_price: float | None = None  # None is the input price
    cache_write_price: float | None = None
    long_prompt: int | None = (
        None  # past this many input tokens, the whole request is dearer by these factors
    )
    long_input_factor: float = 1
    long_output_factor: float = 1
    max_output: int | None = None
    thinking: int = 0  # tokens to allow for reasoning, on top of each reply
    api_key_env: str = ""  # the variable that holds its key
    seed: int = 0  # the embedded model draws the same samples for the same seed
    rates: bool = False  # it can say how likely it finds a given reply

    @property
    def priced(self) -> bool:
        return self.input_price is not None and self.output_price is not None

    def cost(self, used: Response) -> float | None:
        if used.dollars is not None or self.input_price is None or self.output_price is None:
            return used.dollars
        cached = ((used.cached_tokens, self.cached_price), (used.cache_write_tokens, self.cache_write_price))
        read = used.input_tokens * self.input_price
        read += sum(tokens * (price - self.input_price) for tokens, price in cached if price is not None)
        written = used.output_tokens * self.output_price
        if self.long_prompt and used.input_tokens > self.long_prompt:
            read, written = read * self.long_input_factor, written * self.long_output_factor
        return (read + written) / 1e6

    def ceiling(self, counted: int, output_tokens: int) -> float | None:
        """The most that a request should cost, given our own count of its input."""
        sent = int(counted * _UNDERCOUNT)
        costs = (self.cost(Response((), sent, output_tokens, cache_write_tokens=n)) or 0 for n in (0, sent))
        return max(costs) if self.priced else None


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
