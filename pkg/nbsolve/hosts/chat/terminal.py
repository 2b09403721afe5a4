"""The prompt. It stays open while a command runs, so that the user can steer it or stop it."""

import asyncio
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from prompt_toolkit import PromptSession
from prompt_toolkit.application import get_app
from prompt_toolkit.filters import Condition
from prompt_toolkit.input import create_input
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.patch_stdout import patch_stdout

from nbsolve.cli.options import Help
from nbsolve.errors import UsageError
from nbsolve.hosts.chat.completer import LineCompleter
from nbsolve.hosts.chat.lines import Reader
from nbsolve.hosts.chat.screen import NAME, Screen
from nbsolve.hosts.jobs import Job, Jobs
from nbsolve.hosts.stdio import taken_input
from nbsolve.views import printable

_HINTS = {
    "task": "Words start a task, or ask if they end in ? · /help · Ctrl+D leaves",
    "revise": "/apply writes the fix · words revise it · /new starts another task",
    "choice": "The number of a fix",
    "question": "Your answer",
}
_YES_OR_NO = "yes, or no and why"


class _Chat:
    def __init__(self, reader: Reader, jobs: Jobs, typed: TextIO) -> None:
        self._reader, self._jobs, self._screen = reader, jobs, Screen()
        self._running: dict[Job, asyncio.Task[None]] = {}
        keys = KeyBindings()
        keys.add("c-c")(lambda _: self._interrupt())
        keys.add("escape", "enter")(lambda press: press.current_buffer.insert_text("\n"))
        self._prompt: PromptSession[str] = PromptSession(
            lambda: [("bold", f"{reader.stance}> ")],
            bottom_toolbar=self._toolbar,
            complete_while_typing=Condition(_names_a_command),
            input=create_input(typed),
            key_bindings=keys,
            refresh_interval=0.2,
        )

    async def run(self) -> None:
        self._screen.say(f"nbsolve in {Path.cwd()}, with the model {self._reader.model}.")
        with suppress(EOFError):
            while True:
                # Ctrl+C is a key here. A signal is left to end the program.
                line = await self._prompt.prompt_async(completer=LineCompleter(), handle_sigint=False)
                if line.strip():
                    await self._hear(line.strip())
        for job in self._running:
            job.stop()
        await asyncio.gather(*self._running.values())

    async def _hear(self, line: str) -> None:
        while (task := self._task) and not task.session:  # words that come this early are meant for it too
            await asyncio.sleep(0.05)
        try:
            if task:
                self._reader.session = task.session
            if not (arguments := self._reader.read(line)):
                return
            job = Job(arguments, self._screen.event, name=NAME)
            if task and job.runs_a_task:
                raise UsageError("A task is running: wait for it, or stop it with Ctrl+C.")
        except Help as text:
            print(printable(str(text)))
        except EOFError:
            raise
        except Exception as error:
            self._screen.error(error)
        else:
            self._reader.is_busy |= job.runs_a_task
            self._running[job] = asyncio.create_task(self._carry(job))

    async def _carry(self, job: Job) -> None:
        session = ""
        try:
            outcome = await asyncio.wrap_future(self._jobs.start(job))
            self._screen.outcome(outcome, job.arguments.json)
            if outcome.result or "id" in job.arguments:  # the one on the screen is the one at hand
                session = outcome.json["session"]
        except Exception as error:
            self._screen.error(error)
        del self._running[job]
        if not self._task:
            self._reader.take(session or job.session or self._reader.session)

    @property
    def _task(self) -> Job | None:
        return next((job for job in self._running if job.runs_a_task), None)

    def _interrupt(self) -> None:
        """It stops what runs, and otherwise clears the line."""
        for job in self._running:
            job.stop()
        if not self._running:
            self._prompt.default_buffer.reset()

    def _toolbar(self) -> str:
        if job := self._task or next(iter(self._running), None):
            doing = " ".join(job.doing.split()) or "Working"
            return (
                "Stopping"
                if job.is_stopped
                else f"Ctrl+C stops{' · words steer' if job.runs_a_task else ''} · {doing}"
            )
        if question := self._reader.state and self._reader.state.question:
            return f"{_HINTS.get(question['kind'], _YES_OR_NO)} · /cancel gives it up"
        return _HINTS[self._reader.stance]


def _names_a_command() -> bool:
    return bool(re.fullmatch(r"/\S*", get_app().current_buffer.text))


def talk(defaults: Mapping[str, Any]) -> None:
    """Until the user leaves. What still runs then is cancelled."""
    reader, jobs = Reader(defaults), Jobs()
    try:
        # A command that read the terminal too would hang, and take keys away from the prompt.
        with os.fdopen(taken_input()) as typed, patch_stdout(raw=True):
            asyncio.run(_Chat(reader, jobs, typed).run())
    finally:
        jobs.stop()
