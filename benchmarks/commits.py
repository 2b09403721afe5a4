"""Replays real bug-fix commits as a suite for `nbsolve bench`, and keeps those that calibrate.

    python benchmarks/commits.py SUITE --project FIXES.jsonl CLONE... [--python ENV]
    nbsolve bench SUITE --python ENV --model M

Each line of FIXES has a `commit` of the git repository CLONE, and its message as `query`. ENV has the projects'
dependencies and pytest. SUITE holds the projects' own files, so keep it out of this repository. A rerun goes on.

A task is the commit's parent, with the message as its goal, and may change the whole package.
Visible: one test that the commit added or changed, which must fail. The older tests are there to read.
Hidden: the commit's other tests, which are cut out of the start. They run with the older tests nearest to them.
"""

import argparse
import ast
import json
import re
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import nbsolve
from nbsolve.benchmark.loaders.records import records
from nbsolve.benchmark.problem import output_of, write
from nbsolve.syntax import first_line

NEIGHBOURS, TRIES, CHECK_SECONDS = 8, 3, 300
PYTEST = ("pytest", "-o", "addopts=")  # a project's own options ask for its developers' plugins
OF_THE_TESTS = re.compile(r"(.*/)?(tests?/.*|test_[^/]*\.py|conftest\.py)|testing/.*")
TEST_FILE = re.compile(r"(.*/)?test_[^/]*\.py")


@dataclass(frozen=True)
class Test:
    id: str
    file: str
    lines: range
    code: bytes


def is_collected(node):
    return node.name.startswith("Test") or any("TestCase" in ast.unparse(base) for base in node.bases)


def tests_in(file, source):
    text = source.splitlines(keepends=True)

    def found(body, prefix):
        for node in body:
            if isinstance(node, ast.ClassDef) and is_collected(node):
                yield from found(node.body, f"{prefix}::{node.name}")
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.startswith("test"):
                lines = range(first_line(node) - 1, node.end_lineno)
                yield Test(f"{prefix}::{node.name}", file, lines, b"".join(text[lines.start : lines.stop]))

    return {test.id: test for test in found(ast.parse(source).body, file)}


def without(source, tests):
    """A class whose tests are all cut out still needs a body."""
    lines = source.splitlines(keepends=True)
    for test in sorted(tests, key=lambda test: -test.lines.start):
        indent = re.match(rb"\s*", lines[test.lines.start])[0]
        lines[test.lines.start : test.lines.stop] = [indent + b"pass\n"] if indent else []
    return b"".join(lines)


def files_of(clone, commit):
    """What the commit changed, as it was before and after. A file that it added was empty."""

    def content(revision, name):
        return subprocess.run(["git", "-C", clone, "show", f"{revision}:{name}"], capture_output=True).stdout

    words = ("diff", "--name-only", "-z", "--no-renames", "--diff-filter=AM", f"{commit}^", commit, "--")
    names = filter(None, output_of("git", "-C", clone, *words).split("\0"))
    return {name: (content(f"{commit}^", name), content(commit, name)) for name in names}


def tasks_of(clone, commit, message):
    """The files of a task's folder, once for each test of the commit that could be the visible one."""
    changed = files_of(clone, commit)
    of_tests = {name: after for name, (_, after) in changed.items() if OF_THE_TESTS.fullmatch(name)}
    fix = {name: changed[name][1] for name in changed if name.endswith(".py") and name not in of_tests}
    old, new = {}, {}
    for name in filter(TEST_FILE.fullmatch, of_tests):
        old |= tests_in(name, changed[name][0])
        new |= tests_in(name, changed[name][1])
    own = [test for test in new.values() if test.id not in old or old[test.id].code != test.code]
    if not (own and fix):
        return
    older = [test for test in new.values() if test not in own and test.file == own[0].file]
    near = sorted(older, key=lambda test: abs(test.lines.start - own[0].lines.start))[:NEIGHBOURS]
    for shown in sorted(own, key=lambda test: test.id in old)[:TRIES]:
        settings = {
            "goal": message,
            "repository": str(clone),
            "commit": f"{commit}^",
            "edit": sorted({name.partition("/")[0] for name in fix}),
            "check": shlex.join([*PYTEST, shown.id]),
            "hidden": shlex.join([*PYTEST, *(test.id for test in (*own, *near))]),
            "trial_timeout": CHECK_SECONDS,
        }
        text = "".join(
            f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in settings.items()
        )
        files = {"task.toml": text.encode(), **{f"reference/{name}": after for name, after in fix.items()}}
        for name, after in of_tests.items():
            cut = [test for test in own if test.file == name and test != shown]
            files |= {f"start/{name}": without(after, cut), f"hidden/{name}": after}
        yield files


def replayed(folder, tasks, python):
    """Why the commit is left out. If it is not, its task is in `folder`."""
    why = "It changes no test function, or no code."
    for files in tasks:
        with tempfile.TemporaryDirectory() as alone:
            write(Path(alone, folder.name), files)
            [found] = nbsolve.bench(Path(alone), calibrate=True, python=python).tasks
        if found["holds"] and found["visible_failure"]:
            write(folder, files)
            return ""
        why = " ".join(next(iter(found["faults"]), "No test of its own fails before it.").split())
        if not (found["holds"] and found["faulty_fails"]):
            break
    return why


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--project", nargs=2, action="append", required=True, metavar=("FIXES", "CLONE"))
    parser.add_argument("--python", metavar="ENV")
    options = parser.parse_args()
    options.suite.mkdir(parents=True, exist_ok=True)
    log = options.suite / "replayed.json"
    known = json.loads(log.read_text()) if log.exists() else {}
    for fixes, clone in options.project:
        for fix in records(Path(fixes), ("commit", "query")):
            if (name := f"{Path(fixes).stem}-{fix['commit'][:8]}") not in known:
                tasks = tasks_of(Path(clone).resolve(), fix["commit"], fix["query"])
                known[name] = replayed(options.suite / name, tasks, options.python)
                log.write_text(json.dumps(known, indent=1))
                print(f"{name:20}{known[name][:200] or 'holds'}", flush=True)
    print(f"{options.suite} has {list(known.values()).count('')} tasks, of {len(known)} commits.")


if __name__ == "__main__":
    main()
