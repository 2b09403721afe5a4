"""`nbsolve rpc`: JSON-RPC 2.0 on standard input and output, a message a line. Each command is a method."""

import json
import os
import threading
import traceback
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any, NoReturn, get_args

from nbsolve.cli.options import Help, parse
from nbsolve.cli.outcome import Outcome
from nbsolve.errors import Cancelled, Conflict, NbsolveError, UsageError
from nbsolve.events import Json, State
from nbsolve.hosts.arguments import is_command, parse_named
from nbsolve.hosts.jobs import Job, Jobs
from nbsolve.hosts.stdio import Output, taken_input

_MAX_BYTES, _MAX_OPEN = 2_000_000, 100
_NOT_JSON, _NO_REQUEST, _NO_METHOD, _CRASHED, _FAILED = -32700, -32600, -32601, -32603, -32000
_CODES = {UsageError: -32602, Help: -32602, Conflict: -32001, Cancelled: -32800}
_Id = str | int | float | None
_IDS = get_args(_Id)


class _Refusal(NbsolveError):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class _Replies:
    """Those to one line, which go out together once the last is there. A notification's is None."""

    def __init__(self, output: Output, count: int, is_batch: bool) -> None:
        self._output, self._count, self._is_batch = output, count, is_batch
        self._replies: list[Json | None] = []
        self._lock = threading.Lock()

    def add(self, reply: Json | None) -> None:
        with self._lock:
            self._replies.append(reply)
            if len(self._replies) == self._count and (due := list(filter(None, self._replies))):
                self._output.send(due if self._is_batch else due[0])


class _Connection:
    def __init__(self, output: Output, jobs: Jobs) -> None:
        self._output, self._jobs = output, jobs
        self._open: dict[Job, _Id] = {}

    def hear(self, line: bytes) -> None:
        try:
            message = _read(line)
        except _Refusal as refusal:
            self._output.send(_error(None, refusal))
            return
        is_batch = isinstance(message, list) and bool(message)
        requests = message if is_batch else [message]
        replies = _Replies(self._output, len(requests), is_batch)
        for request in requests:
            self._begin(request, replies)

    def _begin(self, request: Any, replies: _Replies) -> None:
        if not _is_request(request):
            wanted = 'A request has "jsonrpc": "2.0", a "method", and perhaps "params" and an "id".'
            name = (
                request.get("id") if isinstance(request, dict) else None
            )  # or its sender would wait for ever
            replies.add(_error(name if type(name) in _IDS else None, _Refusal(_NO_REQUEST, wanted)))
            return
        future: Future[Outcome] = Future()
        try:
            future = self._started(request["method"], request.get("params", {}), request.get("id"))
        except Exception as error:
            future.set_exception(error)
        future.add_done_callback(
            lambda done: replies.add(_reply(request["id"], done) if "id" in request else None)
        )

    def _started(self, method: str, params: Any, name: _Id) -> Future[Outcome]:
        if method == "$/cancelRequest":
            return self._cancelled(params)
        if len(self._open) >= _MAX_OPEN:
            raise NbsolveError(f"At most {_MAX_OPEN} requests may wait for their replies.")
        doing = ""

        def notify(kind: str, params: Json) -> None:
            if not self._output.send(
                {"jsonrpc": "2.0", "method": kind, "params": {"request": name, **params}}
            ):
                job.stop()

        def watch(state: State, *_: object) -> None:
            nonlocal doing
            if job.doing != doing:
                doing = job.doing
                notify("activity", {"session": state.session or None, "doing": doing})

        job = Job(_arguments(method, params), lambda event: notify("event", event), watch)
        self._open[job] = name
        future = self._jobs.start(job)
        future.add_done_callback(lambda _: self._open.pop(job))
        return future

    def _cancelled(self, params: Any) -> Future[Outcome]:
        if not isinstance(params, dict) or params.get("id") is None:
            raise UsageError("$/cancelRequest needs the id of a request.")
        for job, name in list(self._open.items()):
            if name == params["id"]:
                job.stop()
        done: Future[Outcome] = Future()
        done.set_result(Outcome(None, ""))
        return done


def serve() -> None:
    """Until the input ends and all that it asked for is answered. An interrupt cancels what is left."""
    jobs = Jobs()
    connection = _Connection(Output(), jobs)
    try:
        for line in _lines():
            if line.strip():
                connection.hear(line)
        jobs.wait()
    finally:
        jobs.stop()


def _lines() -> Iterator[bytes]:
    """Of a line that is too long, only enough to tell that."""
    with os.fdopen(taken_input(), "rb") as stream:
        while line := stream.readline(_MAX_BYTES + 1):
            yield line
            while len(line) > _MAX_BYTES and not line.endswith(b"\n"):
                line = stream.readline(_MAX_BYTES + 1)


def _read(line: bytes) -> Any:
    if len(line) > _MAX_BYTES:
        raise _Refusal(_NO_REQUEST, f"A message may have at most {_MAX_BYTES // 10**6} MB.")
    try:
        return json.loads(line, parse_constant=_refuse)
    except (ValueError, RecursionError) as error:
        raise _Refusal(_NOT_JSON, f"That is not JSON: {error}.") from None


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is no number")


def _is_request(request: Any) -> bool:
    return (
        isinstance(request, dict)
        and request.get("jsonrpc") == "2.0"
        and isinstance(request.get("method"), str)
        and isinstance(request.get("params", {}), dict | list)
        and type(request.get("id")) in _IDS
    )


def _arguments(method: str, params: Any) -> Namespace:
    if isinstance(params, list) and not all(isinstance(word, str) and "\0" not in word for word in params):
        raise UsageError("A list of params holds the words of a command line, each as text.")
    if not is_command(method):
        raise _Refusal(_NO_METHOD, f"There is no method {method!r}: see `nbsolve --help`.")
    return parse([method, *params]) if isinstance(params, list) else parse_named(method, params)


def _reply(name: _Id, done: Future[Outcome]) -> Json:
    if error := done.exception():
        return _error(name, error)
    outcome = done.result()
    if outcome.problem:  # as when a fix was found, and could not be applied
        return _error(name, Conflict(outcome.problem), data=outcome.json)
    return {"jsonrpc": "2.0", "id": name, "result": outcome.json}


def _error(name: _Id, error: BaseException, **more: Any) -> Json:
    if isinstance(error, _Refusal):
        code = error.code
    elif isinstance(error, NbsolveError | Help | OSError):
        code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), _FAILED)
    else:
        code = _CRASHED
        traceback.print_exception(error)
    return {"jsonrpc": "2.0", "id": name, "error": {"code": code, "message": str(error), **more}}
