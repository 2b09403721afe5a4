"""HTTP requests to a model service: bounded, interruptible and never redirected."""

import asyncio
import json
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import httpx
from httpx_sse import EventSource

from nbsolve.errors import ModelError
from nbsolve.models.connection import Connection
from nbsolve.models.counting import well_formed
from nbsolve.models.faults import Explainer
from nbsolve.models.protocol import Fault, Progress
from nbsolve.models.waiting import TICK, attend

MAX_BYTES = 32 * 2**20  # a streamed token takes about 250
_CONNECT_SECONDS, _CONNECT_RETRIES = 10, 2

# Takes each JSON document of the answer, and says whether it was the last.
Receiver = Callable[[Any], bool]


class Service:
    def __init__(self, base_url: str, path: str, variable: str, key: str) -> None:
        self._url = _address(base_url, path)
        self.explainer = Explainer(str(self._url.copy_with(query=None)), variable, key)
        self._kept: Connection | None = None

    def post(
        self, headers: Mapping[str, str], body: object, receive: Receiver, progress: Progress, seconds: float
    ) -> None:
        """The answer is every event of a stream, or the one body."""
        content = well_formed(json.dumps(body, ensure_ascii=False, default=str)).encode()
        status = "waiting"

        def hear(document: Any) -> bool:
            nonlocal status
            status = "writing"
            return receive(document)

        progress(status, None)
        kept = self._kept
        connection = self._kept = kept if kept and kept.take() else Connection(self._client())
        try:
            exchange = connection.submit(self._exchange(connection.client, headers, content, hear))
            attend(exchange, lambda: progress(status, None), seconds)
        except BaseException:
            connection.close()
            raise
        connection.release()

    @cached_property
    def _authorities(self) -> ssl.SSLContext:
        if self._url.scheme == "http":  # loading them takes longer than a request to this machine
            return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return httpx.create_ssl_context()  # it heeds SSL_CERT_FILE and SSL_CERT_DIR

    def _client(self) -> httpx.AsyncClient:
        timeout = httpx.Timeout(None, connect=_CONNECT_SECONDS)
        direct = dict.fromkeys(["all://localhost", "all://127.0.0.1", "all://[::1]"])  # never by a proxy
        try:
            return httpx.AsyncClient(timeout=timeout, mounts=direct, verify=self._authorities)
        except OSError as error:
            raise Fault(f"the certificates cannot be read ({error}): check SSL_CERT_FILE") from None
        except (ImportError, ValueError, httpx.InvalidURL):  # unquoted, since it may hold a password
            raise Fault(
                "a proxy variable cannot be used: give an http URL, or install httpx[socks]"
            ) from None

    async def _exchange(
        self, client: httpx.AsyncClient, headers: Mapping[str, str], content: bytes, receive: Receiver
    ) -> None:
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity", **headers}
        shown, quote = self.explainer.address, self.explainer.quote
        client.cookies.clear()  # each request stands alone
        try:
            async with client.stream("POST", self._url, content=content, headers=headers) as response:
                await self._read(response, receive)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            reason = quote(str(error)) or "no answer"
            line = f"cannot reach {shown} ({reason})"
            if "CERTIFICATE_VERIFY_FAILED" in reason:
                raise Fault(f"{line}: if you trust its authority, name that in SSL_CERT_FILE") from None
            if isinstance(error, httpx.ProxyError):
                raise Fault(f"{line}: the proxy refused, so check HTTPS_PROXY") from None
            raise Fault(f"{line}: check the server and the URL", retries=_CONNECT_RETRIES) from None
        except (httpx.HTTPError, OSError) as error:
            reason = quote(str(error)) or "the connection was lost"
            raise ModelError(f"the reply from {shown} broke off: {reason}") from None

    async def _read(self, response: httpx.Response, receive: Receiver) -> None:
        kind = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        body = httpx.Response(200, headers={"Content-Type": kind}, content=_bounded(response))
        if not response.is_success:
            raise self.explainer.refusal(await body.aread(), response.status_code, response.headers)
        if kind != "text/event-stream":
            receive(self._parse(await body.aread()))
            return
        events = EventSource(body).aiter_sse()
        async for event in events:
            data = event.data.strip().encode()
            if event.event == "error":
                raise self.explainer.refusal(data)
            if data == b"[DONE]" or (data and event.event != "ping" and receive(self._parse(data))):
                break
        # The answer is whole, but a connection can be kept only once the body has been read to its end.
        with suppress(TimeoutError, httpx.HTTPError, OSError, ModelError):
            async with asyncio.timeout(TICK):
                async for _ in events:
                    pass

    def _parse(self, data: bytes) -> Any:
        try:
            document = json.loads(data)
        except (ValueError, RecursionError):
            said = self.explainer.quote(data.decode(errors="replace"))[:80]
            raise ModelError(
                f"{self.explainer.address} sent {said!r}, which is not JSON: check the base URL"
            ) from None
        match document:
            case {"error": error} | {"response": {"error": error}} if error:
                raise self.explainer.refusal(json.dumps(error).encode())
            case {"object": "error"} | {"type": "error"}:
                raise self.explainer.refusal(data)
        return document


def _address(base_url: str, path: str) -> httpx.URL:
    try:
        url = httpx.URL(base_url.strip())
    except (httpx.InvalidURL, ValueError):  # such as a host that has no spelling in ASCII
        raise Fault("the base URL is malformed: check NBSOLVE_BASE_URL") from None
    base = url.path.rstrip("/").removesuffix(path)
    if path.startswith("/v1/"):  # such a base URL is written both with and without it
        base = base.removesuffix("/v1")
    return url.copy_with(path=base + path, fragment=None)


async def _bounded(response: httpx.Response) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in response.aiter_bytes():
        size += len(chunk)
        if size > MAX_BYTES:
            raise ModelError(f"the model's reply is larger than {MAX_BYTES >> 20} MB")
        yield chunk
