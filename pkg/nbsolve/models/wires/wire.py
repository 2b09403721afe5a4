"""What the protocols have in common."""

import json
import secrets
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, Field

from nbsolve.events import Json
from nbsolve.models.catalog import Entry
from nbsolve.models.protocol import Call, Request, Response

Tokens = Annotated[int, Field(ge=0, lt=10**12)] | None


class CacheUse(BaseModel):
    """As both of OpenAI's protocols report it."""

    cached_tokens: Tokens = None
    cache_write_tokens: Tokens = None


@dataclass(frozen=True)
class Heard:
    """A whole answer, in no protocol's terms."""

    stop: str  # the service's own word; empty if it gave none
    usage: Response  # zero where the service gave no count
    text: str
    reasoning: str
    calls: tuple[Call, ...]
    verbatim: Any  # what must be sent back as it came, if anything
    truncates: bool = False  # the server is of a kind that drops messages silently


class Wire(ABC):
    """One exchange."""

    path: ClassVar[str]
    speaks: ClassVar[str]  # what an answer is called
    finished: ClassVar[tuple[str, ...]]  # the stop reasons of a reply that may be acted on
    cut_short: ClassVar[tuple[str, ...]]

    def __init__(self, entry: Entry) -> None:
        self.entry = entry

    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def body(self, request: Request) -> Json:
        """As few fields as will do: each one is refused by some server."""

    def fitted(self, body: Json) -> Json:
        """The body, once the catalog's fields are in it."""
        return body

    @abstractmethod
    def add(self, document: object) -> bool:
        """Take an event, or an answer that was not streamed. True after the last. Raises ValidationError."""

    @abstractmethod
    def heard(self) -> Heard: ...


def call_id(given: str | None) -> str:
    return given or f"call_{secrets.token_hex(6)}"


def object_in(arguments: str) -> Json | None:
    """None for malformed arguments, which go back empty: servers refuse a history that holds them."""
    with suppress(ValueError, RecursionError):
        parsed = json.loads(arguments)
        json.dumps(parsed, allow_nan=False)
        return parsed if isinstance(parsed, dict) else None
    return None


def sendable(arguments: str) -> str:
    return "{}" if object_in(arguments) is None else arguments
