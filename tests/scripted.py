"""A model server on loopback that answers from a script, in whichever protocol it is asked.

    with ScriptedModel(["some text", {"tool": "read", "arguments": {"path": "a.py"}}]) as server:
        solve(..., model="openai-compatible:any", base_url=server.url)
        server.requests  # the JSON bodies that it received

A reply is a text, a tool call, a list of texts and tool calls, a `Turn`, a `Raw` response, or a function
from the request's body to one of those. The last reply repeats once the script runs out.
"""

import json
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count


@dataclass
class Raw:
    """A response as it goes on the wire, for faults and quirks. A generator may take its time."""

    chunks: Iterable[str | bytes]
    status: int = 200
    content_type: str = "text/event-stream"
    headers: dict = field(default_factory=dict)
    cut: bool = False  # drop the connection instead of ending the body


@dataclass
class Turn:
    """A reply with all that can be said of it."""

    parts: list  # texts and tool calls
    thought: str = ""
    whole: bool = True  # or the output limit ended it
    usage: tuple | None = (
        None  # input tokens, of them read from the cache and written to it, and output tokens
    )

    @property
    def text(self):
        return "".join(part for part in self.parts if isinstance(part, str))

    def calls(self, number):
        """Ids, names and arguments. Arguments that are a string go as they are, so they can be malformed."""
        for index, call in enumerate(part for part in self.parts if not isinstance(part, str)):
            given = call.get("arguments", {})
            yield (
                f"call_{number}_{index}",
                call["tool"],
                given if isinstance(given, str) else json.dumps(given),
            )

    def tokens(self, body):
        written = self.text + "".join(name + arguments for _, name, arguments in self.calls(0))
        return self.usage or (len(json.dumps(body)) // 4, 0, 0, len(written) // 4 + 1)


def event(document):
    return f"data: {json.dumps(document, ensure_ascii=False)}\n\n".encode(errors="backslashreplace")


def named(kind, **fields):
    return f"event: {kind}\n".encode() + event({"type": kind, **fields})


def chunk(**fields):
    return event(
        {"id": "chat_1", "object": "chat.completion.chunk", "created": 1, "model": "scripted", **fields}
    )


def delta(finish=None, **fields):
    return chunk(choices=[{"index": 0, "delta": fields, "finish_reason": finish}])


def pieces(text):
    return [text[at : at + 16] for at in range(0, len(text), 16)]


def chat(turn, body, number):
    yield delta(role="assistant", content="")
    yield from (delta(reasoning_content=piece) for piece in pieces(turn.thought))
    yield from (delta(content=piece) for piece in pieces(turn.text))
    calls = list(turn.calls(number))
    for index, (call_id, name, arguments) in enumerate(calls):
        head = {"id": call_id, "type": "function", "function": {"name": name}}
        for fields in [head, *({"function": {"arguments": piece}} for piece in pieces(arguments))]:
            yield delta(tool_calls=[{"index": index, **fields}])
    yield delta("length" if not turn.whole else "tool_calls" if calls else "stop")
    if body.get("stream_options", {}).get("include_usage"):
        sent, read, kept, written = turn.tokens(body)
        usage = {"prompt_tokens": sent, "completion_tokens": written, "total_tokens": sent + written}
        cache = {"cached_tokens": read, "cache_write_tokens": kept}
        yield chunk(choices=[], usage={**usage, "prompt_tokens_details": cache})
    yield b"data: [DONE]\n\n"


def responses(turn, body, number):
    items, done = [], {"status": "completed"}
    if turn.thought:
        summary = [{"type": "summary_text", "text": turn.thought}]
        items.append(
            {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": f"sealed-{number}"}
        )
    if turn.text:
        content = [{"type": "output_text", "text": turn.text, "annotations": []}]
        items.append({"type": "message", "id": "msg_1", "role": "assistant", "content": content, **done})
    for call_id, name, arguments in turn.calls(number):
        call = {"id": f"fc_{call_id}", "call_id": call_id, "name": name, "arguments": arguments}
        items.append({"type": "function_call", **call, **done})
    numbers = count()

    def said(kind, **fields):
        return named(f"response.{kind}", sequence_number=next(numbers), **fields)

    response = {"id": "resp_1", "object": "response", "created_at": 1, "model": "scripted", "output": []}
    response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    yield said("created", response={**response, "status": "in_progress"})
    empty = {"content": [], "summary": [], "arguments": "", "encrypted_content": "", "status": "in_progress"}
    for index, item in enumerate(items):
        yield said(
            "output_item.added", output_index=index, item={k: empty.get(k, v) for k, v in item.items()}
        )
        at = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            yield said("content_part.added", **at, content_index=0, part={**item["content"][0], "text": ""})
            for piece in pieces(turn.text):
                yield said("output_text.delta", **at, content_index=0, delta=piece, logprobs=[])
        for piece in pieces(item.get("arguments", "")):
            yield said("function_call_arguments.delta", **at, delta=piece)
        yield said("output_item.done", output_index=index, item=item)
    sent, read, kept, written = turn.tokens(body)
    usage = {"input_tokens": sent, "output_tokens": written, "total_tokens": sent + written}
    usage["input_tokens_details"] = {"cached_tokens": read, "cache_write_tokens": kept}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    ending = (
        done
        if turn.whole
        else {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    )
    yield said(ending["status"], response={**response, **ending, "output": items, "usage": usage})


def messages(turn, body, number):
    def deltas(kind, name, text):
        return [{"type": kind, name: piece} for piece in pieces(text)]

    blocks, calls = [], list(turn.calls(number))
    if turn.thought:
        signed = deltas("thinking_delta", "thinking", turn.thought)
        signed += deltas("signature_delta", "signature", f"sealed-{number}")
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, signed))
    if turn.text:
        blocks.append(({"type": "text", "text": ""}, deltas("text_delta", "text", turn.text)))
    for call_id, name, arguments in calls:
        head = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
        blocks.append((head, deltas("input_json_delta", "partial_json", arguments)))
    sent, read, kept, written = turn.tokens(body)
    usage = {"input_tokens": sent - read - kept, "output_tokens": 1}
    usage |= {"cache_read_input_tokens": read, "cache_creation_input_tokens": kept}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "scripted", "content": []}
    yield named("message_start", message={**message, "usage": usage})
    yield named("ping")
    for index, (head, rest) in enumerate(blocks):
        yield named("content_block_start", index=index, content_block=head)
        yield from (named("content_block_delta", index=index, delta=each) for each in rest)
        yield named("content_block_stop", index=index)
    reason = "max_tokens" if not turn.whole else "tool_use" if calls else "end_turn"
    yield named("message_delta", delta={"stop_reason": reason}, usage={"output_tokens": written})
    yield named("message_stop")


PROTOCOLS = {"/v1/chat/completions": chat, "/v1/responses": responses, "/v1/messages": messages}


def refusal(status, document, **headers):
    return Raw(
        [json.dumps(document)],
        status,
        "application/json",
        {k.replace("_", "-"): v for k, v in headers.items()},
    )


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections += 1
        with suppress(ConnectionError):  # the client may hang up at any time
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if protocol := PROTOCOLS.get(self.path.partition("?")[0]):
            response = self.server.answer(body, self.headers, protocol)
        else:
            response = Raw(["404 page not found"], 404, "text/plain")
        self.send_response(response.status)
        framing = {"Content-Type": response.content_type, "Transfer-Encoding": "chunked"}
        for name, value in {**framing, **response.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in filter(None, response.chunks):
            data = piece.encode() if isinstance(piece, str) else piece
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        if response.cut:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *args):
        pass


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.headers = []  # of each request
        self.connections = 0  # each is kept open, as a real service does
        self._script = list(script)
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def answer(self, body, headers, protocol):
        with self._lock:
            number = len(self.requests)
            self.requests.append(body)
            self.headers.append(headers)
        reply = self._script[min(number, len(self._script) - 1)]
        reply = reply(body) if callable(reply) else reply
        if isinstance(reply, Raw):
            return reply
        turn = reply if isinstance(reply, Turn) else Turn(reply if isinstance(reply, list) else [reply])
        return Raw([b"".join(protocol(turn, body, number))])
