"""nbsolve beside mini-swe-agent, aider and a plain sample-and-check loop, all on the embedded model.

    python benchmarks/peers.py OUT SUITE... [--mini ENV] [--aider ENV] [--tool NAME]... [--first N] [--summary]

Each tool gets the same task, visible check, failure and call limit, and is judged by the same hidden tests. ENV is a
virtual environment with that peer and pytest. The tasks come in a seeded shuffle, with every tool run on one before
the next, so a run that is cut short is a fair paired sample. A rerun goes on from OUT. Run it on a quiet machine:
the checks and the search of small changes have limits by the clock.
"""

import argparse
import ast
import json
import os
import random
import re
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from peer_tools import MODEL, completion, confined, mini_command, require_loopback_only

import nbsolve
from nbsolve import places
from nbsolve.benchmark import tables
from nbsolve.benchmark.calibration import judged
from nbsolve.benchmark.saving import as_name
from nbsolve.benchmark.suites import open_suite
from nbsolve.benchmark.tallies import arms_of, comparisons, summary
from nbsolve.errors import ModelError
from nbsolve.models import open_model
from nbsolve.models.protocol import Message, Request
from scripted import ScriptedModel, refusal

OURS = {"combined": ("default", "local"), "model-only": ("gate", "local"), "model-free": ("default", "none")}
PEERS = ("loop", "aider", "mini")
SECONDS = 3600  # so that only the call limit binds
CHECK_SECONDS, REPLY_TOKENS = 10, 768


class Meter:
    """The embedded model, for one trial. Each sample is one call, as it is for nbsolve."""

    def __init__(self, limit):
        self.model, self.left = open_model("local", home=places.lasting()), limit
        self.calls, self.tokens = 0, {"input": 0, "output": 0}

    def draw(self, messages, samples, temperature):
        request = Request(
            tuple(messages), REPLY_TOKENS, samples=samples, temperature=temperature, seconds=SECONDS
        )
        response = self.model.complete(request, lambda *_: None)
        self.calls, self.left = self.calls + samples, self.left - samples
        self.tokens["input"] += response.input_tokens
        self.tokens["output"] += response.output_tokens
        return response

    def answer(self, body):
        if not self.left:
            return refusal(400, {"error": {"message": "The call limit is reached."}})
        messages = [Message(each["role"], each["content"] or "") for each in body["messages"]]
        try:
            response = self.draw(messages, 1, body.get("temperature"))
        except ModelError as error:
            return refusal(400, {"error": {"message": str(error)}})
        [reply], usage = response.replies, (response.input_tokens, response.output_tokens)
        return completion(reply.message.text, usage=usage, whole=reply.whole)


def passes(problem, root):
    return nbsolve.check(*problem.check, workspace=root, trial_timeout=CHECK_SECONDS).status == "unchanged"


def loop(problem, task, root, meter, options):
    """Samples in batches, and keeps the first that passes. A reply's functions are put after the file's own."""
    file = root / problem.edit[0]
    source = file.read_text()
    asked = [
        Message(
            "user", f"```python\n{source}\n```\n{task}\nReply with the corrected function, in one code block."
        )
    ]
    while meter.left:
        for reply in meter.draw(asked, min(meter.left, meter.model.record.batch), 0.7).replies:
            block = re.search(r"```\w*\n(.*?)```", reply.message.text, re.DOTALL)
            with suppress(SyntaxError, ValueError):
                body = ast.parse(block[1] if block else reply.message.text).body
                kept = [
                    node for node in body if isinstance(node, ast.FunctionDef | ast.Import | ast.ImportFrom)
                ]
                file.write_text("\n\n".join([source, *map(ast.unparse, kept)]) + "\n")
                if kept and passes(problem, root):
                    return ""
    file.write_text(source)
    return ""


def aider(problem, task, root, meter, options):
    """With whole-file edits, which its docs advise for weak models, and with the check run after each."""
    with ScriptedModel([meter.answer]) as server:
        words = [str(options.aider / "bin/aider"), "--model", MODEL, "--openai-api-base", server.url]
        words += ["--edit-format", "whole", "--timeout", str(SECONDS), "--yes-always", "--message", task]
        words += ["--auto-test", "--test-cmd", f"timeout {CHECK_SECONDS} {problem.check[0]}", *problem.edit]
        words += ["--max-chat-history-tokens", "100000"]  # or summaries would spend its calls
        off = "git analytics check-update show-release-notes show-model-warnings stream pretty detect-urls"
        words += [f"--no-{name}" for name in (*off.split(), "suggest-shell-commands")]
        return confined(words, options.aider, root, SECONDS).output


def mini(problem, task, root, meter, options):
    with ScriptedModel([meter.answer]) as server:
        words = mini_command(options.mini, server.url, task, meter.left, text_based=True)
        return confined(words, options.mini, root, SECONDS).output


def peers_trial(tool, problem, failure, options):
    """A peer makes no claim of its own, so a fix that passes the visible check counts as one."""
    task = f"{problem.goal} The code is in {problem.edit[0]}, and `{problem.check[0]}` must pass."
    task += f" It fails with:\n{failure}" if failure else ""
    with tempfile.TemporaryDirectory() as folder:
        (root := Path(folder, "write/workspace")).parent.mkdir()
        problem.lay(root)
        meter, began = Meter(options.calls), time.monotonic()
        said = {"loop": loop, "aider": aider, "mini": mini}[tool](problem, task, root, meter, options)
        seconds = time.monotonic() - began
        kept = [name for name in problem.edit if (root / name).is_file() and not (root / name).is_symlink()]
        fix = {name: text for name in kept if (text := (root / name).read_bytes()) != problem.start[name]}
        (judging := Path(folder, "judging")).mkdir()
        failed = (
            [check for check in judged(judging, problem, fix, {}) if not check["passed"]] if fix else None
        )
    if not meter.calls:
        sys.exit(f"{tool} never reached the model:\n{said}")
    is_claimed = failed and all(check["hidden"] for check in failed)
    outcome = "solved" if failed == [] else "false claim" if is_claimed else "no fix"
    record = {"outcome": outcome, "solved": outcome == "solved", "status": "ended", "origin": "model"}
    record |= {"calls": meter.calls, "tool_calls": 0, "tokens": meter.tokens, "cost": 0, "seconds": seconds}
    return record | {
        "within_budget": True,
        "said": said,
        "fix": {name: fix[name].decode(errors="replace") for name in fix},
    }


def run(options):
    tasks = []
    for spec in options.suites:
        suite = open_suite(spec)
        tasks += [(spec, suite.name, problem) for problem in suite.problems]
    random.Random(0).shuffle(tasks)
    for spec, name, problem in tasks[: options.first]:
        folder = options.out / as_name(f"{name}-{problem.id}")
        benched = partial(nbsolve.bench, spec, task=problem.id, out=folder / "nbsolve", timeout=SECONDS)
        if not (tools := [tool for tool in options.tool if not (folder / f"{tool}.json").exists()]):
            continue
        if not (calibration := folder / "calibration").exists():
            folder.mkdir(parents=True, exist_ok=True)
            calibration.write_text(json.dumps(nbsolve.bench(spec, task=problem.id, calibrate=True).tasks[0]))
        if not (calibrated := json.loads(calibration.read_text()))["holds"]:
            print(f"{problem.id} is left out: {calibrated['faults'][0]}", flush=True)
            continue
        for tool in tools:
            if tool in PEERS:
                record = peers_trial(tool, problem, calibrated["visible_failure"], options)
            elif (
                report := benched(policy=OURS[tool][0], model=OURS[tool][1], max_calls=options.calls)
            ).problem:
                sys.exit(report.problem)
            else:
                [record] = report.trials
            record = record | {"suite": name, "task": problem.id, "policy": tool, "model": "local"}
            record["load"] = os.getloadavg()[0]
            (folder / f"{tool}.json").write_text(json.dumps(record))
            print(
                f"{problem.id:28}{tool:12}{record['outcome']:15}{record['calls']} calls{record['seconds']:7.1f} s",
                flush=True,
            )


def summarise(out):
    """Each of nbsolve's arms is paired with each peer, on the tasks that both have run."""
    records = [
        json.loads(file.read_text()) for tool in (*OURS, *PEERS) for file in out.glob(f"*/{tool}.json")
    ]
    for suite in sorted({record["suite"] for record in records}):
        arms = arms_of(record for record in records if record["suite"] == suite)
        gains = [
            gain
            for peer in arms
            for ours in arms
            if peer[0] in PEERS and ours[0] in OURS
            for gain in comparisons({peer: arms[peer], ours: arms[ours]}, {})
        ]
        found = tables.tables_of([summary(trials, True) for trials in arms.values()], gains, [])
        print(f"\n# {suite}", *map(tables.text_of, found), sep="\n\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("out", type=Path)
    add("suites", nargs="*", help="humanevalfix:PATH or quixbugs:PATH")
    add("--mini", type=lambda path: Path(path).absolute(), metavar="ENV")
    add("--aider", type=lambda path: Path(path).absolute(), metavar="ENV")
    add("--tool", action="append", choices=(*OURS, *PEERS), help="default: all that are at hand")
    add("--calls", type=int, default=6)
    add("--first", type=int, metavar="N", help="only so many of the shuffled tasks")
    add("--summary", action="store_true", help="run nothing")
    options = parser.parse_args()
    at_hand = [*OURS, "loop", *(peer for peer in ("aider", "mini") if getattr(options, peer))]
    options.tool = options.tool or at_hand
    if lacking := set(options.tool) - set(at_hand):
        parser.error(f"give --{min(lacking)}")
    if not options.summary:
        require_loopback_only()
        with tempfile.TemporaryDirectory() as state, suppress(KeyboardInterrupt):
            os.environ["NBSOLVE_STATE"] = state
            run(options)
    summarise(options.out)


if __name__ == "__main__":
    main()
