"""The commands that start a task."""

import re
import shlex
from argparse import ArgumentParser, BooleanOptionalAction
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from nbsolve.cli.outcome import Front, Outcome
from nbsolve.config import MODES
from nbsolve.errors import Conflict, UsageError
from nbsolve.places import located
from nbsolve.task import pack_check
from nbsolve.views import budget_figure, plan_text

if TYPE_CHECKING:
    from nbsolve.result import Result

# None when it is left out, as any other option is, so that a resume keeps the session's own.
_FLAG: dict[str, Any] = {"action": "store_true", "default": None}


def declare(command: str, parser: ArgumentParser) -> None:
    if command == "tune":
        _add_tune_options(parser)
    elif command == "check":
        _add_check_options(parser)
    else:
        parser.add_argument("goal", nargs="*", metavar="QUESTION" if command == "ask" else "GOAL")
        add_task_options(parser, edits=command != "ask")


def execute(command: str, options: dict[str, Any], front: Front) -> Outcome:
    from nbsolve import api  # only now, so that help and mistakes are instant

    if command == "check":
        checks, page = _whole(options.pop("checks")), options.pop("html", None)
        if page and (located(page).is_dir() or not located(page).parent.is_dir()):
            raise UsageError(f"--html {page}: give a file in a folder that exists.")
        result = api.check(*checks, **options, watch=front.watch)
        if page:
            located(page).write_text(result.export("html"), "utf-8")
        return Outcome.of(result, front)
    goal = options.pop("goal")
    if command == "inspect":
        plan = api.inspect(goal, **options, cell=front.cell, watch=front.watch).to_dict()
        return Outcome(plan, plan_text(plan), figure=budget_figure(plan) if plan["map"] else None)
    options |= {"cell": front.cell, "watch": front.watch}
    if command == "tune":
        operator, inputs, naming = _operator(goal, front)
        return concluded(lambda: api.tune(operator, *inputs, **naming, **options), front)
    return concluded(lambda: (api.ask if command == "ask" else api.solve)(goal, **options), front)


def concluded(task: Callable[[], "Result"], front: Front) -> Outcome:
    from nbsolve.stored import NEWEST

    earlier = list(NEWEST)
    try:
        return Outcome.of(task(), front)
    except Conflict as refusal:
        if list(NEWEST) == earlier:
            raise
        return Outcome.of(NEWEST[0], front, str(refusal))  # --apply was refused, so there is a result to show


def _whole(words: list[str]) -> list[str]:
    """A pack's check needs no quotes: each `key=value` belongs to the one before it."""
    checks: list[str] = []
    for word in words:
        if checks and pack_check(checks[-1]) and re.match(r"[a-z][\w-]*=", word):
            checks[-1] += f" {shlex.quote(word)}"
        else:
            checks.append(word)
    return checks


def _operator(text: str, front: Front) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    from nbsolve.packs.operator.tuning.calls import evaluated

    if not text:
        what = "a call, as in %tune f(x, w), or a file" if front.cell else "a file"
        raise UsageError(f"Say what to tune: {what}.")
    if not front.cell or text.endswith(".py"):
        return text, (), {}
    call = evaluated(text, front.cell.namespace)
    return call.operator, call.inputs, {"keywords": call.keywords, "variable": call.variable}


def add_task_options(parser: ArgumentParser, edits: bool) -> None:
    add = parser.add_argument
    add("--workspace", metavar="DIR", help="the project's folder (default: the current one)")
    if edits:
        add(
            "--edit",
            action="append",
            metavar="PATH",
            help="a file or folder that may change (default: all but tests)",
        )
        add("--check", action="append", metavar="CMD", help="a command that must pass")
        _add_checking_options(parser)
        add("--mode", choices=MODES, help="ask: approve whatever of the model's is run (default: auto)")
        add(
            "--stages", metavar="FILE", help="a TOML file, or: model, repair (a method), none (default: auto)"
        )
        add("--branches", type=int, metavar="N", help="candidates to draw and check at once (default: 1)")
        add("--role", action="append", metavar="NAME", help="planner, implementer, reviewer or specialist")
        add("--metric", metavar="CMD", help="improve the last number that this prints: lower is better")
        add("--maximise", "--maximize", **_FLAG, help="a higher --metric is better")
        add("--git", metavar="HOW", help="checkpoint, or commit on a new branch, on Apply (default: off)")
        add("--experience", action=BooleanOptionalAction, help="try this project's verified repairs first")
        _add_trial_options(parser)
        _add_apply(parser)
    _add_model_options(parser, calls="12 for one target, else 40")
    add("--select", **_FLAG, help="let the model narrow a broad map, for you to accept")
    add(
        "--cache", action=BooleanOptionalAction, help="reuse the answer to the same question of the same code"
    )
    add(
        "--without",
        action="append",
        metavar="NAME",
        help="turn off a pack, a tool or a source of candidates",
    )
    add("--max-tool-calls", type=int, metavar="N", help="tool calls (default: 100)")


def _add_tune_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "goal",
        nargs="*",
        metavar="FILE",
        help="with Model, get_inputs and get_init_inputs; for %%tune, a call",
    )
    add("--backend", choices=("auto", "triton", "c"), help="auto is Triton on a GPU, and C on a CPU")
    add("--no-compile", dest="compile", action="store_false", help="do not time torch.compile")
    add("--workers", type=int, metavar="N", help="try kernels in local processes, one GPU to each")
    add("--scheduler", metavar="ADDRESS", help="try kernels on this Dask cluster")
    add("--workspace", metavar="DIR", help="the project's folder (default: the file's, or the current one)")
    _add_trial_options(parser)
    _add_apply(parser)
    _add_model_options(parser, calls="4")


def _add_check_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("checks", nargs="+", metavar="CHECK", help='a command, or "PACK:NAME key=value ...", in quotes')
    add("--workspace", metavar="DIR", help="the project's folder (default: the current one)")
    add("--html", metavar="FILE", help="write the verdicts and their plots to this page")
    add("--name", help="for the session; it works wherever the id does")
    _add_checking_options(parser)
    _add_trial_options(parser)


def _add_checking_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--hidden",
        action="append",
        metavar="FILE",
        help="a pytest file or pack's check, for the final fix",
    )
    add("--allow-network", **_FLAG, help="let trials use the network")
    add("--python", metavar="PATH", help="the project's interpreter (default: its .venv, or the active one)")


def _add_apply(parser: ArgumentParser) -> None:
    parser.add_argument("--apply", **_FLAG, help="apply a result that is verified or runs")


def _add_trial_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--read", action="append", metavar="PATH", help="data outside the project that trials may read")
    add(
        "--sandbox",
        metavar="NAME",
        help="bubblewrap, landlock, sandbox-exec, podman[:IMAGE], docker[:IMAGE], e2b[:TEMPLATE] or none "
        "(default: the best on this machine)",
    )
    add("--trial-timeout", type=float, metavar="S", help="seconds for one run of a check")


def _add_model_options(parser: ArgumentParser, calls: str) -> None:
    add = parser.add_argument
    add("--name", help="for the session; it works wherever the id does")
    add("--model", metavar="M", help="local, none or PROVIDER:NAME (see `nbsolve models`)")
    add("--escalate", metavar="M", help="a stronger model, for when the first has failed")
    add("--profile", metavar="NAME", help="how the model generates: fast or reasoning")
    add("--base-url", metavar="URL", help="where an openai-compatible server is")
    add("--max-calls", type=int, metavar="N", help=f"model calls (default: {calls})")
    add("--max-tokens", type=int, metavar="N", help="tokens in and out (default: 1,000,000)")
    add("--max-cost", type=float, metavar="DOLLARS", help="money; needs the model's prices")
    add("--timeout", type=float, metavar="S", help="seconds in all (default: 1,800)")
    add("--context", type=int, metavar="N", help="the model's context window, in tokens")
    add("--margin", type=int, metavar="N", help="tokens of the window to leave free (default: 1,024)")
