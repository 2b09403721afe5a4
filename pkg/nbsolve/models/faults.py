"""Turns a service's refusal into one line: what is wrong, how to mend it, and whether to send again."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime

from nbsolve.errors import ModelError
from nbsolve.models.protocol import NOT_RUN, Fault, TooLong

# These come before any work is done. A 500, 502 or 504 may come after it, and so is never sent again.
_BUSY = (429, 503, 529)
_BUSY_RETRIES, _LONGEST_WAIT = 5, 120
_FULL_CONTEXT = (
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|too many tokens"
    r"|exceeded model token limit|input token count.{0,40}exceeds"
)
_NO_CREDIT = r"insufficient.(quota|balance|credits)|exceeded_current_quota|credit balance|billing_error"
_NO_MODEL = r'model.{0,200}(not.found|not exist)|(unknown|invalid|not a valid|not found the) model|"model: '
_BAD_KEY = r"api.key.{0,10}(not valid|invalid)|(invalid|valid) (x-)?api.key|authentication_error"


@dataclass(frozen=True)
class Explainer:
    address: str
    variable: str  # where the key comes from
    key: str = field(repr=False)

    def quote(self, text: str) -> str:
        """The server's words as one short, printable line. Servers echo keys, whole or with stars."""
        if self.key:
            text = text.replace(self.key, "[key]")
        words = ("[key]" if "***" in word else word for word in text[:2000].split())
        return "".join(filter(str.isprintable, " ".join(words)))[:300]

    def refusal(self, data: bytes, status: int = 0, headers: Mapping[str, str] = {}) -> ModelError:
        """With no `status`, the error came inside a reply that had begun."""
        said = text = data.decode(errors="replace")
        with suppress(ValueError, RecursionError):
            said = _message(json.loads(text))

        def says(pattern: str) -> bool:
            return bool(re.search(pattern, text[:4000], re.IGNORECASE))

        def line(cause: str) -> str:
            details = f"HTTP {status} {self.quote(said)}".strip() if status else self.quote(said)
            return f"{self.address} {cause} ({details})"

        was_refused = 300 <= status < 500 and status != 408  # so none of it has run
        if 300 <= status < 400:
            cause = "redirects elsewhere, which is never followed: set the base URL to the final address"
        elif status in (401, 403) or says(_BAD_KEY):
            cause = f"{'refused the key: check' if self.key else 'wants a key: set'} {self.variable}"
        elif status == 402 or says(_NO_CREDIT):
            cause = "says that the account's credit or quota is spent"
        elif status in _BUSY:
            cause, wait = "is limiting requests" if status == 429 else "is overloaded", _wait(headers)
            if wait and wait > _LONGEST_WAIT:
                return Fault(line(f"{cause}: try again in {math.ceil(wait / 60):,} minutes"))
            retries = 0 if headers.get("x-should-retry") == "false" else _BUSY_RETRIES
            return Fault(line(f"{cause}: try again later"), retries=retries, wait=wait)
        elif status == 413 or says(_FULL_CONTEXT):
            cause = (
                "found the request too long for the model's context: raise the server's, or lower --context"
            )
            return TooLong(line(cause), NOT_RUN if was_refused else None)
        elif says(_NO_MODEL):
            cause = "has no such model: check its name"
        elif status in (404, 405):
            cause = "was not found: check the base URL, which often ends in /v1"
        elif 400 <= status < 600 and says(r"not support tools|tool.call.parser|--jinja"):
            cause = "has no tool parser for this model: set native_tools = false"
        else:
            cause = "reported an error"
        return Fault(line(cause)) if was_refused else ModelError(line(cause))


def _wait(headers: Mapping[str, str]) -> float | None:
    """The seconds that the service asks for, as a number or as a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", headers.get(name, "")):
            return float(headers[name]) * unit
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    return None


def _message(error: object) -> str:
    match error:
        case {"error": inner} | {"message": inner} | {"detail": inner} | {"response": inner} | [inner]:
            return _message(inner)
    return str(error)
