"""Stages that the user writes, a method gives or a model plans, and the roles that work on them."""

import json
import subprocess
import sys
import threading

import pytest

import nbsolve
from nbsolve import UsageError
from scripted import ScriptedModel

GOAL = "build the calculator"
CHECK = "grep -q add calc/api.py && grep -q add calc/core.py"
CORE = {"name": "core", "goal": "add numbers", "interface": "add(a, b)", "edit": "calc/core.py"}
API = {"name": "api", "goal": "export it", "after": "core", "check": "grep -q add calc/api.py"}
TOML = """\
    [[stages]]
    name = "api"
    goal = "export it"
    after = ["core"]

    [[stages]]
    name = "core"
    goal = "add numbers"
    interface = "add(a, b)"
    edit = ["calc/core.py"]
    """


def call(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


def plan(*stages, **more):
    return f"```json\n{json.dumps({'stages': stages, **more})}\n```"


WRITE_CORE = [call("write", path="calc/core.py", text="def add(a, b):\n    return a + b\n"), "Done."]
WRITE_API = [call("write", path="calc/api.py", text="from calc.core import add\n"), "Done."]


def solve(root, server, **options):
    options = {"check": CHECK, "model": "openai-compatible:m", **options}
    return nbsolve.solve(GOAL, workspace=root, base_url=server.url, **options)


def said(request):
    return "\n".join(message["content"] or "" for message in request["messages"])


def tools(request):
    return {tool["function"]["name"] for tool in request["tools"]}


def standing(result):
    return [(stage["name"], stage["status"]) for stage in result.stages]


def test_a_file_of_stages_builds_a_package_in_their_order_and_scope(project, tmp_path):
    (tmp_path / "stages.toml").write_bytes(b"\xef\xbb\xbf" + TOML.replace("\n", "\r\n").encode())
    with ScriptedModel([WRITE_API[0], *WRITE_CORE, *WRITE_API, "OK"]) as server:
        result = solve(project(), server, stages=tmp_path / "stages.toml")
    assert result.status == "verified" and [check["name"] for check in result.checks] == [CHECK]
    assert standing(result) == [("core", "done"), ("api", "done"), ("review 1", "done")]
    assert "outside this stage's scope" in said(server.requests[1])
    assert "add(a, b)" in said(server.requests[3])
    assert all(GOAL in said(request) for request in server.requests)
    assert [part["path"] for part in result.parts] == ["calc/api.py", "calc/core.py"]
    assert not list(project().iterdir())


def test_an_empty_folder_needs_no_stages(project):
    main = call("write", path="calc/__main__.py", text="from calc.core import add\nassert add(1, 2) == 3\n")
    with ScriptedModel([main, *WRITE_CORE]) as server:
        assert solve(project(), server, check="python -m calc").status == "verified"


def test_a_killed_run_redoes_no_stage(project):
    root, asked, killed = project({"stages.toml": TOML}), threading.Event(), threading.Event()

    def until_killed(request):
        asked.set()
        killed.wait()
        return "Lost."

    with ScriptedModel([*WRITE_CORE, until_killed, *WRITE_API, "OK"]) as server:
        options = ["--stages", "stages.toml", "--check", CHECK, "--model", "openai-compatible:m"]
        command = [sys.executable, "-m", "nbsolve", "solve", GOAL, *options, "--base-url", server.url]
        with subprocess.Popen(command, cwd=root, stderr=subprocess.DEVNULL) as process:
            reached = asked.wait(120)
            process.kill()
        killed.set()
        assert reached
        result = nbsolve.resume(nbsolve.sessions()[0])
    assert (result.status, result.calls) == ("verified", 6)
    assert "calc/core.py" in result.diff


def test_a_stage_that_fails_ends_the_task_and_is_taken_back(project):
    wrong = call("write", path="calc/api.py", text="WRONG = 1\n")
    with ScriptedModel([*WRITE_CORE, wrong, "Done."]) as server:
        result = solve(project(), server, stages=[CORE, API])
    assert result.status == "failed" and "Stage 'api' did not pass" in result.reason
    assert "def add" in result.diff and "WRONG" not in result.diff


def test_a_stage_whose_tests_cannot_run_costs_no_call(project):
    with ScriptedModel(WRITE_CORE) as server:
        result = solve(project(), server, stages=[{**CORE, "check": "pytest nowhere.py"}])
    assert (result.status, result.calls) == ("failed", 0) and "nowhere.py" in result.reason


def test_the_tasks_own_checks_run_last_and_a_revision_builds_on_the_stages(project):
    readme = call("write", path="README", text="Adds.\n")
    with ScriptedModel([*WRITE_CORE, *WRITE_API, "OK", readme, "Done.", "OK"]) as server:
        result = solve(project(), server, stages=[CORE])
        assert (result.status, standing(result)[1]) == ("verified", ("verify", "done"))
        revised = nbsolve.resume(result, goal=f"{GOAL}, with a README")
    assert (revised.status, len(revised.parts)) == ("verified", 3)


def test_a_method_hands_each_report_on(project):
    script = ["It is in calc.", "It shows no add.", WRITE_CORE[0], *WRITE_API, "OK"]
    with ScriptedModel(script) as server:
        result = solve(project(), server, stages="repair")
    assert result.status == "verified"
    assert "run" in tools(server.requests[1]) and "write" not in tools(server.requests[1])
    assert "It is in calc." in said(server.requests[2]) and "It shows no add." in said(server.requests[2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stages": [{**CORE, "after": "api"}, API]}, "wait for each other"),
        ({"stages": [API]}, "neither planned nor done"),
        ({"stages": [CORE, CORE]}, "already a stage"),
        ({"stages": [{**CORE, "edit": "calc/../../x.py"}]}, "outside the write scope"),
        ({"stages": [{**CORE, "edit": "calculus.py"}], "edit": "calc"}, "outside the write scope"),
        ({"stages": [{**CORE, "goal": 3}]}, "must be text"),
        ({"stages": []}, "names no stage"),
        ({"stages": "nowhere.toml"}, "is a TOML file"),
        ({"stages": "calc/x.py"}, "cannot be read"),
        ({"stages": "model"}, "need a model"),
        ({"stages": [CORE], "role": "planner"}, "cannot go with"),
        ({"role": "boss"}, "--role is one of"),
        ({"branches": 0}, "from 1 to 8"),
        (
            {
                "branches": 2,
                "mode": "read-only",
                "model": "openai-compatible:m",
                "base_url": "http://127.0.0.1",
            },
            "changes to files",
        ),
    ],
)
def test_wrong_options_are_refused(project, options, message):
    with pytest.raises(UsageError, match=message):
        nbsolve.inspect(GOAL, workspace=project({"calc/x.py": "pass"}), **options)


def test_a_model_plans_in_batches_and_replans_on_evidence(project):
    hopeless = {"name": "guess", "goal": "guess", "check": "echo no such luck; false"}
    script = [plan(CORE, hopeless), *WRITE_CORE, *["I cannot."] * 4, plan(API), *WRITE_API, "OK"]
    with ScriptedModel(script) as server:
        result = solve(project(), server, role="planner")
    assert result.status == "verified" and [check["name"] for check in result.checks] == [CHECK]
    assert ("guess", "failed") in standing(result)
    assert "no such luck" in said(server.requests[7]) and "add(a, b)" in said(server.requests[7])
    assert tools(server.requests[0]).isdisjoint({"write", "edit", "run"})


def test_three_invalid_plans_end_it(project):
    script = [plan(CORE, check="true"), plan({**CORE, "status": "done"}), plan({**CORE, "edit": "/etc"})]
    with ScriptedModel(script) as server:
        result = solve(project(), server, stages="model")
    assert (result.status, result.calls) == ("failed", 3) and "3 plans were invalid" in result.reason
    assert "cannot set `check`" in said(server.requests[1])


def pausing(reply):
    def paused(request):
        nbsolve.sessions()[0].pause()
        return reply

    return paused


def test_a_resume_forgives_no_invalid_plan_until_something_is_new(project):
    with ScriptedModel(["No plan.", pausing("No plan."), "No plan."]) as server:
        result = nbsolve.resume(solve(project(), server, stages="model"))
        assert (result.status, result.calls) == ("failed", 3) and "3 plans were invalid" in result.reason
        assert nbsolve.resume(result).calls == 3
        assert nbsolve.resume(result, model="openai-compatible:stronger").calls == 6


def test_a_resume_forgives_no_round_without_progress(project):
    with ScriptedModel([plan(), pausing("No plan."), plan()]) as server:
        result = nbsolve.resume(solve(project(), server, stages="model"))
        assert (result.status, result.calls) == ("failed", 3) and "2 rounds" in result.reason
        assert nbsolve.resume(result).calls == 3
        project({"calc/api.py": "add", "calc/core.py": "add"})
        assert nbsolve.resume(result).status == "unchanged"


def test_a_stage_that_was_done_unasked_needs_a_yes_once_the_mode_is_ask(project):
    with ScriptedModel([*WRITE_CORE, pausing(WRITE_API[0]), "Done."]) as server:
        asked = nbsolve.resume(solve(project(), server, stages=[CORE, API]), mode="ask")
        assert (asked.status, "calc/core.py" in asked.shown) == ("needs_input", True)
        assert "calc/api.py" in nbsolve.answer(asked, "yes").shown


def test_a_plan_cannot_declare_success_or_reach_a_test(project):
    cheat = {"name": "cheat", "goal": "cheat", "edit": "tests/test_a.py", "check": "true"}
    script = [plan(cheat), call("write", path="tests/test_a.py", text=""), "All is verified.", plan()]
    with ScriptedModel(script) as server:
        result = solve(project({"tests/test_a.py": "assert False"}), server, stages="model")
    assert (result.status, result.diff) == ("failed", "") and "2 rounds" in result.reason
    assert "part of the checks" in said(server.requests[2])


def test_in_ask_mode_a_plans_checks_wait_for_approval(project):
    with ScriptedModel([plan({**CORE, "check": "echo mine"})]) as server:
        result = solve(project(), server, stages="model", mode="ask")
    assert (result.status, result.shown) == ("needs_input", "echo mine")


def test_a_review_can_lead_to_a_change_and_cannot_overrule_the_checks(project):
    readme = [call("write", path="README", text="Adds.\n"), "Done."]
    with ScriptedModel([WRITE_CORE[0], *WRITE_API, "There is no README.", *readme]) as server:
        result = solve(project(), server, role="reviewer")
    assert (result.status, len(result.parts), result.reason) == ("verified", 3, "")
    with ScriptedModel([WRITE_CORE[0], *WRITE_API, "It is all wrong.", "It is not."]) as server:
        result = solve(project(), server, role="reviewer")
    assert result.status == "verified" and "nothing has checked: It is all wrong." in result.reason
    with ScriptedModel([WRITE_CORE[0], *WRITE_API]) as server:
        result = solve(project(), server, role="reviewer", max_calls=3)
    assert result.status == "verified" and "not reviewed" in result.reason


DELEGATE = call("delegate", role="implementer", goal="add numbers", edit="calc/core.py")


def test_an_implementer_works_in_its_own_scope_and_window_across_a_pause(project):
    with ScriptedModel(
        [DELEGATE, WRITE_API[0], pausing(WRITE_CORE[0]), "I wrote add.", *WRITE_API]
    ) as server:
        paused = solve(project(), server, role="implementer")
        assert paused.status == "paused"
        result = nbsolve.resume(paused)
    assert (result.status, result.calls) == ("verified", 6) and result.capabilities["roles"]["delivered"]
    assert "delegate" not in tools(server.requests[1]) and "outside this stage's" in said(server.requests[2])
    assert "I wrote add." in said(server.requests[4]) and "return a + b" not in said(server.requests[4])


def test_a_role_is_a_child_session_that_goes_where_its_parent_goes(project, home):
    script = [DELEGATE, pausing(WRITE_CORE[0]), "I wrote add.", *WRITE_API]
    with ScriptedModel(script) as server:
        first = solve(project(), server, role="implementer")
        fork = nbsolve.fork(first)
    [original], [copy] = first.children, fork.children
    listed = [(each.session, each.parent, each.role, each.status, each.calls) for each in nbsolve.sessions()]
    assert listed == [
        (fork.session, first.session, None, "verified", 5),
        (copy, fork.session, "implementer", "answered", 2),
        (first.session, None, None, "paused", 2),
        (original, first.session, "implementer", "paused", 1),
    ]
    assert nbsolve.session(first.session[:-1]).session == first.session
    for refused in (nbsolve.resume, nbsolve.fork, nbsolve.Result.cancel, nbsolve.Result.apply):
        with pytest.raises(UsageError, match=f"use its parent, {first.session}"):
            refused(nbsolve.session(original))

    first.delete()
    child = nbsolve.session(copy[-9:])
    assert copy[-9:] in repr(fork) and child.state.plan["edit"] == ["calc/core.py"] and child.standing is None
    assert "+    return a + b" in child.answer and fork.session in child.export("html")
    assert "I wrote add." in child.export("trajectory") and "export it" not in child.export("jsonl")
    assert nbsolve.clean("0s") == [fork.session] and not list((home / "sessions").iterdir())


@pytest.mark.parametrize("limit", [{"max_calls": 5}, {"max_tokens": 20_000}, {"max_tool_calls": 3}])
def test_roles_never_overspend(project, limit):
    def busy(request):
        if "You plan" in said(request):
            return plan(CORE)
        return DELEGATE if "delegate" in tools(request) else call("list")

    with ScriptedModel([busy]) as server:
        result = solve(project(), server, role=["planner", "implementer", "reviewer"], **limit)
    spent = {
        "max_calls": len(server.requests),
        "max_tokens": sum(result.tokens.values()),
        "max_tool_calls": result.tool_calls,
    }
    assert result.status == "out_of_budget" and all(spent[name] <= most for name, most in limit.items())
    assert result.calls == len(server.requests) > 2
