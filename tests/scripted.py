"""A chat-completions server on loopback that answers from a script.

    with ScriptedModel(["some text", {"tool": "read", "arguments": {"path": "a.py"}}]) as server:
        solve(..., model="openai-compatible:any", base_url=server.url)
        server.requests  # the JSON bodies that it received

A reply is a text, a tool call, a list of texts and tool calls, a `Raw` response, or a function from the
request's body to one of those. The last reply repeats once the script runs out.
"""

import json
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Raw:
    """A response as it goes on the wire, for faults and quirks. A generator may take its time."""

    chunks: Iterable[str | bytes]
    status: int = 200
    content_type: str = "text/event-stream"
    headers: dict = field(default_factory=dict)
    cut: bool = False  # drop the connection instead of ending the body


def event(document):
    return f"data: {json.dumps(document, ensure_ascii=False)}\n\n".encode(errors="backslashreplace")


def delta(finish=None, **fields):
    choice = {"index": 0, "delta": fields, "finish_reason": finish}
    return event({"object": "chat.completion.chunk", "choices": [choice]})


def pieces(text):
    return [text[at : at + 16] for at in range(0, len(text), 16)]


def stream(reply, body, number):
    parts = reply if isinstance(reply, list) else [reply]
    calls = [part for part in parts if not isinstance(part, str)]
    written = "".join(part for part in parts if isinstance(part, str))
    chunks = [delta(role="assistant", content=""), *(delta(content=piece) for piece in pieces(written))]
    for index, call in enumerate(calls):
        arguments = call.get("arguments", {})  # a string goes as it is, so it can be malformed
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
        written += call["tool"] + arguments
        head = {"id": f"call_{number}_{index}", "type": "function", "function": {"name": call["tool"]}}
        for fields in [head, *({"function": {"arguments": piece}} for piece in pieces(arguments))]:
            chunks.append(delta(tool_calls=[{"index": index, **fields}]))
    chunks.append(delta("tool_calls" if calls else "stop"))
    if body.get("stream_options", {}).get("include_usage"):
        usage = {"prompt_tokens": len(json.dumps(body)) // 4, "completion_tokens": len(written) // 4 + 1}
        chunks.append(event({"choices": [], "usage": usage}))
    return Raw([*chunks, "data: [DONE]\n\n"])


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.partition("?")[0] == "/v1/chat/completions":
            response = self.server.answer(body, self.headers)
        else:
            response = Raw(["404 page not found"], 404, "text/plain")
        with suppress(ConnectionError):  # the client may hang up at any time
            self.send_response(response.status)
            framing = {"Transfer-Encoding": "chunked", "Connection": "close"}
            for name, value in {"Content-Type": response.content_type, **framing, **response.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in filter(None, response.chunks):
                data = chunk.encode() if isinstance(chunk, str) else chunk
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            if not response.cut:
                self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *args):
        pass


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.headers = []  # of each request
        self._script = list(script)
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def answer(self, body, headers):
        with self._lock:
            number = len(self.requests)
            self.requests.append(body)
            self.headers.append(headers)
        reply = self._script[min(number, len(self._script) - 1)]
        reply = reply(body) if callable(reply) else reply
        return reply if isinstance(reply, Raw) else stream(reply, body, number)
