"""For the examples alone: a scripted chat-completions server on loopback, so that they run with no key.

It is no model. It gives the replies that it was made with, in order.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread


@contextmanager
def scripted(*replies: str | tuple[str, dict]) -> Iterator[tuple[str, list[dict]]]:
    """Its address, and the requests that it gets. A reply is a text, or a tool's name and arguments."""
    requests: list[dict] = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            reply = replies[min(len(requests), len(replies)) - 1]
            message: dict = {"role": "assistant", "content": reply}
            if isinstance(reply, tuple):
                function = {"name": reply[0], "arguments": json.dumps(reply[1])}
                message |= {"content": "", "tool_calls": [{"id": f"c{len(requests)}", "function": function}]}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(
                json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
            )

        def log_message(self, *_: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1", requests
        server.shutdown()
