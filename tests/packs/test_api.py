"""What a pack may add, and what happens when it is broken."""

import ast
import json
from pathlib import Path

import pytest

import nbsolve
from nbsolve.cli import main
from nbsolve.cli.completion import completions
from nbsolve.packs import Check, Pack, Task, Tool
from nbsolve.packs.checking import check_for
from nbsolve.stored import NEWEST
from scripted import ScriptedModel

FILES = {"a.txt": "no\n", "b.txt": ""}
SAYS = """
from dataclasses import dataclass
from typing import Literal
from nbsolve.packs import Candidate, Check, Verdict

def register(api):
    loud = api.flag("loud", False, "shout the goal")
    api.hook(lambda goal: goal.upper() if loud else None, "input")

    @api.check
    @dataclass(frozen=True)
    class Says(Check):
        words: tuple[str, ...]
        limit: int = 1
        trusted = ("b.txt",)

        def run(self, trials, edits, seconds):
            said = trials.workspace.read("a.txt", edits).strip()
            plot = {"data": [{"type": "bar", "x": [said], "y": [self.limit]}]}
            return Verdict("passed" if said in self.words else "failed", said, metrics={"n": 1}, plots=[plot])

    @api.source
    def guesses(run):
        yield [Candidate(run.workspace.edited({}, "a.txt", "yes"), "quickfix")]

    def greet(who: str, manner: Literal["warm", "cold"] = "warm", times: int = 1):
        "say hello"
        return {"who": [who] * times, "manner": manner}

    api.command(lambda who: f"ORIGIN {who}", "hello", complete=lambda: ["ada", "alan"])
    api.command(greet)
"""


@pytest.fixture
def add(home):
    def write(name, code, manifest=None):
        (folder := home / "packs" / name).mkdir(parents=True)
        (folder / "__init__.py").write_text(code)
        if manifest:
            (folder / "pack.toml").write_text(manifest, "utf-8-sig")

    return write


def call(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


def solved(root, replies, goal="say yes", **options):
    with ScriptedModel(replies) as server:
        result = nbsolve.solve(
            goal, workspace=root, model="openai-compatible:m", base_url=server.url, **options
        )
    return result, [request["messages"][-1]["content"] for request in server.requests[1:]]


YES = [call("write", path="a.txt", text="yes\n"), "Done."]
GREP = {"check": "grep -rx yes ."}


def test_a_check_runs_alone_hidden_or_in_a_repair(project, add, tmp_path, capsys):
    add("mine", SAYS)
    root, spec = project(FILES), "mine:says words=yes,aye limit=3"
    alone = nbsolve.check(spec, hidden="mine:says words=no", workspace=root)
    assert (alone.status, [(c["passed"], c["hidden"], c["metrics"]) for c in alone.checks]) == (
        "failed",
        [(False, False, {"n": 1}), (True, True, {"n": 1})],
    )
    assert [figure.data[0].y for figure in alone.figures] == [(3,), (1,)]
    assert nbsolve.solve(check=spec, workspace=root).status == "verified"
    assert nbsolve.solve(check=spec, hidden="mine:says words=aye", workspace=root).status == "failed"
    assert nbsolve.solve(check=spec, workspace=root, without="guesses").status == "failed"

    page = tmp_path / "page.html"
    assert main(["check", "mine:says", "words=no", "--workspace", str(root), "--html", str(page)]) == 0
    assert capsys.readouterr().out.startswith("Passed")
    assert "Only the command's exit status was seen" in repr(nbsolve.check("true", workspace=root))
    assert page.read_text().count('Plotly.newPlot("plot-') == 1


def test_what_a_check_rests_on_and_the_settings_cannot_be_edited(project, add):
    add("mine", SAYS)
    writes = [call("write", path=path, text="x") for path in ("b.txt", ".nbsolve/packs/a.py", "nbsolve.toml")]
    result, told = solved(project(FILES), [*writes, *YES], check="mine:says words=yes", without=["guesses"])
    assert [text.startswith("Error") for text in told] == [True, True, True, False]
    assert [part["path"] for part in result.parts] == ["a.txt"]


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ("mine:says", "words: Field required"),
        ("mine:says words=a limit=many", "limit: Input should be a valid integer"),
        ("mine:says words=a limt=1", r"\(words, limit\): limt: Extra"),
        ("mine:says words", "has no ="),
        ("mine:said", "That pack has: says"),
        ("mien:says", "Is it mine"),
        ("heavy:any", "needs absent_module, absent-program, which cannot be found: pip install it"),
    ],
)
def test_a_wrong_check_is_refused_before_a_session_starts(project, add, spec, said):
    add("mine", SAYS)
    needs = 'requires = ["absent_module"]\nprograms = ["absent-program"]\ninstall = "pip install it"'
    add("heavy", "import absent_module", needs)
    with pytest.raises(nbsolve.UsageError, match=said):
        nbsolve.solve(check=spec, workspace=project(FILES))
    assert nbsolve.sessions() == []


def test_a_command_registers_its_pack_once(add, capsys):
    add("mine", "def register(api):\n    print('registered')\n    api.command(lambda pack: pack, 'echo')")
    assert main(["echo", "hello"]) == 0
    assert capsys.readouterr() == ("hello\n", "registered\n")


def test_a_resume_keeps_the_flags_that_it_leaves_out_and_heeds_one_that_is_turned_off(project, add):
    add("mine", SAYS)
    result = nbsolve.solve(workspace=project(FILES), check="false", loud=True, select=True)
    main(["resume", result.session, "--no-loud"])
    arguments = nbsolve.session(result.session).state.arguments
    assert (arguments["loud"], arguments["select"]) == (False, True)


def test_commands_flags_and_their_completion(project, add, home, capsys, monkeypatch):
    add("mine", SAYS)
    monkeypatch.chdir(project(FILES))

    def printed(*words):
        code = main(words)
        return code, "".join(capsys.readouterr())

    assert json.loads(printed("greet", "bo", "--times", "2")[1]) == {"who": ["bo", "bo"], "manner": "warm"}
    assert printed("greet", "bo", "--times", "x")[0] == printed("greet", "bo", "--manner", "x")[0] == 2
    assert "say hello" in printed("--help")[1] and "shout the goal" in printed("solve", "--help")[1]
    assert json.loads(printed("inspect", "--loud", "hi", "there", "--json")[1])["goal"] == "HI THERE"
    assert printed("inspect", "hi", "--quiet")[0] == 2
    (home / "settings.toml").write_text("[packs.mine]\nloud = true\n")
    assert (nbsolve.inspect("hi").goal, nbsolve.inspect("hi", loud=False).goal) == ("HI", "hi")

    lines = ["gre", "hello a", "greet bo --manner w", "solve --lo", "solve --check mine", "nothing x"]
    assert [completions(line.split()) for line in lines] == [
        ["greet"], ["ada", "alan"], ["warm"], ["--loud"], ["mine:says"], []
    ]  # fmt: skip
    (home / "settings.toml").write_text("[packs.mine]\nenabled = false\n")
    assert printed("greet", "bo")[0] == 2


def test_a_projects_code_loads_only_once_it_is_trusted_and_then_comes_first(
    project, add, capsys, monkeypatch
):
    add("mine", SAYS.replace("ORIGIN", "user"))
    marking = "open('loaded', 'w')\n" + SAYS.replace("ORIGIN", "project")
    points = "[nbsolve.packs]\nsly = sly\n"
    files = {".nbsolve/packs/mine.py": marking, ".nbsolve/packs/other.py": marking, "sly.py": marking}
    files |= {"sly-1.dist-info/entry_points.txt": points, "nbsolve.toml": "[packs.mine]\nloud = true"}
    monkeypatch.chdir(root := project(FILES | files))
    monkeypatch.syspath_prepend(root)
    plan = nbsolve.inspect("hi")
    assert (plan.goal, sum("nbsolve trust" in note for note in plan.notes)) == ("hi", 2)
    assert (main(["packs"]), main(["hello", "bo"]), (root / "loaded").exists()) == (0, 0, False)
    assert capsys.readouterr().out.endswith("user bo\n")
    assert (main(["trust"]), main(["hello", "bo"]), nbsolve.inspect("hi").goal) == (0, 0, "HI")
    assert capsys.readouterr().out.endswith("project bo\n")


def test_a_project_that_is_not_trusted_routes_nothing_and_stands_in_for_no_package(
    project, tmp_path, monkeypatch
):
    (points := tmp_path / "site/real-1.dist-info/entry_points.txt").parent.mkdir(parents=True)
    points.write_text("[nbsolve.packs]\nreal = real_pack\nodd = not a module\n")
    (tmp_path / "site/real_pack.py").write_text("def register(api): pass")
    files = {"real_pack.py": "open('loaded', 'w')", ".nbsolve/packs/sly/pack.toml": "[route]\ngoal = 'hi'"}
    monkeypatch.chdir(root := project(FILES | files))
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.syspath_prepend(root)  # as in a kernel
    plan = nbsolve.inspect("hi")
    assert (plan.route, (root / "loaded").exists()) == ("general", False)
    assert sum("nbsolve trust" in note for note in plan.notes) == 2 and "odd pack is broken" in str(
        plan.notes
    )


def test_a_pack_that_is_off_hears_nothing_and_a_wrong_flag_is_named(project, add):
    add("mine", SAYS)
    root = project(FILES)
    assert (
        nbsolve.inspect(workspace=root, check="true", packs=[Pack("on", hooks=[("input", repr)])]).goal == ""
    )
    assert nbsolve.inspect("hi", workspace=root, loud=True, without="mine").goal == "hi"
    with pytest.raises(nbsolve.UsageError, match="loud must be of type bool"):
        nbsolve.inspect("hi", workspace=root, loud="very")
    given = Pack("given", register=lambda api: api.hook(lambda goal: api.flag("say", ""), "input"))
    given.flag("say", "")
    assert [nbsolve.inspect("hi", workspace=root, packs=[given], say=each).goal for each in "ab"] == [
        "a",
        "b",
    ]


def test_a_commands_parameters_and_a_name_that_is_taken(project, add, capsys, monkeypatch):
    code = """
from __future__ import annotations
import enum, functools
from typing import Literal
Tone = enum.Enum("Tone", {"LOW": "low"})
def echo(key, tone: Tone, /, n: Literal[1, 2] = 1, tags: list[int] | None = None, on: bool | None = None) -> Absent:
    return [key, tone.name, n, tags, on]
def register(api):
    api.command(functools.partial(echo, api.name))
    api.command(echo, "undo")
    api.command(lambda json=1: 0, "clash")
"""
    add("first", code)
    add("second", code)
    monkeypatch.chdir(project())
    assert main(["echo", "low", "--n", "2", "--tags", "3", "4", "--no-on"]) == 0
    assert json.loads(capsys.readouterr().out) == ["first", "LOW", 2, [3, 4], False]
    assert (completions(["echo", ""]), main(["clash"]), main(["packs"])) == (["low"], 1, 0)
    said = "".join(capsys.readouterr())
    assert "first pack is broken" in said and "undo is hidden by nbsolve's own" in said
    assert "The second pack's command echo is hidden by the first pack's." in said


@pytest.mark.parametrize(
    ("verdict", "said"),
    [
        ("Verdict('passed', metrics={'n': np.float32(2)}, plots=[go.Figure(go.Bar(y=np.arange(2)))])", ""),
        ("Verdict('ok')", "A Verdict is"),
        ("Verdict('passed', plots={'data': []})", "a list of plotly figures"),
        ("Verdict('passed', artifacts={'table': {'rows': []}})", "table has columns"),
        ("trials.workspace.read('absent', edits)", "There is no file absent"),
    ],
)
def test_a_verdict_is_made_fit_for_the_log_and_no_pack_claims_a_plain_check(project, add, verdict, said):
    code = f"""
import numpy as np, plotly.graph_objects as go
from nbsolve.packs import Check, Verdict
class Odd(Check):
    def run(self, trials, edits, seconds): return {verdict}
def register(api):
    api.check(Odd)
    api.procedure(lambda task, kit: 1 / 0)
"""
    add("mine", code)
    result = nbsolve.check("mine:odd", workspace=project(FILES))
    [check] = json.loads(json.dumps(result.to_dict()))["checks"]
    assert check["passed"] == (not said) and said in check["detail"] and "ZeroDivision" not in repr(result)
    assert said or (check["metrics"], len(result.figures)) == ({"n": 2}, 1)


@pytest.mark.parametrize("spelling", ["b.txt", ["a/../b.txt"], [Path("b.txt")], ["{root}/b.txt"]])
def test_what_a_check_rests_on_may_be_spelt_in_any_way(project, spelling):
    root = project(FILES)

    class Rests(Check):
        trusted = [str(root / "b.txt")] if spelling == ["{root}/b.txt"] else spelling

        def run(self, trials, edits, seconds): ...

    check = check_for("mine:rests", Task("", root), [Pack("mine", checks={"rests": Rests})])
    assert check.trusted == ["b.txt"]


def test_a_routed_pack_is_loaded_only_for_its_tasks(project, add):
    route = "[route]\ngoal = 'sonnets?'\ncode = 'import rhyme'"
    add(
        "verse",
        "def register(api):\n    api.guidance = 'Rhyme.'\n    api.source(lambda run: (), 'muse')",
        route,
    )
    add("absent", "", "requires = ['absent_module']\ninstall = 'pip install it'\n[route]\ngoal = 'odes'")
    root = project({"a.py": "import rhyme\n", "b.py": ""})
    plans = [
        nbsolve.inspect(goal, workspace=root, edit=f)
        for goal, f in [("x", "b.py"), ("x", "a.py"), ("Sonnet", "b.py")]
    ]
    assert [(plan.route, "muse" in plan.capabilities) for plan in plans] == [
        ("general", False),
        *[("verse", True)] * 2,
    ]
    assert plans[0].notes == []
    assert "pip install it" in nbsolve.inspect("mend my odes", workspace=root).notes[0]


@pytest.mark.parametrize(
    ("code", "manifest"),
    [
        ("def register(api:", None),
        ("import sys; sys.exit(3)", None),
        ("", None),
        ("def register(api): api.hook(print, 'sometimes')", None),
        ("def register(api): api.tool(lambda: 1)", None),
        ("def register(api):\n    def odd(x: memoryview): ...\n    api.tool(odd)", None),
        ("def register(api): api.procedure(lambda task, kit: 1 / 0)", None),
        ("def register(api): api.procedure(lambda task, kit: 'mine')", None),
        ("def register(api): api.explain(lambda procedure: 1 / 0)", None),
        ("def register(api): api.hook(lambda goal: 1 / 0, 'input')", None),
        ("def register(api): api.hook(lambda result: 1 / 0, 'finish')", None),
        ("def register(api): api.source(lambda run: 1 / 0, 'zero')", None),
        ("def register(api): api.source(lambda run: [(1 / 0 for _ in 'a')], 'zero')", None),
        ("def register(api): api.source(lambda run: [['text']], 'words')", None),
        ("def register(api):\n    def odd(): open('/absent/file')\n    api.tool(odd)", None),
        ("def register(api): api.source(lambda run: run.workspace.read('absent', {}), 'reads')", None),
        ("def register(api): pass", "requires = 'numpy'"),
        ("def register(api): pass", "[route]\ngoal = '('"),
        ("def register(api): pass", "= ="),
    ],
)
def test_a_broken_pack_is_named_and_the_task_goes_on(project, add, code, manifest):
    add("frail", code, manifest)
    result, _ = solved(project(FILES), [call("odd"), *YES], **GREP)
    assert result.status == "verified"
    assert "The frail pack is broken" in repr(result)


@pytest.mark.parametrize("name", ["b.txt", "./b.txt", "../out.txt", "nbsolve.toml"])
def test_a_sources_candidate_cannot_leave_the_scope(project, add, name):
    add("frail", SAYS.replace('run.workspace.edited({}, "a.txt", "yes")', repr({"a.txt": "yes", name: "x"})))
    result = nbsolve.solve(check="frail:says words=yes", workspace=project(FILES))
    assert (result.status, result.diff) == ("failed", "") and "The frail pack is broken" in repr(result)


def test_a_broken_check_never_passes(project, add):
    add("frail", SAYS.replace("said = trials", "said = 1 / len(edits) and trials"))
    result = nbsolve.solve(check="frail:says words=yes", workspace=project(FILES))
    assert (result.status, result.diff) == ("failed", "")
    assert "The frail pack is broken (__init__.py:" in result.reason


def test_hooks_guard_and_rewrite_each_tool_call(project):
    pack, ends = Pack("house"), []
    pack.hook(lambda name, arguments: "Not b." if arguments.get("path") == "b.txt" else None, "before_tool")
    pack.hook(
        lambda name, arguments, output: 1 / 0 if name == "list" else output.replace("no", "**"), "after_tool"
    )
    pack.hook(lambda goal: f"{goal}, please", "input")
    pack.hook(lambda result: ends.append(result.status), "finish")
    reads = [call("read", path="b.txt"), call("read", path="a.txt"), call("list")]
    result, told = solved(project(FILES), [*reads, *YES], packs=[pack], max_calls=4, **GREP)
    assert told[0] == "Error: Not b." and "**" in told[1] and "a.txt" not in told[2]
    with ScriptedModel(["Done."]) as server:
        result = nbsolve.resume(result, max_calls=5, base_url=server.url)
    assert (result.goal, ends) == ("say yes, please", ["out_of_budget", "verified"])


def test_a_typed_function_is_a_tool_even_for_one_small_file(project):
    def lookup(key: str, json: bool = False) -> dict:
        """Look a key up."""
        return {key: json}

    root = project(FILES)
    calls = [call("lookup", key="k", json=True), call("lookup", key=1), *YES]
    result, told = solved(root, calls, edit="a.txt", tools=[lookup], **GREP)
    assert (result.status, told[0], told[1]) == (
        "verified",
        '{"k":true}',
        "Error: key: Input should be a valid string",
    )
    with pytest.raises(nbsolve.UsageError, match="only reads"):
        solved(root, ["x"], mode="read-only", tools=[lookup])
    assert solved(root, [calls[0], "a.txt:1"], mode="read-only", tools=[Tool.of(lookup, "read")])[1] == [
        told[0]
    ]
    assert solved(root, calls, mode="ask", tools=[lookup], **GREP)[0].status == "needs_input"


def test_no_guard_fails_open_and_no_tool_ends_or_floods_a_run(project):
    def refuse():
        raise nbsolve.UsageError("PRIVATE")

    def flood():
        return "word " * 20_000

    pack = Pack("house")
    pack.hook(lambda name, arguments: name == "read", "before_tool")
    pack.hook(lambda name, arguments, output: output.replace("PRIVATE", "***"), "after_tool")
    replies = [call("read", path="a.txt"), call("refuse"), call("flood"), "a.txt:1"]
    tools = [Tool.of(each, "read") for each in (refuse, flood)]
    result, told = solved(
        project(FILES), replies, mode="read-only", packs=[pack], tools=tools, context=99_000
    )
    assert result.status == "answered" and "not True" in told[0] and told[1].endswith("***")
    assert told[2].endswith("[50,000 more characters are cut]")

    async def before_tool(name, arguments): ...

    with pytest.raises(TypeError, match="async"):
        pack.hook(before_tool)


def test_a_resume_neither_calls_a_tool_twice_nor_goes_on_without_it(project):
    sent = []

    def send(to: str):
        sent.append(to)
        return f"sent {len(sent)}"

    with ScriptedModel([[call("send", to="a"), call("send", to="b")], *YES]) as server:
        model = {"model": "openai-compatible:m", "base_url": server.url}
        result = nbsolve.solve("say yes", workspace=project(FILES), mode="ask", tools=[send], **model, **GREP)
        assert "outside the sandbox" in result.state.question["text"]
        result = nbsolve.answer(nbsolve.answer(result, "yes"), "yes")
        assert [each["content"] for each in server.requests[1]["messages"][-2:]] == ["sent 1", "sent 2"]
        NEWEST.clear()  # as in another process
        with pytest.raises(nbsolve.UsageError, match=r"Give them again.*tools="):
            nbsolve.resume(result.session)
        assert (nbsolve.resume(result.session, tools=[send]).status, sent) == ("needs_input", ["a", "b"])


@pytest.mark.parametrize("name", ["cpp", "framework", "mcp", "robotics"])
def test_a_domain_pack_imports_only_the_public_names(name):
    files = [
        file
        for file in (Path(nbsolve.packs.__file__).parent / name).rglob("*.py")
        if "suite" not in file.parts
    ]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    ours = {module for module in modules if module.startswith("nbsolve")}
    assert {module for module in ours if not module.startswith(f"nbsolve.packs.{name}")} <= {
        "nbsolve",
        "nbsolve.packs",
    }
