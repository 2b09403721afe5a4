"""The `nbsolve` command."""

import gc
import json
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout

from nbsolve.cli.options import Help, execute, parse
from nbsolve.cli.outcome import Front, Progress
from nbsolve.errors import NbsolveError, UsageError
from nbsolve.shadows import guard_imports


def collect_seldom() -> None:
    """For a process of nbsolve's own, never a kernel. Imports and syntax trees make many objects, and no garbage."""
    gc.set_threshold(50_000)


def program() -> int:
    collect_seldom()
    guard_imports()  # PYTHONPATH often has the current folder
    for name in {"SIGTERM", "SIGHUP"} & signal.Signals.__members__.keys():
        signal.signal(signal.Signals[name], signal.default_int_handler)  # so that these too end a run cleanly
    try:
        code = main()
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return code


def main(argv: Sequence[str] | None = None) -> int:
    try:
        with redirect_stdout(sys.stderr):  # a pack may print, and JSON must stay JSON
            arguments = parse(sys.argv[1:] if argv is None else argv)
        front = Front("nbsolve", Progress(sys.stderr))
        if getattr(arguments, "events", False):
            from nbsolve.hosts.jsonl import streamed

            outcome = streamed(arguments, front)
        else:
            with redirect_stdout(sys.stderr) if arguments.json else nullcontext():
                outcome = execute(arguments, front)
    except Help as request:
        print(request)
        return 0
    except (NbsolveError, OSError) as error:
        print(f"nbsolve: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130
    text = json.dumps(outcome.json, indent=2) if arguments.json else outcome.text
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding), end="\n" if text else "")
    if outcome.problem:
        print(f"nbsolve: {outcome.problem}", file=sys.stderr)
    return 0 if outcome.succeeded else 1
