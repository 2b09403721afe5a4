"""The commands on all of the stored sessions."""

from argparse import ArgumentParser
from typing import Any

from nbsolve import places, views
from nbsolve.cli.outcome import Front, Outcome
from nbsolve.events import Json
from nbsolve.phrases import counted
from nbsolve.store import Store


def declare(command: str, parser: ArgumentParser) -> None:
    add = parser.add_argument
    if command == "sessions":
        add("--status", help="only those with this status")
        add("--workspace", metavar="DIR", help="only those in this folder or under it")
        add("--match", metavar="TEXT", help="only those with this in their name or goal")
        add("--since", metavar="AGE", help="only those younger than this, as in 12h or 7d")
        add("--limit", type=int, metavar="N", help="only the newest N")
    elif command == "delete":
        add("ids", nargs="+", metavar="ID", help="or a name, or an id's end")
    else:
        add(
            "--older-than",
            required=True,
            metavar="AGE",
            help="idle for this long, as in 30d; named ones stay",
        )
        add("--dry-run", action="store_true", help="only list them")


def execute(command: str, options: dict[str, Any], front: Front) -> Outcome:
    store = Store(places.home())
    if command == "sessions":
        rows = [{key: row[key] for key in row if key != "memo"} for row in store.matching(**options)]
        nothing = "No session matches." if options else "There are no sessions yet."
        return Outcome(rows, views.printable("\n".join(map(_line, rows))) or nothing)
    if command == "delete":
        ids = list(dict.fromkeys(map(store.find, options["ids"])))
        for session in ids:
            store.delete(session)
    else:
        ids = store.clean(options["older_than"], options["dry_run"])
    verb = "Would delete" if options.get("dry_run") else "Deleted"
    return Outcome(ids, "\n".join([*ids, f"{verb} {counted(len(ids), 'session')}."]))


def _line(row: Json) -> str:
    name = f"[{row['name']}] " if row["name"] else ""
    goal = " ".join(row["goal"].split())[:60]
    session = f"  {row['session'].split('-', 2)[2]:<20}" if row["role"] else row["session"]
    return f"{session}  {row['status']:<13}  {row['workspace']}  {name}{goal}"
