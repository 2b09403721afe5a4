"""Runs programs in a build's sandbox. Whatever they leave there is read with care."""

import os
import secrets
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from nbsolve.packs import Process, Trials, UsageError
from nbsolve.packs.cpp import sanitizers
from nbsolve.packs.cpp.toolchain import toolchain

MAX_BYTES = 32_000_000
_SIGNALLED = 128
# The sandbox gives one stream, and keeps only its ends. This puts the standard output in a file, with no shell.
_REDIRECT = """
import os, signal, sys
given, taken, *command = sys.argv[1:]
os.dup2(os.open(given, os.O_RDONLY), 0)
os.dup2(os.open(taken, os.O_WRONLY | os.O_CREAT, 0o600), 1)
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.execv(command[0], command)
"""

Argv = Sequence[str | Path]


@dataclass(frozen=True)
class Ran:
    command: tuple[str, ...]
    code: int
    stdout: str
    stderr: str
    seconds: float  # that it was given
    timed_out: bool
    overflowed: bool
    returns: Sequence[tuple[tuple[str, ...], int]]  # each command whose main() returned, and with what

    @property
    def returned(self) -> int | None:
        return dict(self.returns).get(self.command)

    @property
    def succeeded(self) -> bool:
        return not (self.code or self.timed_out or self.overflowed)

    @property
    def ending(self) -> str:
        if self.timed_out:
            return f"It was still running after {self.seconds:.0f} s (--trial-timeout sets this limit)."
        if self.overflowed:
            return f"It printed over {MAX_BYTES // 10**6} MB."
        if self.code - _SIGNALLED in signal.valid_signals():
            return f"It was ended by a signal: {signal.strsignal(self.code - _SIGNALLED)}."
        return f"It exited with {self.code}."


class Runner:
    """A sandbox that can write only `work`."""

    def __init__(self, trials: Trials, work: Path, read: Sequence[Path], has_project: bool) -> None:
        if trials.sandbox.foreign:
            raise UsageError(
                "The cpp checks use this machine's compiler: choose a sandbox with no image, "
                "or give a build command as the check."
            )
        self._trials, self._work, tools = trials, work, toolchain()
        policy = trials.policy if has_project else replace(trials.policy, read=(), runtime=(), network=False)
        self._policy = replace(policy, write=work, runtime=(*policy.runtime, *tools.runtime, *read))
        self._env = {"CC": str(tools.cc), "CXX": str(tools.cxx), **sanitizers.ENVIRONMENT}
        self._env["TEST_TMPDIR"] = str(work / ".tmp")  # without it, GoogleTest uses /tmp, which is read-only

    def start(self, argv: Argv, cwd: Path) -> Process:
        return self._trials.sandbox.start(argv, self._policy, cwd=cwd, env=self._env)

    def run(
        self, argv: Argv, cwd: Path, seconds: float, stdin: str | bytes = "", env: Mapping[str, str] = {}
    ) -> Ran:
        given, taken, notes = (self.new_file() for _ in range(3))
        self._work.chmod(0o700)
        given.write_bytes(stdin.encode() if isinstance(stdin, str) else stdin)
        done = self._trials.sandbox.run(
            [sys.executable, "-I", "-S", "-c", _REDIRECT, given, taken, *argv],
            self._policy,
            cwd=cwd,
            env={**self._env, **env, "NBSOLVE_WITNESS": str(notes)},
            seconds=seconds,
            tick=self._trials.tick,
        )
        stdout, returns = self.read(taken), []
        for note in os.fsdecode(self.read(notes)).split("\x1e"):
            with suppress(ValueError):
                status, *command = note.split("\x1f")
                returns.append((tuple(command), int(status)))
        for file in (given, taken, notes):
            self.remove(file)
        text, overflowed = stdout.decode(errors="backslashreplace"), len(stdout) > MAX_BYTES
        return Ran(
            tuple(map(str, argv)), done.code, text, done.output, seconds, done.timed_out, overflowed, returns
        )

    def new_file(self) -> Path:
        """A name under which no program can have left a link."""
        return self._work / secrets.token_hex(8)

    def remove(self, path: Path) -> None:
        """Only where the sandbox could have, whatever links it has left on the way."""
        with suppress(OSError, ValueError):
            if (folder := Path(os.path.realpath(path.parent))).is_relative_to(self._work):
                (folder / path.name).unlink()

    def read(self, path: Path) -> bytes:
        """Up to a byte over the limit. Nothing, unless it is a plain file that the sandbox could have written."""
        with suppress(OSError, ValueError):
            real = Path(os.path.realpath(path))
            if real.is_relative_to(self._work) and real.is_file():
                with real.open("rb") as file:
                    return file.read(MAX_BYTES + 1)
        return b""
