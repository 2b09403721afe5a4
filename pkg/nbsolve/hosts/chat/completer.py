"""Completes commands as they are typed, and options, their values and paths on Tab."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from nbsolve.cli.completion import completions
from nbsolve.errors import NbsolveError
from nbsolve.hosts.arguments import is_command
from nbsolve.hosts.chat.lines import commands
from nbsolve.views import printable

_AS_ON_THE_COMMAND_LINE = {"set": ["chat"], "model": ["chat", "--model"]}


class LineCompleter(Completer):
    """For one line, so that a pack or a prompt that is added meanwhile counts from the next."""

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        first, *rest = re.split(r"\s+", document.text_before_cursor)
        with suppress(NbsolveError):  # it is told when the line is sent
            if first.startswith("/") and not rest:
                yield from self._named(first[1:])
            elif event.completion_requested:
                words = [first[1:], *rest] if first.startswith("/") else ["solve", first, *rest]
                yield from _next(words, event)

    @cached_property
    def _commands(self) -> dict[str, str]:
        return commands()

    def _named(self, start: str) -> Iterator[Completion]:
        for name, summary in self._commands.items():
            if name.startswith(start):
                yield Completion(name, -len(start), display_meta=printable(summary))


def _next(words: list[str], event: CompleteEvent) -> Iterator[Completion]:
    command, last = words[0], words[-1].lstrip("\"'")
    start = _AS_ON_THE_COMMAND_LINE.get(command) or [command if is_command(command) else "solve"]
    yield from (Completion(word, -len(last)) for word in completions([*start, *words[1:-1], last]))
    if last and not last.startswith("-"):
        yield from PathCompleter(expanduser=True).get_completions(Document(last), event)
