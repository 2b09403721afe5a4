"""Packs' checks and tools, in stages, in roles and across a resume."""

import json
import shlex
from pathlib import Path

import pytest

import nbsolve
from nbsolve.packs import Candidate, Check, Pack, Verdict
from nbsolve.strategies.agreement import PASSING_VOTE, REWRITE_COST
from nbsolve.tools import Tool
from scripted import ScriptedModel

FILES = {"a.txt": "a\n", "b.txt": "b\n"}


class Says(Check):
    def __init__(self, word: str = "", like: Path | None = None):
        self.word = like.read_text() if like else word

    def run(self, trials, edits, seconds):
        return Verdict("passed" if self.word in trials.workspace.read("a.txt", edits) else "failed", "A word")


class KeepsB(Check):
    preserves = True

    def run(self, trials, edits, seconds):
        same = trials.workspace.read("b.txt", edits) == trials.workspace.read("b.txt", {})
        return Verdict("passed") if same else Verdict("failed", "b.txt has changed")


PACK = Pack("text", checks={"says": Says, "keeps": KeepsB})


def call(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


def write(name, text):
    return call("write", path=name, text=text)


def plan(check):
    return json.dumps({"stages": [{"name": "say", "goal": "say it", "check": check}]})


def solve(root, server, **options):
    options = {"check": "text:says word=yes", "packs": [PACK], "model": "openai-compatible:m", **options}
    return nbsolve.solve("say yes", workspace=root, base_url=server.url, **options)


def test_a_plan_may_use_the_tasks_own_pack_check_and_no_other(project):
    script = [plan("text:says word=no"), plan("text:says word=yes"), write("a.txt", "yes\n"), "Done.", "OK"]
    with ScriptedModel(script) as server:
        result = solve(project(FILES), server, stages="model")
    assert (result.status, result.calls) == ("verified", 5)
    assert "nor exactly one of the task's checks" in json.dumps(server.requests[1])


def test_the_last_stage_is_held_to_the_users_code_and_not_to_what_a_stage_broke(project):
    script = [
        [write("a.txt", "yes\n"), write("b.txt", "broken\n")],
        "Done.",
        write("b.txt", "b\n"),
        "Done.",
        "OK",
    ]
    checks, stages = (
        ["text:says word=yes", "text:keeps"],
        [{"name": "say", "goal": "say it", "check": "true"}],
    )
    with ScriptedModel(script) as server:
        result = solve(project(FILES), server, check=checks, stages=stages)
    assert (result.status, [part["path"] for part in result.parts]) == ("verified", ["a.txt"])
    assert "b.txt has changed" in json.dumps(server.requests[2])


def test_a_hidden_check_steers_no_stage_or_branch_and_its_file_is_part_of_the_evidence(project, tmp_path):
    (held := tmp_path / "held back").write_text("zebra")
    options = {"hidden": f"text:says like={shlex.quote(str(held))}", "stages": "model", "branches": 2}
    script = [plan("true"), write("a.txt", "yes\n"), "Done.", write("a.txt", "yes!\n"), "Done.", "OK"]
    with ScriptedModel(script) as server:
        result = solve(project(FILES), server, **options)
    assert (result.status, result.calls, result.standing["status"]) == ("failed", 6, "current")
    assert "hidden one" in result.reason and "held back" not in json.dumps(server.requests)
    held.write_text("yes")
    assert result.standing["files"] == [str(held)]


def test_a_stages_second_fix_is_still_a_models_when_the_whole_is_judged(project):
    def guesses(run):
        just_ahead = Candidate({"a.py": "yes = 2\n"}, "quickfix", cost=REWRITE_COST - PASSING_VOTE - 0.5)
        yield [Candidate({"a.py": "yes = 1\n"}, "model"), just_ahead]

    stages = [{"name": "say", "goal": "say it", "check": "grep -q yes a.py"}]
    options = {"packs": [Pack("any", sources={"guesses": guesses})], "stages": stages, "model": "none"}
    result = nbsolve.solve("say yes", workspace=project({"a.py": "no = 0\n"}), **options)
    origins = {"yes = 1" in each["diff"]: each["origin"] for each in result.state.proposals}
    assert origins == {True: "model", False: "quickfix"}


@pytest.mark.parametrize("effect", ["execute", "write"])
def test_each_call_outside_the_sandbox_has_its_own_yes_and_is_made_once(project, effect):
    sent, asked = [], []

    def send(to: str):
        sent.append(to)
        return f"sent {len(sent)}"

    helper = call("delegate", role="specialist", goal="look")
    script = [[call("send", to="a"), call("send", to="a"), helper], call("run", command="true"), "Seen."]
    with ScriptedModel([*script, write("a.txt", "yes\n"), "Done."]) as server:
        options = {"mode": "ask", "role": "specialist", "tools": [Tool.of(send, effect)]}
        result = solve(project(FILES), server, **options)
        while result.status == "needs_input":
            asked.append(result.shown.split()[0])
            result = nbsolve.answer(result, "yes")
    assert (result.status, sent, asked[:4]) == ("verified", ["a", "a"], ["send", "send", "delegate", "run"])
    assert result.state.tool_calls == 5
    assert [each["content"] for each in server.requests[3]["messages"][-3:-1]] == ["sent 1", "sent 2"]
