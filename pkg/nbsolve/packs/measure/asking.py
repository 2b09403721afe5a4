"""What a model is told of a slow cell, and how its reply is read."""

import re
from collections.abc import Sequence
from contextlib import suppress

from nbsolve.agent.actions import blocks_of
from nbsolve.agent.prompts import Opening, fenced, is_small
from nbsolve.models import Message, Model, Request
from nbsolve.packs import Cell, ToolError, lines_of
from nbsolve.strategies.grafts.definitions import merge
from nbsolve.strategies.mutations.site import Definition
from nbsolve.workspace.examination import variables_of
from nbsolve.workspace.statements import statements

_RULES = (
    "You make a slow notebook cell faster, for example by working on whole columns or with a better algorithm. "
    "It must set the same variables to the same values, and print the same, for any data. The listed variables "
    "exist: never redefine them, and never reuse an earlier result. Reply with the whole new cell in one code block."
)
# A small model follows one example far better than it follows rules.
_EXAMPLE = (
    "Variables:\ntrips: DataFrame, 90000 rows, columns 'city' str like 'Oslo', 'Rome'; 'km' float64; "
    "'hours' float64\n\n"
    "Cell:\n```python\nslowest = 1000.0\nfor i in range(len(trips)):\n"
    "    slowest = min(slowest, trips['km'][i] / trips['hours'][i])\nprint(slowest)\n```\n\n"
    "It must still set: slowest\n\nGoal: make this faster",
    "```python\nslowest = min(1000.0, (trips['km'] / trips['hours']).min())\nprint(slowest)\n```",
)
_SMALL_REPLY, _REPLY = 256, 2048


def cell_opening(
    cell: Cell, source: str, goal: str, profile: str, kept: Sequence[str], model: Model | None
) -> Opening:
    small = is_small(model)
    sections = {
        "instructions": _RULES,
        # Values stay on this machine: a hosted model is shown only their form.
        "variables": variables_of(cell, source, examples=small),
        "code": f"Cell:\n{fenced(source)}",
        "profile": profile,
        "goal": (f"It must still set: {', '.join(kept)}\n\n" if kept else "") + f"Goal: {goal}",
    }
    example = (Message("user", _EXAMPLE[0]), Message("assistant", _EXAMPLE[1])) if small else ()
    asked = "\n\n".join(text for name, text in sections.items() if text and name != "instructions")
    messages = (Message("system", _RULES), *example, Message("user", asked))
    return Opening(Request(messages, (_SMALL_REPLY if small else _REPLY) + len(source) // 2), sections)


def new_cell(source: str, reply: str) -> str:
    """Later cells may need the imports and definitions that a reply has no more use for, so they stay."""
    if not (blocks := blocks_of(reply)):
        raise ToolError("Reply with one code block.")
    code = max(blocks, key=len).rstrip()
    with suppress(SyntaxError):
        new = statements(code)
        if all(s.is_import or isinstance(s.node, Definition) for s in new):
            return merge(source, code).rstrip()
        bound, lines = {name for statement in new for name in statement.binds}, lines_of(source + "\n")
        lacking = [
            "".join(lines[s.first_line - 1 : s.last_line]) + ("" if s.is_import else "\n")
            for s in statements(source)
            if (s.is_import or isinstance(s.node, Definition)) and not s.binds <= bound
        ]
        header = re.match(r"%%.*\n", source)
        code = (header[0] if header else "") + "".join(lacking) + re.sub(r"\A%%.*\n", "", code)
    return code
