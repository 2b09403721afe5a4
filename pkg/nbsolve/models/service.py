"""One HTTP request to a model service: bounded, interruptible, never repeated and never redirected."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

import httpx
from httpx_sse import EventSource

from nbsolve.errors import ModelError, UsageError
from nbsolve.models.counting import well_formed
from nbsolve.models.protocol import Progress
from nbsolve.models.waiting import TICK, watch

MAX_BYTES = 32 * 2**20  # a streamed token takes about 250
_CONNECT_SECONDS = 10
_FULL_CONTEXT = r"context[ _](length|window|size)|(prompt|input) is too long|too many tokens"


class Service:
    def __init__(self, base_url: str | None, path: str, key: str | None) -> None:
        self._url = _address(base_url, path)
        self._shown = str(self._url.copy_with(query=None))
        self._key = (key or "").strip()
        if not re.fullmatch(r"[!-~]*", self._key):
            raise UsageError("the API key holds a space or a character outside ASCII: check NBSOLVE_API_KEY")

    def post(self, body: object, receive: Callable[[Any], None], progress: Progress, seconds: float) -> None:
        """Hand `receive` each JSON document of the answer: every event of a stream, or the one body."""
        content = well_formed(json.dumps(body, ensure_ascii=False)).encode()
        status = "waiting"

        def hear(document: Any) -> None:
            nonlocal status
            status = "writing"
            receive(document)

        # Only an async read can be broken off while the server is silent.
        async def supervise(report: Progress) -> None:
            exchange = asyncio.create_task(self._exchange(content, hear))
            while not exchange.done():
                report(status, None)  # if this raises, asyncio.run cancels the exchange
                await asyncio.wait([exchange], timeout=TICK / 2)
            exchange.result()

        watch(lambda report: asyncio.run(supervise(report)), progress, seconds)

    def quote(self, text: str) -> str:
        """The server's words as one short, printable line. Servers echo keys, whole or with stars."""
        if self._key:
            text = text.replace(self._key, "[key]")
        words = ("[key]" if "***" in word else word for word in text[:2000].split())
        return "".join(filter(str.isprintable, " ".join(words)))[:300]

    async def _exchange(self, content: bytes, receive: Callable[[Any], None]) -> None:
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        timeout = httpx.Timeout(None, connect=_CONNECT_SECONDS)
        direct = dict.fromkeys(["all://localhost", "all://127.0.0.1", "all://[::1]"])  # never by a proxy
        try:
            async with (
                httpx.AsyncClient(timeout=timeout, mounts=direct) as client,
                client.stream("POST", self._url, content=content, headers=headers) as response,
            ):
                kind = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
                body = httpx.Response(200, headers={"Content-Type": kind}, content=_bounded(response))
                if not response.is_success:
                    raise self._refusal(response.status_code, await body.aread())
                if kind != "text/event-stream":
                    receive(self._parse(await body.aread()))
                    return
                async for event in EventSource(body).aiter_sse():
                    if event.event == "error":
                        raise self._refusal(None, event.data.encode())
                    if event.data.strip() == "[DONE]":
                        return
                    if event.data.strip() and event.event != "ping":
                        receive(self._parse(event.data.encode()))
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            reason = self.quote(str(error)) or "no answer"
            raise ModelError(f"cannot reach {self._shown} ({reason}): check the server and the URL") from None
        except httpx.HTTPError as error:
            reason = self.quote(str(error)) or "the connection was lost"
            raise ModelError(f"the reply from {self._shown} broke off: {reason}") from None
        except (OSError, ImportError, ValueError) as error:  # a bad certificate file or proxy setting
            raise ModelError(f"cannot connect to {self._shown}: {self.quote(str(error))}") from None

    def _parse(self, data: bytes) -> Any:
        try:
            document = json.loads(data)
        except (ValueError, RecursionError):
            said = self.quote(data.decode(errors="replace"))[:80]
            raise ModelError(f"{self._shown} sent {said!r}, which is not JSON: check the base URL") from None
        if isinstance(document, dict) and (document.get("error") or document.get("object") == "error"):
            raise self._refusal(None, data)
        return document

    def _refusal(self, status: int | None, data: bytes) -> ModelError:
        said = text = data.decode(errors="replace")
        with suppress(ValueError, RecursionError):
            said = _message(json.loads(text))
        if status and 300 <= status < 400:
            cause = "redirects elsewhere, which is never followed: set the base URL to the final address"
        elif status in (401, 403):
            cause = f"{'refused the' if self._key else 'wants a'} key: check NBSOLVE_API_KEY"
        elif status == 429:
            cause = "is limiting requests, or the account's quota is spent"
        elif status == 413 or re.search(_FULL_CONTEXT, text, re.IGNORECASE):
            cause = "found the request too long for the model's context: lower the context setting"
        elif re.search(r"model.{0,200}(not.found|not exist)|(unknown|invalid) model", text, re.IGNORECASE):
            cause = "has no such model: check its name"
        elif status in (404, 405):
            cause = "was not found: check the base URL, which often ends in /v1"
        else:
            cause = "reported an error"
        details = f"HTTP {status} {self.quote(said)}".strip() if status else self.quote(said)
        return ModelError(f"{self._shown} {cause} ({details})")


def _address(base_url: str | None, path: str) -> httpx.URL:
    example = "such as http://localhost:11434/v1"
    if not base_url:
        raise UsageError(f"this model needs its server's address: set NBSOLVE_BASE_URL to one {example}")
    # The URL is never repeated here, since a key may have been pasted into it.
    malformed = UsageError(f"the base URL is malformed: set NBSOLVE_BASE_URL to one {example}")
    try:
        url = httpx.URL(base_url.strip())
        if url.scheme not in ("http", "https") or not re.fullmatch(r"[\w.:-]+", url.host):
            raise malformed
    except (httpx.InvalidURL, ValueError):
        raise malformed from None
    if not 0 <= (url.port or 0) < 2**16:
        raise malformed
    if url.userinfo:
        raise UsageError("the base URL holds a user name or password: put the key in NBSOLVE_API_KEY")
    return url.copy_with(path=url.path.rstrip("/").removesuffix(path) + path, fragment=None)


async def _bounded(response: httpx.Response) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in response.aiter_bytes():
        size += len(chunk)
        if size > MAX_BYTES:
            raise ModelError(f"the model's reply is larger than {MAX_BYTES >> 20} MB")
        yield chunk


def _message(error: object) -> str:
    match error:
        case {"error": inner} | {"message": inner} | {"detail": inner} | [inner]:
            return _message(inner)
    return str(error)
