"""`nbsolve map` and `nbsolve search`: a project's code for a request, with no model and no session."""

import sys
from argparse import ArgumentParser
from typing import Any

from nbsolve.cli.outcome import Front, Outcome
from nbsolve.decoding import text_of
from nbsolve.index import repo_map, search
from nbsolve.views import printable


def declare(command: str, parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("goal", nargs="*", metavar="QUERY", help="words, names or a traceback, or - to read standard input")
    add("--workspace", metavar="DIR", help="the project (default: this folder)")
    add("--embeddings", action="store_true", help="also rank by meaning, with a 23 MB model")
    if command == "map":
        add("--budget", type=int, metavar="TOKENS", help="fewer than 4,096 (focused) or 8,192 (broad)")
        add("--focus", action="append", metavar="PATH", help="show this file or folder, and what it imports")
    else:
        add("--path", action="append", dest="paths", metavar="PATH", help="only this file, folder or pattern")
        add("--exclude", action="append", metavar="PATH", help="not this file, folder or pattern")
        add("--limit", type=int, metavar="N", help="how many matches (default: 10)")


def execute(command: str, options: dict[str, Any], front: Front) -> Outcome:
    query = options.pop("goal")
    query = text_of(sys.stdin.buffer.read(), errors="replace") if query == "-" else query
    if command == "map":
        drawn = repo_map(query, **options)
        return Outcome(drawn.to_dict(), printable(drawn.text.rstrip()))
    matches = search(query, **options)
    return Outcome(
        [match.to_dict() for match in matches], printable("\n".join(map(str, matches))) or "Nothing matches."
    )
