"""nbsolve beside mini-swe-agent, aider and a plain sample-and-check loop, all on the embedded model.

    python benchmarks/peers.py OUT SUITE... [--mini ENV] [--aider ENV] [--python ENV] [--tool NAME]... [--first N]
    python benchmarks/peers.py OUT --summary

Each tool gets the same task, visible check, failure and call limit, and is judged by the same hidden tests. ENV is a
virtual environment with that peer and pytest. The tasks come in a seeded shuffle, with every tool run on one before
the next, so a run that is cut short is a fair paired sample. A rerun goes on from OUT. The loop needs one file to
mend, and sits out other tasks. Run it on a quiet machine: the checks and the search of small changes have
limits by the clock.
"""

import argparse
import ast
import os
import random
import re
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from peer_summary import OURS, PEERS, summarise
from peer_tools import MODEL, completion, confined, mini_command, require_loopback_only

import nbsolve
from nbsolve import places
from nbsolve.benchmark.calibration import admitted, judged
from nbsolve.benchmark.conditions import fingerprint
from nbsolve.benchmark.problem import output_of
from nbsolve.benchmark.saving import Saved, as_name, digest_of
from nbsolve.benchmark.suites import open_suite
from nbsolve.errors import ModelError
from nbsolve.models import open_model
from nbsolve.models.protocol import Message, Request
from scripted import ScriptedModel, refusal

SECONDS = 3600  # so that only the call limit binds
CHECK_SECONDS = 10
REPLY_TOKENS = 2048  # the most that nbsolve allows a draft of its own
FENCE = "```python\n"
DEFINITIONS = ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom
TRACES = re.compile(r"(^|/)(\.|__pycache__/)")


class Meter:
    """The embedded model, for one trial. Each sample is one call, as it is for nbsolve."""

    def __init__(self, limit):
        self.model, self.left = open_model("local", home=places.lasting()), limit
        self.asked, self.calls, self.tokens = False, 0, {"input": 0, "output": 0}

    def draw(self, messages, samples, temperature, **form):
        self.asked = True  # even if the request does not fit the model's window
        request = Request(
            tuple(messages), REPLY_TOKENS, samples=samples, temperature=temperature, seconds=SECONDS, **form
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


def single_file(problem):
    return problem.edit[0] if len(problem.edit) == 1 and problem.edit[0] in problem.start else None


def check_seconds(problem):
    return problem.options.get("trial_timeout", CHECK_SECONDS)


def loop(problem, task, root, meter, options):
    """Samples in batches, and keeps the first that passes. A reply's definitions are put after the file's own.

    Each reply is begun for the model and ends with its block, so that no prose is paid for.
    """
    file = root / single_file(problem)
    source = file.read_text()
    text = f"```python\n{source}\n```\n{task}\nReply with the corrected function, in one code block."
    checked = partial(nbsolve.check, *problem.check, workspace=root, python=options.python)
    while meter.left:
        samples = min(meter.left, meter.model.record.batch)
        for reply in meter.draw([Message("user", text)], samples, 0.7, start=FENCE, stop=("```",)).replies:
            with suppress(SyntaxError, ValueError):
                body = ast.parse(reply.message.text.removeprefix(FENCE).partition("```")[0]).body
                kept = [node for node in body if isinstance(node, DEFINITIONS)]
                file.write_text("\n\n".join([source, *map(ast.unparse, kept)]) + "\n")
                if kept and checked(trial_timeout=check_seconds(problem)).status == "unchanged":
                    return ""
    file.write_text(source)
    return ""


def aider(problem, task, root, meter, options):
    """With whole-file edits, which its docs advise for weak models, and with the check run after each.

    Where no one file is named, it finds them by its map, for which it needs git. Otherwise the tests are put
    back before each check, since a small model empties them, and aider would stop there.
    """
    check = f"timeout {check_seconds(problem)} {problem.check[0]}"
    if file := single_file(problem):
        shutil.copytree(root, root.with_name("tests"), ignore=shutil.ignore_patterns(Path(file).name))
        check = f"cp -r ../tests/. . && {check}"
    else:
        identity = ("-c", "user.name=bench", "-c", "user.email=bench@example.com")
        for words in (["init"], ["add", "."], ["commit", "--message=Start"]):
            output_of("git", "-C", root, *identity, *words)
    with ScriptedModel([meter.answer]) as server:
        words = [str(options.aider / "bin/aider"), "--model", MODEL, "--openai-api-base", server.url]
        words += ["--edit-format", "whole", "--timeout", str(SECONDS), "--yes-always", "--message", task]
        words += ["--auto-test", "--test-cmd", check]
        words += ["--max-chat-history-tokens", "100000"]  # or summaries would spend its calls
        words += ["--no-git", file] if file else ["--no-auto-commits", "--no-gitignore", "--map-tokens=1024"]
        off = "analytics check-update show-release-notes show-model-warnings stream pretty detect-urls"
        words += [f"--no-{name}" for name in (*off.split(), "suggest-shell-commands")]
        return confined(words, options.aider, root, SECONDS, options.python).output


def mini(problem, task, root, meter, options):
    """It is shown a lone file, as the others are, so that it need not spend a call on reading it."""
    if file := single_file(problem):
        task += f"\n{file} holds:\n{FENCE}{(root / file).read_text()}\n```"
    with ScriptedModel([meter.answer]) as server:
        words = mini_command(options.mini, server.url, task, meter.left, text_based=True)
        return confined(words, options.mini, root, SECONDS, options.python).output


def files_in(root):
    found = (path for path in root.rglob("*") if path.is_file() and not path.is_symlink())
    named = {path.relative_to(root).as_posix(): path for path in found}
    return {name: path.read_bytes() for name, path in named.items() if not TRACES.search(name)}


def peers_trial(tool, problem, failure, options):
    """A peer makes no claim of its own, so a fix that passes the visible check counts as one."""
    task = (
        f"{problem.goal} The code is in {', '.join(problem.edit) or '.'}, and `{problem.check[0]}` must pass."
    )
    task += f" It fails with:\n{failure}" if failure else ""
    with tempfile.TemporaryDirectory() as folder:
        (root := Path(folder, "write/workspace")).parent.mkdir()
        problem.lay(root)
        start, meter, began = files_in(root), Meter(options.calls), time.monotonic()
        said = {"loop": loop, "aider": aider, "mini": mini}[tool](problem, task, root, meter, options)
        seconds = time.monotonic() - began
        if not meter.asked:
            sys.exit(f"{tool} never reached the model:\n{said}")
        changed = {name: content for name, content in files_in(root).items() if content != start.get(name)}
        (judging := Path(folder, "judging")).mkdir()
        fix, _ = admitted(judging, problem, changed, {})
        checks = judged(judging, problem, fix, {"python": options.python}) if fix else []
    is_claimed = checks and all(check["passed"] or check["hidden"] for check in checks)
    solved = bool(checks) and all(check["passed"] for check in checks)
    return {
        "outcome": "solved" if solved else "false claim" if is_claimed else "no fix",
        "solved": solved,
        "status": "ended",
        "origin": "model",
        "calls": meter.calls,
        "tool_calls": 0,
        "tokens": meter.tokens,
        "cost": 0,
        "seconds": seconds,
        "within_budget": True,
        "said": said,
        "fix": {name: content.decode(errors="replace") for name, content in fix.items()},
    }


def require_the_same_conditions(options):
    """A result is named by its task and tool alone. A peer's holds while the model and the judge are the same."""
    files = [Path(__file__).with_name(name) for name in ("peers.py", "peer_tools.py")]
    for part in ("models/local", "benchmark"):
        files += sorted((Path(nbsolve.__file__).parent / part).rglob("*.py"))
    scripts = [file.read_text() for file in files]
    options.out.mkdir(parents=True, exist_ok=True)
    for tool in options.tool:
        code = digest_of(scripts) if tool in PEERS else fingerprint()
        now = {"--calls": options.calls, "--python": options.python, "code": code}
        if not any(options.out.glob(f"*/{tool}.json")):
            Saved(options.out).put(f"conditions-{tool}", now)
        before = Saved(options.out).get(f"conditions-{tool}") or {}
        if changed := [name for name in now if now[name] != before.get(name)]:
            sys.exit(
                f"The results of {tool} in {options.out} were made with other {changed[-1]}: delete them."
            )


def run(options):
    tasks = []
    for spec in options.suites:
        suite = open_suite(spec)
        if unfit := [each.id for each in suite.problems if each.kind != "files" or len(each.check) != 1]:
            sys.exit(f"The peers take files with one visible check, and {unfit[0]} is not such a task.")
        tasks += [(spec, suite.name, problem) for problem in suite.problems]
    require_the_same_conditions(options)
    random.Random(0).shuffle(tasks)
    for spec, name, problem in tasks[: options.first]:
        folder = options.out / as_name(f"{name}-{problem.id}")
        saved, benched = Saved(folder), partial(nbsolve.bench, spec, task=problem.id, python=options.python)
        tools = [tool for tool in options.tool if tool != "loop" or single_file(problem)]
        if not (calibrated := saved.get("calibration")):
            folder.mkdir(exist_ok=True)
            saved.put("calibration", calibrated := benched(calibrate=True).tasks[0])
        for tool in tools if calibrated["holds"] else ():
            if saved.get(f"{tool}.json"):
                continue
            if tool in PEERS:
                record = peers_trial(tool, problem, calibrated["visible_failure"], options)
            else:
                limits = {"max_calls": options.calls, "timeout": SECONDS, "out": folder / "nbsolve"}
                if (report := benched(policy=OURS[tool][0], model=OURS[tool][1], **limits)).problem:
                    sys.exit(report.problem)
                [record] = report.trials
            names = {"suite": name, "task": problem.id, "policy": tool, "model": "local"}
            saved.put(f"{tool}.json", record | names | {"load": os.getloadavg()[0]})
            print(f"{problem.id:28}{tool:12}{record['outcome']:15}{record['calls']} calls", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("out", type=Path)
    add("suites", nargs="*", help="humanevalfix:PATH, quixbugs:PATH or a folder")
    add("--python", type=lambda path: str(Path(path).absolute()), metavar="ENV", help="for the checks")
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
