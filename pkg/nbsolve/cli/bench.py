"""`nbsolve bench`."""

from argparse import ArgumentParser
from typing import Any

from nbsolve.cli.outcome import Front, Outcome


def declare(command: str, parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "suite",
        metavar="SUITE",
        help="robotics, cpp, framework, a folder, or KIND:PATH, "
        "where KIND is humanevalfix, quixbugs, cells, kernelbench or swebench",
    )
    add("--calibrate", action="store_true", help="only test the suite: starts fail, and references pass")
    add("--task", action="append", metavar="ID", help="only this task; * and ? match (default: all)")
    add("--model", action="append", metavar="M", help="repeat it to compare models")
    add("--policy", action="append", metavar="NAME", help="repeat it to compare policies (default: default)")
    add("--ablate", action="store_true", help="compare all policies, from the bare loop up")
    add("--repeats", type=int, metavar="N", help="trials of each task, policy and model (default: 1)")
    add("--out", metavar="DIR", help="for the results and the report; what is there is not run again")
    add("--workers", type=int, metavar="N", help="local processes at once (default: 1)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")

    add = parser.add_argument_group(
        "for each trial", "Budgets default to those of the task's difficulty."
    ).add_argument
    add("--max-calls", type=int, metavar="N", help="model calls")
    add("--max-tool-calls", type=int, metavar="N", help="tool calls")
    add("--max-tokens", type=int, metavar="N", help="tokens in and out")
    add("--max-cost", type=float, metavar="DOLLARS", help="money; needs the model's prices")
    add("--timeout", type=float, metavar="S", help="seconds in all")
    add("--trial-timeout", type=float, metavar="S", help="seconds for one run of a check")
    add("--base-url", metavar="URL", help="where an openai-compatible server is")
    add("--profile", metavar="NAME", help="how the model generates: fast or reasoning")
    add("--context", type=int, metavar="N", help="the model's context window, in tokens")
    add("--python", metavar="PATH", help="the environment that the tasks' checks run in")
    add("--sandbox", metavar="NAME", help="as for solve (default: the best)")
    add("--backend", choices=("auto", "triton", "c"), help="for kernels")
    add("--no-compile", dest="compile", action="store_const", const=False, help="do not time torch.compile")


def execute(command: str, options: dict[str, Any], front: Front) -> Outcome:
    from nbsolve.benchmark import bench
    from nbsolve.benchmark.calibration import Calibration
    from nbsolve.benchmark.figures import figure_of

    found = bench(**options, watch=front.watch)
    if isinstance(found, Calibration):
        return Outcome(found.to_dict(), repr(found), succeeded=found.holds)
    figure = figure_of(found.arms, found.comparisons) if found.arms else None
    return Outcome(
        found.to_dict(), repr(found), succeeded=not found.problem, problem=found.problem, figure=figure
    )
