"""The `nbsolve` command."""

import json
import signal
import sys
from collections.abc import Sequence

from nbsolve.cli.options import Help, parse
from nbsolve.errors import NbsolveError, UsageError


def program() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it too ends a run cleanly
    return main()


def main(argv: Sequence[str] | None = None) -> int:
    try:
        arguments = parse(sys.argv[1:] if argv is None else argv)
        # Imported only now, so that help and mistakes are instant.
        from nbsolve.cli.commands import Progress, execute

        outcome = execute(arguments, Progress(sys.stderr), "nbsolve")
    except Help as request:
        print(request)
        return 0
    except NbsolveError as error:
        print(f"nbsolve: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130
    text = json.dumps(outcome.json, indent=2) if arguments.json else outcome.text
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding))
    if outcome.problem:
        print(f"nbsolve: {outcome.problem}", file=sys.stderr)
    return 0 if outcome.succeeded else 1
