"""Reads a model's reply. Native tool calls and text actions are two spellings of the same thing."""

import json
import re
from collections.abc import Sequence
from textwrap import dedent

from nbsolve.models import Call, Message
from nbsolve.tools import Tool

_BLOCK = re.compile(
    r"^( *)(`{3,})[ \t]*([\w+-]*)[^\n`]*\n(.*?)(?:^\1 ?\2`*[ \t]*$|\2\s*\Z)", re.MULTILINE | re.DOTALL
)
_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_CODE = ("python", "py", "python3", "ipython", "diff")


def blocks_of(text: str) -> list[str]:
    """The code that a reply offers: its Python blocks and diffs, or else any that it has."""
    blocks = [(language, body) for language, body in _blocks(text) if language != "action" and body.strip()]
    chosen = [body for language, body in blocks if language in _CODE] or [body for _, body in blocks]
    return [dedent(body).rstrip() + "\n" for body in chosen]


def calls_of(message: Message) -> tuple[Call, ...]:
    return message.calls or tuple(
        _call(body) for language, body in _blocks(message.text) if language == "action"
    )


def result_of(call: Call, output: str) -> Message:
    return (
        Message("tool", output, answers=call.id) if call.id else Message("user", f"[{call.name}]\n{output}")
    )


def instructions(tools: Sequence[Tool]) -> str:
    """How to act, for a model that has no native tool calls."""
    lines = [
        'To use a tool, reply with one JSON object in a block, such as:\n```action\n{"tool": "list", "path": "."}\n```'
    ]
    for tool in tools:
        parameters = tool.schema["parameters"]
        names = (
            name + ("?" if name not in parameters.get("required", ()) else "")
            for name in parameters["properties"]
        )
        lines.append(f"{tool.name}({', '.join(names)}): {tool.schema['description']}")
    return "\n".join(lines)


def _blocks(text: str) -> list[tuple[str, str]]:
    plain = _THINKING.sub("", text).replace("\r\n", "\n")
    return [(language.lower(), body) for _, _, language, body in _BLOCK.findall(plain)]


def _call(body: str) -> Call:
    try:
        arguments = dict(json.loads(body, strict=False))
        return Call("", str(arguments.pop("tool")), json.dumps(arguments))
    except (ValueError, TypeError, KeyError, RecursionError):
        return Call("", "", body)
