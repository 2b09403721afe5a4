"""The commands on one stored session."""

from argparse import ArgumentParser
from typing import TYPE_CHECKING, Any

import nbsolve
from nbsolve import views
from nbsolve.cli.outcome import Front, Outcome
from nbsolve.cli.tasks import add_task_options, concluded
from nbsolve.errors import UsageError
from nbsolve.places import located
from nbsolve.views.export import FORMATS

if TYPE_CHECKING:
    from nbsolve.result import Result


def declare(command: str, parser: ArgumentParser) -> None:
    parser.add_argument(
        "id", nargs="?", metavar="ID", help="or a name, or an id's end; in a kernel, the newest"
    )
    if command == "apply":
        parser.add_argument("--choice", type=int, metavar="N", help="which of several fixes")
        parser.add_argument(
            "--git", metavar="HOW", help="off, checkpoint or commit (default: as the task says)"
        )
    if command == "rename":
        parser.add_argument("name", help="it then works wherever the id does")
    if command == "export":
        parser.add_argument("--format", choices=FORMATS, help="default: jsonl for a .jsonl file, else html")
        parser.add_argument("--output", metavar="FILE", help="a new file (default: standard output)")
    if command == "answer":
        parser.add_argument("reply", help="yes, no, a no with its reason, a fix's number, or your words")
        parser.add_argument("--expect", metavar="KEY", help="the question that you mean")
    if command == "recheck":
        parser.add_argument("--keep", action="append", required=True, metavar="KEY", help="a part to keep")
    if command == "steer":
        parser.add_argument("text", help="what to tell the model")
        parser.add_argument("--later", action="store_true", help="as a follow-up, once the task is done")
    if command in ("resume", "fork"):
        parser.add_argument("--goal", dest="new_goal", metavar="TEXT", help="a revised goal")
        add_task_options(parser, edits=True)


def execute(command: str, options: dict[str, Any], front: Front) -> Outcome:
    if "id" not in options and front.name == "nbsolve":
        raise UsageError(f"`nbsolve {command}` needs a session's id: `nbsolve sessions` lists them.")
    result = nbsolve.session(options["id"]) if "id" in options else nbsolve.last()
    match command:
        case "show":
            if "id" not in options:
                result.review()
            return Outcome(result.to_dict(), views.text(result.state, front.name), result)
        case "resume" | "fork":
            options.pop("id", None)
            options["goal"] = options.pop("new_goal", None)
            go_on = nbsolve.fork if command == "fork" else nbsolve.resume
            return concluded(lambda: go_on(result, **options, watch=front.watch), front)
        case "rename":
            result.rename(options["name"])
            return Outcome(result.to_dict(), f"Session {result.session} is now called {options['name']}.")
        case "export":
            return _exported(result, options.get("format"), options.get("output"))
        case "answer":
            question = result.state.question
            if (
                question
                and question["kind"] != "choice"
                and result.state.answers
                and "id" in options
                and "expect" not in options
            ):
                raise UsageError(
                    f"It has asked more than once. If you mean {question['text']!r}, add --expect {question['key']}."
                )
            return Outcome.of(
                nbsolve.answer(result, options["reply"], front.watch, options.get("expect")), front
            )
        case "recheck":
            return Outcome.of(nbsolve.recheck(result, options["keep"], front.watch), front)
        case "cancel":
            result.cancel()
            return Outcome(result.to_dict(), "It has been told to stop.")
        case "pause":
            result.pause()
            return Outcome(result.to_dict(), "It has been told to pause.")
        case "steer":
            result.steer(options["text"], options["later"])
            return Outcome(result.to_dict(), "The model will be told.")
        case "apply":
            result.apply(options.get("choice"), git=options.get("git"))
            told = [*views.words.remarks(result.state), views.words.next_step(result.state, front.name)]
            return Outcome(result.to_dict(), views.printable("\n".join(told)))
    result.undo()
    return Outcome(result.to_dict(), "The files are as they were.")


def _exported(result: "Result", form: str | None, output: str | None) -> Outcome:
    form = form or ("jsonl" if (output or "").lower().endswith(".jsonl") else "html")
    text, about = result.export(form), {"session": result.session, "format": form}
    if not output:
        return Outcome(about | {"text": text}, text.removesuffix("\n"))
    try:
        with (path := located(output)).open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UsageError(f"Cannot write {output}: {error.strerror}.") from None
    return Outcome(about | {"path": str(path.absolute())}, f"Wrote {output}.")
